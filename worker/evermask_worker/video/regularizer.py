"""The regulariser memory M_R (CLVOS23, equation 3): earlier weights Θ of the target model, and their importance Φ."""

from dataclasses import dataclass

from torch import Tensor

IMPORTANCE = 0.01
"""What each Φ sums to. The paper gives it no scale, and λ means nothing without one."""


@dataclass
class RegularizerMemory:
    """The first pair is kept for good. Later ones take the other slots in turn."""

    weights: Tensor
    importances: Tensor
    """Both (pairs, width). A free slot has no importance."""
    added: int = 0

    def add(self, weights: Tensor, gradient: Tensor) -> None:
        others = len(self.weights) - 1
        if others or not self.added:
            slot = self.added and 1 + (self.added - 1) % others
            self.weights[slot] = weights
            self.importances[slot] = IMPORTANCE * gradient.abs() / gradient.abs().sum().clamp(min=1e-20)
        self.added += 1

    def sums(self) -> tuple[Tensor, Tensor]:
        """Σ Φ and Σ Φ Θ: all that the term's gradient needs."""
        return self.importances.sum(0), (self.importances * self.weights).sum(0)
