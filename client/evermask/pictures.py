"""Pictures as callers hold them, turned into files to send."""

import hashlib
import io
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from evermask.errors import InvalidInput
from evermask.image_files import upright

SUFFIX = re.compile(r"\.(jpe?g|jfif|png|tiff?|webp|avif|hei[cf]|bmp|gif|jp2|p[pg]m)", re.IGNORECASE)
Source = str | os.PathLike[str] | bytes | io.BufferedIOBase | Image.Image | NDArray[Any]


def picture_id(file: bytes) -> str:
    """A picture is known by its content, so that a reused file name cannot bring back an old mask."""
    return hashlib.sha256(file).hexdigest()


def file_bytes(source: Source) -> bytes:
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    if isinstance(source, io.IOBase):
        return bytes(source.read())
    if isinstance(source, str | os.PathLike):
        try:
            return Path(source).read_bytes()
        except OSError as error:
            raise InvalidInput(f"Cannot read {source}: {error.strerror}.") from error
    # A copy has no file's tags to be saved with it.
    image = upright(source).copy() if isinstance(source, Image.Image) else _from_array(np.asarray(source))
    if image.has_transparency_data:
        image = image.convert("RGBA")
    file = io.BytesIO()
    image.save(file, "TIFF", compression="raw")  # holds every mode, loses nothing and takes no time
    return file.getvalue()


def _from_array(array: NDArray[Any]) -> Image.Image:
    if array.size and array.dtype == np.uint8 and (array.ndim == 2 or array.shape[2:] in ((3,), (4,))):
        return Image.fromarray(array)
    if array.size and array.dtype.kind in "biuf" and array.ndim == 2:
        return Image.fromarray(array.astype(np.float32))
    raise InvalidInput(
        f"An array of {array.dtype} with the shape {array.shape} is not a picture. "
        "Give (height, width) grey values, or (height, width, 3 or 4) RGB(A) as uint8."
    )
