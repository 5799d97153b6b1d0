"""A track's masks as files: DAVIS PNGs, COCO-RLE JSON lines, and an overlay MP4."""

import io
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace
from typing import IO, cast

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from evermask.datasets.files import as_path
from evermask.tracking import FrameMasks
from evermask_registry.folder import Folder

FOLDER_RATE = 24
"""Frames a second, for an overlay on a folder's frames."""
TICKS = 90_000


def palette() -> NDArray[np.uint8]:
    """Pascal VOC's and DAVIS's: an id's bits are dealt to red, green and blue in turn, from their highest bit down."""
    bits = np.arange(256)[:, None, None] >> np.arange(9).reshape(3, 3) & 1
    colours: NDArray[np.uint8] = (bits << np.array([[7], [6], [5]])).sum(1).astype(np.uint8)
    return colours


def davis_png(frame: FrameMasks) -> tuple[str, bytes]:
    """Its file's name and content."""
    image = Image.fromarray(frame.to_numpy())
    image.putpalette(palette().tobytes())
    stem = as_path(frame.name).stem if frame.name else f"{frame.frame:05d}"
    image.save(file := io.BytesIO(), "PNG", compress_level=1)
    return f"{stem}.png", file.getvalue()


def write_png(frame: FrameMasks, folder: Path) -> None:
    name, file = davis_png(frame)
    (folder / name).write_bytes(file)


def zipped_pngs(frames: Iterable[FrameMasks]) -> Iterator[bytes]:
    """A zip, a frame at a time."""
    parts: list[bytes] = []

    def write(data: bytes) -> int:
        parts.append(bytes(data))
        return len(data)

    sink = SimpleNamespace(write=write, flush=lambda: None)
    with zipfile.ZipFile(cast(IO[bytes], sink), "w") as archive:
        for frame in frames:
            archive.writestr(*davis_png(frame))
            yield b"".join(parts)
            parts.clear()
    yield b"".join(parts)


def write_lines(frames: Iterable[FrameMasks], path: Path) -> None:
    Folder(path.parent).stream(path.name, (f"{frame.model_dump_json()}\n".encode() for frame in frames))


def write_overlay(frames: Iterable[FrameMasks], source: Path, path: Path) -> None:
    """Each frame keeps its time. H.264 needs even sides, so an odd one gains a row or column."""
    import av

    from evermask_worker.video.footage import Footage, survey

    found, colours, first, tick = survey(source), (palette() * 1.3).clip(0, 255), None, -1
    width, height = found.size
    with av.open(str(path.absolute()), "w", "mp4") as file, closing(Footage(source, found.contents)) as footage:
        stream = file.add_stream("libx264", FOLDER_RATE, {"preset": "veryfast"})
        codec = stream.cctx
        codec.width, codec.height, codec.time_base = width + width % 2, height + height % 2, Fraction(1, TICKS)
        for frame in frames:
            pixels, ids = np.array(footage.image(frame.frame).resize(found.size)), frame.to_numpy()
            pixels[ids > 0] = 0.4 * pixels[ids > 0] + 0.6 * colours[ids[ids > 0]]
            seconds = frame.frame / FOLDER_RATE if frame.timestamp is None else frame.timestamp
            first = seconds if first is None else first
            shown = av.VideoFrame.from_ndarray(np.pad(pixels, ((0, height % 2), (0, width % 2), (0, 0)), "edge"))
            shown.pts = tick = max(tick + 1, round((seconds - first) * TICKS))
            shown.time_base = codec.time_base
            file.mux(stream.encode(shown))
        file.mux(stream.encode())
