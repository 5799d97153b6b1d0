"""Which pictures are held out to judge a new version. Near-duplicates stay on one side."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from evermask_registry.datasets import Sample
from evermask_registry.module_file import Embeddings
from evermask_worker.modules import domain
from evermask_worker.modules.duplicates import SAME_EMBEDDING, Groups, cosine_distances, group

SAME_THUMBNAIL = 0.2
"""A cosine distance. It finds the neighbouring frames of a moving shot, whose embeddings can be far apart."""
SAME_SEQUENCE = 0.99
LARGEST_GROUP = 0.9
"""As a share of the dataset. Something must be left to hold out, even of a single shot."""


def near_duplicates(samples: Sequence[Sample], embeddings: Embeddings, thumbnails: NDArray[np.float32]) -> Groups:
    units = domain.directions(embeddings)
    usual = np.median([cosine_distances(units, unit) for unit in units[:: len(units) // 20 + 1]])
    same_embedding = np.clip(usual / 10, 1e-5, SAME_EMBEDDING)  # less in a narrow domain, such as one production line
    names = [sample.sequence or "" for sample in samples]
    sequences = np.unique(names, return_inverse=True)[1]

    def distances(index: int) -> NDArray[np.float32]:
        apart: NDArray[np.float32] = np.minimum(
            cosine_distances(units, units[index]) / same_embedding,
            cosine_distances(thumbnails, thumbnails[index]) / SAME_THUMBNAIL,
        )
        return np.minimum(apart, SAME_SEQUENCE, out=apart, where=(sequences == sequences[index]) & bool(names[index]))

    return group(len(samples), distances, int(LARGEST_GROUP * len(samples)))


def split(samples: Sequence[Sample], groups: Groups, settled: Mapping[str, bool | None]) -> list[Sample]:
    """Give every sample its side. `settled` has that of each picture from earlier trainings, which it keeps."""
    members = defaultdict(list)
    for sample, number in zip(samples, groups, strict=True):
        members[number].append(sample)
    sides, free = {}, []
    for number, alike in members.items():
        if earlier := [settled[sample.picture] for sample in alike if sample.picture in settled]:
            sides[number] = all(earlier)
        else:
            sides[number] = all(sample.held_out for sample in alike)  # the user's own validation set
            free += [number] * (not sides[number])
    if all(sides.values()):  # nothing is left to learn from
        return split([sample.but(held_out=None) for sample in samples], groups, {})
    wanted = held_out_count(len(samples)) - sum(len(members[number]) for number, held in sides.items() if held)
    for number in sorted(free, key=lambda number: min(sample.picture for sample in members[number])):  # as if at random
        if wanted > 0 and len(members[number]) <= wanted + 1:
            sides[number] = True
            wanted -= len(members[number])
    taught = [number for number, held in sides.items() if not held]
    if 2 * wanted > held_out_count(len(samples)) and len(taught) > 1 and (large := [n for n in free if not sides[n]]):
        sides[min(large, key=lambda number: len(members[number]))] = True  # whole videos: too many beat too few
    return [s.but(held_out=settled.get(s.picture, sides[n])) for s, n in zip(samples, groups, strict=True)]


def held_out_count(pictures: int) -> int:
    """A fifth of a small dataset, 20 of a middling one, a twentieth of a large one."""
    return max(1, min(pictures // 5, 20), pictures // 20)
