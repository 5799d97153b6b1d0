"""Masks, as (height, width) booleans, to and from their wire formats."""

import base64
import io
import re

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pycocotools import mask as coco

from evermask.errors import InvalidInput

Pixels = NDArray[np.bool_]


def to_rle(mask: Pixels) -> str:
    """COCO's compressed counts. A column-major mask is not copied."""
    return str(coco.encode(np.asfortranarray(mask).view(np.uint8))["counts"], "ascii")


def from_rle(counts: str | list[int], shape: tuple[int, int]) -> Pixels:
    height, width = shape
    runs = _runs(counts) if isinstance(counts, str) else np.array(counts)
    if not len(runs) or runs.min() < 0 or runs.max() > height * width or runs.sum() != height * width:
        raise InvalidInput(f"The mask's counts must be runs that add up to its {width}×{height} pixels.")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(width, height).T


def _runs(text: str) -> NDArray[np.int64]:
    """Expand COCO's compressed counts. pycocotools trusts them, and reads stray memory if they are wrong.

    A number is groups of five bits, lowest first, in two's complement. A sixth bit says that another group follows.
    From the fourth on, a number is the difference from the run two before.
    """
    if not re.fullmatch("(?:[P-o]{0,6}[0-O])++", text):
        raise InvalidInput("The mask's counts are not COCO's compressed text. Send the `rle` of an earlier reply.")
    groups = np.frombuffer(text.encode(), np.uint8) - ord("0")
    ends = np.flatnonzero(groups < 32)
    lengths = np.diff(ends, prepend=-1)
    runs = groups[ends].astype(np.int64) - (groups[ends] >= 16) * 32
    for back in range(1, lengths.max()):
        longer = np.flatnonzero(lengths > back)
        runs[longer] = runs[longer] * 32 + groups[ends[longer] - back] - 32
    for first in (1, 2):
        runs[first::2] = runs[first::2].cumsum()
    return runs


def to_png(mask: Pixels) -> str:
    file = io.BytesIO()
    Image.fromarray(mask).convert("L").save(file, "PNG", compress_level=1)
    return base64.b64encode(file.getvalue()).decode()


def from_png(text: str) -> Pixels:
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(text)))) > 0


def from_polygon(parts: list[list[int]], shape: tuple[int, int]) -> Pixels:
    if not parts:
        return np.zeros(shape, bool)
    return from_rle(coco.merge(coco.frPyObjects(parts, *shape))["counts"].decode(), shape)
