import numpy as np
import pytest
import torch

from bench.clips import scene
from bench.live import iou
from bench.synthetic import TINY, random_sam
from evermask.tracking import Learning
from evermask_worker.device import choose_device
from evermask_worker.picture import for_sam
from evermask_worker.resizing import cover, enlarge
from evermask_worker.sam.model import Model
from evermask_worker.scheduler import finish
from evermask_worker.video.engine import View
from evermask_worker.video.learner import Learner, Pin, from_bytes, to_bytes
from evermask_worker.video.tracker import advance


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def views(request):
    model = Model(random_sam(**TINY), choose_device(request.param))
    pictures = (for_sam(scene(index)[0]).pixels for index in range(3))
    return [finish(View.of(model, None, *finish(model.trunk([pixels])))) for pixels in pictures]


def begin(view, mask):
    pin = finish(Pin.of(view, torch.from_numpy(cover(mask, (64, 64))).to(view.place)))
    return Learner.begin([Pin.from_bytes(pin.to_bytes(), view.place)], Learning(memory=2, pairs=1))


def test_a_learner_goes_on_from_its_checkpoint_as_it_would_have(views):
    learner = begin(views[0], scene(0)[1] > 0)
    finish(advance(views[1], [learner]))
    stored = to_bytes({"a": learner})
    restored = from_bytes(stored, learner.settings, views[0].place)
    [first], [second] = (finish(advance(views[2], [one])) for one in (learner, restored["a"]))
    assert iou(enlarge(first.logits, (160, 120)), scene(2)[1] > 0) > 0.8
    assert (first.logits == second.logits).all()
    assert to_bytes(restored) == to_bytes({"a": learner})
    assert from_bytes(stored[:-9], learner.settings, views[0].place) == {}


@pytest.mark.parametrize("pixels", [0, 1, 160 * 120])
def test_nothing_a_speck_and_the_whole_frame_are_tracked_without_failing(views, pixels):
    learner = begin(views[0], (np.arange(160 * 120) < pixels).reshape(120, 160))
    [outcome] = finish(advance(views[0], [learner]))
    assert learner.target.weights.isfinite().all()
    assert (outcome.logits is not None) == (outcome.confidence >= 0.5) == bool(pixels)
