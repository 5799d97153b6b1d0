"""What is particular to the default engine. What it shares with `sam` is tested for both elsewhere."""

import io
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import evermask
from bench.clips import scene
from bench.live import iou, server_process
from bench.rack import eventually
from bench.reels import sequence
from evermask_worker.video.fused import models
from tests.drawing import saved, zip_of
from tests.service.following import disc_of, given, upload

AWAY = -999


@pytest.fixture
def engine():
    return "fused"


def masks_of(client, images, prompts, **options):
    video = client.upload_video(zip_of({f"{index}.png": saved(image) for index, image in enumerate(images)}))
    with client.track(video, prompts, **options) as session:
        list(session)
    return [frame.to_numpy() for frame in client.masks(session.track)]


def test_it_is_the_default_and_a_server_pays_for_it_only_from_the_first_track(tiny_checkpoint, tiny_video_models):
    options = "--checkpoint", tiny_checkpoint, "--video-models", tiny_video_models, "--device", "cpu"
    with server_process(*options) as (url, process), evermask.Client(url) as client:
        loaded = Path(f"/proc/{process.pid}/maps")
        client.segment(saved(scene(0)[0]), [[80, 60]])
        assert "tokenizers" not in loaded.read_text()  # transformers' one compiled part
        with client.track(upload(client, 5), [given(1, 2)]) as session:
            assert [(frame.frame, disc_of(frame, 1)) for frame in session] == [(i, 1) for i in (2, 3, 4, 1, 0)]
        assert (session.track.options.engine, "tokenizers" in loaded.read_text()) == ("fused", True)


def test_a_given_mask_is_tracked_without_the_resident_sam(start, tiny_video_models):
    server = start(video_models=tiny_video_models)
    blocks = server.blocks_run()
    assert masks_of(server.client, [scene(0)[0]] * 2, [given(1, 0)])[1].any()
    assert blocks == []


def test_missing_wrong_and_other_weights_are_named_and_the_track_can_be_tried_again(start, tiny_video_models, tmp_path):
    server = start(video_models=(folder := tmp_path / "models"))
    client, sam2, dino = server.client, folder / "sam2.1-hiera-tiny", folder / "dinov2-small"
    with client.track(upload(client, 40), [given(1, 0)]) as session, pytest.raises(evermask.Unavailable, match="lacks"):
        list(session)
    shutil.copytree(tiny_video_models, folder)
    for contents, cause in (((sam2 / "model.safetensors").read_bytes(), "not a Dinov2Model"), (b"", "cannot be read")):
        (dino / "model.safetensors").write_bytes(contents)
        with pytest.raises(evermask.Unavailable, match=cause), client.follow(session.track) as again:
            list(again)
    shutil.copytree(tiny_video_models, folder, dirs_exist_ok=True)
    with client.follow(session.track, window=1) as again:
        assert disc_of(next(iter(again)), 1) == 1
    eventually(lambda: not server.station.sessions.open)
    config = sam2 / "config.json"
    config.write_text(config.read_text().replace('"image_size": 64', '"image_size": 32'))
    other = start(home=server.backend.settings.home, video_models=folder).client
    with pytest.raises(evermask.InvalidInput, match="begun with the weights"), other.follow(session.track) as again:
        list(again)


def test_a_track_is_deleted_while_its_models_are_still_being_fetched(client, monkeypatch):
    asked, fetched = threading.Event(), threading.Event()
    monkeypatch.setattr(models, "locate", lambda folder: (asked.set(), fetched.wait(60)))
    track = client.detach(upload(client, 2), [given(1, 0)])
    assert asked.wait(60)
    client.delete_track(track)
    assert client.tracks() == []
    fetched.set()


@pytest.mark.real
def test_a_car_is_not_taken_for_another_after_a_cut_and_is_found_again(start, data):
    client = start(video_models=None).client
    own, other = sequence("car-shadow"), sequence("drift-straight")
    shots = [own[0], own[4], other[0], other[12], own[30]]
    found = masks_of(client, [Image.open(io.BytesIO(shot.file)) for shot in shots], [{"mask": own[0].truth}])
    assert not np.any(found[2:4])
    assert min(iou(found[index] > 0, shots[index].truth) for index in (1, 4)) > 0.93


def two_swans(places, scale):
    """Frames with a swan at each pair's first left edge and its twin at the second, and each pixel's swan."""
    swans, ground = sequence("blackswan"), Image.open(io.BytesIO(sequence("breakdance")[0].file))
    images, truths, size = [], [], (round(854 * scale), round(480 * scale))
    for index, lefts in enumerate(places):
        images.append(ground.copy())
        truths.append(Image.new("L", ground.size))
        for id, shot, left in zip((1, 2), swans[index::30], lefts, strict=True):
            mask = Image.fromarray(shot.truth).resize(size)
            images[-1].paste(Image.open(io.BytesIO(shot.file)).resize(size), (left, 240), mask)
            truths[-1].paste(id, (left, 240), mask)
    return images, [np.asarray(truth) for truth in truths]


@pytest.mark.real
@pytest.mark.parametrize("scale", [0.5, 0.08])
def test_an_object_that_leaves_is_not_swapped_for_its_twin_that_stays(start, data, scale):
    images, truths = two_swans([(left, 480) for left in (100, 90, AWAY, 20, 25)], scale)
    found = masks_of(start(video_models=None).client, images, [{"mask": truths[0] == 1}])
    assert not found[2].any()
    assert min(iou(found[index] > 0, truths[index] == 1) for index in (1, 4)) > 0.7


@pytest.mark.real
def test_twins_keep_their_ids_over_a_black_frame_and_do_not_share_the_one_that_returns(client, data):
    images, truths = two_swans([(50, 450), (AWAY, AWAY), (55, 455), (AWAY, AWAY), (AWAY, 250)], 0.5)
    images[1] = Image.new("RGB", images[1].size)
    found = masks_of(client, images, [{"object": id, "mask": truths[0] == id} for id in (1, 2)])
    assert min(iou(found[2] == id, truths[2] == id) for id in (1, 2)) > 0.8
    assert [len(np.unique(ids)) - 1 for ids in found] == [2, 0, 2, 0, 1]
    assert iou(found[4] > 0, truths[4] > 0) > 0.6


@pytest.mark.real
def test_after_a_prompt_that_says_the_object_is_away_it_is_found_again(client):
    images = [scene(index, (2,) if index in (1, 2) else (1, 2))[0] for index in range(4)]
    found = masks_of(client, images, [given(1, 0), {"frame": 1, "mask": np.zeros((120, 160))}])
    assert [ids.any() for ids in found] == [True, False, False, True]
    assert iou(found[3] > 0, scene(3)[1] > 0) > 0.75
