"""The default precision and runtime beside float32, on every test picture.

python -m bench.precision
"""

from collections import defaultdict

import numpy as np

from bench.accuracy import DOMAINS
from bench.live import DATA, iou, needs_data
from evermask import masks
from evermask.clicks import KINDS, scoring_prompt
from evermask.datasets.dataset import find_dataset
from evermask.datasets.files import opened
from evermask_worker.allocator import keep_freed_memory
from evermask_worker.picture import decode
from evermask_worker.prompts import sam_prompt
from evermask_worker.resizing import enlarge
from evermask_worker.sam import checkpoint, compiler
from evermask_worker.sam.model import Query
from evermask_worker.sam.runtimes import model_for
from evermask_worker.scheduler import finish
from evermask_worker.settings import WorkerSettings


def loaded(**settings):
    """With its kernels, if it uses any."""
    model = model_for(checkpoint.load(checkpoint.download()), WorkerSettings(lazy=True, **settings))
    if (
        not settings
        and model.device.place.type == "cpu"
        and (thread := compiler.use_compiled(model.encoder, compile=True))
    ):
        thread.join()
    return model


def scores(model, domain):
    """Plain SAM's mIoU for each kind of prompt, over up to five objects a picture."""
    found, random = defaultdict(list), np.random.default_rng(0)
    with opened(DATA / "images" / domain) as files:
        (dataset := find_dataset(files)).keep_for_testing()
        for one in filter(None, (dataset.load(item, lambda file: decode(file).size) for item in dataset.items)):
            [trunk] = finish(model.trunk([decode(one.file).pixels]))
            [features] = finish(model.tail([Query(trunk.output)]))
            for truth in (masks.from_rle(counts, one.size[::-1]) for counts in one.objects[:5]):
                for kind in KINDS:
                    prompt = sam_prompt(scoring_prompt(kind, truth, random), one.size)
                    [answer] = finish(model.decode([Query(features, None, prompt)]))
                    found[kind].append(iou(enlarge(answer.logits[0], one.size), truth))
    return np.array([np.mean(found[kind]) for kind in KINDS])


if __name__ == "__main__":
    needs_data()
    keep_freed_memory()
    exact, default = loaded(precision="float32", runtime="eager"), loaded()
    print(f"On {default.device}. For {', '.join(KINDS)}: mIoU in float32, and what the default adds", flush=True)
    for name in reversed(DOMAINS):
        print(name, (wanted := scores(exact, name)).round(4), (scores(default, name) - wanted).round(4), flush=True)
