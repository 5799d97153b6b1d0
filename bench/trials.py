"""Running an engine through labelled frames, and scoring any tracker's masks."""

import numpy as np

from bench.reels import GROUPS
from evermask.scores import region_and_boundary
from evermask.tracking import Learning
from evermask_service.cli.tables import print_table
from evermask_worker.scheduler import finish

MEASURES = "J&F", "J", "F", "Empty when absent"


def follow(engine, look, shots, settings=(Learning(),), first=None):
    """The measures for each of the settings. `look` makes a view of a file. `first` replaces the true first mask."""
    size, first = shots[0].truth.shape[::-1], shots[0].truth if first is None else first
    pin = finish(engine.pin(look(shots[0].file), first))
    runs = [(engine.begin([pin], learning), []) for learning in settings]
    for shot in shots[1 : 1 + last_scored(shots)]:
        view = look(shot.file)
        for trail, found in runs:
            found.append(finish(engine.advance(view, [trail]))[0].mask(size))
    return [measure(shots, found) for _, found in runs]


def last_scored(shots):
    return max(index for index, shot in enumerate(shots) if shot.scored)


def measure(shots, found):
    """`found` has the masks from the second frame to the last that is scored."""
    pairs = list(zip(shots[1 : 1 + last_scored(shots)], found, strict=True))
    scores = [region_and_boundary(mask, shot.truth) for shot, mask in pairs if shot.scored]
    empty = [not mask.any() for shot, mask in pairs if shot.truth is None]
    return 100 * np.array([np.mean(scores), *np.mean(scores, 0), np.mean(empty or np.nan)])


def report(title, results):
    whole = {name: group for name, group in GROUPS.items() if results.keys() >= set(group)}
    means = results | {name: np.mean([results[one] for one in group], 0) for name, group in whole.items()}
    rows = [(name, *(f"{value:.1f}" for value in row if np.isfinite(value))) for name, row in means.items()]
    print_table((title, *MEASURES)[: len(rows[0])], rows)
