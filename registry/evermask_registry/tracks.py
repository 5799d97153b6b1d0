"""Tracks in the store: their edits, masks and checkpoints. docs/video.md has the layout."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from itertools import count, takewhile
from pathlib import Path

from evermask.errors import NotFound, StorageFailure
from evermask.schemas import Routing
from evermask.tracking import Edit, TrackOptions, VideoInfo
from evermask_registry.ids import drop_abandoned, is_recorded, new_id, recorded
from evermask_registry.plan import Plan
from evermask_registry.records import Document, Record
from evermask_registry.snapshot import Version
from evermask_registry.store import Store


class Header(Document):
    """It never changes."""

    options: TrackOptions
    video: VideoInfo | None
    created: datetime


class StoredEdit(Document):
    edit: Edit


class Choice(Record):
    """The module that the track keeps, whatever is activated or retired later."""

    routing: Routing
    name: str
    version: Version | None


class Checkpoint(Document):
    plan: Plan
    choice: Choice | None = None
    backbone: str | None = None
    """The id of the weights that its engine runs on."""
    answered: int = 0
    """Live frames before this one have had a reply."""
    sequence: int = 0
    learners: str | None = None
    """The name of the file that holds them."""
    expired: bool = False
    saved: datetime


class Fault(Document):
    detail: str


class Found(Record):
    object: int
    edit: int
    """That of the mark that it was tracked from."""
    counts: str
    confidence: float


class Arrival(Document):
    """When a frame was shown, and its size."""

    timestamp: float | None
    name: str | None = None
    size: tuple[int, int]


class StoredFrame(Arrival):
    objects: tuple[Found, ...] = ()


class Step(Document):
    frame: int


class Track:
    """One track's folder. Only the holder of its lock writes to it."""

    def __init__(self, store: Store, id: str) -> None:
        self.store, self.id = store, id

    @cached_property
    def header(self) -> Header:
        return Header.read(self.store, f"{self.id}/track.json")

    def edit(self, number: int) -> Edit:
        return StoredEdit.read(self.store, self._key("edits", number)).edit

    def edits(self, after: int = 0) -> Iterator[Edit]:
        return map(self.edit, self._numbers("edits", after))

    def add_edit(self, number: int, edit: Edit) -> None:
        self.store.replace(self._key("edits", number), StoredEdit(edit=edit).to_bytes())

    def checkpoint(self) -> Checkpoint:
        """The last one, with the edits since. Frames that were tracked since keep their sequence numbers."""
        key, options = f"{self.id}/checkpoint.json", self.header.options
        if self.store.exists(key):
            saved = Checkpoint.read(self.store, key)
        else:
            plan = Plan(direction=options.direction if options.video else "forward")
            saved = Checkpoint(plan=plan, saved=self.header.created)
        for edit in self.edits(saved.plan.edits):
            saved.plan.apply(edit)
        return saved.but(sequence=max(self._numbers("steps", saved.sequence), default=saved.sequence))

    def save(self, checkpoint: Checkpoint, learners: bytes | None) -> None:
        name = learners and f"{new_id()}.safetensors"
        if learners:
            self.store.replace(f"{self.id}/learners/{name}", learners)
        saved = checkpoint.but(learners=name, saved=datetime.now(UTC))
        self.store.replace(f"{self.id}/checkpoint.json", saved.to_bytes())
        for old in set(self.store.names(f"{self.id}/learners")) - {name}:
            self.store.delete(f"{self.id}/learners/{old}")

    def learners(self, checkpoint: Checkpoint) -> bytes | None:
        key = f"{self.id}/learners/{checkpoint.learners}"
        return self.store.read(key) if self.store.exists(key) else None

    def failure(self) -> str | None:
        key = f"{self.id}/failure.json"
        return Fault.read(self.store, key).detail if self.store.exists(key) else None

    def set_failure(self, detail: str | None) -> None:
        if detail:
            self.store.replace(f"{self.id}/failure.json", Fault(detail=detail).to_bytes())
        else:
            self.store.delete(f"{self.id}/failure.json")

    def pin(self, edit: int) -> bytes:
        """What a learner keeps of a prompted frame."""
        return self.store.read(self._key("pins", edit, "safetensors"))

    def save_pin(self, edit: int, data: bytes) -> None:
        self.store.replace(self._key("pins", edit, "safetensors"), data)

    def frame(self, index: int) -> StoredFrame | None:
        key = self._key("masks", index)
        return StoredFrame.read(self.store, key) if self.store.exists(key) else None

    def tracked(self, frames: range) -> Iterator[int]:
        return (index for index in frames if self.store.exists(self._key("masks", index)))

    def save_frame(self, index: int, frame: StoredFrame, sequence: int) -> None:
        """The step goes first. After a crash between the two, the frame is tracked and announced again."""
        self.store.replace(self._key("steps", sequence), Step(frame=index).to_bytes())
        self.store.replace(self._key("masks", index), frame.to_bytes())

    def frame_at(self, sequence: int) -> int:
        return Step.read(self.store, self._key("steps", sequence)).frame

    def live_frames(self, answered: int) -> range:
        """Those that are still kept."""
        kept = [int(name.removesuffix(".json")) for name in self.store.names(f"{self.id}/arrivals")]
        return range(kept[0], kept[-1] + 1) if kept else range(answered, answered)

    def live_frame(self, index: int) -> tuple[bytes, Arrival]:
        return self.store.read(self._key("live", index, "picture")), self.arrival(index)

    def arrival(self, index: int) -> Arrival:
        return Arrival.read(self.store, self._key("arrivals", index))

    def save_live_frame(self, index: int, file: bytes, arrival: Arrival) -> None:
        self.store.replace(self._key("live", index, "picture"), file)
        self.store.replace(self._key("arrivals", index), arrival.to_bytes())

    def drop_live_frames(self, frames: range) -> None:
        for index in frames:
            self.store.delete(self._key("arrivals", index))
            self.store.delete(self._key("live", index, "picture"))

    def _key(self, folder: str, number: int, suffix: str = "json") -> str:
        return f"{self.id}/{folder}/{number:010d}.{suffix}"

    def _numbers(self, folder: str, after: int) -> Iterator[int]:
        return takewhile(lambda number: self.store.exists(self._key(folder, number)), count(after + 1))


class Tracks:
    def __init__(self, home: Path) -> None:
        self.store = Store(home / "tracks")

    def all(self) -> list[Track]:
        return [Track(self.store, id) for id in recorded(self.store, "track.json")]

    def of(self, video: str) -> list[Track]:
        """One whose header is damaged or just deleted belongs to none."""
        tracks = []
        for track in self.all():
            with suppress(StorageFailure):
                tracks += [track] * (track.header.options.video == video)
        return tracks

    def get(self, id: str) -> Track:
        if not is_recorded(self.store, id, "track.json"):
            raise NotFound(f"There is no track {id[:80]!r}. `evermask tracks list` shows them.")
        return Track(self.store, id)

    def add(self, header: Header, edits: list[Edit]) -> Track:
        track = Track(self.store, new_id())
        for number, edit in enumerate(edits, 1):
            track.add_edit(number, edit)
        self.store.create(f"{track.id}/track.json", header.to_bytes())
        return track

    def forget(self, id: str) -> None:
        self.store.delete(f"{id}/track.json")

    def tidy(self) -> None:
        drop_abandoned(self.store, "track.json")
