"""All that a front can ask of a worker. It is the same in `evermask serve` and in `evermask worker`.

In a fleet any call may be delivered twice, so each that changes something carries an id. Importing this needs no torch.
"""

import asyncio
import logging
import secrets
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from evermask import limits
from evermask.errors import ImageNotHeld, Unavailable
from evermask.schemas import (
    ExamplesReply,
    ImageReply,
    ImageRequest,
    ModuleInfo,
    Readiness,
    SegmentReply,
    SegmentRequest,
)
from evermask.tracking import Accepted, Edit, NextFrame, TrackInfo, TrackRequest
from evermask_registry.module_file import Embeddings, ModuleFile
from evermask_registry.registry import FRESH, Registry
from evermask_registry.store import Store
from evermask_worker.picture import Picture, decode
from evermask_worker.pixel_threads import off_loop
from evermask_worker.prompts import sam_prompts
from evermask_worker.rendering import render
from evermask_worker.scheduler import ALONE, Lane, Scheduler, at_once
from evermask_worker.settings import WorkerSettings
from evermask_worker.timings import Timings
from evermask_worker.training.queue import TrainingQueue
from evermask_worker.upkeep import Rounds
from evermask_worker.video.expiry import expire_tracks
from evermask_worker.video.following import Bookmark, Following, News
from evermask_worker.video.sessions import Sessions

if TYPE_CHECKING:
    from evermask_worker.worker import Worker

Method = TypeVar("Method", bound=Callable[..., Any])
log = logging.getLogger("evermask")
NOT_HELD = "The server does not hold this image_id, or no longer does. Send the image again."
STALL_SECONDS = 30
"""One step takes a few seconds on the slowest processor. A worker that is stuck this long is hung."""
CALLS: dict[str, Callable[..., Any]] = {}


def call(method: Method) -> Method:
    CALLS[method.__name__] = method
    return method


