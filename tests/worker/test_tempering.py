import asyncio
from types import SimpleNamespace
from unittest.mock import AsyncMock

import numpy as np
import pytest

from bench.synthetic import TINY, random_module_file, random_pixels, random_sam
from evermask_worker.device import choose_device
from evermask_worker.frames import SamPrompt
from evermask_worker.modules.aug_module import AugModule
from evermask_worker.sam.model import Model
from evermask_worker.training.tempering import at_strength, temper


@pytest.fixture(scope="module")
def model():
    return Model(random_sam(**TINY), choose_device("cpu", "float32"))


@pytest.mark.parametrize("form", ["late", "paper"])
def test_at_no_strength_a_module_is_plain_sam(model, form):
    file, prompt = at_strength(random_module_file(model.backbone, form), 0), SamPrompt.from_pixels((9, 9), [(4, 4)])
    module = AugModule.place(file.form, file.weights, model.device.place)
    tempered, plain = (model.predict(random_pixels(), prompt, one).logits for one in (module, None))
    np.testing.assert_allclose(tempered, plain, atol=1e-4)


@pytest.mark.parametrize(("ious", "strength"), [([0.7, 0.7], 1), ([0.7, 0.8, 0.75], 0.8), ([0.6, 0.7, 0.8], 0.6)])
def test_the_strength_that_scores_best_is_kept(model, ious, strength):
    scoring = AsyncMock(side_effect=[{"points": iou} for iou in ious])
    material = SimpleNamespace(model=model, features=AsyncMock(), targets=AsyncMock(), on_device=scoring)
    file = random_module_file(model.backbone)
    chosen = asyncio.run(temper(material, AsyncMock(), file, ["a picture"]))
    np.testing.assert_allclose(chosen.weights["V.weight"], strength * file.weights["V.weight"], rtol=1e-6)
