"""Tracks an open session's frames, one visit at a time, and stores the masks and checkpoints."""

import asyncio
import time
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from evermask import masks
from evermask.errors import InvalidInput
from evermask.schemas import AUTO
from evermask.tracking import TrackPrompt
from evermask_registry.plan import Leg, Mark, Visit
from evermask_registry.tracks import Arrival, Choice, Found, StoredFrame
from evermask_registry.videos import Videos
from evermask_worker.frames import GRID
from evermask_worker.modules.router import fixed_route
from evermask_worker.picture import Picture, decode
from evermask_worker.prompts import sam_prompt
from evermask_worker.resizing import cover, enlarge
from evermask_worker.sam.model import Trunk
from evermask_worker.scheduler import ALONE, Lane, Steps, at_once
from evermask_worker.video import tracker
from evermask_worker.video.engine import View
from evermask_worker.video.footage import Footage
from evermask_worker.video.learner import Learner, Pin, from_bytes, to_bytes
from evermask_worker.video.session import Session
from evermask_worker.worker import Worker

Result = TypeVar("Result")
PINNED = 8
"""Prompted frames in a leg's memory: its own, the object's first, and the nearest others."""
CHECKPOINT_SECONDS = 10


class Runner:
    def __init__(self, session: Session, worker: Worker, videos: Videos) -> None:
        self.session, self.standing, self.track = session, session.standing, session.track
        self.worker, self.videos = worker, videos
        self.learning = self.track.header.options.learning
        self.learners: dict[str, Learner] = {}
        self._footage: Footage | None = None
        self._saved_at, self._saved_edits, self.unsaved = time.monotonic(), self.standing.plan.edits, False

    async def load(self) -> None:
        saved, model, video = self.standing.checkpoint, self.worker.model, self.track.header.video
        if saved.backbone not in (None, model.backbone.id):
            raise InvalidInput(f"The track was begun with the backbone {saved.backbone}. Use that checkpoint.")
        if data := await asyncio.to_thread(self.track.learners, saved):
            self.learners = await self._on_device(at_once(from_bytes, data, self.learning, model.device.place))
        if video:
            contents = await asyncio.to_thread(self.videos.contents, video.id)
            self._footage = Footage(self.videos.path(video.id), contents)

    def close(self) -> None:
        if self._footage:
            self._footage.close()

    async def step(self) -> None:
        """A checkpoint follows each edit, so that a restart meets the objects in the same groups."""
        self._tidy()
        standing, visit, edits = self.standing, self.standing.visit(), self.standing.plan.edits
        if visit is None:
            return
        clock = standing.unanswered[:1]
        arrival, found = await self._visit(visit)
        if await asyncio.to_thread(self._store, visit.frame, arrival, found):
            standing.sequence += 1
        standing.plan.record(visit)
        if visit.frame in clock and not visit.marks:
            standing.answered = visit.frame + 1
        self.unsaved = True
        due = edits > self._saved_edits or time.monotonic() > self._saved_at + CHECKPOINT_SECONDS
        if due or not (standing.is_live or standing.left()):
            await self.save()

    async def save(self) -> None:
        standing = self.standing
        self._tidy()
        data = await self._on_device(at_once(to_bytes, self.learners)) if self.learners else None
        async with self.session.writing:
            checkpoint = standing.checkpoint.but(
                plan=standing.plan,
                choice=standing.choice,
                backbone=self.worker.model.backbone.id,
                answered=standing.answered,
                sequence=standing.sequence,
                expired=False,
            )
            await asyncio.to_thread(self.track.save, checkpoint, data)
            standing.checkpoint, self.session.needed = checkpoint, self.session.oldest_wanted()
            self._saved_at, self._saved_edits, self.unsaved = time.monotonic(), standing.plan.edits, False

    def _tidy(self) -> None:
        kept = self.standing.plan.tidy(self.standing.horizon, set(self.learners))
        self.learners = {key: self.learners[key] for key in kept}

    async def _visit(self, visit: Visit) -> tuple[Arrival, list[Found]]:
        if not (visit.marks or visit.legs):
            return await asyncio.to_thread(self.track.arrival, visit.frame), []
        pins = {leg.key: self._pinned(leg) for leg in visit.legs if not leg.has_begun}
        picture, arrival = await asyncio.to_thread(self._read, visit.frame)
        view = await self._look(picture)
        found = [await self._settle(view, mark, arrival.size) for mark in visit.marks]
        for key, edits in pins.items():
            stored = await asyncio.to_thread(list, map(self.track.pin, edits))
            self.learners[key] = await self._on_device(at_once(self._begin, stored))
        outcomes = await self._on_device(tracker.advance(view, [self.learners[leg.key] for leg in visit.legs]))
        for leg, outcome in zip(visit.legs, outcomes, strict=True):
            counts = await asyncio.to_thread(_counts, outcome, arrival.size)
            found.append(_found(leg.mark, counts, outcome.confidence))
        return arrival, found

    def _read(self, index: int) -> tuple[Picture, Arrival]:
        if self._footage is None:
            file, arrival = self.track.live_frame(index)
            return decode(file), arrival
        video, contents = self.track.header.video, self._footage.contents
        assert video
        name, timestamp = (contents.names[index], None) if contents.names else (None, contents.timestamps[index])
        return self._footage.picture(index), Arrival(timestamp=timestamp, name=name, size=(video.width, video.height))

    async def _look(self, picture: Picture) -> View:
        [trunk] = await self._on_device(self.worker.model.trunk([picture.pixels]))
        self.standing.choice = choice = self.standing.choice or await self._choose(trunk)
        module = await self.worker.router.module(choice.version) if choice.version else None
        return await self._on_device(View.of(self.worker.model, module, trunk))

    async def _choose(self, trunk: Trunk) -> Choice:
        snapshot, asked = self.worker.registry.latest(), self.track.header.options.module
        route = fixed_route(snapshot, asked)
        route = route or await self.worker.router.route(snapshot, trunk.embedding, fall_back=asked == AUTO)
        return Choice(routing=route.routing, name=route.name, version=route.version)

    async def _settle(self, view: View, mark: Mark, size: tuple[int, int]) -> Found:
        prompt = await asyncio.to_thread(self.track.edit, mark.edit)
        assert isinstance(prompt, TrackPrompt)
        if given := prompt.exact_mask:
            mask = await asyncio.to_thread(masks.from_rle, given.counts, given.size)
        else:
            logits = await self._on_device(view.answer(await asyncio.to_thread(sam_prompt, prompt, size)))
            mask = await asyncio.to_thread(enlarge, logits, size)
        counts, shares = await asyncio.to_thread(lambda: (masks.to_rle(mask), cover(mask, (GRID, GRID))))
        await asyncio.to_thread(self.track.save_pin, mark.edit, await self._on_device(_pin(view, shares)))
        return _found(mark, counts, float(shares.any()))

    def _pinned(self, leg: Leg) -> list[int]:
        """The edits whose frames it begins with, its own first."""
        marks = [mark for mark in self.standing.plan.objects[leg.mark.object] if not mark.ends]
        first = min(marks, key=lambda mark: mark.edit)
        marks.sort(key=lambda mark: (mark is not leg.mark, mark is not first, abs(mark.frame - leg.mark.frame)))
        return [mark.edit for mark in marks[: min(PINNED, max(2, self.learning.memory // 2))]]

    def _begin(self, pins: list[bytes]) -> Learner:
        return Learner.begin([Pin.from_bytes(pin, self.worker.model.device.place) for pin in pins], self.learning)

    def _store(self, index: int, arrival: Arrival, found: list[Found]) -> bool:
        """Whether anything is new. What is tracked again after a restart is not."""
        before = self.track.frame(index)
        objects = {one.object: one for one in (*(before.objects if before else ()), *found)}
        frame = StoredFrame(**dict(arrival), objects=[objects[id] for id in sorted(objects)])
        if frame != before:
            self.track.save_frame(index, frame, self.standing.sequence + 1)
        return frame != before

    async def _on_device(self, steps: Steps[Result]) -> Result:
        result: Result = await self.worker.scheduler.run(Lane.VIDEO, ALONE, steps)
        return result


def _pin(view: View, shares: NDArray[np.float32]) -> Steps[bytes]:
    return (yield from Pin.of(view, torch.from_numpy(shares).to(view.place))).to_bytes()


def _found(mark: Mark, counts: str, confidence: float) -> Found:
    return Found(object=mark.object, edit=mark.edit, counts=counts, confidence=confidence)


def _counts(outcome: tracker.Outcome, size: tuple[int, int]) -> str:
    return masks.to_rle(np.zeros(size, bool).T if outcome.logits is None else enlarge(outcome.logits, size))
