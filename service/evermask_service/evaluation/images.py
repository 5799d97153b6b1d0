"""mIoU, mF1 and MAE over a dataset."""

import hashlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from evermask import masks
from evermask.clicks import Kind, scoring_prompt
from evermask.client import Client
from evermask.datasets.dataset import Labelled, find_dataset
from evermask.datasets.files import opened
from evermask.errors import InvalidInput
from evermask.schemas import AUTO, NONE
from evermask.scores import Scores
from evermask_service.evaluation import drawing

SHOWN = 6
"""Of the best cases, and of the worst."""


@dataclass(frozen=True)
class Case:
    file: str
    module: str
    scores: Scores
    """The mean over the picture's objects."""


@dataclass(frozen=True)
class Evaluation:
    cases: list[Case]
    notes: list[str]
    sheet: Image.Image | None

    @property
    def scores(self) -> Scores:
        return Scores.mean([case.scores for case in self.cases])

    def summary(self) -> dict[str, Any]:
        scores, modules = self.scores, Counter(case.module for case in self.cases)
        return {
            "pictures": len(self.cases),
            "mIoU": scores.iou,
            "mF1": scores.f1,
            "MAE": scores.mae,
            "modules": modules,
        }


def evaluate(
    client: Client,
    source: Path,
    module: str = AUTO,
    kind: Kind = "points",
    *,
    seed: int = 0,
    sheet: bool = False,
    skip_unusable: bool = False,
) -> Evaluation:
    """A picture's prompts depend only on its file and the seed, so every module is asked the same."""
    cases: list[Case] = []
    shown: list[tuple[Case, Image.Image]] = []

    def measure(file: bytes) -> tuple[int, int]:
        reply = client.encode(file, module=module)
        return reply.width, reply.height

    with opened(source) as files:
        dataset = find_dataset(files)
        dataset.keep_for_testing()
        if not skip_unusable:
            dataset.refuse_faults()
        for labelled in filter(None, (dataset.load(item, measure) for item in dataset.items)):
            case, tile = _score(client, labelled, module, kind, seed, sheet)
            cases.append(case)
            if tile:
                shown = sorted([*shown, (case, tile)], key=lambda pair: -pair[0].scores.iou)
                del shown[SHOWN:-SHOWN]
    if not skip_unusable:
        dataset.refuse_faults()
    if not cases:
        raise InvalidInput("\n".join(["No picture of the dataset has an object to score.", *dataset.notes()]))
    tiles = [tile for _, tile in shown]
    rows = {"Best": tiles[: -(-len(tiles) // 2)], "Worst": tiles[-(-len(tiles) // 2) :][::-1]}
    return Evaluation(cases, dataset.notes(), drawing.sheet(rows) if sheet else None)


def _score(
    client: Client, labelled: Labelled, module: str, kind: Kind, seed: int, draw: bool
) -> tuple[Case, Image.Image | None]:
    random = np.random.default_rng([seed, *hashlib.sha256(labelled.file).digest()])
    shape = labelled.size[::-1]
    scores, prompts, all_true, all_found = [], [], np.zeros(shape, bool, "F"), np.zeros(shape, bool, "F")
    for counts in labelled.objects:
        truth = masks.from_rle(counts, shape)
        prompts.append(scoring_prompt(kind, truth, random))
        reply = client.segment(labelled.file, objects=prompts[-1:], module=module)
        found = reply.masks[0].to_numpy()
        scores.append(Scores.of(found, truth))
        all_true |= truth
        all_found |= found
    served = f"{reply.module.name}@{reply.module.version}" if reply.module else NONE
    case = Case(str(labelled.item.picture.path), served, Scores.mean(scores))
    caption = f"IoU {case.scores.iou:.3f}, {served}\n{labelled.item.picture.path.name[-36:]}"
    return case, drawing.tile(client.preview(labelled.file), all_true, all_found, prompts, caption) if draw else None
