"""What a mask file marks: one object, or several that are told apart by value or colour."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from evermask import limits, masks
from evermask.errors import EvermaskError, InvalidInput
from evermask.pictures import FORMATS

VOID = 255
"""Beside small ids, this marks unlabelled pixels in DAVIS and Pascal VOC. It counts as background."""
FEW_COLOURS = 8
"""So few are objects even if they are thin lines."""
MASK_FORMATS = [name for name in FORMATS if name != "HEIF"]
LOSSY = ("JPEG", "MPO", "AVIF")
Values = NDArray[Any]


def objects_in(file: bytes, size: tuple[int, int]) -> list[str]:
    """Each object as RLE counts. `size` is the picture's, as displayed."""
    try:
        with Image.open(io.BytesIO(file), formats=MASK_FORMATS) as opened:
            if opened.width * opened.height > limits.PICTURE_PIXELS:
                check_size(opened.size, size)
            image = ImageOps.exif_transpose(opened)
            check_size(image.size, size)
            ids = _ids(image, lossy=opened.format in LOSSY)
    except EvermaskError:
        raise
    except Exception as error:  # each of Pillow's decoders has its own ways to fail on a broken file
        raise InvalidInput("The mask is damaged, or is not a picture. Save it again as PNG.") from error
    return masks.ids_to_rle(ids)


def check_size(labelled: tuple[int, int], size: tuple[int, int]) -> None:
    if labelled != size:
        turned = " Label the picture as it is displayed, after its EXIF rotation." if labelled == size[::-1] else ""
        raise InvalidInput(
            f"The labels are for {labelled[0]}×{labelled[1]} pixels, but the picture has {size[0]}×{size[1]}.{turned}"
        )


def _ids(image: Image.Image, *, lossy: bool) -> Values:
    if image.mode == "P" and not _is_grey_ramp(image):
        return _palette_ids(image)
    if image.mode in ("1", "L", "I", "F") or image.mode.startswith("I;16"):
        return _grey_ids(np.nan_to_num(np.asarray(image)), lossy=lossy)
    *colours, alpha = map(np.asarray, image.convert("RGBA").split())
    brightness, shown = np.maximum.reduce(colours), alpha >= 128
    if not shown.all() and not (shown.any() and np.ptp(brightness[shown]) >= 128):
        if (ids := _colour_ids(colours) * shown).any() and _are_regions(ids):
            return ids
        return shown  # a shape on a transparent ground
    if lossy or all(np.array_equal(brightness, channel) for channel in colours):
        return _grey_ids(brightness * shown, lossy=lossy)
    ids = _colour_ids(colours) * shown
    distinct = len(np.unique(ids)) <= FEW_COLOURS or _are_regions(ids)
    return ids if distinct else brightness * shown > brightness.max() // 2


def _is_grey_ramp(image: Image.Image) -> bool:
    """PNG optimisers store grey masks with a palette, in any order."""
    used = _used_colours(image)
    return all(len(set(colour)) == 1 for colour in used.values()) and len(set(used.values())) == len(used)


def _used_colours(image: Image.Image) -> dict[int, tuple[int, ...]]:
    palette = image.getpalette() or []
    return {i: tuple(palette[3 * i : 3 * i + 3]) for i, count in enumerate(image.histogram()) if count}


def _palette_ids(image: Image.Image) -> Values:
    """The background is the black entry, or else the first."""
    indices = np.asarray(image)
    background = next((index for index, colour in _used_colours(image).items() if not any(colour)), 0)
    void = (indices == VOID) & (background == 0 and _has_void(indices))
    return np.where((indices == background) | void, 0, indices.astype(np.uint16) + 1)


def _grey_ids(values: Values, *, lossy: bool) -> Values:
    top = float(values.max())
    if lossy:
        if 0 < top < 32:
            raise InvalidInput(f"JPEG blurs a mask whose values only reach {top:g}. Save it as PNG, or as 0 and 255.")
        return np.greater(values, top / 2)
    if top <= 1:
        return np.greater(values, 0.5)
    between = np.where((values > 0) & (values < top), values, 0)
    if top >= 128 and not _are_regions(between):
        return np.greater(values, top / 2)
    return np.where((values < 0) | ((values == VOID) & _has_void(values)), 0, values)


def _has_void(values: Values) -> bool:
    """Ids count up from 1, far below it. Levels such as 0, 128 and 255 do not."""
    return bool(values.max() == VOID and 0 < values.max(where=values != VOID, initial=0) < 64)


def _colour_ids(colours: list[Values]) -> Values:
    red, green, blue = (channel.astype(np.uint32) for channel in colours)
    ids: Values = red << 16 | green << 8 | blue
    return ids


def _are_regions(ids: Values) -> bool:
    """Whether most values are flat patches. Those of a soft edge, or of compression's noise, are scattered."""
    inner = ids[1:-1, 1:-1]
    flat = inner != 0
    for neighbour in (ids[:-2, 1:-1], ids[2:, 1:-1], ids[1:-1, :-2], ids[1:-1, 2:]):
        flat &= inner == neighbour
    values, areas = np.unique(ids[ids != 0], return_counts=True)
    flat_values, flat_areas = np.unique(inner[flat], return_counts=True)
    patches = flat_areas > areas[np.searchsorted(values, flat_values)] / 4
    return bool(2 * patches.sum() > len(values))
