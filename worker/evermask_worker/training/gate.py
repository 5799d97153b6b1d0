"""The promotion gate: a new version against what serves now, on pictures that it was not trained on."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from statistics import fmean

import numpy as np
import torch
from numpy.typing import NDArray

from evermask.clicks import KINDS, Kind, scoring_prompt
from evermask.scores import Scores
from evermask_registry.datasets import Sample
from evermask_registry.module_file import ModuleFile
from evermask_registry.snapshot import Examples, Snapshot, Version
from evermask_worker.modules.aug_module import AugModule
from evermask_worker.modules.selector import ModuleSelector
from evermask_worker.sam.model import Model, Query, Trunk
from evermask_worker.scheduler import Steps
from evermask_worker.training.material import Material, Target
from evermask_worker.training.progress import Progress
from evermask_worker.training.step import at_size
from evermask_worker.worker import Worker

MOST_PICTURES = 300
DRAWS = 3
"""Objects scored in each picture, each with every kind of prompt."""
TOLERANCE = 0.02
"""How much mIoU one kind of prompt may lose, if the mean gains. A few pictures are that noisy."""
PHRASES = {"points": "three points", "box": "a box", "negative": "a point and a negative point"}


async def judge(
    worker: Worker, material: Material, progress: Progress, file: ModuleFile, examples: Examples, held: list[Sample]
) -> dict[str, float]:
    """The mIoU for each kind of prompt, as it would be served and as it is now (`_before`)."""
    held = held[:: -(-len(held) // MOST_PICTURES)]
    progress.left["scoring"] = len(held)
    await progress.begin("scoring", len(held), detail="Scoring on the held-out pictures.")
    routes = await _routes(worker, material, file, examples, held)
    new = AugModule.place(file.form, file.weights, worker.model.device.place)
    ious = defaultdict(list)
    for seed, (sample, (before, after)) in enumerate(zip(held, routes, strict=True)):
        trunk = (await material.features(sample)).trunk
        targets = await material.targets(sample, DRAWS, np.random.default_rng(seed))
        for suffix, version in (("_before", before), ("", after)):
            module = None if version is None else await worker.router.module(version) if version.weights else new
            scoring = score(worker.model, module, trunk, targets, seed)
            for kind, iou in (await material.on_device(scoring)).items():
                ious[kind + suffix].append(iou)
        await progress.advance()
    routed = fmean(bool(after and not after.weights) for _, after in routes)
    return {name: fmean(ious[name]) for name in sorted(ious)} | {"routed": routed, "held_out": len(held)}


async def _routes(
    worker: Worker, material: Material, file: ModuleFile, examples: Examples, held: list[Sample]
) -> list[tuple[Version | None, Version | None]]:
    """What serves each picture now, and what would. The new version is the one with no stored weights."""
    name, router = material.name, worker.router
    embeddings = [(await material.features(sample)).trunk.embedding for sample in held]
    future, selector = await worker.publisher.preview(
        name, lambda snapshot: snapshot.with_version(name, file.form.name, "", examples, {})
    )
    now = await worker.registry.current(within=0)

    async def serving(
        snapshot: Snapshot, embedding: NDArray[np.float32], selector: ModuleSelector | None
    ) -> Version | None:
        if snapshot.active(name) and name not in snapshot.domains:  # its users ask for it by name
            return snapshot.active(name)
        if selector or snapshot.selector:
            return (await router.route(snapshot, embedding, fall_back=True, selector=selector)).version
        return None

    return [(await serving(now, e, None), await serving(future, e, selector)) for e in embeddings]


def score(
    model: Model,
    module: AugModule | None,
    trunk: Trunk,
    targets: list[Target],
    seed: int,
    kinds: Sequence[Kind] = KINDS,
) -> Steps[dict[Kind, float]]:
    """One picture's mean IoU for each kind of prompt. The same seed gives the same prompts."""
    random, features, ious = np.random.default_rng(seed), None, defaultdict(list)
    for target, kind in product(targets, kinds):
        prompt = target.for_sam(scoring_prompt(kind, target.mask, random))
        if features is None or (module and module.form.prompts_tail):
            [features] = yield from model.tail([Query(trunk.output, module, prompt)])
        [result] = yield from model.decode([Query(features, module, prompt)])
        found = at_size(torch.from_numpy(result.logits[0]), target.cover.shape) > 0
        ious[kind].append(Scores.of(found.numpy(), target.mask).iou)
        yield
    return {kind: fmean(values) for kind, values in ious.items()}


def verdict(metrics: dict[str, float]) -> tuple[bool, str]:
    """Whether the version should serve, and why."""

    def change(kind: Kind) -> str:
        return f"mIoU with {PHRASES[kind]} goes from {metrics[f'{kind}_before']:.3f} to {metrics[kind]:.3f}"

    gains = {kind: metrics[kind] - metrics[f"{kind}_before"] for kind in KINDS}
    worst, where = min(KINDS, key=gains.__getitem__), f"On {metrics['held_out']:.0f} held-out pictures"
    if fmean(gains.values()) > 0 and gains[worst] >= -TOLERANCE:
        return True, f"{where}, {change('points')}."
    if not metrics["routed"]:
        return False, "Routing gives it none of the held-out pictures: they are more like another domain, or like none."
    return False, f"{where}, it is no better than what serves them now: {change(worst)}."
