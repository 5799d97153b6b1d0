import numpy as np
import pytest
import torch

from bench.synthetic import random_domain
from evermask_worker.modules import domain
from evermask_worker.modules.selector import ModuleSelector
from evermask_worker.scheduler import finish


def train(domains):
    return finish(ModuleSelector.train(domains, torch.device("cpu")))


def test_a_small_domain_is_not_drowned_by_large_ones():
    counts = [300, 5, 300]
    selector = train([random_domain(128, seed, count) for seed, count in enumerate(counts)])
    for seed in range(3):
        unseen = random_domain(128, seed, 350)[300:].astype(np.float32)
        assert (selector.probabilities(unseen).argmax(1) == seed).mean() >= 0.9


def test_the_same_examples_give_the_same_selector():
    domains = [random_domain(32, seed, 20) for seed in range(3)]
    assert train(domains).to_bytes() == train(domains).to_bytes()


def test_one_stray_example_does_not_inflate_the_radius():
    examples = random_domain(128, 0, 20)
    assert domain.gap(np.concatenate([examples, -examples[:1]])) == pytest.approx(domain.gap(examples), rel=0.1)


def test_a_flood_of_new_examples_does_not_push_out_the_old_kind():
    old, new = random_domain(128, 0, 300), random_domain(128, 1, 300)
    merged = {row.tobytes() for row in domain.merge(old, new, old)}
    assert len(merged) == 300
    assert min(sum(row.tobytes() in merged for row in kind) for kind in (old, new)) > 100


def test_near_duplicates_do_not_shrink_the_radius():
    examples = random_domain(128, 0, 20)
    frames = np.concatenate([examples + shift for shift in (0, 0.01, 0.02)])
    assert domain.gap(frames) == pytest.approx(domain.gap(examples), rel=0.1)


def test_two_fixed_cameras_do_not_claim_all_that_lies_between_them():
    cameras = random_domain(128, 0, 2)
    assert domain.gap(np.concatenate([cameras + shift for shift in (0, 0.01, 0.02)])) < 0.001


@pytest.mark.parametrize("count", [5, 20, 150])
def test_only_a_domain_of_the_same_kind_is_a_twin(count):
    same, neighbour = random_domain(128, 0, 300), random_domain(128, 1, 150)
    assert domain.twin(same[150:][:count], {"neighbour": neighbour, "same": same[:150]}) == "same"
    assert domain.twin(same[150:][:count], {"neighbour": neighbour}) is None
