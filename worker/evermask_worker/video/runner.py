"""Tracks an open session's frames, one visit at a time, and stores the masks and checkpoints."""

import asyncio
import time
from contextlib import ExitStack, closing
from typing import Any, TypeVar

from PIL import Image

from evermask import masks
from evermask.errors import InvalidInput
from evermask.schemas import AUTO
from evermask.tracking import TrackPrompt
from evermask_registry.plan import Leg, Mark, Visit
from evermask_registry.tracks import Arrival, Choice, Found, StoredFrame
from evermask_registry.videos import Videos
from evermask_worker.modules.route import Route, fixed_route
from evermask_worker.picture import displayed, for_sam
from evermask_worker.prompts import sam_prompt
from evermask_worker.resizing import enlarge
from evermask_worker.sam.model import Trunk
from evermask_worker.scheduler import ALONE, Lane, Steps, at_once
from evermask_worker.video import stored
from evermask_worker.video.engine import Engine, Outcome
from evermask_worker.video.footage import Footage
from evermask_worker.video.sam.view import View as SamView
from evermask_worker.video.session import Session
from evermask_worker.worker import Worker

Result = TypeVar("Result")
PINNED = 8
"""Prompted frames in a leg's memory: its own, the object's first, and the nearest others."""
CHECKPOINT_SECONDS = 10


