"""Masks, as (height, width) booleans, to and from their wire formats."""

import base64
import io
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pycocotools import mask as coco

from evermask import limits
from evermask.errors import InvalidInput

Pixels = NDArray[np.bool_]


def to_rle(mask: Pixels) -> str:
    """COCO's compressed counts. A column-major mask is not copied."""
    return str(coco.encode(np.asfortranarray(mask).view(np.uint8))["counts"], "ascii")


def from_rle(counts: str | list[int], shape: tuple[int, int]) -> Pixels:
    runs = _checked_runs(counts, shape)
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(shape[::-1]).T


def checked_rle(counts: str | list[int], shape: tuple[int, int]) -> str | None:
    """The compressed counts, or None for an empty mask. The pixels are never laid out."""
    runs = _checked_runs(counts, shape)
    return _compress(runs, shape) if runs[1::2].any() else None


def row_runs(mask: Pixels) -> NDArray[np.int64]:
    """Along the rows, as labelling tools count them. The first is background, and may be 0."""
    return np.diff(np.flatnonzero(np.diff(mask.ravel(), prepend=False)), prepend=0, append=mask.size)


def ids_to_rle(ids: NDArray[Any]) -> list[str]:
    """One mask for each value but 0, from one pass over the pixels however many there are."""
    flat = ids.ravel("F")
    starts = np.flatnonzero(np.r_[True, flat[1:] != flat[:-1]])
    runs = np.c_[starts, np.r_[starts[1:], len(flat)]]
    order = np.argsort(flat[starts], kind="stable")
    values, firsts = np.unique(flat[starts][order], return_index=True)
    if np.count_nonzero(values) > limits.DATASET_OBJECTS:
        raise InvalidInput(f"The mask has over {limits.DATASET_OBJECTS:,} values. Give each object one flat value.")
    return [
        _compress(np.trim_zeros(np.diff(own.ravel(), prepend=0, append=len(flat)), "b"), ids.shape)
        for value, own in zip(values, np.split(runs[order], firsts[1:]), strict=True)
        if value
    ]


def apart(counts: list[str], shape: tuple[int, int]) -> list[str]:
    """Each mask less those before it. Pixels are laid out only for one that overlaps them."""
    kept, taken = counts[:1], [{"size": shape, "counts": own} for own in counts[:1]]
    for own in counts[1:]:
        both = [*taken, {"size": shape, "counts": own}]
        if coco.area(shared := coco.merge(both, intersect=True)):
            own = to_rle(from_rle(own, shape) ^ from_rle(str(shared["counts"], "ascii"), shape))
        kept.append(own)
        taken = [coco.merge(both)]
    return kept


def _compress(runs: NDArray[np.int64], shape: tuple[int, ...]) -> str:
    return str(coco.frPyObjects({"size": shape, "counts": runs}, *shape)["counts"], "ascii")


def _checked_runs(counts: str | list[int], shape: tuple[int, int]) -> NDArray[np.int64]:
    height, width = shape
    runs = _runs(counts) if isinstance(counts, str) else np.array(counts, ndmin=1)
    whole = runs.ndim == 1 and runs.dtype.kind == "i" and len(runs)
    if not whole or runs.min() < 0 or runs.max() > height * width or runs.sum() != height * width:
        raise InvalidInput(f"The mask's counts must be runs that add up to its {width}×{height} pixels.")
    return runs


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
    return from_rle(polygon_to_rle(parts, shape), shape) if parts else np.zeros(shape, bool)


def polygon_to_rle(parts: Sequence[Sequence[float]], shape: tuple[int, int]) -> str:
    return str(coco.merge(coco.frPyObjects(parts, *shape))["counts"], "ascii")
