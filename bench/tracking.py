"""The tracker's accuracy on DAVIS and on the drift reels, and the paper's Table 2. The encoder's output is cached.

python -m bench.tracking CACHE_FOLDER [davis] [drift] [table]
"""

import hashlib
import statistics
import sys
from functools import cache
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from bench.live import needs_data
from bench.reels import NAMES, TUNING, UNSEEN, reel, sequence
from evermask.scores import region_and_boundary
from evermask.tracking import Learning
from evermask_service.cli.tables import print_table
from evermask_worker.allocator import keep_freed_memory
from evermask_worker.device import choose_device
from evermask_worker.frames import GRID
from evermask_worker.picture import decode
from evermask_worker.resizing import cover, enlarge
from evermask_worker.sam import checkpoint
from evermask_worker.sam.model import Model, Query
from evermask_worker.scheduler import finish
from evermask_worker.video import tracker
from evermask_worker.video.engine import View
from evermask_worker.video.learner import Learner, Pin

INTERVALS = (1, 2, 4, 6, 8, 10)


@cache
def model():
    keep_freed_memory()
    return Model(checkpoint.load(checkpoint.download()), choose_device())


def look(folder, file):
    path = folder / f"{hashlib.sha256(file).hexdigest()}.safetensors"
    if not path.exists():
        [trunk] = finish(model().trunk([decode(file).pixels]))
        [embedding] = finish(model().tail([Query(trunk.output)]))
        safetensors.torch.save_file({"trunk": trunk.output, "embedding": embedding.contiguous().half()}, path)
    stored = safetensors.torch.load_file(path, str(model().device.place))
    return View.assemble(model(), None, stored["trunk"], stored["embedding"].float())


def follow(folder, shots, settings):
    """For each of the settings: J and F on the scored frames, and whether each frame without the object was empty."""
    first = look(folder, shots[0].file)
    pin = finish(Pin.of(first, torch.from_numpy(cover(shots[0].truth, (GRID, GRID))).to(first.place)))
    runs = [(Learner.begin([pin], learning), [], []) for learning in settings]
    for shot in shots[1:]:
        view = look(folder, shot.file)
        for learner, scores, empty in runs:
            [outcome] = finish(tracker.advance(view, [learner]))
            if shot.truth is None:
                empty.append(outcome.logits is None)
            elif shot.scored:
                absent = outcome.logits is None
                found = np.zeros_like(shot.truth) if absent else enlarge(outcome.logits, shot.truth.shape[::-1])
                scores.append(region_and_boundary(found, shot.truth))
    return [
        100 * np.array([np.mean(scores), *np.mean(scores, 0), np.mean(empty or np.nan)]) for _, scores, empty in runs
    ]


def report(title, results):
    groups = {name: [name] for name in NAMES} | {"Tuning five": TUNING, "Other five": UNSEEN, "All ten": NAMES}
    means = {name: np.mean([results[one] for one in group], 0) for name, group in groups.items()}
    rows = [(name, *(f"{value:.1f}" for value in row if np.isfinite(value))) for name, row in means.items()]
    print_table((title, "J&F", "J", "F", "Empty when absent")[: len(rows[0])], rows)


def table_2(folder):
    weights = {"LWL": 0, "LWL-RCL": Learning().rcl}
    settings = [Learning(interval=interval, rcl=rcl) for rcl in weights.values() for interval in INTERVALS]
    results = {name: follow(folder, reel(name), settings) for name in NAMES}
    rows = []
    for title, group in (("Tuning five", TUNING), ("Other five", UNSEEN), ("All ten", NAMES)):
        means = np.mean([results[name] for name in group], 0).reshape(len(weights), len(INTERVALS), -1)
        for method, runs in zip(weights, means, strict=True):
            spreads = (f"{column.mean():.1f} ± {statistics.stdev(column):.1f}" for column in runs.T)
            rows.append((title, method, *spreads, runs[:, 0].round(1)))
    print_table(("Reels", "Method", "J&F", "J", "F", "Empty when absent", f"J&F at {INTERVALS}"), rows)


def main(folder, parts):
    folder.mkdir(parents=True, exist_ok=True)
    print(f"On {model().device}", flush=True)
    for part, shots in (("davis", sequence), ("drift", reel)):
        if part in parts:
            report(part, {name: follow(folder, shots(name), [Learning()])[0] for name in NAMES})
    if "table" in parts:
        table_2(folder)


if __name__ == "__main__":
    needs_data()
    main(Path(sys.argv[1]), sys.argv[2:] or ["davis", "drift", "table"])
