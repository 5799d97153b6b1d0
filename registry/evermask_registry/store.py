"""A folder of files that are written once, whole and durably."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from evermask.errors import StorageFailure


class Store:
    """Keys are `folder/name`."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def create(self, key: str, data: bytes) -> bool:
        """Write a file unless its key is taken, and say whether this call did. No reader sees a part of it."""
        path = self.root / key
        draft = path.with_name(f".{uuid.uuid4().hex}")
        with self._naming_failures("write", key):
            _make_folder(path.parent)
            try:
                with draft.open("xb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                path.hardlink_to(draft)  # unlike a rename, this fails if another writer came first
                created = True
            except FileExistsError:
                created = False
            finally:
                draft.unlink(missing_ok=True)
            _sync(path.parent)
        return created

    def read(self, key: str) -> bytes:
        with self._naming_failures("read", key):
            return (self.root / key).read_bytes()

    def exists(self, key: str) -> bool:
        with self._naming_failures("read", key):
            return (self.root / key).exists()

    def keys(self, folder: str) -> list[str]:
        """In sorted order."""
        if not self.exists(folder):
            return []
        with self._naming_failures("list", folder):
            return sorted(f"{folder}/{p.name}" for p in (self.root / folder).iterdir() if p.name[0] != ".")

    def delete(self, key: str) -> None:
        with self._naming_failures("delete", key):
            (self.root / key).unlink(missing_ok=True)

    @contextmanager
    def _naming_failures(self, verb: str, key: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StorageFailure(f"Could not {verb} {key} in the home folder: {error.strerror}.") from error


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        _sync(folder.parent)


def _sync(folder: Path) -> None:
    if os.name == "posix":  # Windows cannot open a folder
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
