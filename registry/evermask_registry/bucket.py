"""The store as an S3 bucket."""

import io
import logging
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import IO, Any, Self

import obstore
from obstore import exceptions
from obstore.store import S3Store

from evermask.errors import InvalidInput, StorageFailure, StoreUnreachable
from evermask.limits import MIB
from evermask_registry.store import Store

PART = 16 * MIB
"""Of an upload. S3 takes 10,000 of them."""
RETRY = timedelta(seconds=10)
REFUSALS = (PermissionError, exceptions.PermissionDeniedError, exceptions.UnauthenticatedError)


@dataclass(frozen=True)
class Bucket(Store):
    is_remote = True
    s3: S3Store

    @classmethod
    def connect(cls, url: str) -> Self:
        """The endpoint, region and credentials come from the AWS_* variables."""
        try:
            bucket = cls(S3Store.from_url(url, retry_config={"retry_timeout": RETRY}))
            obstore.put(bucket.s3, probe := f"probe-{uuid.uuid4().hex}", b"")
        except (exceptions.BaseError, OSError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise InvalidInput(f"Cannot write to {url}. Check its name and the AWS_* variables. {cause}") from error
        overwritten = bucket.create(probe, b"")
        bucket.delete(probe)
        if overwritten:
            raise InvalidInput(f"{url} ignores If-None-Match, so writers would lose each other's changes.")
        return bucket

    def create(self, key: str, data: bytes) -> bool:
        self.guard()
        with self._naming_failures("write", key), suppress(exceptions.AlreadyExistsError):
            obstore.put(self.s3, self.prefix + key, data, mode="create")
            return True
        return False

    def replace(self, key: str, data: bytes) -> None:
        self.guard()
        with self._naming_failures("write", key):
            obstore.put(self.s3, self.prefix + key, data, use_multipart=False)

    def stream(self, key: str, parts: Iterable[bytes]) -> None:
        with self._naming_failures("write", key):
            writer = obstore.open_writer(self.s3, self.prefix + key, buffer_size=PART, max_concurrency=2)
            for part in parts:
                writer.write(part)
            self.guard()
            writer.close()  # not as a context, which would also commit after an error

    def find(self, key: str) -> bytes | None:
        with self._naming_failures("read", key), suppress(FileNotFoundError):
            return bytes(obstore.get(self.s3, self.prefix + key).bytes())
        return None

    def open(self, key: str) -> IO[bytes]:
        if (size := self._size(key)) is None:
            raise self.missing(key)
        return io.BufferedReader(_Ranges(self, key, size), MIB)

    def exists(self, key: str) -> bool:
        return self._size(key) is not None

    def names(self, folder: str) -> list[str]:
        with self._naming_failures("list", folder):
            found = obstore.list_with_delimiter(self.s3, self.prefix + folder)
        paths = [*found["common_prefixes"], *(file["path"] for file in found["objects"])]
        return sorted(path.rpartition("/")[2] for path in paths)

    def walk(self, folder: str = "") -> Iterator[tuple[str, int]]:
        with self._naming_failures("list", folder):
            for files in obstore.list(self.s3, self.prefix + folder, chunk_size=1000):
                yield from ((file["path"].removeprefix(self.prefix), file["size"]) for file in files)

    def delete(self, *keys: str) -> None:
        if keys:
            self.guard()
            with self._naming_failures("delete", keys[0]):
                obstore.delete(self.s3, [self.prefix + key for key in keys])

    def clear(self, folder: str) -> None:
        self.delete(*dict(self.walk(folder)))

    def part(self, key: str, start: int, length: int) -> bytes:
        with self._naming_failures("read", key):
            return bytes(obstore.get_range(self.s3, self.prefix + key, start=start, length=length))

    def _size(self, key: str) -> int | None:
        with self._naming_failures("read", key), suppress(FileNotFoundError):
            return obstore.head(self.s3, self.prefix + key)["size"]
        return None

    @contextmanager
    def _naming_failures(self, verb: str, key: str) -> Iterator[None]:
        """The cause names the endpoint, so only the log has it."""
        try:
            yield
        except (exceptions.BaseError, OSError) as error:
            what = f"Could not {verb} {self.prefix}{key} in the bucket."
            logging.getLogger("evermask").warning("%s %s", what, str(error).partition("\n")[0])
            if isinstance(error, (*REFUSALS, FileNotFoundError)):
                raise StorageFailure(f"{what} The server's log has the cause.") from error
            raise StoreUnreachable(f"{what} Try again shortly.") from error


@dataclass(eq=False)
class _Ranges(io.RawIOBase):
    """obstore's own reader gives no `bytes`, which zipfile and PyAV need."""

    bucket: Bucket
    key: str
    size: int
    position: int = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self.position = max(0, offset + (0, self.position, self.size)[whence])
        return self.position

    def readinto(self, buffer: Any) -> int:
        if length := max(0, min(len(buffer), self.size - self.position)):
            buffer[:length] = self.bucket.part(self.key, self.position, length)
        self.position += length
        return length
