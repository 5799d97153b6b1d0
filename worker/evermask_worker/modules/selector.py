"""The Module Selector (SAMCL, section 4.2): an MLP from a routing embedding to a domain."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import safetensors.torch
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from evermask_registry.module_file import Embeddings
from evermask_registry.snapshot import TENSORS_VERSION
from evermask_worker.scheduler import Steps

LAYERS = 4
BATCH = 128
RATE = 2e-3
FEWEST_STEPS = 100
DRAWS = 320
"""Examples drawn from each domain in one training."""
NOISE = 0.5
"""Added to standardised inputs in training, so that twenty examples are not learned by heart."""


@dataclass(frozen=True)
class ModuleSelector:
    weights: dict[str, Tensor]
    """`mean` and `scale` standardise the input. `0.weight` to `3.bias` are the layers."""

    @property
    def nbytes(self) -> int:
        return sum(tensor.nbytes for tensor in self.weights.values())

    def probabilities(self, embedding: NDArray[np.float32]) -> NDArray[np.float32]:
        """One for each domain, in the order of training."""
        x = torch.from_numpy(embedding).to(self.weights["mean"].device)
        return self._logits(self._standardise(x)).softmax(-1).cpu().numpy()

    def to_bytes(self) -> bytes:
        return safetensors.torch.save(self.weights, {"format_version": TENSORS_VERSION})

    @classmethod
    def from_bytes(cls, data: bytes, device: torch.device) -> Self:
        return cls({name: tensor.to(device) for name, tensor in safetensors.torch.load(data).items()})

    @classmethod
    def train(cls, domains: list[Embeddings], device: torch.device) -> Steps[Self]:
        """Every domain counts the same, however many examples it has. The same examples give the same selector."""
        random = np.random.default_rng(0)
        width = domains[0].shape[1]

        def draw(count: int) -> tuple[Tensor, Tensor]:
            labels = (random.integers(len(domains)) + np.arange(count)) % len(domains)
            rows = (random.random(count) * [len(domains[label]) for label in labels]).astype(int)
            x = np.stack([domains[label][row] for label, row in zip(labels, rows, strict=True)])
            return torch.from_numpy(x).to(device).float(), torch.from_numpy(labels).to(device)

        def normal(*shape: int) -> Tensor:
            return torch.from_numpy(random.standard_normal(shape, np.float32)).to(device)

        deviation, mean = torch.std_mean(draw(4096)[0], dim=0)
        layers = {}
        for index, (inputs, outputs) in enumerate(pairwise((width, width, width // 4, width // 4, len(domains)))):
            layers[f"{index}.weight"] = (normal(outputs, inputs) / math.sqrt(3 * inputs)).requires_grad_()
            layers[f"{index}.bias"] = torch.zeros(outputs, device=device, requires_grad=True)
        selector = cls({"mean": mean, "scale": 1 / (deviation + 1e-3), **layers})
        optimiser = torch.optim.AdamW(layers.values(), RATE, fused=True)
        steps = 0 if len(domains) == 1 else max(FEWEST_STEPS, DRAWS * len(domains) // BATCH)
        for step in range(steps):
            yield
            optimiser.param_groups[0]["lr"] = RATE * min((step + 1) / 10, 1 - step / steps)
            x, labels = draw(BATCH)
            logits = selector._logits(selector._standardise(x) + NOISE * normal(BATCH, width))
            F.cross_entropy(logits, labels, label_smoothing=0.05).backward()
            optimiser.step()
            optimiser.zero_grad()
        return cls({name: tensor.detach() for name, tensor in selector.weights.items()})

    def _standardise(self, x: Tensor) -> Tensor:
        return (x - self.weights["mean"]) * self.weights["scale"]

    def _logits(self, x: Tensor) -> Tensor:
        for index in range(LAYERS):
            x = F.linear(x.relu() if index else x, self.weights[f"{index}.weight"], self.weights[f"{index}.bias"])
        return x
