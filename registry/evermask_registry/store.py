"""A folder of files that are written whole and durably."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from evermask.errors import StorageFailure


class Store:
    """Keys are `folder/name`."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def create(self, key: str, data: bytes) -> bool:
        """Write a file unless its key is taken, and say whether this call did. No reader sees a part of it."""
        with self._draft(key, [data]) as draft:
            try:
                (self.root / key).hardlink_to(draft)  # unlike a rename, this fails if another writer came first
            except FileExistsError:
                return False
        return True

    def replace(self, key: str, data: bytes) -> None:
        """Write a file over any earlier one. A reader sees either, whole."""
        self.stream(key, [data])

    def stream(self, key: str, parts: Iterable[bytes]) -> None:
        """Like `replace`, for a file that is never in memory whole."""
        with self._draft(key, parts) as draft:
            draft.replace(self.root / key)

    def read(self, key: str) -> bytes:
        with self._naming_failures("read", key):
            return (self.root / key).read_bytes()

    def exists(self, key: str) -> bool:
        with self._naming_failures("read", key):
            return (self.root / key).exists()

    def keys(self, folder: str) -> list[str]:
        return [f"{folder}/{name}" for name in self.names(folder)]

    def names(self, folder: str) -> list[str]:
        """In sorted order."""
        if not self.exists(folder):
            return []
        with self._naming_failures("list", folder):
            return sorted(p.name for p in (self.root / folder).iterdir() if p.name[0] != ".")

    def delete(self, key: str) -> None:
        """A file, or a folder with all that is in it."""
        with self._naming_failures("delete", key):
            path = self.root / key
            while path.is_dir():
                with suppress(FileNotFoundError):  # another is deleting it too
                    shutil.rmtree(path)
            path.unlink(missing_ok=True)

    def damaged(self, key: str) -> StorageFailure:
        return StorageFailure(f"The file {self.root.name}/{key} is damaged. Restore it from a backup.")

    @contextmanager
    def _draft(self, key: str, parts: Iterable[bytes]) -> Iterator[Path]:
        draft = (self.root / key).with_name(f".{uuid.uuid4().hex}")
        with self._naming_failures("write", key):
            _make_folder(draft.parent)
            try:
                with draft.open("xb") as file:
                    file.writelines(parts)
                    file.flush()
                    os.fsync(file.fileno())
                yield draft
            finally:
                draft.unlink(missing_ok=True)
            _sync(draft.parent)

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
