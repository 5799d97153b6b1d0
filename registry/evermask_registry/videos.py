"""Uploaded videos in the store. docs/video.md has the layout."""

from typing import IO

from evermask.errors import NotFound
from evermask.tracking import VideoInfo
from evermask_registry.ids import drop_abandoned, is_recorded, recorded
from evermask_registry.records import Document
from evermask_registry.store import Store


class Contents(Document):
    """What a first reading found, so that any frame can be found again."""

    names: tuple[str, ...] = ()
    """For a zip of frames, their file names. The rest is for a video file."""
    timestamps: tuple[float, ...] = ()
    keyframes: tuple[tuple[int, int], ...] = ()
    """Each one's index, and its time in the stream's own units, unless another frame has that time too."""


class Entry(Document):
    video: VideoInfo


class Videos:
    """An upload becomes a video when its entry is written."""

    def __init__(self, home: Store) -> None:
        self.store = home.at("videos")

    def ids(self) -> list[str]:
        return recorded(self.store, "video.json")

    def get(self, id: str) -> VideoInfo:
        if not is_recorded(self.store, id, "video.json"):
            raise NotFound(f"There is no video {id[:80]!r}. `evermask videos list` shows them.")
        return Entry.read(self.store, f"{id}/video.json").video

    def file_key(self, id: str) -> str:
        return f"{id}/file"

    def open(self, id: str) -> IO[bytes]:
        return self.store.open(self.file_key(id))

    def contents(self, id: str) -> Contents:
        return Contents.read(self.store, f"{id}/contents.json")

    def add(self, video: VideoInfo, contents: Contents) -> None:
        self.store.create(f"{video.id}/contents.json", contents.to_bytes())
        self.store.create(f"{video.id}/video.json", Entry(video=video).to_bytes())

    def delete(self, id: str) -> None:
        self.store.delete(f"{id}/video.json")
        self.store.clear(id)

    def tidy(self) -> None:
        drop_abandoned(self.store, "video.json")
