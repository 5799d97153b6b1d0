"""What a writer leaves if it dies at any step or its disk fills, and copies of a home."""

import errno
import os
import shutil
import threading
from contextlib import suppress

import pytest

import evermask
from bench.rack import eventually
from evermask_registry.backup import copy_home
from evermask_registry.folder import Folder
from evermask_registry.home import open_home
from evermask_registry.registry import Registry
from tests.drawing import labelled, tinted, zip_of
from tests.service.following import discs, given, stored, upload

RED = zip_of(labelled("red", range(4)))


def versions(home):
    """Every file that the newest snapshot names is read, and compared with its checksum."""
    registry = Registry(open_home(home))
    for key in filter(None, (*registry.known.files(), registry.known.selector)):
        registry.read(key)
    return {name: (module.active, len(module.versions)) for name, module in registry.known.modules.items()}


@pytest.fixture
def remains(server, tmp_path, monkeypatch):
    """Runs some work, and gives a copy of the home as a kill would leave it, before and after each of its writes."""

    def remains(work):
        copies, turn, sync = [], threading.Lock(), os.fsync

        def fsync(descriptor):
            with turn, suppress(shutil.Error):  # another thread's draft may vanish under the copy
                copies.append(tmp_path / os.urandom(4).hex())
                shutil.copytree(server.backend.settings.home, copies[-1], ignore=shutil.ignore_patterns("claims"))
            sync(descriptor)

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fsync)
            work()
        return copies

    return remains


def test_a_writer_killed_at_any_step_of_an_upload_or_a_promotion_leaves_the_old_state_or_the_new(
    client, module, remains
):
    client.push("red", module())
    for change, before, after in (
        (lambda: client.push("red", module(seed=1)), (1, 1), (2, 2)),
        (lambda: client.activate("red", 1), (2, 2), (1, 2)),
    ):
        *early, last = [versions(home)["red"] for home in remains(change)]
        assert (set(early), last) == ({before}, after)


def test_a_writer_killed_at_any_step_of_a_training_leaves_one_that_is_published_once(start, client, module, remains):
    client.push("blue", module())
    homes = remains(lambda: client.wait(client.train("red", RED, epochs=1)))
    assert {versions(home)["blue"] for home in homes} == {(1, 1)}
    distinct = {tuple(sorted(dict(Folder(home).walk()))): home for home in homes}
    accepted = [home for home in distinct.values() if list(home.glob("trainings/*/job.json"))]
    assert len(accepted) > 8
    for home in accepted:
        again = start(home=home, lazy=False, lapse=30).client
        [training] = again.trainings()
        assert again.wait(training).version == 1
        assert versions(home)["red"][1] == 1
        assert [dataset.name for dataset in again.datasets()] == ["red"]


@pytest.mark.parametrize("full_at", ["uploads", "features", "checkpoint", "modules", "snapshots", "manifest"])
def test_a_disk_that_fills_during_a_training_loses_nothing(start, module, monkeypatch, full_at):
    server = start(lazy=False, lapse=1)
    client, draft, refused = server.client, Folder._draft, []
    client.push("blue", module())

    def no_room():
        raise OSError(errno.ENOSPC, "No space left on device")
        yield

    def filling(store, key, parts):
        if refused or full_at in store.prefix + key:
            refused.append(key)
        return draft(store, key, no_room() if refused else parts)

    with monkeypatch.context() as patch:
        patch.setattr(Folder, "_draft", filling)
        with suppress(evermask.StorageFailure):
            client.train("red", RED, epochs=1)
        eventually(lambda: refused)
        with pytest.raises(evermask.StorageFailure, match="No space left"):
            client.push("blue", module(seed=1))
        assert client.segment(tinted("blue", 0), [[9, 9]], module="blue").module.version == 1
    eventually(lambda: all(training.has_ended for training in client.trainings()))
    published = [training.version for training in client.trainings() if training.state == "finished"]
    assert client.wait(client.train("red", RED, epochs=1)).version == len(published) + 1
    assert versions(server.backend.settings.home)["blue"] == (1, 1)


def test_a_backup_of_a_home_in_use_restores_whole(start, server, client, module, any_home, run, tmp_path):
    client.push("blue", module())
    client.wait(client.train("red", RED, epochs=1))
    track = client.detach(upload(client, 20), [given(1, 0)])
    eventually(lambda: client.track_info(track).sequence > 1)
    copy_home(open_home(server.backend.settings.home), open_home(any_home))
    assert "files" in run(f"backup {any_home} restored")
    assert "new or empty" in run(f"backup {any_home} restored", fails=True)
    restored = start(home=tmp_path / "restored", lazy=False).client
    for own in (client, restored):
        eventually(lambda own=own: own.track_info(track).state == "finished")
    for listing in ("modules", "datasets", "trainings", "videos"):
        assert getattr(restored, listing)() == getattr(client, listing)()
    assert restored.pull("red", 1) == client.pull("red", 1)
    assert discs(restored, track, 1) == [1] * 20
    assert stored(restored.masks(track, stop=2)) == stored(client.masks(track, stop=2))


def test_a_backup_that_was_cut_short_is_not_served(server, client, module, tmp_path):
    client.push("blue", module())
    next(server.backend.settings.home.glob("registry/modules/*")).write_bytes(b"damaged")
    with pytest.raises(evermask.Conflict, match="damaged"):
        copy_home(open_home(server.backend.settings.home), open_home(tmp_path / "copy"))
    with pytest.raises(evermask.InvalidInput, match="not finished"):
        open_home(tmp_path / "copy")


def test_a_full_quota_refuses_uploads_keeps_what_is_stored_and_frees_on_deletion(start, module):
    client = start(quota_gb=0.001).client
    video = client.upload_video(zip_of({"0.png": tinted("red", 0) + bytes(900_000)}))
    more = zip_of({"0.png": tinted("red", 0) + bytes(200_000)})
    for refused in (lambda: client.upload_video(more), lambda: client.train("red", more)):
        with pytest.raises(evermask.QuotaFull, match=r"quota of 0\.001 GB"):
            refused()
    assert client.segment(tinted("red", 0), [[9, 9]]).masks
    assert client.videos() == [video]
    client.delete_video(video)
    eventually(lambda: client.upload_video(more), evermask.QuotaFull)


def test_a_purged_module_leaves_no_file_but_those_that_another_shares(server, client, module):
    home = server.backend.settings.home
    for name, seed in (("red", 0), ("red", 1), ("blue", 1)):
        client.push(name, module(seed=seed))
    client.delete("red", purge=True)
    assert versions(home) == {"blue": (1, 1)}
    assert [len(list(home.glob(f"registry/{part}/*"))) for part in ("modules", "examples")] == [1, 1]
    assert client.push("red", module()).active == 1