class Station:
    def __init__(self, home: Store, registry: Registry, settings: WorkerSettings) -> None:
        self.id, self.registry, self.settings = secrets.token_hex(6), registry, settings
        self.scheduler = Scheduler(settings.timeout)
        self.sessions = Sessions(home, self.id, settings, self._loaded)
        self.following = Following(self.sessions)
        self.training = Rounds("Training", TrainingQueue(home, self.id, settings, self._loaded).work_off, settings.beat)
        hours = min(1, settings.session_hours / 2)
        self._rounds = [
            self.training,
            self.sessions.picking_up,
            Rounds("Tidying the tracks", lambda: expire_tracks(home, self.sessions, 3600 * hours), 3600 * hours),
        ]
        if home.is_remote:  # so that no click waits for a look at the bucket
            self._rounds.append(Rounds("Reading the registry", lambda: registry.current(within=0), FRESH / 2))
        self._loading: Future[Worker] | None = None

    def load(self) -> "Future[Worker]":
        """Load the model in the background, once."""
        if self._loading is None:
            self._loading = self.scheduler.submit(Lane.UPKEEP, ALONE, at_once(self._load))
        return self._loading

    def start(self) -> None:
        """From now on, take up the stored trainings and tracks that nobody runs."""
        for rounds in self._rounds:
            rounds.wake()

    async def stop(self) -> None:
        """Leave them where another worker, or the next start, can go on at once."""
        await asyncio.gather(*(rounds.stop() for rounds in self._rounds), self.sessions.stop())

    async def worker(self) -> "Worker":
        """A request that comes early waits for the model."""
        if (loading := self.load()).done():
            return loading.result()
        try:
            return await asyncio.wait_for(self._loaded(), self.settings.timeout)
        except TimeoutError:
            raise Unavailable("The model is still loading. Try again once /ready answers.") from None

    def readiness(self) -> Readiness:
        if not (loading := self.load()).done():
            raise Unavailable("The model is still loading.")
        if (stalled := self.scheduler.stalled_for()) > min(STALL_SECONDS, self.settings.timeout or STALL_SECONDS):
            raise Unavailable(f"The worker has been stuck for {stalled:.0f} s. Restart the server.")
        model = loading.result().model
        return Readiness(device=str(model.device), backbone=model.backbone.id)

    @call
    async def segment(self, request: ImageRequest, given: bytes | Picture | None) -> ImageReply:
        """`request` has the picture's id. With nothing `given`, the picture must be held."""
        worker, timings, image_id = await self.worker(), Timings(), request.image_id or ""
        with timings.stage("input"):
            picture = worker.held(image_id) or (await _picture(given) if given is not None else None)
            if picture is None:
                raise ImageNotHeld(NOT_HELD)
            size = picture.size
            prompts = await off_loop(sam_prompts, request, size) if isinstance(request, SegmentRequest) else []
        route, results = await worker.segment(image_id, picture, request.module, prompts, timings)
        reply: dict[str, Any] = {"width": size[0], "height": size[1], "module": route.ref, "routing": route.routing}
        if not isinstance(request, SegmentRequest):
            return ImageReply(**reply, image_id=image_id, timings_ms=timings.milliseconds())
        with timings.stage("masks"):
            masks = await off_loop(render, results, request, size)
        return SegmentReply(**reply, image_id=image_id, masks=masks, timings_ms=timings.milliseconds())

    @call
    async def embed(self, given: bytes | Picture) -> Embeddings:
        """One example's row."""
        worker = await self.worker()
        embedding = await worker.embed(await _picture(given))
        return embedding.astype(np.float16)

    @call
    async def check_module(self, file: bytes) -> None:
        await self._parse(file)

    @call
    async def add_version(self, request: str, name: str, file: bytes, examples: Embeddings | None) -> ModuleInfo:
        publisher = (await self.worker()).publisher
        return (await publisher.add_version(request, name, await self._parse(file), examples)).info(name)

    @call
    async def add_examples(self, request: str, name: str, examples: Embeddings, replace: bool) -> ExamplesReply:
        snapshot = await (await self.worker()).publisher.add_examples(request, name, examples, replace=replace)
        stored = snapshot.examples(name)
        return ExamplesReply(name=name, examples=stored.count if stored else 0, warnings=snapshot.warnings(name))

    @call
    async def activate(self, request: str, name: str, version: int) -> ModuleInfo:
        publisher = (await self.worker()).publisher
        return (await publisher.publish(request, name, lambda now: now.with_active(name, version))).info(name)

    @call
    async def set_automatic(self, request: str, name: str, automatic: bool) -> ModuleInfo:
        publisher = (await self.worker()).publisher
        return (await publisher.publish(request, name, lambda now: now.with_automatic(name, automatic))).info(name)

    @call
    async def retire(self, request: str, name: str) -> None:
        await (await self.worker()).publisher.publish(request, name, lambda now: now.with_retired(name))

    @call
    async def purge(self, request: str, name: str) -> None:
        await (await self.worker()).publisher.publish(request, name, lambda now: now.without(name))
        await asyncio.to_thread(self.registry.discard, name)

    @call
    async def create_track(self, track: str, request: TrackRequest, detached: bool) -> TrackInfo:
        await self.worker()
        return await self.sessions.create(track, request, await self.registry.current(), detached=detached)

    @call
    async def track_info(self, track: str) -> TrackInfo:
        return await self.sessions.info(track)

    @call
    async def edit_track(self, track: str, request: str, edit: Edit) -> TrackInfo:
        async with self.sessions.hold(track) as session:
            await session.edit(edit, request)
            return session.info()

    @call
    async def push_frame(self, track: str, request: str, file: bytes, label: NextFrame) -> Accepted:
        async with self.sessions.hold(track) as session:
            await session.push(file, label, request)
            return Accepted(edits=session.standing.plan.edits, frames=session.standing.kept.stop)

    @call
    async def follow(self, track: str, bookmark: Bookmark) -> TrackInfo:
        return await self.following.begin(track, bookmark)

    @call
    async def news(self, track: str, bookmark: Bookmark) -> News:
        return await self.following.news(track, bookmark)

    @call
    async def unfollow(self, follower: str) -> None:
        self.following.end(follower)

    async def _parse(self, file: bytes) -> ModuleFile:
        return await off_loop(ModuleFile.parse, file, (await self.worker()).model.backbone)

    async def _loaded(self) -> "Worker":
        return await asyncio.shield(asyncio.wrap_future(self.load()))

    def _load(self) -> "Worker":
        from evermask_worker.sam import checkpoint
        from evermask_worker.sam.runtimes import model_for
        from evermask_worker.worker import Worker

        settings = self.settings
        model = model_for(checkpoint.load(settings.checkpoint or checkpoint.download()), settings)
        worker = Worker(model, self.registry, self.scheduler, settings.cache_mb * limits.MIB, settings.batch_size)
        if not settings.lazy:
            model.warm_up()
        log.info("Ready on %s, with the backbone %s", model.device, model.backbone.id)
        return worker


async def _picture(given: bytes | Picture) -> Picture:
    return await off_loop(decode, given) if isinstance(given, bytes) else given
