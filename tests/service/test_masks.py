import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from evermask import InvalidInput, masks
from evermask_worker.rendering import polygons
from evermask_worker.resizing import enlarge

SHAPES = array_shapes(min_dims=2, max_dims=2, max_side=14)
quick = settings(derandomize=True, deadline=None, max_examples=200)


@quick
@given(arrays(bool, SHAPES, fill=st.nothing()), st.sampled_from([1, 3, 40]))
def test_every_encoding_gives_back_the_very_same_pixels(small, zoom):
    mask = small.repeat(zoom, 0).repeat(zoom, 1)
    assert np.array_equal(masks.from_rle(masks.to_rle(mask), mask.shape), mask)
    assert np.array_equal(masks.from_png(masks.to_png(mask)), mask)
    assert np.array_equal(masks.from_polygon(polygons(mask), mask.shape), mask)


@pytest.mark.parametrize("size", [(1, 1), (100, 37), (300, 900), (2049, 1500)])
def test_logits_are_enlarged_as_torch_would(size):
    logits = np.random.default_rng(0).standard_normal((256, 256), np.float32)
    logits[:, 60:200] = -5
    wanted = F.interpolate(torch.from_numpy(logits)[None, None], size[::-1], mode="bilinear")[0, 0].numpy()
    clear = np.abs(wanted) > 1e-3
    assert np.array_equal(enlarge(logits, size)[clear], wanted[clear] > 0)


def test_a_ring_is_one_polygon_along_pixel_edges():
    mask = np.ones((3, 3), bool)
    assert polygons(mask) == [[0, 0, 0, 3, 3, 3, 3, 0]]
    mask[1, 1] = False
    assert len(polygons(mask)) == 1


def test_runs_go_down_the_columns():
    assert masks.from_rle([1, 2, 3], (2, 3)).tolist() == [[False, True, False], [True, False, False]]


@quick
@given(st.text("0123<@OPQo", max_size=8) | st.lists(st.integers(-3, 9) | st.integers(), max_size=4))
def test_any_counts_give_a_whole_mask_or_a_clear_error(counts):
    try:
        outcome = masks.from_rle(counts, (2, 3)).shape
    except InvalidInput as error:
        outcome = str(error)[:17]
    assert outcome in ((2, 3), "The mask's counts")


def test_an_empty_mask_has_no_polygon():
    assert polygons(np.zeros((4, 4), bool)) == []
