"""The measures of SAMCL's section 3."""

from dataclasses import dataclass
from statistics import fmean
from typing import Self

import numpy as np

from evermask.masks import Pixels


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
