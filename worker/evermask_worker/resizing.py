"""Masks between a picture's size and SAM's."""

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from evermask import masks

BAND = 64


def enlarge(logits: NDArray[np.float32], size: tuple[int, int]) -> masks.Pixels:
    """Where the logits, resized bilinearly, are positive. Column-major, as RLE reads it.

    One axis is resized in bands, so a large picture's floats are never held whole, and background is skipped.
    """
    width, height = size
    short = cv2.resize(np.ascontiguousarray(logits.T), (len(logits), width))
    columns = np.zeros((width, height), bool)
    for start in range(0, width, BAND):
        band = short[start : start + BAND]
        if band.max() > 0:
            np.greater(cv2.resize(band, (height, len(band))), 0, out=columns[start : start + BAND])
    return columns.T


def cover(mask: masks.Pixels, shape: tuple[int, int]) -> NDArray[np.float32]:
    """The share of each cell of a (height, width) grid that a mask covers. Even a speck leaves one cell."""
    across = Image.fromarray(mask.T).convert("L").resize(shape, Image.Resampling.BOX)  # masks are column-major
    shares = np.ascontiguousarray(np.array(across).T / np.float32(255))
    if not shares.any() and mask.any():
        column, row = divmod(int(mask.T.argmax()), len(mask))
        shares[row * shape[0] // mask.shape[0], column * shape[1] // mask.shape[1]] = 1
    return shares
