import pytest
import torch

from evermask_worker.video.memory import CELLS, Memory, Sample, choose_cells
from evermask_worker.video.regularizer import RegularizerMemory
from evermask_worker.video.target_model import RIDGE, TargetModel

WIDTH = 12


def sample(seed, truth):
    features = torch.randn(CELLS, WIDTH, generator=torch.Generator().manual_seed(seed)).half() / 20
    return Sample(features, features.float() @ truth, torch.full((CELLS,), 1 / CELLS), torch.full((4,), float(seed)))


def regularizer(pairs):
    return RegularizerMemory(torch.zeros(pairs, WIDTH), torch.zeros(pairs, WIDTH))


@pytest.mark.parametrize("rcl", [0, 5])
def test_the_steps_reach_the_minimum_of_equation_3(rcl):
    memory, earlier = Memory.of([sample(0, torch.ones(WIDTH))], 4), regularizer(3)
    for seed in (1, 2):
        memory.add(sample(seed, torch.arange(WIDTH) * float(seed)))
        earlier.add(torch.full((WIDTH,), -3.0 * seed), torch.arange(WIDTH) - 4.0 * seed)
    thetas, phis, model = earlier.weights.clone(), earlier.importances.clone(), TargetModel(torch.zeros(WIDTH))

    def slope():
        tau = model.weights.clone().requires_grad_()
        frames = (memory.weights * (memory.labels - memory.features @ tau).square()).sum(1)
        loss = (
            frames @ memory.decays / memory.decays.sum() + RIDGE * tau @ tau + rcl * (phis * (tau - thetas) ** 2).sum()
        )
        return torch.autograd.grad(loss, tau)[0].norm()

    before = slope()
    model.fit(memory, earlier, rcl, WIDTH)
    assert slope() < 1e-4 * before


def test_rcl_holds_back_forgetting():
    def distance_from_the_first(rcl):
        memory, earlier, model = (
            Memory.of([sample(0, torch.ones(WIDTH))], 4),
            regularizer(20),
            TargetModel(torch.zeros(WIDTH)),
        )
        model.fit(memory, earlier, rcl, 20)
        first = model.weights
        for seed in range(1, 10):
            memory.add(sample(seed, -torch.ones(WIDTH)))
            model.fit(memory, earlier, rcl, 3)
        return (model.weights - first).norm()

    assert distance_from_the_first(5) < 0.7 * distance_from_the_first(0)


def test_both_memories_are_bounded_and_keep_what_was_given():
    memory, earlier = Memory.of([sample(seed, torch.ones(WIDTH)) for seed in (100, 200)], 5), regularizer(3)
    for seed in range(60):
        memory.add(sample(seed, torch.ones(WIDTH)))
        earlier.add(torch.full((WIDTH,), seed + 1.0), torch.ones(WIDTH))
    assert sorted(memory.signatures[:, 0].tolist()) == [57, 58, 59, 100, 200]
    assert memory.decays[:2].sum() / memory.decays.sum() == pytest.approx(0.25, abs=0.03)
    assert sorted(memory.decays[2:].tolist()) == pytest.approx([0.81, 0.9, 1])
    assert sorted(earlier.weights[:, 0].tolist()) == [1, 59, 60]


@pytest.mark.parametrize("area", [0, 1, 500, 4090, 4096])
def test_an_object_of_any_size_gives_a_whole_sample(area):
    cover = (torch.arange(4096) < area).float()
    cells, weights = choose_cells(cover > 0, cover > 0, torch.zeros(4096), 0)
    assert (len(cells.unique()), weights.sum()) == (CELLS, pytest.approx(1))
    assert set(cover[cells].tolist()) == set(cover.tolist())
