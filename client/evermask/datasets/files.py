"""A folder or a zip, as one flat set of the files that a dataset is made of."""

import io
import os
import re
import shutil
import tempfile
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Literal

from evermask import limits
from evermask.errors import InvalidInput, StoreUnreachable, TooLarge
from evermask.pictures import SUFFIX

Kind = Literal["dataset", "set of frames"]
LEAVES = re.compile(r"^[/\\]+[^/\\]|^[A-Za-z]:[/\\]|(^|[/\\])\.\.([/\\]|$)")
"""From the root, from a drive, or upward. Dropbox's zips list the root itself, which leads nowhere."""
ENTRY_BYTES = 512
"""More than a file takes in a zip's directory, with any usual path."""


@dataclass(frozen=True)
class File:
    path: PurePosixPath
    """Within the dataset. It is only ever a label: nothing is written under this name."""
    size: int
    open: Callable[[], IO[bytes]]

    @property
    def is_document(self) -> bool:
        """JSON, or CVAT's XML. Pascal VOC's XML files hold only boxes."""
        return self.path.suffix.lower() == ".json" or self.path.name.lower() == "annotations.xml"

    def read(self) -> bytes:
        limit = limits.ANNOTATION_BYTES if self.is_document else limits.PICTURE_BYTES
        if self.size > limit:
            raise TooLarge(f"The file is over {limit // limits.MIB} MiB.")
        try:
            with self.open() as file:
                return file.read(self.size)
        except StoreUnreachable:
            raise
        except Exception as error:  # each of a zip's compression methods fails in its own way
            raise InvalidInput(f"The file cannot be read ({error}).") from error


@contextmanager
def opened(source: Path | IO[bytes], kind: Kind = "dataset", *, is_stored: bool = False) -> Iterator[list[File]]:
    """The pictures and documents, in natural order: frame 2 comes before frame 10.

    A zip that `is_stored` was accepted once, so its paths are not held against it.
    """
    if isinstance(source, Path) and source.is_dir():
        yield _chosen(_walk(source), kind)
        return
    try:
        _check_amount(kind, _stated_entries(source), 0)
        archive = zipfile.ZipFile(source)
    except OSError as error:
        raise InvalidInput(f"Cannot read the {kind} ({error}).") from error
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise InvalidInput(f"The {kind} is not a zip, or is cut short ({error}). Zip its folder again.") from error
    with archive:
        if not is_stored and (stray := next(filter(LEAVES.search, archive.namelist()), None)):
            raise InvalidInput(f"The path {stray[:200]} leaves the zip's folder. Zip the folder again, from inside it.")
        entries = (entry for entry in archive.infolist() if entry.filename and not entry.is_dir())
        yield _chosen((File(_path_in_zip(e), e.file_size, partial(archive.open, e)) for e in entries), kind)


@contextmanager
def frames_in(source: Path | IO[bytes], *, is_stored: bool = False) -> Iterator[list[File]]:
    """A video's pictures, in order. Folders below theirs, such as one of results, are passed over."""
    with opened(source, "set of frames", is_stored=is_stored) as files:
        pictures = [file for file in files if not file.is_document]
        if not pictures:
            raise InvalidInput("This is not a video: there are no pictures in it.")
        depth = min(len(file.path.parts) for file in pictures)
        frames = [file for file in pictures if len(file.path.parts) == depth]
        if len(folders := sorted({str(file.path.parent) for file in frames})) > 1:
            raise InvalidInput(f"There are frames in both {folders[0]} and {folders[1]}. Give one video's folder.")
        below = Counter(file.path.parent for file in pictures).most_common(1)[0]
        if below[1] > 2 * len(frames):
            raise InvalidInput(f"{below[0]} has far more pictures than the folder above. Give the frames' own folder.")
        if all(re.fullmatch(r"[0-9]+(\.[0-9]+)?", file.path.stem) for file in frames):  # such as seconds
            frames.sort(key=lambda file: Decimal(file.path.stem))
        stems: dict[str, File] = {}
        for file in frames:
            if (other := stems.setdefault(folded(file.path).stem, file)) is not file:
                raise InvalidInput(f"{other.path} and {file.path} name the same frame. Keep masks in another folder.")
        yield frames


