"""The target model C (CLVOS23, equations 2 and 3): a 1×1 filter τ that scores each cell, 1 for object and 0 for not."""

from dataclasses import dataclass

from torch import Tensor

from evermask_worker.video.memory import Memory
from evermask_worker.video.regularizer import RegularizerMemory

RIDGE = 3e-4


@dataclass
class TargetModel:
    weights: Tensor

    def __call__(self, features: Tensor) -> Tensor:
        return features @ self.weights

    def fit(self, memory: Memory, regularizer: RegularizerMemory, rcl: float, steps: int) -> None:
        """Lower Σ d W (Y − X τ)² + ρ‖τ‖² + λ Σ Φ (τ − Θ)², and add the result to the regulariser.

        The loss is quadratic, so each step has an exact length. They are conjugate: steepest descent, as in LWL,
        costs as much and zigzags.
        """
        x, y, shares = memory.problem()
        importance, anchor = regularizer.sums()
        stiffness, weights = RIDGE + rcl * importance, self.weights
        gradient = (shares * (x @ weights - y)) @ x + RIDGE * weights
        direction = residual = -gradient - rcl * (importance * weights - anchor)
        for _ in range(steps):
            curved, before = (shares * (x @ direction)) @ x + stiffness * direction, residual @ residual
            length = before / (direction @ curved).clamp(min=1e-30)
            weights, residual = weights + length * direction, residual - length * curved
            direction = residual + residual @ residual / before.clamp(min=1e-30) * direction
        self.weights = weights
        regularizer.add(weights, gradient)
