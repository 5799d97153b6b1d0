"""The engine `fused` beside SAM 2.1's stored masks, and with each of its parts changed or taken away.

python -m bench.fused CACHE_FOLDER [davis] [drift] [short] [SEQUENCE …] [VARIANT …] [SIDE]
"""

import sys
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

from bench import sam2_peer
from bench.live import needs_data
from bench.reels import NAMES, PARTS, short_reel
from bench.trials import follow, measure, report
from evermask.tracking import Learning
from evermask_worker.allocator import keep_freed_memory
from evermask_worker.device import choose_device
from evermask_worker.picture import displayed
from evermask_worker.video.fused import claims, finding, models, windows
from evermask_worker.video.fused.tracker import FusedEngine
from evermask_worker.video.fused.view import View


@cache
def engine(side=models.SIDE):
    keep_freed_memory()
    return FusedEngine(models.Models.load(models.locate(None), choose_device(), side))


class Remembering(View):
    """Variants mostly ask for the same windows, and get them from `seen`."""

    def __init__(self, own, seen, file):
        super().__init__(own.models, *displayed(file))
        for name in ("encoding", "close_up", "survey"):
            setattr(self, name, partial(_once, seen, (name, own.id, file), getattr(self, name)))


def _once(seen, key, compute, window):
    if (key, window) not in seen:
        seen[key, window] = yield from compute(window)
    return seen[key, window]


def whole_frame(view, trail, _):
    """In place of the search: SAM 2.1 looks for the object by itself."""
    tries = yield from claims.propose(view, trail, (0, 0, *view.size), shrink=True)
    return (yield from claims.returned(view, trail, tries))


def unchecked(view, trail, claim, bar):
    yield
    return replace(claim, evidence=1.5)


def nothing(*_):
    yield


SETS = PARTS | {"short": short_reel}
NO_SEARCH = {(finding, "search"): whole_frame, (finding, "after_cut"): nothing}
VARIANTS = {
    "fused": {},
    "no-rcl": {"learning": Learning(rcl=0)},
    "no-reprompting": {"changes": NO_SEARCH},
    "no-target-model": {"changes": NO_SEARCH | {(claims, "check"): unchecked, (finding, "check"): unchecked}},
    "interval-4": {"learning": Learning(interval=4)},
    "no-windows": {"changes": {(windows, "around"): lambda box, size, margin=None: (0, 0, *size)}},
}


def run(shots, seen, side, learning=Learning(), changes=None):
    with ExitStack() as stack:
        for (module, name), value in (changes or {}).items():
            stack.enter_context(patch.object(module, name, value))
        return follow(engine(side), partial(Remembering, engine(side), seen), shots, [learning])[0]


def main(folder, parts, names, variants, side):
    print(f"On {choose_device()}, at {side} pixels", flush=True)
    for part in parts:
        results = defaultdict(dict)
        for name in names:
            shots, seen = SETS[part](name), {}
            if theirs := sam2_peer.stored_masks(folder, part, name):
                results["SAM 2.1"][name] = measure(shots, theirs)
            for variant in variants:
                results[variant][name] = run(shots, seen, side, **VARIANTS[variant])
                print(part, name, variant, results[variant][name].round(2), flush=True)
        for variant, own in results.items():
            report(f"{part}, {variant}", own)


if __name__ == "__main__":
    needs_data()
    asked = ([one for one in sys.argv if one in known] or known for known in (SETS, NAMES, VARIANTS))
    main(Path(sys.argv[1]), *asked, int(sys.argv[-1]) if sys.argv[-1].isdecimal() else models.SIDE)
