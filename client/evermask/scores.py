"""The measures of SAMCL's section 3, and of DAVIS."""

import math
from dataclasses import dataclass
from statistics import fmean, harmonic_mean
from typing import Self

import numpy as np

from evermask.masks import Pixels

BOUNDARY_REACH = 0.008
"""How far apart two boundaries may be and still match, as a share of the diagonal."""


@dataclass(frozen=True)
class Scores:
    iou: float
    f1: float
    mae: float
    """The share of the picture's pixels that are wrong."""

    @classmethod
    def of(cls, found: Pixels, truth: Pixels) -> Self:
        """`truth` must not be empty."""
        right, wrong = int(np.count_nonzero(found & truth)), int(np.count_nonzero(found ^ truth))
        return cls(right / (right + wrong), 2 * right / (2 * right + wrong), wrong / truth.size)

    @classmethod
    def mean(cls, scores: "list[Scores]") -> Self:
        return cls(fmean(s.iou for s in scores), fmean(s.f1 for s in scores), fmean(s.mae for s in scores))


def continual(matrix: list[list[float]]) -> dict[str, float]:
    """Average accuracy, forgetting and forward transfer. `matrix[i][j]` is domain j's score after learning i."""
    count, last = len(matrix), matrix[-1]
    measures = {"AA": fmean(last), "FM": fmean(matrix[i][i] - last[i] for i in range(count))}
    return measures | ({"FT": fmean(matrix[i][i + 1] for i in range(count - 1))} if count > 1 else {})


def region_and_boundary(found: Pixels, truth: Pixels) -> tuple[float, float]:
    """DAVIS's J and F. Both are 1 if both masks are empty."""
    union = np.count_nonzero(found | truth)
    region = float(np.count_nonzero(found & truth) / union) if union else 1.0
    ours, theirs, reach = _boundary(found), _boundary(truth), math.ceil(BOUNDARY_REACH * math.hypot(*truth.shape))
    if not (ours.any() and theirs.any()):
        return region, float(ours.any() == theirs.any())
    return region, float(harmonic_mean([_share_near(ours, theirs, reach), _share_near(theirs, ours, reach)]))


def _boundary(mask: Pixels) -> Pixels:
    """The pixels that differ from a neighbour to the right, below, or both."""
    wide = np.pad(mask, (0, 1), mode="edge")
    boundary: Pixels = (mask ^ wide[:-1, 1:]) | (mask ^ wide[1:, :-1]) | (mask ^ wide[1:, 1:])
    return boundary


def _share_near(pixels: Pixels, others: Pixels, reach: int) -> float:
    """Each row of the disc around a pixel is one difference of running sums."""
    sums = np.pad(others, ((reach, reach), (reach + 1, reach))).cumsum(1, dtype=np.int32)
    rows, columns = np.argwhere(pixels).T + reach
    near = np.zeros(len(rows), bool)
    for down in range(-reach, reach + 1):
        across = math.isqrt(reach**2 - down**2)
        near |= sums[rows + down, columns + across + 1] > sums[rows + down, columns - across]
    return float(near.mean())
