"""The forward pass alone, beside stock SAM's, on random weights. Needs no network and no web packages."""

import argparse

import numpy as np
import torch
from segment_anything import SamPredictor

from bench.measure import interleave, seconds, table
from bench.synthetic import TINY, random_module, random_pixels, random_sam
from evermask_registry.forms import FORMS
from evermask_worker.allocator import keep_freed_memory
from evermask_worker.frames import SIDE, SamPrompt
from evermask_worker.sam.model import Query
from evermask_worker.sam.runtimes import model_for
from evermask_worker.scheduler import finish
from evermask_worker.settings import WorkerSettings


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--runtime", default="auto")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--tiny", action="store_true", help="only check that the benchmark runs")
    options = parser.parse_args()
    keep_freed_memory()

    sizes = TINY if options.tiny else {}
    settings = WorkerSettings(device=options.device, precision=options.precision, runtime=options.runtime, lazy=True)
    device = (model := model_for(random_sam(**sizes), settings)).device
    stock = SamPredictor(random_sam(**sizes).to(device.place))
    modules = {"plain SAM": None} | {f"{form} module": random_module(model, form) for form in FORMS}
    pixels, prompt = random_pixels(), SamPrompt.from_pixels((SIDE, SIDE), [(300, 400), (500, 600)])
    mixed = list(modules.values()) * (2 if device.place.type == "cuda" else 1)

    def pictures(chosen):
        trunks = finish(model.trunk([pixels] * len(chosen)))
        clicks(chosen, tails(chosen, trunks))

    def tails(chosen, trunks):
        return finish(model.tail([Query(t.output, module, prompt) for t, module in zip(trunks, chosen, strict=True)]))

    def clicks(chosen, features):
        finish(model.decode([Query(f, module, prompt) for f, module in zip(features, chosen, strict=True)]))

    def stock_click():
        stock.predict(prompt.points, np.ones(2), multimask_output=False)

    def stock_picture():
        stock.set_image(pixels)
        stock_click()

    # Every contender ends by copying its masks to the host, so the clock includes a GPU's queued work.
    print(f"Model only, on {device}, with {torch.get_num_threads()} threads and torch {torch.__version__}")
    new = {name: lambda _, m=module: seconds(pictures, [m]) for name, module in modules.items()}
    new[f"{len(mixed)} mixed in a batch, each"] = lambda _: seconds(pictures, mixed) / len(mixed)
    table("A new picture", interleave(new | {"stock SAM": lambda _: seconds(stock_picture)}, options.rounds))
    trunks, repeat = finish(model.trunk([pixels])), {}
    for name, module in modules.items():
        if module and module.form.prompts_tail:
            repeat[name] = lambda _, m=module: seconds(lambda: clicks([m], tails([m], trunks)))
        else:
            features = tails([module], trunks)
            repeat[name] = lambda _, m=module, f=features: seconds(clicks, [m], f)
    table("A repeat click", interleave(repeat | {"stock SAM": lambda _: seconds(stock_click)}, 2 * options.rounds))


if __name__ == "__main__":
    main()
