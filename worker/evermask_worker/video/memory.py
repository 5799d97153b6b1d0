"""The memory M (CLVOS23, section 3): a bounded set of frames, each as a few cells' features X and labels Y."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from evermask_worker.frames import GRID

CELLS = 320
"""Kept of a frame. This choice is the spatial weight W: it balances the object against the background."""
OBJECT, MISSED, HARD, NEAR = 104, 24, 48, 80
"""How many are of the object, the lowest scoring first; and of the background, the highest scoring and the nearest."""
DECAY = 0.9
PINNED_SHARE = 0.25
OTHER_PINS = 0.4
"""What the other prompts weigh together at first, against a correction: it may contradict them."""


@dataclass(frozen=True)
class Sample:
    features: Tensor
    """(CELLS, width) in float16."""
    labels: Tensor
    weights: Tensor
    """Both (CELLS,). The weights sum to 1."""
    signature: Tensor
    """How the object looks: see `Seen.signature`."""

    @classmethod
    def of(cls, pin: dict[str, Tensor]) -> "Sample":
        return cls(pin["features"], pin["labels"], pin["weights"], pin["signature"])


def choose_cells(inside: Tensor, near: Tensor, scores: Tensor, seed: int) -> tuple[Tensor, Tensor]:
    """Indices and weights, from which cells are the object's or near it, and what the target model gave each."""
    chance = torch.rand(len(inside), generator=torch.Generator().manual_seed(seed)).to(inside.device)
    free = torch.ones_like(inside)

    def take(count: int, among: Tensor, by: Tensor) -> None:
        best = by.masked_fill(~(among & free), -torch.inf).topk(count)
        free[best.indices[best.values.isfinite()]] = False

    take(MISSED, inside, -scores)
    take(OBJECT - MISSED, inside, chance)
    take(HARD, ~inside, scores)
    take(NEAR, ~inside & near, chance)
    for among in (~inside, inside):  # an object may fill the frame
        take(CELLS - int((~free).sum()), among, chance)
    cells = (~free).nonzero()[:, 0]
    weights = torch.where(inside[cells], (OBJECT / inside[cells].sum().clamp(min=1)).sqrt(), 1)
    return cells, weights / weights.sum()


def widen(cells: Tensor, reach: int, shape: tuple[int, int] = (GRID, GRID)) -> Tensor:
    """A grid's booleans, row after row."""
    grid = F.max_pool2d(cells.view(1, *shape).float(), (2 * reach + 1, 1), 1, (reach, 0))
    return F.max_pool2d(grid, (1, 2 * reach + 1), 1, (0, reach)).flatten() > 0


@dataclass
class Memory:
    """Prompted frames take the first slots for good. Tracked frames take the others in turn."""

    features: Tensor
    labels: Tensor
    weights: Tensor
    signatures: Tensor
    decays: Tensor
    """Equation 2's d. 0 marks a free slot."""
    pinned: int
    added: int = 0

    @classmethod
    def of(cls, pins: list[Sample], size: int) -> "Memory":
        size, first = max(size, len(pins) + 1), pins[0]
        parts = first.features.float(), first.labels, first.weights, first.signature
        slots = [part.new_zeros(size, *part.shape) for part in parts]
        memory = cls(slots[0], slots[1], slots[2], slots[3], first.labels.new_zeros(size), len(pins))
        for slot, pin in enumerate(pins):
            memory._put(slot, pin)
        memory.decays[1 : len(pins)] = OTHER_PINS / max(1, len(pins) - 1)
        return memory

    @property
    def used(self) -> int:
        return min(self.pinned + self.added, len(self.decays))

    def add(self, sample: Sample) -> None:
        self.decays *= DECAY
        self._put(self.pinned + self.added % (len(self.decays) - self.pinned), sample)
        self.added += 1
        floor = self.decays[self.pinned :].sum() * PINNED_SHARE / (1 - PINNED_SHARE) / self.pinned
        self.decays[: self.pinned].clamp_(min=floor)

    def problem(self) -> tuple[Tensor, Tensor, Tensor]:
        """X, Y and d·W for every stored cell. The last sums to 1."""
        shares = self.weights * (self.decays / self.decays.sum())[:, None]
        return (
            self.features[: self.used].flatten(0, 1),
            self.labels[: self.used].flatten(),
            shares[: self.used].flatten(),
        )

    def _put(self, slot: int, sample: Sample) -> None:
        self.features[slot], self.labels[slot], self.weights[slot] = sample.features, sample.labels, sample.weights
        self.signatures[slot], self.decays[slot] = sample.signature, 1
