"""The region that a domain's examples cover. The selector always names some domain; this is what can say no."""

from collections.abc import Mapping
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from evermask import limits
from evermask_registry.module_file import Embeddings
from evermask_worker.modules.duplicates import SAME_EMBEDDING, Groups, cosine_distances, group

QUANTILE = 0.9
SMALLEST_RADIUS = 0.035
"""For examples that are few or alike. No everyday photo came within 0.05 of a medical or industrial picture."""
FEWEST_GROUPS = 3
"""Fewer shots than this are taken for fixed cameras: the distance between two says nothing of a domain's width."""
TWINS = 0.15
"""Of two samples of one kind of picture, about half the examples are confused."""


def gap(examples: Embeddings, groups: Groups | None = None) -> float:
    """How far an example may be from its nearest other that is no near-duplicate of it.

    A quantile, so that a stray one does not inflate it. By default, near-duplicates are found by embedding alone.
    """
    return float(np.quantile(_apart(directions(examples), groups).min(1), QUANTILE)) if len(examples) > 1 else 0


def twin(examples: Embeddings, others: Mapping[str, Embeddings]) -> str | None:
    """The other domain, if any, whose pictures are of the same kind as these."""
    own = directions(examples)
    units = {name: directions(other) for name, other in others.items()}
    nearest = sorted(units, key=lambda name: -(own @ units[name].T).max(1).mean())[:3]
    confusions = {name: _confusion(own, units[name]) for name in nearest}
    name = max(confusions, key=confusions.__getitem__, default=None)
    return name if name and confusions[name] >= TWINS else None


def radius(gap: float, *, selector_knows_plain: bool) -> float:
    """Tighter while it is all that keeps everyday photos out."""
    return max(SMALLEST_RADIUS, gap * (2 if selector_knows_plain else 1.5))


def distance(known: NDArray[np.float32], embedding: NDArray[np.float32]) -> float:
    """The cosine distance to the nearest of the `known` directions."""
    return max(0.0, float(cosine_distances(known, directions(embedding)).min()))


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


def _confusion(first: NDArray[np.float32], second: NDArray[np.float32]) -> float:
    """How often an example's nearest other is from the wrong domain, with as many drawn from each.

    It must go both ways: a wide domain's examples may lie near a tight one that the selector knows well.
    """
    random, count = np.random.default_rng(0), min(len(first), len(second))

    def confused(within: NDArray[np.float32], across: NDArray[np.float32]) -> float:
        own, other = (random.choice(side, count, replace=False) for side in across.shape)
        nearest_own = np.nan_to_num(within[np.ix_(own, own)].min(1), posinf=SAME_EMBEDDING)
        return float(np.mean(across[np.ix_(own, other)].min(1) < nearest_own))

    across = 1 - first @ second.T
    ways = (_apart(first), across), (_apart(second), across.T)
    return min(fmean(confused(*way) for _ in range(20)) for way in ways)


def _apart(units: NDArray[np.float32], groups: Groups | None = None) -> NDArray[np.float32]:
    """The distances between examples, infinite for near-duplicates."""
    distances = _distances(units)
    if groups is None:
        groups = group(len(units), lambda index: distances[index] / SAME_EMBEDDING)
    if len(np.unique(groups)) < FEWEST_GROUPS:
        return distances
    return np.where(groups[:, None] == groups, np.float32(np.inf), distances)


def _distances(units: NDArray[np.float32]) -> NDArray[np.float32]:
    distances = 1 - units @ units.T
    np.fill_diagonal(distances, np.inf)
    return distances
