"""Drawing a module back towards plain SAM, as far as the held-out pictures ask (WiSE-FT; Wortsman et al., 2022).

Trained on a dozen pictures, a module forgets what SAM knew of all the others.
"""

from dataclasses import replace
from statistics import fmean

import numpy as np

from evermask_registry.datasets import Sample
from evermask_registry.module_file import ModuleFile
from evermask_worker.modules.aug_module import AugModule
from evermask_worker.training.gate import DRAWS, score
from evermask_worker.training.material import Material
from evermask_worker.training.progress import Progress

STRENGTHS = (1, 0.8, 0.6)
ENOUGH_PICTURES = 100
"""With so many to train on, a module keeps its full strength, and is spared the scoring."""


def at_strength(file: ModuleFile, strength: float) -> ModuleFile:
    """`B`, `U` and `V` write all that a module adds."""
    weights = {name: w * np.float32(strength) if name[0] in "BUV" else w for name, w in file.weights.items()}
    return replace(file, weights=weights)


async def temper(material: Material, progress: Progress, file: ModuleFile, held: list[Sample]) -> ModuleFile:
    """Weaken it for as long as the mean mIoU over all kinds of prompt rises."""
    best, best_iou = file, -1.0
    await progress.update(detail="Choosing the module's strength.")
    for candidate in (at_strength(file, strength) for strength in STRENGTHS):
        module, ious = AugModule.place(file.form, candidate.weights, material.model.device.place), []
        for seed, sample in enumerate(held[:ENOUGH_PICTURES], len(held)):  # not the prompts that the gate will draw
            trunk = (await material.features(sample)).trunk
            targets = await material.targets(sample, DRAWS, np.random.default_rng(seed))
            ious += [*(await material.on_device(score(material.model, module, trunk, targets, seed))).values()]
            await progress.update()
        if fmean(ious) <= best_iou:
            break
        best, best_iou = candidate, fmean(ious)
    return best
