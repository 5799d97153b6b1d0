"""LWL-RCL for one object, on any engine's features: its target model and both memories."""

from dataclasses import dataclass
from typing import Protocol, Self

import torch
from torch import Tensor

from evermask.tracking import Learning
from evermask_worker.scheduler import Steps
from evermask_worker.video.memory import Memory, Sample, choose_cells
from evermask_worker.video.regularizer import RegularizerMemory
from evermask_worker.video.stored import Tensors
from evermask_worker.video.target_model import TargetModel

FIRST_STEPS = 40
BACKGROUND = 0.1
"""A cell with a lower label shows nothing of the object."""


class Seen(Protocol):
    """A frame, or a part of one, as cells. A choice of them is a row of booleans."""

    @property
    def features(self) -> Tensor:
        """X: (cells, width)."""

    @property
    def matched(self) -> int:
        """So many of the first features say what a cell shows. Two cells are as alike as their product."""

    def signature(self, cells: Tensor) -> Tensor:
        """How an object in these cells looks, as a unit vector."""

    def around(self, cells: Tensor) -> Tensor:
        """These cells, and their neighbours."""


def first_sample(view: Seen, cover: Tensor) -> Steps[Tensors]:
    """Of a prompted frame. A first fit shows which cells are hard, and the second choice takes those."""
    draft = vars(_sample(view, cover, torch.zeros_like(cover), 0))
    yield
    return vars(_sample(view, cover, Learner.begin([draft], Learning(memory=2)).target(view.features), 0))


@dataclass
class Learner:
    settings: Learning
    target: TargetModel
    memory: Memory
    regularizer: RegularizerMemory
    unlearned: int = 0
    """Frames since the last update."""

    @classmethod
    def begin(cls, pins: list[Tensors], settings: Learning) -> Self:
        memory = Memory.of([Sample.of(pin) for pin in pins], settings.memory)
        zeros = memory.features.new_zeros(settings.pairs, memory.features.shape[-1])
        target, regularizer = TargetModel(zeros[0].clone()), RegularizerMemory(zeros, zeros.clone())
        target.fit(memory, regularizer, settings.rcl, FIRST_STEPS)
        return cls(settings, target, memory, regularizer)

    @property
    def is_due(self) -> bool:
        return self.unlearned >= self.settings.interval

    def likeness(self, view: Seen, cells: Tensor) -> float:
        """The cosine between these cells' signature and the most similar one in memory."""
        return float((self.memory.signatures @ view.signature(cells)).max())

    def match(self, view: Seen, cells: Tensor) -> tuple[float, float]:
        """The mean product of these cells with the most similar in memory: of the object, and of the background."""
        (features, labels, _), own = self.memory.problem(), view.features[cells, : view.matched]
        cosines = own[:: 1 + len(own) // 64] @ features[:, : view.matched].T
        inside, outside = ((cosines * among).amax(1).mean() for among in (labels >= 0.5, labels < BACKGROUND))
        return float(inside), float(outside)

    def learn(self, view: Seen, cover: Tensor, scores: Tensor) -> None:
        if self.is_due:
            self.memory.add(_sample(view, cover, scores, self.memory.added))
            self.target.fit(self.memory, self.regularizer, self.settings.rcl, self.settings.steps)
            self.unlearned = 0

    def save(self) -> Tensors:
        memory, regularizer = self.memory, self.regularizer
        return {
            "target": self.target.weights,
            "features": memory.features.half(),  # they came as float16, so nothing is lost
            **{name: getattr(memory, name) for name in ("labels", "weights", "signatures", "decays")},
            "earlier": regularizer.weights,
            "importances": regularizer.importances,
            "counts": torch.tensor([memory.pinned, memory.added, regularizer.added, self.unlearned]),
        }

    @classmethod
    def restore(cls, saved: Tensors, settings: Learning) -> Self:
        pinned, added, pairs, unlearned = saved["counts"].tolist()
        slots = saved["features"].float(), saved["labels"], saved["weights"], saved["signatures"], saved["decays"]
        regularizer = RegularizerMemory(saved["earlier"], saved["importances"], pairs)
        return cls(settings, TargetModel(saved["target"]), Memory(*slots, pinned, added), regularizer, unlearned)


def labels(cover: Tensor) -> Tensor:
    """E, from each cell's share of the mask. An object that is smaller than a cell still has a cell all its own."""
    return cover.flatten() / cover.max().clamp(min=1e-6)


def _sample(view: Seen, cover: Tensor, scores: Tensor, seed: int) -> Sample:
    own = labels(cover)
    cells, weights = choose_cells(own >= 0.5, view.around(own >= 0.5), scores, seed)
    return Sample(view.features[cells].half(), own[cells], weights, view.signature(own >= 0.5))
