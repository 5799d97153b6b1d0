"""The one decoder of picture files: any common format to upright 8-bit RGB at SAM's size."""

import io
from dataclasses import dataclass
from functools import cache

import numpy as np
import pi_heif
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from evermask import limits
from evermask.errors import EvermaskError, InvalidInput, TooLarge
from evermask.pictures import FORMATS
from evermask_worker.deep_pixels import deep_colour, stretch
from evermask_worker.frames import SIDE

TURNS: dict[object, Image.Transpose] = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
SIZE_ADVICE = (
    f"The limit is {limits.PICTURE_PIXELS // 10**6} megapixels, and {limits.PICTURE_SIDE} pixels a side. "
    "Shrink it, or cut it into tiles."
)


@dataclass(frozen=True)
class Picture:
    size: tuple[int, int]
    """Width and height as displayed."""
    pixels: NDArray[np.uint8]
    """(SIDE, SIDE, 3)."""


def decode(file: bytes) -> Picture:
    return for_sam(*displayed(file))


def displayed(file: bytes) -> tuple[Image.Image, tuple[int, int]]:
    """In RGB, and its full size: a huge JPEG comes back reduced. A file with several pages gives its first."""
    if len(file) > limits.PICTURE_BYTES:
        raise TooLarge(f"The image file is over {limits.PICTURE_BYTES // limits.MIB} MiB. Compress or shrink it.")
    _prepare_pillow()
    try:
        with Image.open(io.BytesIO(file), formats=FORMATS) as opened:
            image, size = _upright(opened, file)
            image.load()
            return _rgb(image), size
    except EvermaskError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise TooLarge(f"The image has too many pixels. {SIZE_ADVICE}") from error
    except UnidentifiedImageError as error:
        raise InvalidInput(
            f"The image is not a grey or colour picture in a supported format. Send one of {', '.join(FORMATS)}."
        ) from error
    except Exception as error:  # each of Pillow's decoders has its own ways to fail on a broken file
        raise InvalidInput(f"The image is damaged or cut short ({error}). Save it again.") from error


def for_sam(upright: Image.Image, size: tuple[int, int] | None = None) -> Picture:
    """`size` is the true one, if the image has been reduced."""
    return Picture(size or upright.size, np.array(upright.resize((SIDE, SIDE), Image.Resampling.BILINEAR)))


@cache
def _prepare_pillow() -> None:
    pi_heif.register_heif_opener()
    Image.MAX_IMAGE_PIXELS = limits.PICTURE_PIXELS


def _upright(image: ImageFile.ImageFile, file: bytes) -> tuple[Image.Image, tuple[int, int]]:
    width, height = image.size
    if width * height > limits.PICTURE_PIXELS or max(width, height) > limits.PICTURE_SIDE:
        raise TooLarge(f"The image is {width}×{height}. {SIZE_ADVICE}")
    if shallow := deep_colour(image, file):  # OpenCV, which reads these, turns a TIFF by itself
        upright = shallow if image.format == "TIFF" else _turn(shallow, _orientation(image))
    elif image.format in ("JPEG", "MPO"):
        image.draft(None, (2 * SIDE, 2 * SIDE))  # twice what is needed, so that the result barely changes
        sideways = _orientation(image) in (5, 6, 7, 8)
        return _turn(image, _orientation(image)), (height, width) if sideways else (width, height)
    else:
        image.load()  # this turns a TIFF upright, and clears its tag
        upright = _turn(image, _orientation(image))
    return upright, upright.size


def _orientation(image: Image.Image) -> object:
    return image.getexif().get(ExifTags.Base.Orientation)


def _turn(image: Image.Image, orientation: object) -> Image.Image:
    """`ImageOps.exif_transpose` also rewrites the other tags, and fails on a photo where one is malformed."""
    return image.transpose(TURNS[orientation]) if orientation in TURNS else image


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode in ("I", "F") or image.mode.startswith("I;16"):
        image = stretch(np.asarray(image))
    if image.has_transparency_data:  # what lies under transparent pixels is not displayed, so must not count
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
