"""All that is kept of one object. Its size is bounded, however long the video."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from evermask.tracking import Learning
from evermask_worker.video.engine import Box
from evermask_worker.video.learner import Learner
from evermask_worker.video.stored import Tensors

MEMORIES, POINTERS = 7, 16
"""As many as SAM 2.1 was trained with."""
PATIENCE = 8
"""Frames for which a lost object is expected where it was."""


@dataclass
class Trail:
    learner: Learner
    memories: Tensor
    pointers: Tensor
    """SAM 2.1's, of the prompt and then of the latest masks that were trusted, newest first."""
    colours: Tensor
    box: Box
    """Of the frame in which the object was last seen, and its place there."""
    lost: int
    """Frames since then."""

    @classmethod
    def begin(cls, pins: list[Tensors], settings: Learning) -> Self:
        """A prompt may say that the object is away. Then the first that shows it tells SAM 2.1 what to look for."""
        shown = next((pin for pin in pins if pin["labels"].any()), None) or pins[0]
        lost = 0 if pins[0]["labels"].any() else PATIENCE
        return cls._of(Learner.begin(pins, settings), shown, lost)

    def remember(self, memory: Tensor, pointer: Tensor) -> None:
        self.memories = torch.cat([self.memories[:1], memory[None], self.memories[1 : MEMORIES - 1]])
        self.pointers = torch.cat([self.pointers[:1], pointer[None], self.pointers[1 : POINTERS - 1]])

    def save(self) -> Tensors:
        own = {"memories": self.memories, "pointers": self.pointers, "colours": self.colours}
        return self.learner.save() | own | {"box": torch.tensor(self.box), "lost": torch.tensor(self.lost)}

    @classmethod
    def restore(cls, saved: Tensors, settings: Learning) -> Self:
        return cls._of(Learner.restore(saved, settings), saved, int(saved["lost"]))

    @classmethod
    def _of(cls, learner: Learner, own: Tensors, lost: int) -> Self:
        left, top, right, bottom = own["box"].tolist()
        return cls(learner, own["memories"], own["pointers"], own["colours"].cpu(), (left, top, right, bottom), lost)
