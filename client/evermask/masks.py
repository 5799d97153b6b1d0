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
    runs = _runs(counts) if isinstance(counts, str) else counts
    if min(runs, default=0) < 0 or sum(runs) != height * width:
        raise InvalidInput(f"The mask's counts must be runs that add up to its {width}×{height} pixels.")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(width, height).T


def _runs(text: str) -> list[int]:
    """Expand COCO's compressed counts. pycocotools trusts them, and reads stray memory if they are wrong.

    A number is groups of five bits, lowest first, in two's complement. `0` to `O` hold its last group.
    From the fourth on, a number is the difference from the run two before.
    """
    numbers = re.findall("[P-o]{0,6}[0-O]", text)
    if sum(map(len, numbers)) != len(text):
        raise InvalidInput("The mask's counts are not COCO's compressed text. Send the `rle` of an earlier reply.")
    runs: list[int] = []
    for number in numbers:
        value = sum((ord(group) - 48 & 31) << 5 * place for place, group in enumerate(number))
        if number[-1] >= "@":
            value -= 1 << 5 * len(number)
        runs.append(value + runs[-2] if len(runs) > 2 else value)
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
