"""Copying a home while it is in use: a backup, a restore, or a move between a folder and a bucket."""

from collections.abc import Iterator

from evermask.errors import Conflict, InvalidInput, StorageFailure
from evermask.limits import MIB
from evermask_registry.datasets import Datasets
from evermask_registry.home import UNFINISHED
from evermask_registry.registry import Registry
from evermask_registry.store import Store
from evermask_registry.tracks import Tracks

ORDER = {
    "trainings": ("end.json", "job.json", "outcome", "progress.json", "checkpoint.safetensors"),
    "datasets": ("manifest.json", "uploads/"),
    "tracks": (
        *("track.json", "failure.json", "checkpoint.json", "learners/", "masks/", "steps/", "pins/"),
        *("edits/", "arrivals/", "live/"),
    ),
    "videos": ("video.json", "contents.json", "file"),
}
"""A record goes before whatever was written ahead of it. The copy is then as a crash could have left the home.

Leases, features and marks are left out: workers make them again.
"""
REGISTRY = "snapshots", "selectors", "modules", "examples"


def copy_home(source: Store, target: Store) -> tuple[int, int]:
    """How many files were copied, and their bytes."""
    if not set(source.names("")) & {"registry", *ORDER}:
        raise InvalidInput("The source is not a home, or has nothing in it.")
    if any(target.walk()):
        raise InvalidInput("The target must be new or empty, so that nothing in it is lost.")
    target.create(UNFINISHED, b"")
    sizes = [size for key in _keys(source) if (size := _copy(source, target, key)) is not None]
    _drop_deleted(source, target)
    _check(target)
    target.delete(UNFINISHED)
    return len(sizes), sum(sizes)


def _keys(home: Store) -> Iterator[str]:
    """Each part is listed only when its turn comes."""
    for top, parts in ORDER.items():
        for name in home.names(top):
            for key in (f"{top}/{name}/{part}" for part in parts):
                yield from dict(home.walk(key[:-1])) if key.endswith("/") else [key]
    for part in REGISTRY:
        yield from home.keys(f"registry/{part}")


def _copy(source: Store, target: Store, key: str) -> int | None:
    """None if it is not there."""
    if not key.endswith("/file"):
        if (data := source.find(key)) is None:
            return None
        target.replace(key, data)
        return len(data)
    if not source.exists(key):
        return None
    with source.open(key) as file:
        target.stream(key, iter(lambda: file.read(16 * MIB), b""))
        return file.tell()


def _drop_deleted(source: Store, target: Store) -> None:
    """What was deleted while it was being copied may have been copied in part."""
    for top, record in (("tracks", "track.json"), ("videos", "video.json")):
        for name in target.names(top):
            if not (source.exists(key := f"{top}/{name}/{record}") and target.exists(key)):
                target.clear(f"{top}/{name}")
    for track in Tracks(target).all():
        live = {name.partition(".")[0] for name in track.store.names(f"{track.id}/live")}
        track.store.delete(*(key for key in track.store.keys(f"{track.id}/arrivals") if key[-15:-5] not in live))


def _check(home: Store) -> None:
    """Every module and every dataset's picture is read back, and compared with its checksum."""
    try:
        registry, datasets = Registry(home), Datasets(home)
        for key in filter(None, (*registry.known.files(), registry.known.selector)):
            registry.read(key)
        for name in datasets.names():
            for sample in datasets.manifest(name).samples:
                datasets.picture(name, sample)
                datasets.labels(name, sample)
    except StorageFailure as error:
        raise Conflict(f"The source is damaged, or changed under the copy. {error}") from error
