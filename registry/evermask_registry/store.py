"""Where a home's files are kept. Each is written whole and durably, and no reader sees a part of one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import IO, ClassVar, Self

from evermask.errors import StorageFailure


@dataclass(frozen=True, kw_only=True)
class Store(ABC):
    """Keys are `folder/name`."""

    is_remote: ClassVar[bool]
    prefix: str = ""
    guard: Callable[[], None] = lambda: None
    """Called at the last moment before each change, which it may forbid by raising."""

    def at(self, folder: str) -> Self:
        return replace(self, prefix=f"{self.prefix}{folder}/")

    def guarded(self, guard: Callable[[], None]) -> Self:
        return replace(self, guard=guard)

    @abstractmethod
    def create(self, key: str, data: bytes) -> bool:
        """Write a file unless its key is taken, and say whether this call did."""

    @abstractmethod
    def stream(self, key: str, parts: Iterable[bytes]) -> None:
        """Like `replace`, for a file that is never in memory whole."""

    @abstractmethod
    def find(self, key: str) -> bytes | None: ...

    @abstractmethod
    def open(self, key: str) -> IO[bytes]:
        """For reading a large file in any order."""

    @abstractmethod
    def exists(self, key: str) -> bool:
        """Of a file."""

    @abstractmethod
    def names(self, folder: str) -> list[str]:
        """Of its files and folders, in sorted order."""

    @abstractmethod
    def walk(self, folder: str = "") -> Iterator[tuple[str, int]]:
        """The key and size of every file at any depth."""

    @abstractmethod
    def delete(self, *keys: str) -> None:
        """Files, whether or not they are there."""

    @abstractmethod
    def clear(self, folder: str) -> None:
        """Delete a folder with all that is in it."""

    def replace(self, key: str, data: bytes) -> None:
        self.stream(key, [data])

    def read(self, key: str) -> bytes:
        if (data := self.find(key)) is None:
            raise self.missing(key)
        return data

    def keys(self, folder: str) -> list[str]:
        return [f"{folder}/{name}" for name in self.names(folder)]

    def missing(self, key: str) -> StorageFailure:
        return StorageFailure(f"The file {self.prefix}{key} is missing. Restore it from a backup.")

    def damaged(self, key: str) -> StorageFailure:
        return StorageFailure(f"The file {self.prefix}{key} is damaged. Restore it from a backup.")
