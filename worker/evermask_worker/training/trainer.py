"""Trains an AugModule, one picture a step."""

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
from evermask_worker.sam.model import Model
from evermask_worker.scheduler import Steps
from evermask_worker.training.material import Target
from evermask_worker.training.soap import Soap
from evermask_worker.training.step import Lesson, backpropagate

RATE = 0.006
PROMPT_RATE = 3 * RATE
"""For `P`, `U` and `V`."""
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


class Trainer:
    def __init__(self, model: Model, module: AugModule, total: int) -> None:
        """Takes over `module`, and changes it in place over `total` steps."""
        self.model, self.module, self.total = model, module, total
        self.lessons = 1 if module.form.prompts_tail else len(TURNS)
        """Prompts a step. A late module's share one pass through the tail, and so cost little."""
        self.done = 0
        self.epoch_losses: list[float] = []
        self._soap = Soap(module.weights)
        for weight in module.weights.values():
            weight.requires_grad_()

    def draw_lessons(self, targets: list[Target], random: np.random.Generator) -> list[Lesson]:
        """The next step's prompts."""
        lessons = []
        for turn, target in enumerate(targets, self.done * len(targets)):
            prompt = training_prompt(TURNS[turn % len(TURNS)], target.mask, random)
            lessons.append((target.for_sam(prompt), target.cover))
        return lessons

    def step(self, trunk: Tensor, lessons: list[Lesson]) -> Steps[float]:
        """Learn from one picture, and return its loss. The rate rises briefly, and then falls in a line to zero."""
        loss = yield from backpropagate(self.model, self.module, trunk, lessons)
        gradients = {name: w.grad for name, w in self.module.weights.items() if w.grad is not None}
        if not np.isfinite(loss):
            raise InvalidInput("The loss overflowed. Train with --precision float32, or afresh with --replace.")
        share = min((self.done + 1) / (WARM_UP * self.total), (1 - self.done / self.total) / (1 - WARM_UP), 1)
        self.done += 1
        if torch.nn.utils.clip_grad_norm_(self.module.weights.values(), 1).isfinite():  # float16 can overflow
            rates = {name: share * (PROMPT_RATE if name[0] in "PUV" else RATE) for name in gradients}
            yield from self._soap.step(gradients, rates, self.done)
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