class Runner:
    def __init__(self, session: Session, worker: Worker, engine: Engine[Any, Any], videos: Videos) -> None:
        self.session, self.standing, self.track = session, session.standing, session.track
        self.worker, self.engine, self.videos = worker, engine, videos
        self.place, self.weights = worker.model.device.place, engine.id or worker.model.backbone.id
        self.learning = self.track.header.options.learning
        self.trails: dict[str, Any] = {}
        self._footage: Footage | None = None
        self._files = ExitStack()
        self._saved_at, self._saved_edits, self.unsaved = time.monotonic(), self.standing.plan.edits, False

    async def load(self) -> None:
        saved, video = self.standing.checkpoint, self.track.header.video
        if saved.backbone not in (None, self.weights):
            raise InvalidInput(f"The track was begun with the weights {saved.backbone}, not {self.weights}. Use those.")
        if data := await asyncio.to_thread(self.track.learners, saved):
            self.trails = await self._on_device(at_once(self._restore, data))
        if video:
            contents = await asyncio.to_thread(self.videos.contents, video.id)
            file = self._files.enter_context(await asyncio.to_thread(self.videos.open, video.id))
            self._footage = self._files.enter_context(closing(Footage(file, contents)))

    def close(self) -> None:
        self._files.close()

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
        data = await self._on_device(at_once(self._pack)) if self.trails else None
        async with self.session.writing:
            checkpoint = standing.checkpoint.but(
                plan=standing.plan,
                choice=standing.choice,
                backbone=self.weights,
                answered=standing.answered,
                sequence=standing.sequence,
                expired=False,
            )
            await asyncio.to_thread(self.track.save, checkpoint, data)
            standing.checkpoint, self.session.needed = checkpoint, self.session.oldest_wanted()
            self._saved_at, self._saved_edits, self.unsaved = time.monotonic(), standing.plan.edits, False

    def _tidy(self) -> None:
        kept = self.standing.plan.tidy(self.standing.horizon, set(self.trails))
        self.trails = {key: self.trails[key] for key in kept}

    async def _visit(self, visit: Visit) -> tuple[Arrival, list[Found]]:
        if not (visit.marks or visit.legs):
            return await asyncio.to_thread(self.track.arrival, visit.frame), []
        pins = {leg.key: self._pinned(leg) for leg in visit.legs if not leg.has_begun}
        image, arrival = await asyncio.to_thread(self._read, visit.frame)
        prompts = await asyncio.to_thread(list, map(self._prompt, visit.marks))
        sam = await self._ask_sam(image, needed=not (self.engine.id and all(prompt.exact_mask for prompt in prompts)))
        view, found = await asyncio.to_thread(self.engine.look, image, arrival.size, sam), []
        for mark, prompt in zip(visit.marks, prompts, strict=True):
            mask = await self._mask(prompt, sam, arrival.size)
            await asyncio.to_thread(self.track.save_pin, mark.edit, await self._on_device(self._pin(view, mask)))
            found.append(_found(mark, await asyncio.to_thread(masks.to_rle, mask), float(mask.any())))
        for key, edits in pins.items():
            files = await asyncio.to_thread(list, map(self.track.pin, edits))
            self.trails[key] = await self._on_device(at_once(self._begin, files))
        outcomes = await self._on_device(self.engine.advance(view, [self.trails[leg.key] for leg in visit.legs]))
        for leg, outcome in zip(visit.legs, outcomes, strict=True):
            found.append(_found(leg.mark, await asyncio.to_thread(_counts, outcome, arrival.size), outcome.confidence))
        return arrival, found

    def _read(self, index: int) -> tuple[Image.Image, Arrival]:
        if self._footage is None:
            file, arrival = self.track.live_frame(index)
            return displayed(file)[0], arrival
        video, contents = self.track.header.video, self._footage.contents
        assert video
        name, timestamp = (contents.names[index], None) if contents.names else (None, contents.timestamps[index])
        return self._footage.image(index), Arrival(timestamp=timestamp, name=name, size=(video.width, video.height))

    def _prompt(self, mark: Mark) -> TrackPrompt:
        prompt = self.track.edit(mark.edit)
        assert isinstance(prompt, TrackPrompt)
        return prompt

    async def _ask_sam(self, image: Image.Image, *, needed: bool) -> SamView | None:
        """The resident SAM's view, through the track's module, if it is `needed`. The first frame chooses that."""
        worker, standing, asked, trunk = self.worker, self.standing, self.track.header.options.module, None
        if standing.choice is None:
            if (route := fixed_route(await worker.registry.current(), asked)) is None:
                trunk = await self._trunk(image)
                route = await self._route(trunk, asked)
            standing.choice = Choice(routing=route.routing, name=route.name, version=route.version)
        if not needed:
            return None
        trunk, version = trunk or await self._trunk(image), standing.choice.version
        module = await worker.router.module(version) if version else None
        return await self._on_device(SamView.of(worker.model, module, trunk))

    async def _trunk(self, image: Image.Image) -> Trunk:
        picture = await asyncio.to_thread(for_sam, image)
        return (await self._on_device(self.worker.model.trunk([picture.pixels])))[0]

    async def _route(self, trunk: Trunk, asked: str) -> Route:
        """The snapshot is taken after the wait for the trunk: old selectors are deleted."""
        snapshot, router = await self.worker.registry.current(), self.worker.router
        return fixed_route(snapshot, asked) or await router.route(snapshot, trunk.embedding, fall_back=asked == AUTO)

    async def _mask(self, prompt: TrackPrompt, sam: SamView | None, size: tuple[int, int]) -> masks.Pixels:
        if given := prompt.exact_mask:
            return await asyncio.to_thread(masks.from_rle, given.counts, given.size)
        assert sam
        logits = await self._on_device(sam.answer(await asyncio.to_thread(sam_prompt, prompt, size)))
        return await asyncio.to_thread(enlarge, logits, size)

    def _pin(self, view: object, mask: masks.Pixels) -> Steps[bytes]:
        return stored.to_bytes((yield from self.engine.pin(view, mask)))

    def _pinned(self, leg: Leg) -> list[int]:
        """The edits whose frames it begins with, its own first."""
        marks = [mark for mark in self.standing.plan.objects[leg.mark.object] if not mark.ends]
        first = min(marks, key=lambda mark: mark.edit)
        marks.sort(key=lambda mark: (mark is not leg.mark, mark is not first, abs(mark.frame - leg.mark.frame)))
        return [mark.edit for mark in marks[: min(PINNED, max(2, self.learning.memory // 2))]]

    def _begin(self, pins: list[bytes]) -> object:
        return self.engine.begin([stored.from_bytes(pin, self.place) for pin in pins], self.learning)

    def _pack(self) -> bytes:
        return stored.pack({key: self.engine.save(trail) for key, trail in self.trails.items()})

    def _restore(self, data: bytes) -> dict[str, object]:
        return {key: self.engine.restore(own, self.learning) for key, own in stored.unpack(data, self.place).items()}

    def _store(self, index: int, arrival: Arrival, found: list[Found]) -> bool:
        """Whether anything is new. A mask that was stored before a restart stands: another device's may differ."""
        before = self.track.frame(index)
        objects = {one.object: one for one in (before.objects if before else ())}
        stand = {one.edit for one in objects.values()}
        objects |= {one.object: one for one in found if one.edit not in stand}
        frame = StoredFrame(**dict(arrival), objects=[objects[id] for id in sorted(objects)])
        if is_new := frame != (before and before.but(sequence=None)):
            self.track.save_frame(index, frame, self.standing.sequence + 1)
        return is_new

    async def _on_device(self, steps: Steps[Result]) -> Result:
        result: Result = await self.worker.scheduler.run(Lane.VIDEO, ALONE, steps)
        return result


def _found(mark: Mark, counts: str, confidence: float) -> Found:
    return Found(object=mark.object, edit=mark.edit, counts=counts, confidence=confidence)


def _counts(outcome: Outcome, size: tuple[int, int]) -> str:
    return masks.to_rle(outcome.mask(size))
