"""Groups of near-duplicate pictures, such as frames of one shot."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Groups = NDArray[np.int64]
"""For each picture, a number that only its near-duplicates share."""

SAME_EMBEDDING = 0.003
"""A cosine distance. Frames of a steady shot lie within it, and different pictures of one domain seldom do."""


def group(count: int, distances: Callable[[int], NDArray[np.float32]], largest: int | None = None) -> Groups:
    """Chain pictures that are less than 1 apart, closest first, into groups of at most `largest`.

    `distances` gives those from one picture to all. The links are a minimum spanning tree's, found by Prim's
    method, so the whole matrix is never held.
    """
    outside, reach, via = np.ones(count, bool), np.full(count, np.inf), np.zeros(count, int)
    newest, links = 0, []
    for _ in range(count - 1):
        outside[newest], reach[newest] = False, np.inf
        row = distances(newest)
        closer = outside & (row < reach)
        reach[closer], via[closer] = row[closer], newest
        newest = int(reach.argmin())
        links.append((reach[newest], newest, via[newest]))
    groups = np.arange(count)
    for distance, first, second in sorted(links):
        if distance >= 1:
            break
        joined = (groups == groups[first]) | (groups == groups[second])
        if joined.sum() <= (largest or count):
            groups[joined] = groups[first]
    return groups


def cosine_distances(units: NDArray[np.float32], unit: NDArray[np.float32]) -> NDArray[np.float32]:
    # einsum, because a matrix product would wake a second pool of threads to compete with torch's.
    distances: NDArray[np.float32] = 1 - np.einsum("ew,w->e", units, unit)
    return distances
