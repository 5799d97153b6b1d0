"""Pictures and frames as a browser can show them, decoded as they are for SAM."""

import io
import threading
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

from PIL import Image

from evermask.errors import NotFound
from evermask_registry.videos import Videos

if TYPE_CHECKING:
    from evermask_worker.video.footage import Footage

LONGEST_SIDE = 4096
KEPT_OPEN = 4
"""Videos, so that the next frame is not decoded from its keyframe."""


def as_jpeg(image: Image.Image) -> bytes:
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE), Image.Resampling.BILINEAR)
    image.save(file := io.BytesIO(), "JPEG", quality=92, subsampling=0)
    return file.getvalue()


class Viewer:
    def __init__(self, videos: Videos) -> None:
        self.videos = videos
        self._idle: list[tuple[str, Footage, ExitStack]] = []
        self._lock = threading.Lock()

    def frame(self, id: str, index: int) -> bytes:
        if index >= (frames := self.videos.get(id).frames):
            raise NotFound(f"The video's frames are 0 to {frames - 1}.")
        footage, opened = self._take(id) or self._open(id)
        with opened:
            image = footage.image(index)
            with self._lock:
                self._idle.append((id, footage, opened.pop_all()))
                if len(self._idle) > KEPT_OPEN:
                    self._idle.pop(0)[2].close()
        return as_jpeg(image)

    def close(self, id: str | None = None) -> None:
        """One video, or all. An open file would keep its room on the disk."""
        while found := self._take(id):
            found[1].close()

    def _take(self, id: str | None) -> "tuple[Footage, ExitStack] | None":
        with self._lock:
            place = next((place for place, (own, *_) in enumerate(self._idle) if id in (None, own)), None)
            return None if place is None else self._idle.pop(place)[1:]

    def _open(self, id: str) -> "tuple[Footage, ExitStack]":
        from evermask_worker.video.footage import Footage

        contents, opened = self.videos.contents(id), ExitStack()
        return opened.enter_context(closing(Footage(opened.enter_context(self.videos.open(id)), contents))), opened
