"""Which part of a frame the models are shown."""

from math import sqrt

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from evermask_worker.video.engine import Box

Size = tuple[int, int]
MARGIN = 0.45
"""A window is wider and higher than its object by this share of the object's size."""
STRETCH = 1.5
"""It is shown as a square, so its sides differ by this factor at most, unless the frame's do."""
SMALLEST = 1 / 6
"""Of the frame's size. A small object moves further than its own width."""
SURVEY = 24
"""A survey is at most so many objects wide, so that the object still fills a cell."""


def around(box: Box, size: Size, margin: float = MARGIN) -> Box:
    sides = _sides(box) + max(4, margin * sqrt(area(box)))
    least = max(sides.max() / STRETCH, SMALLEST * sqrt(size[0] * size[1]) * (1 + margin - MARGIN))
    return _placed(_centre(box), np.maximum(sides, least), size)


def survey(box: Box, size: Size, turn: int = 0) -> Box:
    """The whole frame. For a tiny object, in turn: the part where it was, the whole, and each of overlapping tiles."""
    sides = np.minimum(max(SURVEY * sqrt(area(box)), max(size) / 4), size)
    if turn % 3 < 2:
        return (0, 0, *size) if turn % 3 else _placed(_centre(box), sides, size)
    counts = np.ceil(1.2 * (size / sides - 1)).astype(int) + 1
    tile = np.unravel_index(turn // 3 % counts.prod(), counts)
    return _placed(sides / 2 + (size - sides) * tile / np.maximum(counts - 1, 1), sides, size)


def eased(box: Box, before: Box, size: Size) -> Box:
    """`box`, shrunk from `before` by a tenth at most: a part that is hidden for a moment stays in view."""
    return _placed(_centre(box), np.maximum(_sides(box), np.floor(0.9 * _sides(before))), size)


def bounds(cells: NDArray[np.bool_], window: Box) -> Box:
    """Of the true ones in a grid that covers `window`. There must be some."""
    columns, rows = np.flatnonzero(cells.any(0)), np.flatnonzero(cells.any(1))
    scale = _sides(window) / cells.shape[::-1]
    left, top = np.floor(window[:2] + scale * (columns[0], rows[0])).astype(int).tolist()
    right, bottom = np.ceil(window[:2] + scale * (columns[-1] + 1, rows[-1] + 1) - 1e-6).astype(int).tolist()
    return left, top, right, bottom


def reframed(window: Box, box: Box, size: Size, *, shrink: bool) -> Box | None:
    """A better window for what was found in `box`, if this one cuts it off or, with `shrink`, is far too large."""
    if any(own == edge != limit for own, edge, limit in zip(box, window, (0, 0, *size), strict=True)):
        return around(box, size, 2 * MARGIN)
    return around(box, size) if shrink and area(window) > 2 * area(around(box, size)) else None


def moved(grid: Tensor, source: Box, target: Box, shape: tuple[int, int]) -> Tensor:
    """Values that cover `source`, read at the cells of a (rows, columns) grid that covers `target`. 0 outside."""
    (wide, high), (x, y) = _sides(target) / _sides(source), 2 * (_centre(target) - _centre(source)) / _sides(source)
    places = F.affine_grid(grid.new_tensor([[[wide, 0, x], [0, high, y]]]), [1, 1, *shape], align_corners=False)
    values = F.grid_sample(grid[None, None], places, padding_mode="border", align_corners=False)[0, 0]
    return torch.where(places[0].abs().amax(-1) <= 1, values, 0)


def overlap(one: Box, other: Box) -> bool:
    return bool((np.maximum(one[:2], other[:2]) < np.minimum(one[2:], other[2:])).all())


def area(box: Box) -> float:
    return float(_sides(box).prod())


def _sides(box: Box) -> NDArray[np.float64]:
    return np.subtract(box[2:], box[:2], dtype=float)


def _centre(box: Box) -> NDArray[np.float64]:
    return np.add(box[2:], box[:2], dtype=float) / 2


def _placed(centre: NDArray[np.float64], sides: NDArray[np.float64], size: Size) -> Box:
    """Moved as little as keeps it in the frame."""
    sides = np.clip(sides.round(), 1, size)
    corner = np.clip((centre - sides / 2).round(), 0, size - sides)
    left, top, right, bottom = np.r_[corner, corner + sides].astype(int).tolist()
    return left, top, right, bottom
