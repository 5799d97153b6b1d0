"""The tracks that this worker has open: creating, opening, running and closing them."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack, asynccontextmanager, closing
from datetime import UTC, datetime
from itertools import islice
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from evermask import limits
from evermask.errors import EvermaskError, InvalidInput, NotFound, StoreUnreachable, Unavailable
from evermask.tracking import Detach, Edit, TrackInfo, TrackOptions, TrackRequest
from evermask_registry.leases import Elsewhere, Lease
from evermask_registry.plan import Plan
from evermask_registry.snapshot import Snapshot
from evermask_registry.standing import Standing
from evermask_registry.store import Store
from evermask_registry.tracks import Header, Tracks
from evermask_registry.videos import Videos
from evermask_worker.modules.route import fixed_route
from evermask_worker.settings import WorkerSettings
from evermask_worker.upkeep import Rounds, kept, logged, waiting
from evermask_worker.video.engines import Engines
from evermask_worker.video.session import INTERRUPTIONS, Session, check_edit

if TYPE_CHECKING:
    from evermask_worker.video.runner import Runner
    from evermask_worker.worker import Worker

log = logging.getLogger("evermask")
AT_ONCE = 2
"""Detached tracks that a worker runs with no follower. The rest wait in the store, for any worker with a turn free."""
LEAVING = "This worker is stopping. Try again shortly."


class Sessions:
    def __init__(
        self, home: Store, holder: str, settings: WorkerSettings, worker: "Callable[[], Awaitable[Worker]]"
    ) -> None:
        self.tracks, self.videos, self.engines = Tracks(home), Videos(home), Engines(settings.video_models)
        self.holder, self.settings, self._worker = holder, settings, worker
        self.picking_up = Rounds("Looking for detached tracks", self._pick_up, settings.beat)
        self.open: dict[str, Session] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._doors: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._is_stopping = False

    async def create(self, id: str, request: TrackRequest, snapshot: Snapshot, *, detached: bool) -> TrackInfo:
        """After a refusal nothing of it is left."""
        self._check_room()
        fixed_route(snapshot, request.module)
        await asyncio.to_thread(self._create, id, request, detached)
        async with self.hold(id) as session:
            return session.info()

    @asynccontextmanager
    async def hold(self, id: str, *, retry: bool = True) -> AsyncIterator[Session]:
        """The track's session, opened from its checkpoint if need be. With `retry`, a failure is forgotten."""
        async with self.door(id):
            while id in self.open and (self.open[id].error or (retry and self.open[id].standing.failure)):
                self.open[id].stop(Elsewhere("The track is being opened again."))
                await asyncio.wait([self._tasks[id]])
            if id not in self.open:
                self._check_room()
                standing, lease = await waiting(self._take, id, retry)
                self.open[id] = Session(standing, self.tracks.due)
                self._tasks[id] = asyncio.create_task(self._serve(self.open[id], lease))
            session = self.open[id]
            session.holders += 1
        try:
            yield session
        finally:
            session.holders -= 1
            session.announce()

    def door(self, id: str) -> asyncio.Lock:
        """Whoever takes the track's lease holds this, because a lease does not keep its own holder out."""
        return self._doors.setdefault(id, asyncio.Lock())

    async def info(self, id: str) -> TrackInfo:
        if id in self.open:
            return self.open[id].info()
        return await asyncio.to_thread(self._stored_info, id)

    async def stop(self) -> None:
        """Each finishes its frame, and saves its checkpoint."""
        self._is_stopping = True
        while self._tasks:
            for session in self.open.values():
                session.stop(Elsewhere(LEAVING))
            await asyncio.wait(self._tasks.values())

    async def _pick_up(self) -> None:
        for id in await asyncio.to_thread(self.tracks.due.names, ""):
            if len(self._turns()) < AT_ONCE and id not in self.open:
                with logged(f"Resuming the track {id}"):
                    try:
                        async with self.hold(id, retry=False):
                            pass
                    except NotFound:
                        await asyncio.to_thread(self.tracks.due.delete, id)

    def _stored_info(self, id: str) -> TrackInfo:
        track = self.tracks.get(id)
        if (holder := track.holder()) not in (None, self.holder):
            raise Elsewhere("Another worker has the track, and is ahead of its checkpoint.", holder)
        return Standing.read(track).info()

    def _create(self, id: str, request: TrackRequest, detached: bool) -> None:
        if self.tracks.exists(id):
            return
        options = TrackOptions(**{name: getattr(request, name) for name in TrackOptions.model_fields})
        video = None if options.video is None else self.videos.get(options.video)
        header, plan = Header(options=options, video=video, created=datetime.now(UTC)), Plan(direction="both")
        if video is None and (request.prompts or detached):
            raise InvalidInput("Give a video's id. To track live, use the websocket: push a frame, then prompt on it.")
        if video and options.start >= video.frames:
            raise InvalidInput(f"start is {options.start}, but the video has {video.frames} frames.")
        if detached and not request.prompts:
            raise InvalidInput("Give prompts: at least one object, with points, a box or a mask.")
        if detached and len(self.tracks.due.names("")) >= limits.DUE_TRACKS:
            raise Unavailable(f"{limits.DUE_TRACKS:,} tracks are waiting. Try again when some have finished.")
        for prompt in request.prompts:
            check_edit(prompt, plan, header)
            plan.apply(prompt)
        edits: list[Edit] = [*request.prompts, *[Detach()] * detached]
        self.tracks.add(id, header, edits)

    def _check_room(self) -> None:
        if self._is_stopping:
            raise Elsewhere(LEAVING)
        if len(self.open) >= limits.SESSIONS:
            raise Unavailable(f"{limits.SESSIONS} tracks are open. Wait for one to finish, or delete one.")

    def _take(self, id: str, retry: bool) -> tuple[Standing, Lease]:
        lease = Lease.take(self.tracks.get(id).claims, self.holder, self.settings.lapse)
        try:
            track = self.tracks.get(id).under(lease)
            if retry:
                track.set_failure(None)
            if (standing := Standing.read(track)).plan.detached:
                self.tracks.due.create(id, b"")
            return standing, lease
        except EvermaskError:
            lease.release()
            raise

    async def _serve(self, session: Session, lease: Lease) -> None:
        id, standing = session.track.id, session.standing
        try:
            async with kept(lease, session.stop):
                try:
                    await self._run(session, lease)
                except INTERRUPTIONS as error:
                    session.stop(error)
                except Exception as error:
                    await self._fail(session, error)
                session.stop(Elsewhere("The track was closed."))
                async with session.writing:  # an edit that began before
                    if not (standing.is_due or isinstance(session.error, StoreUnreachable)):
                        with logged(f"Closing the track {id}"):
                            await asyncio.to_thread(self.tracks.due.guarded(lease.check).delete, id)
        finally:
            del self.open[id], self._tasks[id]

    async def _fail(self, session: Session, error: Exception) -> None:
        if not isinstance(error, EvermaskError):
            log.error("The track %s failed", session.track.id, exc_info=error)
            error = EvermaskError("Tracking failed. The server's log has the cause.")
        session.standing.failure = str(error)
        session.stop(error)
        with logged(f"Recording the failure of the track {session.track.id}"):
            await asyncio.to_thread(session.track.set_failure, str(error))
        self._announce_turns()

    async def _run(self, session: Session, lease: Lease) -> None:
        standing, runner, was_due = session.standing, None, False
        with ExitStack() as stack:
            while True:
                has_work = not (session.error or standing.failure) and standing.visit() is not None
                if was_due > (was_due := has_work and standing.plan.detached):
                    self._announce_turns()
                if has_work and (session.has_credit() or session in self._turns()):
                    if runner is None:
                        await asyncio.to_thread(lease.begin, f"edit {standing.plan.edits}, step {standing.sequence}")
                        runner = await self._runner(session, stack)
                    session.is_busy = True
                    await runner.step()
                    session.is_busy = False
                    session.announce()
                elif (session.holders or session.followers) and not (session.error or self._is_stopping):
                    await session.change()
                elif runner and runner.unsaved:
                    await runner.save()
                else:
                    return

    async def _runner(self, session: Session, stack: ExitStack) -> "Runner":
        worker = await session.unless_stopped(self._worker())
        engine = await session.unless_stopped(self.engines.get(session.track.header.options.engine, worker))
        from evermask_worker.video.runner import Runner

        runner = stack.enter_context(closing(Runner(session, worker, engine, self.videos)))
        await runner.load()
        return runner

    def _turns(self) -> list[Session]:
        return list(islice((one for one in self.open.values() if one.standing.is_due and not one.error), AT_ONCE))

    def _announce_turns(self) -> None:
        self.picking_up.wake()
        for session in self._turns():
            session.announce()
