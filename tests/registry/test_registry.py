import errno
import itertools
import os
import stat
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from bench.synthetic import random_domain, random_module_file
from evermask.errors import NotFound, StorageFailure
from evermask_registry.backbone import Backbone
from evermask_registry.folder import Folder
from evermask_registry.registry import SELECTORS_KEPT, Registry

SMALL = Backbone("small", 16, 8)
NAMES = st.sampled_from(["a", "b"])


def file(seed):
    return random_module_file(SMALL, seed=seed, routing=random_domain(16, seed, 2))


def push(registry, name, seed):
    stored = registry.add_weights(file(seed)), registry.add_examples(file(seed).routing, 0)
    while not registry.commit(registry.latest().with_version(name, "late", *stored, {}), b"selector"):
        pass


def contents(home):
    """What a new process finds: each module's active version, and every version's file."""
    registry = Registry(Folder(home))
    modules = registry.latest().modules
    return {name: (module.active, list(map(registry.export, module.versions))) for name, module in modules.items()}


class History(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.home = Path(self.folder.name)
        self.writers = itertools.cycle([Registry(Folder(self.home)), Registry(Folder(self.home))])
        self.wanted = {}

    def change(self, allowed, change):
        registry = next(self.writers)
        with nullcontext() if allowed else pytest.raises(NotFound):
            assert registry.commit(change(registry.latest()))
        return allowed

    @rule(name=NAMES, seed=st.integers(0, 3))
    def upload(self, name, seed):
        push(next(self.writers), name, seed)
        files = [*self.wanted.get(name, (0, []))[1], file(seed).to_bytes()]
        self.wanted[name] = (len(files), files)

    @rule(name=NAMES, number=st.integers(0, 4))
    def activate(self, name, number):
        _, files = self.wanted.get(name, (0, []))
        if self.change(0 < number <= len(files), lambda snapshot: snapshot.with_active(name, number)):
            self.wanted[name] = (number, files)

    @rule(name=NAMES)
    def retire(self, name):
        active, files = self.wanted.get(name, (0, []))
        if self.change(active, lambda snapshot: snapshot.with_retired(name)):
            self.wanted[name] = (None, files)

    @invariant()
    def every_version_is_kept(self):
        assert contents(self.home) == self.wanted

    def teardown(self):
        self.folder.cleanup()


TestHistory = History.TestCase
TestHistory.settings = settings(derandomize=True, deadline=None, max_examples=20, stateful_step_count=15)


def test_writers_that_race_lose_nothing(tmp_path):
    with ThreadPoolExecutor(8) as writers:
        list(writers.map(lambda seed: push(Registry(Folder(tmp_path)), "a", seed), range(24)))
    assert sorted(contents(tmp_path)["a"][1]) == sorted(file(seed).to_bytes() for seed in range(24))


@pytest.mark.parametrize("failing", range(8))
def test_a_disk_that_fails_at_any_step_leaves_the_old_state_or_the_new(tmp_path, monkeypatch, failing):
    push(Registry(Folder(tmp_path)), "a", 0)
    calls = itertools.count()

    def fsync(_):
        if next(calls) == failing:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(StorageFailure, match="No space left"):
        push(Registry(Folder(tmp_path)), "a", 1)
    versions = 2 if failing == 7 else 1  # only the last step follows the snapshot's creation
    assert contents(tmp_path) == {"a": (versions, [file(seed).to_bytes() for seed in range(versions)])}
    assert not list(tmp_path.rglob(".*"))


def test_everything_is_on_disk_before_a_snapshot_names_it(tmp_path, monkeypatch):
    push(Registry(Folder(tmp_path)), "a", 0)
    synced = []

    def fsync(descriptor):
        kind = "folder" if stat.S_ISDIR(os.fstat(descriptor).st_mode) else "file"
        synced.append((kind, Registry(Folder(tmp_path)).latest().number))

    monkeypatch.setattr(os, "fsync", fsync)
    push(Registry(Folder(tmp_path)), "a", 1)
    assert synced == [("file", 1), ("folder", 1)] * 3 + [("file", 1), ("folder", 2)]


def test_old_selectors_do_not_pile_up(tmp_path):
    registry = Registry(Folder(tmp_path))
    for _ in range(20):
        push(registry, "a", 0)
    assert len(registry.store.keys("selectors")) == SELECTORS_KEPT + 1
    assert registry.read(registry.latest().selector) == b"selector"


def test_a_damaged_module_is_never_served_and_uploading_it_again_mends_it(tmp_path):
    push(Registry(Folder(tmp_path)), "a", 0)
    [stored] = tmp_path.glob("registry/modules/*")
    stored.write_bytes(stored.read_bytes()[:-1] + b"?")
    with pytest.raises(StorageFailure, match=stored.name):
        contents(tmp_path)
    push(Registry(Folder(tmp_path)), "a", 0)
    assert contents(tmp_path) == {"a": (2, [file(0).to_bytes()] * 2)}


@pytest.mark.parametrize(("text", "cause"), [('{"format_version": 3}', "Upgrade Evermask"), ("{", "damaged")])
def test_an_unreadable_snapshot_is_not_mistaken_for_an_older_one(tmp_path, text, cause):
    push(Registry(Folder(tmp_path)), "a", 0)
    (tmp_path / "registry/snapshots/0000000002.json").write_text(text)
    with pytest.raises(StorageFailure, match=cause):
        Registry(Folder(tmp_path))
