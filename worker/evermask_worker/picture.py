"""The one decoder of picture files: any common format to upright 8-bit RGB at SAM's size."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pi_heif
from numpy.typing import NDArray
from PIL import Image, ImageFile

from evermask import limits
from evermask.image_files import FORMATS, opened_image, orientation, turned, upright
from evermask_worker.deep_pixels import deep_colour, stretch
from evermask_worker.frames import SIDE


@dataclass(frozen=True)
class Picture:
    size: tuple[int, int]
    """Width and height as displayed."""
    pixels: NDArray[np.uint8]
    """(SIDE, SIDE, 3)."""


def decode(file: bytes) -> Picture:
    return for_sam(*displayed(file, least_side=SIDE * 5 // 4))


def displayed(
    file: bytes, most_pixels: int = limits.PICTURE_PIXELS, least_side: int = 2 * SIDE
) -> tuple[Image.Image, tuple[int, int]]:
    """In RGB, and its full size: a huge JPEG is reduced, but not below `least_side`. Of several pages, the first."""
    _prepare_pillow()
    with opened_image(file, "image", most_pixels, FORMATS) as opened:
        image, size = _upright(opened, file, least_side)
        return _rgb(image), size


def for_sam(image: Image.Image, size: tuple[int, int] | None = None) -> Picture:
    """`size` is the true one, if the image has been reduced."""
    return Picture(size or image.size, np.array(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR)))


@cache
def _prepare_pillow() -> None:
    pi_heif.register_heif_opener()
    Image.MAX_IMAGE_PIXELS = limits.PICTURE_PIXELS


def _upright(image: ImageFile.ImageFile, file: bytes, least_side: int) -> tuple[Image.Image, tuple[int, int]]:
    if shallow := deep_colour(image, file):  # OpenCV, which reads these, turns a TIFF by itself
        shown = shallow if image.format == "TIFF" else turned(shallow, orientation(image))
        return shown, shown.size
    if image.format in ("JPEG", "MPO"):
        size = (image.height, image.width) if orientation(image) in (5, 6, 7, 8) else image.size
        image.draft(None, (least_side, least_side))
        return upright(image), size
    return (shown := upright(image)), shown.size


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode in ("I", "F") or image.mode.startswith("I;16"):
        image = stretch(np.asarray(image))
    if image.has_transparency_data:  # what lies under transparent pixels is not displayed, so must not count
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
