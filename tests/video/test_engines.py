import numpy as np
import pytest

from bench.clips import SIZE, scene
from bench.live import iou
from bench.synthetic import TINY, random_sam
from evermask.tracking import Learning
from evermask_worker.device import choose_device
from evermask_worker.picture import for_sam
from evermask_worker.sam.model import Model
from evermask_worker.scheduler import finish
from evermask_worker.video import stored
from evermask_worker.video.fused.models import Models, locate
from evermask_worker.video.fused.tracker import FusedEngine
from evermask_worker.video.sam.tracker import SamEngine
from evermask_worker.video.sam.view import View

SETTINGS = Learning(memory=2, pairs=1)
SET_UPS = [
    ("sam", "cpu", "auto"),
    ("fused", "cpu", "float32"),
    ("fused", "cpu", "bfloat16"),
    *(pytest.param((engine, "cuda", "auto"), marks=pytest.mark.gpu) for engine in ("sam", "fused")),
]


class Tracker:
    def __init__(self, name, device, folder):
        self.sam, self.place = Model(random_sam(**TINY), device) if name == "sam" else None, device.place
        self.engine = SamEngine() if self.sam else FusedEngine(Models.load(locate(folder), device))

    def look(self, image):
        sam = self.sam and finish(View.of(self.sam, None, *finish(self.sam.trunk([for_sam(image).pixels]))))
        return self.engine.look(image, image.size, sam)

    def begin(self, image, mask):
        pin = stored.to_bytes(finish(self.engine.pin(self.look(image), mask)))
        return self.engine.begin([stored.from_bytes(pin, self.place)], SETTINGS)

    def advance(self, trail, image):
        return finish(self.engine.advance(self.look(image), [trail]))[0]

    def checkpoint(self, trail):
        return stored.pack({"a": self.engine.save(trail)})


@pytest.fixture(scope="module", params=SET_UPS, ids="-".join)
def tracker(request, tiny_video_models):
    return Tracker(request.param[0], choose_device(*request.param[1:]), tiny_video_models)


def test_a_trail_goes_on_from_its_checkpoint_as_it_would_have(tracker):
    trail = tracker.begin(scene(0)[0], scene(0)[1] > 0)
    tracker.advance(trail, scene(1)[0])
    saved = tracker.checkpoint(trail)
    restored = tracker.engine.restore(stored.unpack(saved, tracker.place)["a"], SETTINGS)
    first, second = (tracker.advance(one, scene(2)[0]) for one in (trail, restored))
    assert iou(first.mask(SIZE), scene(2)[1] > 0) > 0.8
    assert (first.logits == second.logits).all()
    assert tracker.checkpoint(restored) == tracker.checkpoint(trail)
    assert stored.unpack(saved[:-9], tracker.place) == {}


@pytest.mark.parametrize("pixels", [0, 1, 160, 160 * 120])
def test_nothing_a_speck_a_line_and_the_whole_frame_are_tracked_without_failing(tracker, pixels):
    trail = tracker.begin(scene(0)[0], (np.arange(160 * 120) < pixels).reshape(120, 160))
    outcome = tracker.advance(trail, scene(0)[0])
    assert trail.learner.target.weights.isfinite().all()
    assert outcome.mask(SIZE).any() == (outcome.confidence >= 0.5)
    assert outcome.mask(SIZE).any() == bool(pixels) or not tracker.sam  # the tiny SAM 2.1 knows only red


def test_what_fused_keeps_stops_growing_and_takes_in_nothing_while_the_object_is_away(tiny_video_models):
    tracker = Tracker("fused", choose_device("cpu"), tiny_video_models)
    trail, sizes = tracker.begin(scene(0)[0], scene(0)[1] > 0), []
    for index in range(1, 40):
        assert iou(tracker.advance(trail, scene(index)[0]).mask(SIZE), scene(index)[1] > 0) > 0.75
        sizes.append(len(tracker.checkpoint(trail)))
    assert sizes[0] < sizes[19] == sizes[-1]
    before = {name: tensor.clone() for name, tensor in trail.save().items()}
    assert all(tracker.advance(trail, scene(index, (2,))[0]).logits is None for index in range(12))
    assert {name for name, tensor in trail.save().items() if not tensor.equal(before[name])} <= {
        "lost",
        "colours",
        "counts",
    }
    assert iou(tracker.advance(trail, scene(20)[0]).mask(SIZE), scene(20)[1] > 0) > 0.75
