"""A folder and a bucket must behave alike."""

import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from evermask.errors import EvermaskError, InvalidInput, StorageFailure
from evermask_registry import leases
from evermask_registry.home import open_home
from evermask_registry.leases import Elsewhere, Lease
from tests.drawing import zip_of


@pytest.fixture
def store(any_home):
    return open_home(any_home).at("top")


def test_files_are_written_listed_read_and_deleted(store):
    assert [store.create("a/1", b"first"), store.create("a/1", b"second")] == [True, False]
    store.replace("a/b/2", b"")
    store.stream("ab", [b"x", b"yz"])
    assert (store.names(""), store.names("a"), store.names("nowhere")) == (["a", "ab"], ["1", "b"], [])
    assert dict(store.walk("a")) == {"a/1": 5, "a/b/2": 0}
    assert (store.read("a/1"), store.find("none"), store.exists("none")) == (b"first", None, False)
    store.clear("a")
    store.delete("never")
    assert dict(store.walk()) == {"ab": 3}
    with pytest.raises(StorageFailure, match="top/a/1 is missing"):
        store.open("a/1")


def test_a_large_file_can_be_read_in_any_order(store):
    store.stream("zip", [zip_of({"large": bytes(20_000_000), "small": b"!"})])
    with store.open("zip") as file, zipfile.ZipFile(file) as archive:
        assert (archive.read("small"), len(archive.read("large"))) == (b"!", 20_000_000)


def test_an_upload_that_breaks_off_leaves_nothing(store):
    def parts():
        yield bytes(17_000_000)
        raise InvalidInput("The caller left.")

    with pytest.raises(InvalidInput):
        store.stream("file", parts())
    assert not dict(store.walk())


def test_one_of_many_gets_a_lease(store):
    def take(holder):
        with suppress(Elsewhere):
            return Lease.take(store, holder, 60)

    with ThreadPoolExecutor(8) as pool:
        [lease] = filter(None, pool.map(take, "abcdefgh"))
    lease.release()
    assert take("another")


def test_a_holder_that_was_frozen_past_its_lease_can_write_nothing(store):
    claims = store.at("claims")
    sleeper = Lease.take(claims, "sleeper", 0.01)
    time.sleep(0.02)
    heir = Lease.take(claims, "heir", 60)
    for write in (sleeper.renew, sleeper.release, lambda: store.guarded(sleeper.check).replace("mask", b"old")):
        with pytest.raises(Elsewhere):
            write()
    assert store.guarded(heir.check).create("mask", b"new")


def test_a_job_that_ends_its_holders_at_one_place_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda _: None)
    for place in ["first"] * leases.TRIES + ["second"] * leases.TRIES:
        Lease.take(open_home(tmp_path), "next", 0).begin(place)
    with pytest.raises(EvermaskError, match="in a row"):
        Lease.take(open_home(tmp_path), "next", 0).begin("second")


def test_a_wrong_secret_is_named_at_the_start(bucket, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(InvalidInput, match="AWS_"):
        open_home(bucket)
