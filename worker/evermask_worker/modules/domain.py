"""The region that a domain's examples cover. The selector always names some domain; this is what can say no."""

import numpy as np
from numpy.typing import NDArray

from evermask import limits
from evermask_registry.module_file import Embeddings

QUANTILE = 0.9
SMALLEST_RADIUS = 0.035
"""For examples that are few or alike. No everyday photo came within 0.05 of a medical or industrial picture."""


def gap(examples: Embeddings) -> float:
    """How far an example may be from its nearest other. A quantile, so that a stray one does not inflate it."""
    return float(np.quantile(_distances(directions(examples)).min(1), QUANTILE)) if len(examples) > 1 else 0


def radius(gap: float, *, selector_knows_plain: bool) -> float:
    """Tighter while it is all that keeps everyday photos out."""
    return max(SMALLEST_RADIUS, gap * (2 if selector_knows_plain else 1.5))


def distance(known: NDArray[np.float32], embedding: NDArray[np.float32]) -> float:
    """The cosine distance to the nearest of the `known` directions."""
    # einsum, because a matrix product would wake a second pool of threads to compete with torch's.
    return max(0.0, 1 - float(np.einsum("ew,w->e", known, directions(embedding)).max()))


def merge(*sets: Embeddings) -> Embeddings:
    """The distinct examples. Past the limit the most redundant go, so that old and new both stay covered."""
    examples: Embeddings = np.unique(np.concatenate(sets), axis=0)
    distances = _distances(directions(examples))
    kept = np.ones(len(examples), bool)
    for _ in range(len(examples) - limits.EXAMPLES):
        twin = distances.min(1).argmin()
        kept[twin] = False
        distances[twin] = distances[:, twin] = np.inf
    return examples[kept]


def directions(vectors: Embeddings | NDArray[np.float32]) -> NDArray[np.float32]:
    unit = vectors.astype(np.float32)
    unit /= np.sqrt(np.einsum("...w,...w->...", unit, unit))[..., None]
    return unit


def _distances(units: NDArray[np.float32]) -> NDArray[np.float32]:
    distances = 1 - units @ units.T
    np.fill_diagonal(distances, np.inf)
    return distances
