import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from evermask_worker.video.fused import windows


@st.composite
def boxes(draw):
    size = draw(st.tuples(st.integers(1, 5000), st.integers(1, 5000)))
    (left, right), (top, bottom) = (
        sorted(draw(st.sets(st.integers(0, side), min_size=2, max_size=2))) for side in size
    )
    return (left, top, right, bottom), size


def holds(outer, inner):
    return all(np.less_equal(outer[:2], inner[:2])) and all(np.greater_equal(outer[2:], inner[2:]))


@settings(derandomize=True, deadline=None)
@given(boxes())
def test_a_window_holds_its_object_and_surveys_cover_the_frame(case):
    box, size = case
    window, seen = windows.around(box, size), np.zeros(size[::-1], bool)
    tiles = {windows.survey(box, size, turn) for turn in range(2, 3 * 25, 3)}
    assert holds(window, box)
    assert windows.reframed(window, box, size, shrink=True) is None
    for left, top, right, bottom in tiles:
        seen[top:bottom, left:right] = True
    assert seen.all()
    assert all(holds((0, 0, *size), one) for one in (window, *tiles))


def test_values_and_bounds_keep_their_place_in_the_frame():
    grid = torch.zeros(4, 8)
    grid[1, 2:4] = 1
    assert windows.bounds(grid.numpy() > 0, (100, 50, 180, 90)) == (120, 60, 140, 70)
    moved = windows.moved(grid, (100, 50, 180, 90), (0, 0, 200, 100), (10, 20))
    assert windows.bounds(moved.numpy() > 0.5, (0, 0, 200, 100)) == (120, 60, 140, 70)
