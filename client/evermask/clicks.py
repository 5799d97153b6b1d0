"""Prompts such as people give, drawn at random from a true mask."""

from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from evermask.masks import Pixels
from evermask.schemas import Box, Point, Prompt

Kind = Literal["points", "box", "negative"]
"""What a score is for: three points, as in the paper; the tight box; one point on the object and one off it."""
KINDS: tuple[Kind, ...] = get_args(Kind)


def scoring_prompt(kind: Kind, mask: Pixels, random: np.random.Generator) -> Prompt:
    if kind == "box":
        return Prompt(box=_bounds(mask))
    if kind == "points":
        return Prompt(points=_points(mask, 3, random))
    return _clicks(_points(mask, 1, random), _points(~mask, 1, random))


def training_prompt(kind: Kind, mask: Pixels, random: np.random.Generator) -> Prompt:
    """Of the same kind, but as varied as real use: more or fewer points, loose boxes, clicks just off the edge."""
    if kind == "points":
        return Prompt(points=_points(mask, random.choice([1, 2, 3, 3, 3, 4, 5, 8]), random))
    if kind == "negative":
        near = np.zeros_like(mask)
        left, top, right, bottom = map(int, _moved(mask, np.array([-0.3, -0.3, 0.3, 0.3])))
        near[top:bottom, left:right] = True
        off = near & ~mask if random.random() < 0.5 else ~mask
        return _clicks(_points(mask, random.choice([1, 1, 2, 3]), random), _points(off, random.integers(1, 3), random))
    box = _moved(mask, random.uniform(-1, 1, 4) * random.choice([0, 0.05, 0.1]))
    return Prompt(box=box, points=_points(mask, random.choice([0, 0, 0, 1]), random))


def _clicks(on: list[Point], off: list[Point]) -> Prompt:
    return Prompt.model_validate({"points": on + off, "labels": [1] * len(on) + [0] * len(off)})


def _points(mask: Pixels, count: int | np.integer, random: np.random.Generator) -> list[Point]:
    """Every pixel is as likely. A column is drawn first, so that a large mask's pixels are never listed."""
    heights = np.count_nonzero(mask, axis=0)
    if not heights.any():  # the background of an object that fills its picture
        return []
    columns = random.choice(len(heights), int(count), p=heights / heights.sum())
    return [(x + 0.5, random.choice(np.flatnonzero(mask[:, x])) + 0.5) for x in columns]


def _bounds(mask: Pixels) -> Box:
    columns, rows = np.flatnonzero(mask.any(0)), np.flatnonzero(mask.any(1))
    return columns[0], rows[0], columns[-1] + 1, rows[-1] + 1


def _moved(mask: Pixels, shares: NDArray[np.float64]) -> Box:
    """The mask's box, with each side moved by a share of the box's size, but not out of the picture."""
    bounds = np.array(_bounds(mask))
    left, top, right, bottom = (bounds + shares * np.tile(bounds[2:] - bounds[:2], 2)).clip(0, mask.shape[::-1] * 2)
    return left, top, right, bottom
