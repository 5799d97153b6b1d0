"""Tracks in the store: their edits, masks and checkpoints. docs/video.md has the layout."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from itertools import count, takewhile

from evermask.errors import NotFound, StorageFailure
from evermask.schemas import Routing
from evermask.tracking import Edit, TrackOptions, VideoInfo
from evermask_registry.ids import drop_abandoned, is_recorded, new_id, recorded
from evermask_registry.leases import Elsewhere, Lease, latest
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
    request: str | None = None
    """The id of the request that brought it, which may be delivered twice."""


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


class Pushed(Arrival):
    request: str | None = None


class StoredFrame(Arrival):
    objects: tuple[Found, ...] = ()
    sequence: int | None = None
    """The step that announces it. Other steps that name the frame were overtaken, or cut short by a crash."""


class Step(Document):
    frame: int


class Track:
    """One track's folder. Only the holder of its lease writes to it."""

    def __init__(self, store: Store, id: str) -> None:
        self.store, self.id = store, id

    @cached_property
    def header(self) -> Header:
        return Header.read(self.store, f"{self.id}/track.json")

    def edit(self, number: int) -> Edit:
        return StoredEdit.read(self.store, self._key("edits", number)).edit

    def edits(self, after: int = 0) -> Iterator[Edit]:
        found = (StoredEdit.find(self.store, self._key("edits", number)) for number in count(after + 1))
        return (stored.edit for stored in takewhile(bool, found) if stored)

    def add_edit(self, number: int, edit: Edit, request: str | None = None) -> None:
        self._append("edits", number, StoredEdit(edit=edit, request=request))

    def edit_request(self, number: int) -> str | None:
        return StoredEdit.read(self.store, self._key("edits", number)).request if number else None

    @property
    def claims(self) -> Store:
        return self.store.at(f"{self.id}/claims")

    def holder(self) -> str | None:
        return latest(self.claims)[1].live_holder

    def under(self, lease: Lease) -> "Track":
        return Track(self.store.guarded(lease.check), self.id)

    def checkpoint(self) -> Checkpoint:
        """The last one, with the edits since. Frames that were tracked since keep their sequence numbers."""
        saved, options = Checkpoint.find(self.store, f"{self.id}/checkpoint.json"), self.header.options
        if saved is None:
            plan = Plan(direction=options.direction if options.video else "forward")
            saved = Checkpoint(plan=plan, saved=self.header.created)
        for edit in self.edits(saved.plan.edits):
            saved.plan.apply(edit)
        steps = takewhile(lambda number: self.store.exists(self._key("steps", number)), count(saved.sequence + 1))
        return saved.but(sequence=max(steps, default=saved.sequence))

    def save(self, checkpoint: Checkpoint, learners: bytes | None) -> None:
        name = learners and f"{new_id()}.safetensors"
        if learners:
            self.store.replace(f"{self.id}/learners/{name}", learners)
        saved = checkpoint.but(learners=name, saved=datetime.now(UTC))
        self.store.replace(f"{self.id}/checkpoint.json", saved.to_bytes())
        self.store.delete(*set(self.store.keys(f"{self.id}/learners")) - {f"{self.id}/learners/{name}"})

    def learners(self, checkpoint: Checkpoint) -> bytes | None:
        return self.store.find(f"{self.id}/learners/{checkpoint.learners}")

    def failure(self) -> str | None:
        fault = Fault.find(self.store, f"{self.id}/failure.json")
        return fault.detail if fault else None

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
        return StoredFrame.find(self.store, self._key("masks", index))

    def tracked(self, frames: range) -> Iterator[tuple[int, StoredFrame]]:
        """The folder may be long, so it is listed only at a gap."""
        for index in frames:
            if (frame := self.frame(index)) is None:
                rest = [number for number in self._numbers("masks") if index < number < frames.stop]
                yield from ((number, later) for number in rest if (later := self.frame(number)))
                return
            yield index, frame

    def save_frame(self, index: int, frame: StoredFrame, sequence: int) -> None:
        """The step goes first. After a crash between the two, the frame is tracked again under a new one."""
        self._append("steps", sequence, Step(frame=index))
        self.store.replace(self._key("masks", index), frame.but(sequence=sequence).to_bytes())

    def frame_at(self, sequence: int) -> int:
        return Step.read(self.store, self._key("steps", sequence)).frame

    def live_frames(self, answered: int) -> range:
        """Those that are still kept."""
        kept = self._numbers("arrivals")
        return range(kept[0], kept[-1] + 1) if kept else range(answered, answered)

    def live_frame(self, index: int) -> tuple[bytes, Pushed]:
        return self.store.read(self._key("live", index, "picture")), self.arrival(index)

    def arrival(self, index: int) -> Pushed:
        return Pushed.read(self.store, self._key("arrivals", index))

    def save_live_frame(self, index: int, file: bytes, arrival: Pushed) -> None:
        self.store.replace(self._key("live", index, "picture"), file)
        self.store.replace(self._key("arrivals", index), arrival.to_bytes())

    def drop_live_frames(self, frames: range) -> None:
        self.store.delete(*(self._key("arrivals", index) for index in frames))
        self.store.delete(*(self._key("live", index, "picture") for index in frames))

    def _append(self, folder: str, number: int, entry: Document) -> None:
        """An entry that is there already was stored by an earlier try, or by a writer that is not alone."""
        key, data = self._key(folder, number), entry.to_bytes()
        if not self.store.create(key, data) and self.store.find(key) != data:
            raise Elsewhere("Another process on this home has written to the track.")

    def _key(self, folder: str, number: int, suffix: str = "json") -> str:
        return f"{self.id}/{folder}/{number:010d}.{suffix}"

    def _numbers(self, folder: str) -> list[int]:
        return [int(name.removesuffix(".json")) for name in self.store.names(f"{self.id}/{folder}")]


class Tracks:
    def __init__(self, home: Store) -> None:
        self.store, self.due = home.at("tracks"), home.at("due")
        """An empty file for each track that may need a worker, so that nobody need read them all."""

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
        if not self.exists(id):
            raise NotFound(f"There is no track {id[:80]!r}, or it was deleted. `evermask tracks list` shows them.")
        return Track(self.store, id)

    def exists(self, id: str) -> bool:
        return is_recorded(self.store, id, "track.json")

    def add(self, id: str, header: Header, edits: list[Edit]) -> None:
        for number, edit in enumerate(edits, 1):
            Track(self.store, id).add_edit(number, edit)
        self.store.create(f"{id}/track.json", header.to_bytes())

    def delete(self, id: str) -> None:
        """Whoever runs it loses the lease first. That takes room, so a full disk goes without."""
        track = self.get(id)
        self.store.delete(f"{id}/track.json")
        with suppress(StorageFailure, Elsewhere):
            Lease.take(track.claims, "deletion", 60, seize=True)
        self.store.clear(id)
        self.due.delete(id)

    def tidy(self) -> None:
        drop_abandoned(self.store, "track.json")
