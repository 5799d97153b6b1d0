"""SAM's coordinate frames, and every move between them.

The picture is stretched, not padded, to SIDE². The encoder sees it as GRID² cells, and the decoder gives
logits at LOGITS².
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from evermask.errors import InvalidInput

SIDE = 1024
GRID = 64
LOGITS = 256

BOX_OVERSHOOT = 0.05
"""Detectors' boxes often poke out a little. One that is further out was made for another picture size."""


@dataclass(frozen=True)
class SamPrompt:
    """One object's prompt in the SIDE² frame."""

    points: NDArray[np.float32]
    """(n, 2): x, y."""
    labels: NDArray[np.int64]
    """(n,): 1 on the object, 0 off it."""
    box: NDArray[np.float32] | None = None
    """(2, 2): the top left and bottom right corners."""
    mask: NDArray[np.float32] | None = None
    """(LOGITS, LOGITS) logits."""

    @classmethod
    def from_pixels(
        cls,
        size: tuple[int, int],
        points: Sequence[tuple[float, float]],
        labels: Sequence[int] | None = None,
        box: tuple[float, float, float, float] | None = None,
        mask: NDArray[np.float32] | None = None,
    ) -> Self:
        """Check a prompt against a picture of `size` (width, height), and stretch it."""
        width, height = size
        advice = f"the {width}×{height} image. Give x, then y, in pixels of the image as displayed."
        for x, y in points:
            if not (0 <= x < width and 0 <= y < height):
                raise InvalidInput(f"The point ({x:g}, {y:g}) is outside {advice}")
        corners = None
        if box is not None:
            shown = ", ".join(f"{value:g}" for value in box)
            corners = np.sort(np.reshape(box, (2, 2)), axis=0) / size
            if corners.min() < -BOX_OVERSHOOT or corners.max() > 1 + BOX_OVERSHOOT:
                raise InvalidInput(f"The box [{shown}] reaches outside {advice}")
            corners = corners.clip(0, 1)
            if (corners[0] == corners[1]).any():
                raise InvalidInput(f"The box [{shown}], as [x0, y0, x1, y1], covers nothing of {advice}")
        return cls(
            (np.reshape(points, (-1, 2)) * SIDE / size).astype(np.float32),
            np.array([1] * len(points) if labels is None else labels, np.int64),
            None if corners is None else (corners * SIDE).astype(np.float32),
            mask,
        )


def inside(point: tuple[float, float], size: tuple[int, int]) -> tuple[float, float]:
    """Labelling tools count the picture's far edges as inside it."""
    x, y = (min(value, side - 1) if value <= side else value for value, side in zip(point, size, strict=True))
    return x, y


def cells(points: NDArray[np.float32]) -> NDArray[np.int64]:
    """The column and row in the GRID² frame of each of the (n, 2) points in the SIDE² frame."""
    return (points // (SIDE // GRID)).astype(np.int64).clip(0, GRID - 1)
