"""LWL-RCL for one object: its target model, both memories, and where it was last seen. Also their stored form."""

from dataclasses import dataclass
from typing import Self

import safetensors.torch
import torch
from torch import Tensor

from evermask.errors import StorageFailure
from evermask.tracking import Learning
from evermask_worker.scheduler import Steps
from evermask_worker.video.engine import View
from evermask_worker.video.memory import Memory, Sample, choose_cells
from evermask_worker.video.regularizer import RegularizerMemory
from evermask_worker.video.target_model import TargetModel

FIRST_STEPS = 40
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Pin:
    """A prompted frame."""

    sample: Sample
    cells: Tensor
    scene: Tensor

    @classmethod
    def of(cls, view: View, cover: Tensor) -> Steps[Self]:
        """A first fit shows which cells are hard, and the second choice takes those."""
        cover = _labels(cover)
        draft = cls(_sample(view, cover, torch.zeros_like(cover), 0), cover >= 0.5, view.scene)
        yield
        scores = Learner.begin([draft], Learning(memory=2)).target(view.features)
        return cls(_sample(view, cover, scores, 0), draft.cells, draft.scene)

    def to_bytes(self) -> bytes:
        return _save(vars(self.sample) | {"cells": self.cells, "scene": self.scene})

    @classmethod
    def from_bytes(cls, data: bytes, place: torch.device) -> Self:
        tensors = _load(data, place)
        cells, scene = tensors.pop("cells"), tensors.pop("scene")
        return cls(Sample(**tensors), cells, scene)


@dataclass
class Learner:
    settings: Learning
    target: TargetModel
    memory: Memory
    regularizer: RegularizerMemory
    cells: Tensor
    """Those of the object in the last frame."""
    scene: Tensor
    unlearned: int = 0
    """Frames since the last update."""

    @classmethod
    def begin(cls, pins: list[Pin], settings: Learning) -> Self:
        """To go on from the first of `pins`."""
        memory = Memory.of([pin.sample for pin in pins], settings.memory)
        zeros = memory.features.new_zeros(settings.pairs, memory.features.shape[-1])
        target, regularizer = TargetModel(zeros[0].clone()), RegularizerMemory(zeros, zeros.clone())
        target.fit(memory, regularizer, settings.rcl, FIRST_STEPS)
        return cls(settings, target, memory, regularizer, pins[0].cells, pins[0].scene)

    def likeness(self, view: View, cells: Tensor) -> float:
        """The cosine between these cells' signature and the most similar one in memory."""
        return float((self.memory.signatures @ view.signature(cells)).max())

    def match(self, view: View, cells: Tensor) -> tuple[float, float]:
        """The mean cosine of these cells with the most similar in memory: of the object, and of the background."""
        (features, labels, _), width = self.memory.problem(), view.trunk.shape[-1]
        own = view.features[cells, :width]
        cosines = own[:: 1 + len(own) // 64] @ features[:, :width].T
        inside, outside = ((cosines * among).amax(1).mean() for among in (labels >= 0.5, labels < 0.1))
        return float(inside), float(outside)

    def observe(self, view: View, cover: Tensor | None) -> None:
        """Note where the object is, if that is known."""
        self.cells = torch.zeros_like(self.cells) if cover is None else _labels(cover) >= 0.5
        self.scene, self.unlearned = view.scene, self.unlearned + 1

    def learn(self, view: View, cover: Tensor, scores: Tensor) -> None:
        if self.unlearned >= self.settings.interval:
            self.memory.add(_sample(view, _labels(cover), scores, self.memory.added))
            self.target.fit(self.memory, self.regularizer, self.settings.rcl, self.settings.steps)
            self.unlearned = 0


def to_bytes(learners: dict[str, Learner]) -> bytes:
    tensors: dict[str, Tensor] = {}
    for key, learner in learners.items():
        memory, regularizer = learner.memory, learner.regularizer
        parts = {
            "target": learner.target.weights,
            "features": memory.features.half(),  # they came as float16, so nothing is lost
            **{name: getattr(memory, name) for name in ("labels", "weights", "signatures", "decays")},
            "earlier": regularizer.weights,
            "importances": regularizer.importances,
            "cells": learner.cells,
            "scene": learner.scene,
            "counts": torch.tensor([memory.pinned, memory.added, regularizer.added, learner.unlearned]),
        }
        tensors |= {f"{key}/{name}": tensor for name, tensor in parts.items()}
    return _save(tensors)


def from_bytes(data: bytes, settings: Learning, place: torch.device) -> dict[str, Learner]:
    """None are given if the file is damaged or from another release: their legs then start again."""
    try:
        tensors = _load(data, place)
    except StorageFailure:
        return {}
    learners = {}
    for key in {name.partition("/")[0] for name in tensors}:
        own = {name.partition("/")[2]: tensor for name, tensor in tensors.items() if name.startswith(f"{key}/")}
        pinned, added, pairs, unlearned = own["counts"].tolist()
        slots = own["features"].float(), own["labels"], own["weights"], own["signatures"], own["decays"]
        memory, regularizer = (
            Memory(*slots, pinned, added),
            RegularizerMemory(own["earlier"], own["importances"], pairs),
        )
        learners[key] = Learner(
            settings, TargetModel(own["target"]), memory, regularizer, own["cells"], own["scene"], unlearned
        )
    return learners


def _labels(cover: Tensor) -> Tensor:
    """E. An object that is smaller than a cell still has a cell that is all its own."""
    return cover.flatten() / cover.max().clamp(min=1e-6)


def _sample(view: View, labels: Tensor, scores: Tensor, seed: int) -> Sample:
    cells, weights = choose_cells(labels, scores, seed)
    return Sample(view.features[cells].half(), labels[cells], weights, view.signature(labels >= 0.5))


def _save(tensors: dict[str, Tensor]) -> bytes:
    """Copies, because objects share their scene, and safetensors refuses that."""
    own = {name: tensor.to("cpu", copy=True) for name, tensor in tensors.items()}
    return safetensors.torch.save(own | {"format_version": torch.tensor(FORMAT_VERSION)})


def _load(data: bytes, place: torch.device) -> dict[str, Tensor]:
    try:
        tensors = safetensors.torch.load(data)
    except safetensors.SafetensorError:
        tensors = {}
    if tensors.pop("format_version", None) != FORMAT_VERSION:
        raise StorageFailure("A prompt's stored features are damaged, or from a later release. Send the prompt again.")
    return {name: tensor.to(place, copy=True) for name, tensor in tensors.items()}
