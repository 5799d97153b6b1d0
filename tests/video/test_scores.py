import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from vos_benchmark.evaluator import Evaluator

from evermask import masks
from evermask.scores import region_and_boundary

blocks = arrays(bool, (5, 7))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(blocks, blocks, st.sampled_from([1, 9, 70]), st.integers(0, 9))
def test_j_and_f_are_those_of_vos_benchmark(found, truth, scale, shift):
    found, truth = (np.kron(mask, np.ones((scale, scale), bool)) for mask in (found, truth))
    found, oracle = np.roll(found, (shift, shift // 2), (0, 1)), Evaluator()
    oracle.objects_in_gt.add(1)
    oracle.feed_frame(found.astype(np.uint8), truth.astype(np.uint8))
    assert region_and_boundary(found, truth) == pytest.approx([scores[1] / 100 for scores in oracle.conclude()])


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(blocks, max_size=4))
def test_masks_that_are_set_apart_lose_only_what_an_earlier_one_has(wanted):
    taken = np.zeros((5, 7), bool)
    for mask, counts in zip(wanted, masks.apart(list(map(masks.to_rle, wanted)), (5, 7)), strict=True):
        assert (masks.from_rle(counts, (5, 7)) == (mask & ~taken)).all()
        taken |= mask
