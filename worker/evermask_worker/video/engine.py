"""What a session asks of a tracker. Each engine has its own view of a frame, and its own trail for an object."""

from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from evermask import masks
from evermask.tracking import Learning
from evermask_worker.resizing import enlarge
from evermask_worker.scheduler import Steps
from evermask_worker.video.sam.view import View as SamView
from evermask_worker.video.stored import Tensors

View = TypeVar("View")
Trail = TypeVar("Trail")
Box = tuple[int, int, int, int]
"""Left, top, right and bottom in a frame's pixels. The last two are just outside."""


@dataclass(frozen=True)
class Outcome:
    logits: NDArray[np.float32] | None
    """A square of them, or None if the object is absent."""
    confidence: float
    window: Box | None = None
    """What the logits cover, if not the whole frame."""

    def mask(self, size: tuple[int, int]) -> masks.Pixels:
        mask, (left, top, right, bottom) = np.zeros(size, bool).T, self.window or (0, 0, *size)
        if self.logits is not None:
            mask[top:bottom, left:right] = enlarge(self.logits, (right - left, bottom - top))
        return mask


def confidence(evidence: float, *, present: bool) -> float:
    """Evidence is 1 where it just suffices."""
    return float(np.interp(evidence, (0.5, 1, 1.5), (0, 0.5, 1)).clip(*((0.5, 1) if present else (0, 0.49))))


class Engine(Protocol[View, Trail]):
    id: str | None
    """Of its weights. None if they are the resident SAM's, whose view of every frame it then needs."""

    def look(self, image: Image.Image, size: tuple[int, int], sam: SamView | None) -> View:
        """`size` is the frame's true one. The image may have been reduced."""

    def pin(self, view: View, mask: masks.Pixels) -> Steps[Tensors]:
        """All that is needed of a prompted frame."""

    def begin(self, pins: list[Tensors], settings: Learning) -> Trail:
        """To go on from the first of `pins`."""

    def advance(self, view: View, trails: list[Trail]) -> Steps[list[Outcome]]: ...

    def save(self, trail: Trail) -> Tensors: ...

    def restore(self, saved: Tensors, settings: Learning) -> Trail: ...
