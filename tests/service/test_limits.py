import io
from contextlib import ExitStack, closing

import pytest
from PIL import ImageFile

import evermask
from bench.excess import EXCESSES, png, video
from evermask import limits
from evermask.datasets.files import opened
from evermask_registry.videos import Contents
from evermask_worker.video import footage
from tests.drawing import labelled, zip_of
from tests.service.following import given, upload

SLOW_TO_MAKE = {"A video's frames", "A dataset's pictures", "Files in a zip"}
"""These are tested below, with lower limits."""


def test_what_is_past_a_limit_is_refused_with_its_cause_and_nothing_large_is_decoded(server, monkeypatch, subtests):
    runs, decoded, load = server.blocks_run(), [], ImageFile.ImageFile.load
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda image: decoded.append(image.size) or load(image))
    for name in sorted(EXCESSES.keys() - SLOW_TO_MAKE):
        with subtests.test(name), ExitStack() as stack:
            assert EXCESSES[name].cause in EXCESSES[name].prepare(server.http, stack)()
    assert (runs, set(decoded), server.client.trainings()) == ([], {(16, 16)}, [])


def test_a_video_that_states_too_many_frames_is_not_decoded(monkeypatch):
    monkeypatch.setattr(limits, "VIDEO_FRAMES", 4)
    monkeypatch.delattr(footage, "_Reading")
    with pytest.raises(evermask.TooLarge, match="over 4 frames"):
        footage.survey(io.BytesIO(video((2, 2), 5)))


def test_a_dataset_of_too_many_pictures_is_refused_by_their_names_alone(client, monkeypatch):
    monkeypatch.setattr(limits, "DATASET_PICTURES", 4)
    with pytest.raises(evermask.TooLarge, match="at most 4 pictures"):
        client.train("red", zip_of(dict.fromkeys(labelled("red", range(5)), b"")))


def test_a_zip_of_too_many_files_is_not_listed(monkeypatch):
    file = io.BytesIO(zip_of(labelled("red", range(2))))
    monkeypatch.setattr(limits, "DATASET_FILES", 3)
    monkeypatch.delattr("zipfile.ZipFile")
    with pytest.raises(evermask.TooLarge, match="at most 3 files"), opened(file):
        pass


@pytest.mark.parametrize("path", ["../a.png", "a/../../b.txt", "..\\a.png", "/tmp/a.png", "C:\\a.png", "\\\\host\\a"])
def test_a_zip_whose_path_leaves_its_folder_is_refused(path):
    with pytest.raises(evermask.InvalidInput, match="leaves the zip's"), opened(io.BytesIO(zip_of({path: b""}))):
        pass


def test_paths_that_only_look_as_if_they_left_are_taken_and_so_is_a_stored_video():
    with opened(io.BytesIO(zip_of({"/": b"", "./a..b/c...png": b"", "d:e.png": b""}))) as files:
        assert [file.path.name for file in files] == ["c...png", "d:e.png"]
    stored = io.BytesIO(zip_of({"../clip/0.png": png((16, 12))}))
    with closing(footage.Footage(stored, Contents(names=["0.png"]))) as frames:
        assert frames.image(0).size == (16, 12)


def test_limits_on_open_and_waiting_tracks(client, monkeypatch):
    uploaded = upload(client, 1)
    monkeypatch.setattr(limits, "DUE_TRACKS", 0)
    with pytest.raises(evermask.Unavailable, match="0 tracks are waiting"):
        client.detach(uploaded, [given(1, 0)])
    monkeypatch.setattr(limits, "SESSIONS", 1)
    with client.track(uploaded), pytest.raises(evermask.Unavailable, match="1 tracks are open"):
        client.track(uploaded)
    assert len(client.tracks()) == 1
