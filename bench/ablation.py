"""SAMCL's table 3, in small: what SLoRA, Prompt Augmentation and the selector each add. Resumes by row.

As in the paper, prompts are three points and the prompt enters the blocks. The optimiser is the product's.
"""

import json
import sys
from functools import cache
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from bench.live import needs_data, pictures
from evermask.clicks import scoring_prompt
from evermask.scores import continual
from evermask_registry.backbone import TAIL_BLOCKS
from evermask_registry.forms import FORMS
from evermask_service.cli.tables import print_table
from evermask_worker.allocator import keep_freed_memory
from evermask_worker.device import choose_device
from evermask_worker.modules.aug_module import Adapter, AugModule, idle_terms
from evermask_worker.modules.selector import ModuleSelector
from evermask_worker.picture import decode
from evermask_worker.sam import checkpoint
from evermask_worker.sam.model import Model
from evermask_worker.scheduler import finish
from evermask_worker.training.gate import score
from evermask_worker.training.material import Target
from evermask_worker.training.trainer import Trainer, first_weights

DOMAINS = ("polyps", "cracks", "lesions")
TRAIN, TEST, EPOCHS = 16, 8, 2


class LoraAdapter(Adapter):
    def terms(self, block, window):
        weights, (_, _, _, gains, offset, *_) = self.module.weights, idle_terms(1)
        names = f"A.{block}" if f"A.{block}.bias" in weights else "A", f"B.{block}"
        down, up = ([weights[f"{name}.{part}"] for part in ("weight", "bias")] for name in names)
        return [*down, *(x.to(down[0]) for x in (torch.eye(gains.numel()), gains[0], offset[0])), *up]

    def before_neck(self, narrow):
        return 0

    def after_neck(self):
        return 0


class Lora(AugModule):
    """Without C and P. With one A for all blocks, it is SLoRA."""

    def adapter(self, prompt):
        return LoraAdapter(self, None)


def new_module(model, variant):
    weights = first_weights(FORMS["paper"], model.backbone)
    if variant.endswith("LoRA"):
        weights = {name: values for name, values in weights.items() if name[0] in "AB"}
    if variant == "LoRA":
        random, shared = np.random.default_rng(0), {part: weights.pop(f"A.{part}") for part in ("weight", "bias")}
        for block in TAIL_BLOCKS:
            weights |= {f"A.{block}.{part}": random.permuted(values) for part, values in shared.items()}
    return (Lora if variant.endswith("LoRA") else AugModule).place(FORMS["paper"], weights, model.device.place)


class Cases(list):
    __hash__ = object.__hash__


def load(model, domain, split, count):
    cases = []
    for path in pictures(domain, split)[:count]:
        [mask] = (path.parents[1] / "masks").glob(f"{path.stem}.*")
        cover = np.float32(np.asarray(Image.open(mask).convert("L")) >= 128)
        cases.append((finish(model.trunk([decode(path.read_bytes()).pixels]))[0], Target(cover)))
    return Cases(cases)


@cache
def learn_afresh(model, variant, cases):
    """The last two rows begin with the same module."""
    return learn(model, new_module(model, variant), cases)


def learn(model, module, cases):
    random = np.random.default_rng(0)
    trainer = finish(Trainer.begin(model, module, EPOCHS * len(cases), [trunk for trunk, _ in cases[:2]]))
    for index in np.concatenate([random.permutation(len(cases)) for _ in range(EPOCHS)]):
        trunk, target = cases[index]
        prompt = target.for_sam(scoring_prompt("points", target.mask, random))
        finish(trainer.step(trunk.output, [(prompt, torch.from_numpy(target.cover))]))
    return type(module)(module.form, {name: weight.detach() for name, weight in trainer.module.weights.items()})


def accuracy_matrix(model, variant, train, test):
    """Cells that no measure reads are left out."""
    modules, matrix, ious = [], [], {}
    for turn, cases in enumerate(train):
        if variant == "plain SAM":
            modules = [None]
        elif variant == "+ Module Selector":
            modules.append(learn_afresh(model, "+ Prompt Augmentation", cases))
        else:
            modules = [learn(model, modules[0], cases) if modules else learn_afresh(model, variant, cases)]
        examples = [np.array([trunk.embedding for trunk, _ in seen], np.float16) for seen in train[: len(modules)]]
        selector = finish(ModuleSelector.train(examples, model.device.place))
        row = [None] * len(test)
        for domain in range(len(test)) if turn == len(train) - 1 else (turn, turn + 1):
            keys = []
            for seed, (trunk, target) in enumerate(test[domain]):
                module = modules[selector.probabilities(trunk.embedding).argmax()]
                keys.append((module, domain, seed))
                if keys[-1] not in ious:
                    ious[keys[-1]] = finish(score(model, module, trunk, [target], seed, ("points",)))["points"]
            row[domain] = float(np.mean([ious[key] for key in keys]))
        matrix.append(row)
    return matrix


def main(out, model, train_count=TRAIN, test_count=TEST):
    train = [load(model, domain, "train", train_count) for domain in DOMAINS]
    test = [load(model, domain, "test", test_count) for domain in DOMAINS]
    out.mkdir(parents=True, exist_ok=True)
    rows = []
    for number, variant in enumerate(("plain SAM", "LoRA", "SLoRA", "+ Prompt Augmentation", "+ Module Selector")):
        saved = out / f"{number}.json"
        if not saved.exists():
            saved.write_text(json.dumps(accuracy_matrix(model, variant, train, test)))
        rows.append((variant, *continual(json.loads(saved.read_text())).values()))
    print(f"On {model.device}: {', '.join(DOMAINS)}")
    print_table(("mIoU", "AA", "FM", "FT"), rows)


if __name__ == "__main__":
    needs_data()
    keep_freed_memory()
    main(Path(sys.argv[1]), Model(checkpoint.load(checkpoint.download()), choose_device()))
