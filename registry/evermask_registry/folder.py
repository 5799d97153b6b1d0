"""The store as a folder. obstore's own would sync nothing to disk."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from evermask.errors import StorageFailure
from evermask_registry.store import Store


@dataclass(frozen=True)
class Folder(Store):
    is_remote = False
    root: Path

    def create(self, key: str, data: bytes) -> bool:
        with self._draft(key, [data]) as draft:
            try:
                self._path(key).hardlink_to(draft)  # unlike a rename, this fails if another writer came first
            except FileExistsError:
                return False
        return True

    def stream(self, key: str, parts: Iterable[bytes]) -> None:
        with self._draft(key, parts) as draft:
            draft.replace(self._path(key))

    def find(self, key: str) -> bytes | None:
        with self._naming_failures("read", key), suppress(FileNotFoundError):
            return self._path(key).read_bytes()
        return None

    def open(self, key: str) -> IO[bytes]:
        with self._naming_failures("read", key), suppress(FileNotFoundError):
            return self._path(key).open("rb")
        raise self.missing(key)

    def exists(self, key: str) -> bool:
        with self._naming_failures("read", key):
            return self._path(key).exists()

    def names(self, folder: str) -> list[str]:
        return sorted(entry.name for entry in self._entries(folder))

    def walk(self, folder: str = "") -> Iterator[tuple[str, int]]:
        for entry in self._entries(folder):
            key = f"{folder}/{entry.name}".lstrip("/")
            with suppress(FileNotFoundError):  # deleted meanwhile
                yield from self.walk(key) if entry.is_dir() else [(key, entry.stat().st_size)]

    def delete(self, *keys: str) -> None:
        for key in keys:
            self.guard()
            with self._naming_failures("delete", key):
                self._path(key).unlink(missing_ok=True)

    def clear(self, folder: str) -> None:
        self.guard()
        with self._naming_failures("delete", folder):
            while self._path(folder).is_dir():
                with suppress(FileNotFoundError):  # another is deleting it too
                    shutil.rmtree(self._path(folder))

    def _path(self, key: str) -> Path:
        return self.root / (self.prefix + key)

    def _entries(self, folder: str) -> list[os.DirEntry[str]]:
        """Without drafts, and without what a file system keeps at its root."""
        with self._naming_failures("list", folder), suppress(FileNotFoundError), os.scandir(self._path(folder)) as all:
            return [entry for entry in all if not entry.name.startswith((".", "lost+found"))]
        return []

    @contextmanager
    def _draft(self, key: str, parts: Iterable[bytes]) -> Iterator[Path]:
        draft = self._path(key).with_name(f".{uuid.uuid4().hex}")
        self.guard()  # or this could bring back a deleted folder
        with self._naming_failures("write", key):
            _make_folder(draft.parent)
            try:
                with draft.open("xb") as file:
                    file.writelines(parts)
                    file.flush()
                    os.fsync(file.fileno())
                self.guard()
                yield draft
            finally:
                draft.unlink(missing_ok=True)
            _sync(draft.parent)

    @contextmanager
    def _naming_failures(self, verb: str, key: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StorageFailure(f"Could not {verb} {self.prefix}{key} in the home: {error.strerror}.") from error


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
