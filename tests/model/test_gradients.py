from dataclasses import replace

import numpy as np
import pytest
import torch

from bench.synthetic import TINY, random_module, random_pixels, random_sam
from evermask_worker.device import choose_device
from evermask_worker.sam import tiled
from evermask_worker.sam.model import Model
from evermask_worker.scheduler import finish
from evermask_worker.training.step import backpropagate, loss
from tests.model import oracle

PIXELS = random_pixels()
TARGET = torch.ones(300, 200).triu()
PLACES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def gradient(module):
    return torch.cat([weight.grad.flatten() for weight in module.weights.values()])


def ours(place, form, precision="float32", **changes):
    model = Model(random_sam(**TINY), replace(choose_device(place, precision), **changes))
    module = random_module(model, form)
    for weight in module.weights.values():
        weight.requires_grad_()
    [trunk] = finish(model.trunk([PIXELS]))
    finish(backpropagate(model, module, trunk.output, [(oracle.MIXED, TARGET)]))
    return module


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(("form", "flash"), [("late", False), ("paper", True)])
def test_the_gradient_is_autograds_through_stock_sam(place, form, flash, monkeypatch):
    monkeypatch.setattr(tiled, "DRAWS", 4096)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        module = ours(place, form, flash_attention=flash)
        found = gradient(module)
        logits, scores, _ = oracle.forward(random_sam(**TINY).to(place), PIXELS, oracle.MIXED, module)
        wanted = torch.autograd.grad(loss(logits[0], scores[0], TARGET.to(place)), list(module.weights.values()))
    wanted = torch.cat([part.flatten() for part in wanted])
    assert (found - wanted).norm() < 1e-3 * wanted.norm()


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_the_default_gradient_points_the_same_way(place, precision):
    exact, found = ours(place, "late", flash_attention=True), ours(place, "late", precision)
    assert torch.cosine_similarity(gradient(exact), gradient(found), 0) > 0.98


def test_drawn_queries_estimate_attentions_gradient_without_bias():
    random = torch.Generator().manual_seed(0)
    q, k, v, d_out = torch.randn(4, 2, 4096, 8, generator=random)
    d_out *= torch.rand(2, 4096, 1, generator=random) ** 60  # a few tokens matter, as at a mask's edge
    bias, eye = torch.randn(2, 4096, 128, generator=random), torch.eye(64)
    places = torch.cat([eye.repeat_interleave(64, 0), eye.repeat(64, 1)], -1)
    inputs = [part.clone().requires_grad_() for part in (q, k, v, bias)]
    q, k, v, bias = inputs
    wanted = torch.autograd.grad((8**-0.5 * q @ k.mT + bias @ places.T).softmax(-1) @ v, inputs, d_out)
    found = torch.autograd.grad(tiled.TiledAttention.apply(*inputs, places), inputs, d_out)
    for estimate, exact in zip(found, wanted, strict=True):
        assert (estimate - exact).norm() < 0.2 * exact.norm()


def test_the_loss_is_focal_plus_ten_dice_plus_the_iou_heads_error():
    target = torch.tensor([[1.0, 0], [0, 0]])
    chance = 1 / (1 + np.exp(-2))
    focal = (0.25 * (1 - chance) ** 2 * -np.log(chance) + 3 * 0.75 * chance**2 * -np.log(1 - chance)) / 4
    dice = 1 - (2 * chance + 1) / (4 * chance + 2)
    found = loss(torch.full((2, 2), 2.0), torch.tensor(0.9), target)
    assert found.item() == pytest.approx(focal + 10 * dice + (0.9 - 0.25) ** 2, rel=1e-5)
