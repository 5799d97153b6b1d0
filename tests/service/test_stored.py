"""A home as the release that brought tracking left it. Format 1 is tested with the modules."""

import shutil
from pathlib import Path

import pytest

from bench.clips import scene
from tests.drawing import labelled, zip_of
from tests.service.following import disc_of, discs


@pytest.fixture
def client(start, tmp_path):
    home = shutil.copytree(Path(__file__).parents[1] / "stored" / "format-2", tmp_path / "old")
    return start(home=home, precision="float32").client


def test_its_dataset_and_training_open_and_are_added_to(client):
    [training] = client.trainings()
    assert (training.state, training.version, client.module("red").active) == ("finished", 1, 1)
    assert client.wait(client.train("red", zip_of(labelled("red", [9])), epochs=1)).version == 2
    assert [(dataset.name, dataset.pictures) for dataset in client.datasets()] == [("red", 5)]


def test_its_video_and_tracks_open_and_go_on(client):
    [video], (paused, live) = client.videos(), client.tracks()
    assert (video.name, video.frames) == ("clip.mp4", 5)
    assert [edit.type for edit in client.edits(paused)] == ["prompt", "prompt", "end"]
    assert discs(client, paused, 2) == [2, 2]
    with client.follow(paused, after=paused.sequence) as session:
        assert [(f.frame, disc_of(f, 1), disc_of(f, 2)) for f in session] == [(i, 1, None) for i in (2, 3, 4)]
    with client.follow(live, after=live.sequence) as session:
        session.push(scene(1)[0], 0.75)
        list(session)
    assert [(frame.timestamp, disc_of(frame, 1)) for frame in client.masks(live)] == [(0.5, 1), (0.75, 1)]


def test_a_track_of_the_engine_fused_goes_on_from_its_checkpoint_and_from_its_pin(start, tmp_path):
    for name, left_out in (("checkpoint", "nothing"), ("pin", "learners")):
        source = Path(__file__).parents[1] / "stored" / "fused-1"
        home = shutil.copytree(source, tmp_path / name, ignore=shutil.ignore_patterns(left_out))
        client = start(home=home, precision="float32").client
        [track] = client.tracks()
        assert (track.options.engine, discs(client, track, 1)) == ("fused", [1, 1, 1])
        with client.follow(track, after=track.sequence) as session:
            list(session)
        assert discs(client, track, 1) == [1] * 6
