"""Trains an AugModule, one picture a step."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Self

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor

from evermask.clicks import Kind, training_prompt
from evermask.errors import InvalidInput
from evermask_registry.backbone import Backbone
from evermask_registry.forms import Form
from evermask_registry.module_file import ModuleFile
from evermask_worker.modules.aug_module import AugModule
from evermask_worker.sam.model import Model, Trunk
from evermask_worker.scheduler import Steps
from evermask_worker.training.material import Target
from evermask_worker.training.soap import Soap
from evermask_worker.training.step import Lesson, backpropagate
from evermask_worker.training.whitening import Whitening

RATE = 0.005
WARM_UP = 0.05
TURNS: tuple[Kind, ...] = ("points", "box", "points", "negative")
"""The kinds of prompt, in the order that they come round."""
FORMAT_VERSION = 1
STEPS = 800
"""What the default number of epochs aims at."""


def default_epochs(pictures: int) -> int:
    return int(np.clip(round(STEPS / pictures), 2, 10))


def first_weights(form: Form, backbone: Backbone) -> dict[str, NDArray[np.float32]]:
    """A module that answers like plain SAM, because `B`, `U` and `V` are zero."""
    random, weights = np.random.default_rng(0), {}
    for name, shape in form.shapes(backbone).items():
        if name in ("A.weight", "P.linear.weight", "P.linear.bias"):
            values = random.standard_normal(shape) / np.sqrt(3 * shape[-1])
        elif name.startswith("C.") and len(shape) == 2:
            values = np.eye(*shape)
        else:
            values = np.full(shape, float(name == "P.norm.weight"))
        weights[name] = values.astype(np.float32)
    return weights


def is_untrained(weights: Mapping[str, Tensor]) -> bool:
    return not any(weights[name].any() for name in weights if name.startswith("B."))


class Trainer:
    """All of it runs on the device's thread. Torch on another would start a second, competing pool of threads."""

    def __init__(self, model: Model, module: AugModule, total: int, whitening: Whitening) -> None:
        self.model, self.module, self.total = model, module, total
        self.prompts = 1 if module.form.prompts_tail else len(TURNS)
        """For each step. A late module's share one pass through the tail, and so cost little."""
        self.done = 0
        self.epoch_losses: list[float] = []
        self._soap, self._whitening = Soap(module.weights), whitening

    @classmethod
    def begin(cls, model: Model, module: AugModule, total: int, some: list[Trunk]) -> Steps[Self]:
        """Set out to train a copy of `module` for `total` steps, on pictures like `some`."""
        whitening = yield from Whitening.measure(model.encoder, [trunk.output for trunk in some])
        weights = dict(module.weights)
        if is_untrained(weights):
            weights = whitening.plain(weights)
        weights = {name: weight.detach().clone().requires_grad_() for name, weight in weights.items()}
        return cls(model, replace(module, weights=weights), total, whitening)

    def learn(
        self, trunk: Trunk, targets: list[Target], other: NDArray[np.float16], random: np.random.Generator
    ) -> Steps[float]:
        """One step, with fresh prompts, and with the picture's mean moved part of the way to an `other` picture's.

        That stands in for a change of colour or light, which would need the trunk to run again.
        """
        shift = torch.from_numpy(random.random() * (other - trunk.embedding)).to(trunk.output.device)
        return (yield from self.step(trunk.output + shift, self.lessons(targets, random)))

    def lessons(self, targets: list[Target], random: np.random.Generator) -> list[Lesson]:
        lessons = []
        for turn, target in enumerate(targets, self.done * len(targets)):
            prompt = training_prompt(TURNS[turn % len(TURNS)], target.mask, random)
            lessons.append((target.for_sam(prompt), torch.from_numpy(target.cover)))
        return lessons

    def step(self, trunk: Tensor, lessons: list[Lesson]) -> Steps[float]:
        """Update the weights, and return the loss. The rate rises briefly, and then falls in a line to zero."""
        loss = yield from backpropagate(self.model, self.module, trunk, lessons)
        if not np.isfinite(loss):
            raise InvalidInput("The loss overflowed. Train with --precision float32, or afresh with --replace.")
        share = min((self.done + 1) / (WARM_UP * self.total), (1 - self.done / self.total) / (1 - WARM_UP), 1)
        self.done += 1
        weights = self.module.weights
        gradients = self._whitening.gradients({name: w.grad for name, w in weights.items() if w.grad is not None})
        norm = torch.nn.utils.get_total_norm(gradients.values())
        if norm.isfinite():  # float16 can overflow on the way back
            clipped = {name: gradient / norm.clamp(min=1) for name, gradient in gradients.items()}
            for name, direction in self._whitening.plain(
                (yield from self._soap.directions(clipped, self.done))
            ).items():
                weights[name].detach().sub_(direction, alpha=share * RATE)
        return loss

    def file(self) -> ModuleFile:
        weights = {name: weight.detach().cpu().numpy() for name, weight in self.module.weights.items()}
        return ModuleFile(self.model.backbone.id, self.module.form, weights)

    def to_bytes(self) -> bytes:
        counts = {"done": torch.tensor(self.done), "epoch_losses": torch.tensor(self.epoch_losses, dtype=torch.float64)}
        return safetensors.torch.save(self._tensors() | counts | {"format_version": torch.tensor(FORMAT_VERSION)})

    def restore(self, checkpoint: bytes) -> None:
        """One that is damaged, or is from another release, is passed over: training then starts again."""
        try:
            saved = safetensors.torch.load(checkpoint)
        except safetensors.SafetensorError:
            return
        if saved.get("format_version") == FORMAT_VERSION:
            for name, tensor in self._tensors().items():
                tensor.copy_(saved[name])
            self.done, self.epoch_losses = int(saved["done"]), saved["epoch_losses"].tolist()

    def _tensors(self) -> dict[str, Tensor]:
        return {name: weight.detach() for name, weight in self.module.weights.items()} | self._soap.state
