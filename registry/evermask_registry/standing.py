"""Where a track stands, and its masks as users get them. Any process that shares the home can read it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from evermask import limits, masks
from evermask.schemas import ModuleRef, Rle
from evermask.tracking import FrameMasks, MaskPage, TrackedObject, TrackInfo, TrackState
from evermask_registry.plan import ENDLESS, Plan, Visit
from evermask_registry.tracks import Checkpoint, Choice, Found, StoredFrame, Track

PAGE_FRAMES = 500
PAGE_BYTES = 16 * limits.MIB


@dataclass
class Standing:
    track: Track
    checkpoint: Checkpoint
    """The one that it was read from."""
    plan: Plan
    choice: Choice | None
    sequence: int
    answered: int
    kept: range
    """The frames that can be read."""
    failure: str | None

    @classmethod
    def read(cls, track: Track) -> Self:
        saved, video = track.checkpoint(), track.header.video
        kept = range(video.frames) if video else track.live_frames(saved.answered)
        return cls(track, saved, saved.plan, saved.choice, saved.sequence, saved.answered, kept, track.failure())

    @property
    def is_live(self) -> bool:
        return self.track.header.video is None

    @property
    def grid(self) -> range:
        """The frames that can be tracked now."""
        options = self.track.header.options
        if self.is_live:
            return self.kept[-1:] if options.newest else self.kept
        return self.kept[options.start : options.stop : options.stride]

    @property
    def horizon(self) -> range:
        """Those, and the live frames still to come."""
        return ENDLESS[self.grid.start :] if self.is_live else self.grid

    @property
    def unanswered(self) -> range:
        """A live frame gets a reply even if no object is tracked in it."""
        return range(max(self.answered, self.grid.start), self.kept.stop if self.is_live else 0)

    @property
    def damage(self) -> str | None:
        """Unless the range stops short of it."""
        video, stop = self.track.header.video, self.track.header.options.stop
        return video.damage if video and (stop is None or stop > video.frames) else None

    def visit(self) -> Visit | None:
        visit, waiting = self.plan.visit(self.grid), self.unanswered
        if waiting and (visit is None or (visit.legs and visit.frame > waiting[0])):
            return Visit(waiting[0], [], [])
        return visit

    def left(self) -> int:
        return max(self.plan.left(self.grid), len(self.unanswered))

    @property
    def is_due(self) -> bool:
        """Whether it should run with nobody following."""
        return self.plan.detached and not self.failure and self.left() > 0

    def info(self, *, followed: bool = False) -> TrackInfo:
        left, choice = self.left(), self.choice
        state, detail = self._state(left, followed)
        return TrackInfo(
            id=self.track.id,
            options=self.track.header.options,
            state=state,
            detail=detail,
            detached=self.plan.detached,
            frames=self.kept.stop,
            objects=sorted(self.plan.objects),
            edits=self.plan.edits,
            sequence=self.sequence,
            left=left,
            module=ModuleRef(name=choice.name, version=choice.version.version) if choice and choice.version else None,
            routing=choice.routing if choice else None,
        )

    def announced(self, sequence: int) -> FrameMasks | None:
        """None if another step stands for that frame."""
        stored = self.track.frame(index := self.track.frame_at(sequence))
        return self._shown(index, stored) if stored and stored.sequence in (None, sequence) else None

    def frames(self) -> Iterator[FrameMasks]:
        return (self._shown(index, stored) for index, stored in self.track.tracked(range(self.kept.stop)))

    def page(self, start: int, stop: int | None) -> MaskPage:
        frames: list[FrameMasks] = []
        size = 0
        for index, stored in self.track.tracked(range(self.kept.stop)[start:stop]):
            if len(frames) >= PAGE_FRAMES or size >= PAGE_BYTES:
                return MaskPage(frames=frames, next=index)
            frames.append(self._shown(index, stored))
            size += sum(len(found.counts) for found in stored.objects)
        return MaskPage(frames=frames, next=None)

    def _state(self, left: int, followed: bool) -> tuple[TrackState, str]:
        if failure := self.failure or (None if left else self.damage):
            return "failed", failure
        if not (left or self.is_live):
            return "finished", "All its frames are tracked."
        if followed or (left and self.plan.detached):
            return "running", f"{left:,} frames are left."
        if self.checkpoint.expired:
            return "expired", "Its prompts and masks are kept. If it is resumed, it learns again from the prompts."
        return "paused", "Nobody follows it."

    def _was_skipped(self, found: Found, index: int) -> bool:
        """With `newest`, a correction goes straight on to the newest frame, and the masks between stand."""
        marks = self.plan.objects[found.object]
        return self.track.header.options.newest and any(m.edit == found.edit and m.frame <= index for m in marks)

    def _shown(self, index: int, stored: StoredFrame) -> FrameMasks:
        """Objects that were tracked in different passes may claim a pixel. A prompt wins, and then the surer one."""
        shape, claims = stored.size[::-1], []
        for found in stored.objects:
            mark = self.plan.owner(found.object, index)
            if mark and (mark.edit == found.edit or self._was_skipped(found, index)):
                claims.append((mark.edit if mark.frame == index else 0, found))
        ranked = [found for _, found in sorted(claims, key=lambda c: (c[0], c[1].confidence), reverse=True)]
        objects = [
            TrackedObject(
                object=found.object,
                present=masks.checked_rle(counts, shape) is not None,
                confidence=np.round(found.confidence, 4),
                rle=Rle(size=shape, counts=counts),
            )
            for found, counts in zip(ranked, masks.apart([found.counts for found in ranked], shape), strict=True)
        ]
        return FrameMasks(
            frame=index,
            timestamp=stored.timestamp,
            name=stored.name,
            width=stored.size[0],
            height=stored.size[1],
            objects=sorted(objects, key=lambda found: found.object),
        )
