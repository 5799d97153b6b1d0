"""Mask files as a track's prompts."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evermask import masks
from evermask.datasets.files import File, as_path, folded, frames_in
from evermask.datasets.objects import Numbering
from evermask.errors import InvalidInput, TooLarge
from evermask.pictures import file_bytes
from evermask.schemas import Rle


def mask_prompts(source: Path, video: Path, frame: int | None, start: int) -> list[dict[str, Any]]:
    """Every object in a file, or in each file of a folder. A mask goes on the frame that it is named after."""
    if video.is_dir() and video.samefile(source if source.is_dir() else source.parent):
        raise InvalidInput(f"{source} is among the frames, and would be tracked as one. Move it to another folder.")
    numbering, indices = Numbering(), frame_indices(video) if video.is_dir() or zipfile.is_zipfile(video) else None
    if source.is_dir():
        files = _by_frame(source, indices)
    else:
        index = next(i for i in (frame, _named(folded(as_path(source.name)).stem, indices), start) if i is not None)
        files = iter([(index, source.name, file_bytes(source))])
    prompts = [
        prompt(id, index, mask) for index, name, file in files for id, mask in read(numbering, name, file).items()
    ]
    if not prompts:
        raise InvalidInput(f"{source} marks no object: all of it is background.")
    return prompts


def prompt(object: int, frame: int, mask: masks.Pixels) -> dict[str, Any]:
    return {"object": object, "frame": frame, "mask": Rle(size=mask.shape, counts=masks.to_rle(mask))}


def read(numbering: Numbering, name: object, file: bytes) -> dict[int, masks.Pixels]:
    try:
        return numbering.objects_in(file)
    except (InvalidInput, TooLarge) as error:
        raise type(error)(f"{name}: {error}") from error


def frame_indices(folder: Path) -> dict[str, int]:
    """By each picture's name, without case or suffix."""
    with frames_in(folder) as frames:
        return {stem(frame): index for index, frame in enumerate(frames)}


def stem(file: File) -> str:
    return folded(file.path).stem


def _named(name: str, indices: dict[str, int] | None) -> int | None:
    """For a video file, only a padded number counts: 1.png may well mean the first mask."""
    return indices.get(name) if indices else int(name) if re.fullmatch("[0-9]{4,9}", name) else None


def _by_frame(folder: Path, indices: dict[str, int] | None) -> Iterator[tuple[int, str, bytes]]:
    with frames_in(folder) as files:
        for file in files:
            if (index := _named(stem(file), indices)) is None:
                like = "its frame's picture" if indices else "its frame's number, such as 00012.png"
                raise InvalidInput(f"The mask {file.path} matches no frame. Name it after {like}.")
            yield index, str(file.path), file.read()
