"""SOAP (Vyas et al., 2024): Adam, in the eigenbasis of each matrix's gradients.

A module's matrices are at most 768 wide, so this costs little beside a pass through SAM.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

from evermask_worker.scheduler import Steps

MOMENTUM, MEMORY = 0.9, 0.99
REFRESH = 8
"""Steps between eigendecompositions."""
DAMPING = 1e-3


class Soap:
    """`state` is all that a checkpoint needs. A vector has no bases, and gets plain Adam."""

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        self.state: dict[str, Tensor] = {}
        for name, weight in weights.items():
            self.state |= {f"{name}/{part}": torch.zeros_like(weight) for part in ("mean", "square")}
            for axis, size in enumerate(weight.shape if weight.ndim == 2 else ()):
                self.state[f"{name}/gram{axis}"] = weight.new_zeros(size, size)
                self.state[f"{name}/basis{axis}"] = torch.eye(size, device=weight.device)

    def directions(self, gradients: Mapping[str, Tensor], number: int) -> Steps[dict[str, Tensor]]:
        """What to subtract from each weight, at a rate of 1. The step's `number` counts from 1."""
        directions = {}
        for name, gradient in gradients.items():
            mean, square = self.state[f"{name}/mean"], self.state[f"{name}/square"]
            if gradient.ndim == 2:
                self.state[f"{name}/gram0"].addmm_(gradient, gradient.T, beta=MEMORY)
                self.state[f"{name}/gram1"].addmm_(gradient.T, gradient, beta=MEMORY)
                if number <= 3 or number % REFRESH == 0:
                    self._refresh(name)
                    yield
            mean.lerp_(gradient, 1 - MOMENTUM)
            square.lerp_(self._turn(name, gradient).square(), 1 - MEMORY)
            spread = (square / (1 - MEMORY**number)).sqrt()
            turned = self._turn(name, mean) / (1 - MOMENTUM**number) / (spread + DAMPING * spread.mean() + 1e-12)
            directions[name] = self._turn(name, turned, back=True)
        return directions

    def _turn(self, name: str, values: Tensor, *, back: bool = False) -> Tensor:
        if values.ndim == 1:
            return values
        left, right = self.state[f"{name}/basis0"], self.state[f"{name}/basis1"]
        return left @ values @ right.T if back else left.T @ values @ right

    def _refresh(self, name: str) -> None:
        """The second moments move to the new bases as variances do."""
        moves = []
        for axis in (0, 1):
            basis = self.state[f"{name}/basis{axis}"]
            new = torch.linalg.eigh(self.state[f"{name}/gram{axis}"].double()).eigenvectors.float()
            moves.append((basis.T @ new).square())
            basis.copy_(new)
        square = self.state[f"{name}/square"]
        square.copy_(moves[0].T @ square @ moves[1])
