"""The region that a domain's examples cover. The selector always names some domain; this is what can say no."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from evermask import limits
from evermask_registry.module_file import Embeddings

QUANTILE = 0.9
SLACK = 1.5
SMALLEST_RADIUS = 0.02


@dataclass(frozen=True)
class Domain:
    directions: NDArray[np.float32]
    """(examples, width) unit vectors."""
    radius: float

    @classmethod
    def around(cls, examples: Embeddings) -> Self:
        """The radius follows how far each example is from its nearest. A quantile keeps a stray from inflating it."""
        directions = _unit(examples)
        gaps = _distances(directions).min(1)
        usual = np.quantile(gaps, QUANTILE) if len(gaps) > 1 else 0
        return cls(directions, max(SMALLEST_RADIUS, SLACK * float(usual)))

    @property
    def nbytes(self) -> int:
        return self.directions.nbytes

    def distance(self, embedding: NDArray[np.float32]) -> float:
        """The cosine distance to the nearest example."""
        return max(0.0, 1 - float(np.einsum("ew,w->e", self.directions, _unit(embedding)).max()))


def merge_examples(*sets: Embeddings) -> Embeddings:
    """The distinct examples. Past the limit the most redundant go, so that old and new both stay covered."""
    examples: Embeddings = np.unique(np.concatenate(sets), axis=0)
    distances = _distances(_unit(examples))
    kept = np.ones(len(examples), bool)
    for _ in range(len(examples) - limits.EXAMPLES):
        twin = distances.min(1).argmin()
        kept[twin] = False
        distances[twin] = distances[:, twin] = np.inf
    return examples[kept]


def _unit(vectors: Embeddings | NDArray[np.float32]) -> NDArray[np.float32]:
    unit = vectors.astype(np.float32)
    unit /= np.sqrt(np.einsum("...w,...w->...", unit, unit))[..., None]
    return unit


def _distances(directions: NDArray[np.float32]) -> NDArray[np.float32]:
    distances = 1 - directions @ directions.T
    np.fill_diagonal(distances, np.inf)
    return distances
