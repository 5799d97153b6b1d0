"""Pictures with more than 8 bits a channel, brought down to the 8 that SAM takes."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile

from evermask.errors import InvalidInput

NO_DATA = (-9999, -32767, -32768)
"""How rasters and scans mark missing pixels, besides NaN and the lowest float."""
OUTLIER = 4
"""Lone pixels that widen the range by more than this factor are the sensor's faults, not the scene."""


def deep_colour(image: ImageFile.ImageFile, file: bytes) -> Image.Image | None:
    """The picture, if it is 16-bit colour. Pillow would keep the top 8 bits of that: black, for 12-bit data."""
    if image.mode not in ("RGB", "RGBA") or not _may_be_deep(image):
        return None
    if image.format == "TIFF" and image.getexif().get(ExifTags.Base.PlanarConfiguration) == 2:
        raise InvalidInput(  # OpenCV gives scrambled pixels for these
            "The image is a 16-bit TIFF that stores each band apart. Save it with the bands interleaved, "
            "as with `gdal_translate -co INTERLEAVE=PIXEL`."
        )
    values = cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_UNCHANGED)
    if values is None or values.dtype == np.uint8:
        return None
    shallow = stretch(values[..., 2::-1])
    if image.mode == "RGBA" and values.shape[-1] == 4:
        shallow.putalpha(Image.fromarray((values[..., 3] // 257).astype(np.uint8)))
    return shallow


def _may_be_deep(image: ImageFile.ImageFile) -> bool:
    if image.format == "TIFF":
        return bool(np.max(image.getexif().get(ExifTags.Base.BitsPerSample, 8)) > 8)
    if image.format == "PNG":
        return ";16" in str(image.tile[0].args)
    return image.format in ("PPM", "JPEG2000")


def stretch(values: NDArray[Any]) -> Image.Image:
    """Spread the values that occur over 0–255: scanners and sensors rarely fill their 16 or 32 bits."""
    scaled = values.astype(np.float32, order="C")
    known = (np.abs(scaled) < 1e38) & ~np.isin(scaled, NO_DATA)
    low = scaled.min(where=known, initial=1e38)
    scaled[~known] = low
    high, smooth = scaled.max(), cv2.medianBlur(scaled, 3)
    if 0 < OUTLIER * np.ptp(smooth) < high - low:
        low, high = smooth.min(), smooth.max()
    scaled -= low
    scaled *= 255 / (high - low) if high > low else 0
    return Image.fromarray(scaled.clip(0, 255, out=scaled).round(out=scaled).astype(np.uint8))
