"""What a mask file marks: one object, or several that are told apart by value or colour."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from evermask import limits, masks
from evermask.errors import InvalidInput
from evermask.image_files import FORMATS, opened_image, upright

VOID = 255
"""Beside small ids, this marks unlabelled pixels in DAVIS and Pascal VOC. It counts as background."""
FEW_COLOURS = 8
"""So few are objects even if they are thin lines."""
NOISE = 24
"""Colours this close are one colour after compression."""
MASK_FORMATS = [name for name in FORMATS if name != "HEIF"]
LOSSY = ("JPEG", "MPO", "AVIF")
Values = NDArray[Any]


def objects_in(file: bytes, size: tuple[int, int]) -> list[str]:
    """Each object as RLE counts. `size` is the picture's, as displayed."""
    return masks.ids_to_rle(_read(file, size)[0])


class Numbering:
    """Object ids that hold through a video's masks. Where a file has its own, as in DAVIS, they are kept."""

    def __init__(self) -> None:
        self._ids: dict[int, int] = {}

    def objects_in(self, file: bytes) -> dict[int, masks.Pixels]:
        ids, image = _read(file, None)
        values = np.unique(ids[ids != 0])
        if len(values) > limits.TRACK_OBJECTS:
            raise InvalidInput(f"The mask has {len(values)} objects. A track takes at most {limits.TRACK_OBJECTS}.")
        single = len(image.getbands()) == 1
        raw = np.asarray(image) if single else np.array(image.convert("RGBA")).view("<u4")[..., 0]
        found = {}
        for mask in (ids == value for value in values):
            keys, areas = np.unique(raw[mask], return_counts=True)
            blurred = ids.dtype == bool and len(keys) > 1  # there is one object, and no value is its own
            found[VOID if blurred else int(keys[areas.argmax()])] = mask
        return {self._id(key): found[key] for key in sorted(found)}

    def _id(self, key: int) -> int:
        if key not in self._ids:
            wanted = [key] * (0 < key < VOID)
            free = (id for id in (*wanted, *range(1, VOID)) if id not in self._ids.values())
            if (id := next(free, None)) is None:
                raise InvalidInput("The masks have too many values. Give each object one flat value.")
            self._ids[key] = id
        return self._ids[key]


def _read(file: bytes, size: tuple[int, int] | None) -> tuple[Values, Image.Image]:
    with opened_image(file, "mask", limits.PICTURE_PIXELS, MASK_FORMATS) as opened:
        if size and opened.size not in (size, size[::-1]):  # no rotation can make it fit, so it is not decoded
            check_size(opened.size, size)
        image = upright(opened)
        check_size(image.size, size or image.size)
        return _ids(image, lossy=opened.format in LOSSY), image


def check_size(labelled: tuple[int, int], size: tuple[int, int]) -> None:
    if labelled != size:
        turned = " Label the picture as it is displayed, after its EXIF rotation." if labelled == size[::-1] else ""
        raise InvalidInput(
            f"The labels are for {labelled[0]}×{labelled[1]} pixels, but the picture has {size[0]}×{size[1]}.{turned}"
        )


def _ids(image: Image.Image, *, lossy: bool) -> Values:
    """0 for the background, and another value for each object."""
    if image.mode in ("1", "L", "I", "F") or image.mode.startswith("I;16"):
        return _grey_ids(np.nan_to_num(np.asarray(image)), lossy=lossy)
    pixels = np.array(image.convert("RGBA"))
    if image.mode == "P":
        indices = np.asarray(image)
        used, firsts = np.unique(indices, return_index=True)
        colours = pixels.reshape(-1, 4)[firsts]
        if len(np.unique(colours, axis=0)) < len(used):  # the palette does not tell them apart
            return _grey_ids(indices, lossy=False)
        if used[0] == 0 and _has_void(indices):
            pixels[indices == VOID] = colours[0]
    shown: Values = pixels[..., 3] > pixels[..., 3].max() // 2
    pixels *= shown[..., None]
    if not (shown.all() or pixels[..., :3].any()):  # a black shape on a transparent ground
        return shown
    if not np.ptp(pixels[..., :3], axis=-1).any():
        return _grey_ids(pixels[..., 0], lossy=lossy)
    pixels[..., 3] = 0
    return _colour_ids(pixels.view("<u4")[..., 0], lossy=lossy)


def _grey_ids(values: Values, *, lossy: bool) -> Values:
    top = float(values.max())
    if lossy and 0 < top < 32:
        raise InvalidInput(f"JPEG blurs a mask whose values only reach {top:g}. Save it as PNG, or as 0 and 255.")
    if top <= 1:
        return np.greater(values, 0.5)
    if top >= 128 or lossy:
        levels, flat = _patches(values)
        between = flat[(levels > 0) & (levels < top)]
        if lossy or 2 * between.sum() <= len(between):
            return np.greater(values, top / 2)
    if 0 < values.min() < top:  # ids that count from 1, with the background among them
        levels, counts = np.unique(np.r_[values[0], values[-1], values[:, 0], values[:, -1]], return_counts=True)
        values = np.where(values == levels[counts.argmax()], 0, values)
    return np.where((values < 0) | ((values == VOID) & _has_void(values)), 0, values)


def _has_void(values: Values) -> bool:
    """Ids count up from 1, far below it. Levels such as 0, 128 and 255 do not."""
    return bool(values.max() == VOID and 0 < values.max(where=values != VOID, initial=0) < 64)


def _colour_ids(packed: Values, *, lossy: bool) -> Values:
    """A blend at an edge goes to the nearest true colour. The background is black, or else white, or else darkest."""
    colours, flat = _patches(packed)
    rgb = colours.view(np.uint8).reshape(-1, 4)[:, :3].astype(np.int32)
    brightness = rgb.sum(1)
    background = (
        brightness.argmax() if brightness.min() >= NOISE and rgb.min(1).max() > 255 - NOISE else brightness.argmin()
    )
    ids = np.arange(len(colours))
    if lossy or not (len(colours) <= FEW_COLOURS or 2 * flat.sum() > len(colours)):
        contrast = np.abs(rgb - rgb[background]).max(1)
        true = np.flatnonzero(flat & (contrast > NOISE))
        if lossy or not 0 < len(true) <= 255:
            ids = np.where(contrast > contrast.max() / 2, len(colours), background)
        else:
            gap = np.full(len(colours), np.inf)
            for index in (background, *true):
                distance = np.square(rgb - rgb[index]).sum(1)
                ids, gap = np.where(distance < gap, index, ids), np.minimum(distance, gap)
    ids = np.where(ids == background, 0, ids + 1).astype(np.uint32)
    return np.take(ids, np.searchsorted(colours, packed))


def _patches(pixels: Values) -> tuple[Values, Values]:
    """The distinct values, and which are flat patches. Those of a soft edge, or of compression's noise, are not."""
    inner = pixels[1:-1, 1:-1]
    flat = np.ones(inner.shape, bool)
    for neighbour in (pixels[:-2, 1:-1], pixels[2:, 1:-1], pixels[1:-1, :-2], pixels[1:-1, 2:]):
        flat &= inner == neighbour
    values, areas = np.unique(pixels, return_counts=True)
    flat_values, flat_areas = np.unique(inner[flat], return_counts=True)
    inside = np.zeros_like(areas)
    inside[np.searchsorted(values, flat_values)] = flat_areas
    return values, inside > areas / 4