@contextmanager
def zipped(source: str | Path | bytes) -> Iterator[IO[bytes]]:
    """A zip as it is, or a folder's dataset in a temporary one."""
    if isinstance(source, bytes):
        yield io.BytesIO(source)
        return
    path = Path(source)
    with opened(path) as files, packed(files) if path.is_dir() else path.open("rb") as archive:
        yield archive


@contextmanager
def packed(files: list[File]) -> Iterator[IO[bytes]]:
    """A temporary zip. Pictures are compressed already."""
    with tempfile.TemporaryFile() as temporary:
        with zipfile.ZipFile(temporary, "w") as archive:
            for file in files:
                with archive.open(str(file.path), "w", force_zip64=True) as target:
                    try:
                        original = file.open()
                    except OSError:  # it goes empty, and the server names it as unusable
                        continue
                    with original:
                        shutil.copyfileobj(original, target)
        temporary.seek(0)
        yield temporary


def as_path(name: str) -> PurePosixPath:
    """Some Windows programs write backslashes, and a name on disk need not be valid text."""
    return PurePosixPath(name.encode(errors="replace").decode().replace("\\", "/"))


def folded(path: PurePosixPath) -> PurePosixPath:
    """Without letter case, and with accents spelled one way: macOS has its own."""
    return PurePosixPath(unicodedata.normalize("NFC", str(path)).casefold())


def _stated_entries(source: Path | IO[bytes]) -> int:
    """From the zip's last record, for which zipfile has no public call. Opening it would list them all first."""
    with source.open("rb") if isinstance(source, Path) else nullcontext(source) as file:
        record = zipfile._EndRecData(file)  # type: ignore[attr-defined]
    entries, directory_bytes = record[4:6] if record else (0, 0)
    return int(max(entries, directory_bytes // ENTRY_BYTES))


def _path_in_zip(entry: zipfile.ZipInfo) -> PurePosixPath:
    """macOS writes names in UTF-8 without saying so, and zipfile then takes them for code page 437."""
    with suppress(UnicodeError):
        return as_path(entry.filename.encode("cp437").decode())
    return as_path(entry.filename)


def _walk(root: Path) -> Iterator[File]:
    """Links are followed, except in a circle: datasets are often put together from them."""

    def refuse(error: OSError) -> None:
        raise InvalidInput(f"Cannot read {error.filename}: {error.strerror}.")

    for parent, folders, names in os.walk(root, onerror=refuse, followlinks=True):
        folder = Path(parent)
        above = {path.resolve() for path in (folder, *folder.parents)}
        folders[:] = [name for name in folders if name[0] != "." and (folder / name).resolve() not in above]
        for path in (folder / name for name in names):
            size = path.stat().st_size if path.exists() else 0
            yield File(as_path(str(path.relative_to(root))), size, partial(io.FileIO, path))


def _chosen(found: Iterator[File], kind: Kind) -> list[File]:
    files, size = [], 0
    for file in found:
        hidden = any(part == "__MACOSX" or (part[0] == "." and part != "..") for part in file.path.parts)
        if not hidden and (file.is_document or SUFFIX.fullmatch(file.path.suffix)):
            files.append(file)
            size += file.size
            _check_amount(kind, len(files), size)
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file.path)))


def _check_amount(kind: Kind, files: int, size: int) -> None:
    most_files, most_bytes = (
        (limits.DATASET_FILES, limits.DATASET_BYTES) if kind == "dataset" else (limits.VIDEO_FRAMES, limits.VIDEO_BYTES)
    )
    if files > most_files or size > most_bytes:
        raise TooLarge(f"A {kind} is at most {most_files:,} files and {most_bytes // 2**30} GiB. Send a part of it.")
