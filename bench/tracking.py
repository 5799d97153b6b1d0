"""The engine `sam`'s accuracy on DAVIS and on the drift reels, and the paper's Table 2. The encoder's output is cached.

python -m bench.tracking CACHE_FOLDER [davis] [drift] [table]
"""

import hashlib
import statistics
import sys
from functools import cache, partial
from pathlib import Path

import numpy as np
import safetensors.torch

from bench.live import needs_data
from bench.reels import GROUPS, NAMES, PARTS, reel
from bench.trials import MEASURES, follow, report
from evermask.tracking import Learning
from evermask_service.cli.tables import print_table
from evermask_worker.allocator import keep_freed_memory
from evermask_worker.device import choose_device
from evermask_worker.picture import decode
from evermask_worker.sam import checkpoint
from evermask_worker.sam.model import Model, Query
from evermask_worker.scheduler import finish
from evermask_worker.video.sam.tracker import SamEngine
from evermask_worker.video.sam.view import View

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


def table_2(look):
    weights = {"LWL": 0, "LWL-RCL": Learning().rcl}
    settings = [Learning(interval=interval, rcl=rcl) for rcl in weights.values() for interval in INTERVALS]
    results = {name: follow(SamEngine(), look, reel(name), settings) for name in NAMES}
    rows = []
    for title, group in GROUPS.items():
        means = np.mean([results[name] for name in group], 0).reshape(len(weights), len(INTERVALS), -1)
        for method, runs in zip(weights, means, strict=True):
            spreads = (f"{column.mean():.1f} ± {statistics.stdev(column):.1f}" for column in runs.T)
            rows.append((title, method, *spreads, runs[:, 0].round(1)))
    print_table(("Reels", "Method", *MEASURES, f"J&F at {INTERVALS}"), rows)


def main(folder, parts):
    folder.mkdir(parents=True, exist_ok=True)
    print(f"On {model().device}", flush=True)
    cached = partial(look, folder)
    for part in PARTS.keys() & parts:
        report(part, {name: follow(SamEngine(), cached, PARTS[part](name))[0] for name in NAMES})
    if "table" in parts:
        table_2(cached)


if __name__ == "__main__":
    needs_data()
    main(Path(sys.argv[1]), sys.argv[2:] or [*PARTS, "table"])
