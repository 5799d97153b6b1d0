"""The tracks that this process has open: starting, resuming, deleting and expiring them."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from evermask import limits
from evermask.errors import Conflict, EvermaskError, InvalidInput, NotFound, Unavailable
from evermask.tracking import Detach, Edit, TrackInfo, TrackOptions, TrackRequest
from evermask_registry.plan import Plan
from evermask_registry.standing import Standing
from evermask_registry.tracks import Header, Track, Tracks
from evermask_registry.videos import Videos
from evermask_worker.video.engines import Engines
from evermask_worker.video.session import Session, check_edit

if TYPE_CHECKING:
    from evermask_worker.video.runner import Runner
    from evermask_worker.worker import Worker

log = logging.getLogger("evermask")
RETRY_SECONDS = 10
AT_ONCE = 2
"""Detached tracks that run with no follower. The rest wait their turn, and hold no learners meanwhile."""


class Sessions:
    def __init__(self, home: Path, worker: "Callable[[], Awaitable[Worker]]", video_models: Path | None) -> None:
        self.tracks, self.videos, self._worker = Tracks(home), Videos(home), worker
        self.engines = Engines(video_models)
        self.connections = 0
        self._open: dict[str, Session] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._opening = asyncio.Lock()

    async def create(self, request: TrackRequest, *, detached: bool = False) -> str:
        """After a refusal nothing of it is left."""
        worker = await self._worker()
        from evermask_worker.modules.router import fixed_route  # only now: the loading thread was importing torch

        self._check_room()
        fixed_route(worker.registry.latest(), request.module)
        return (await asyncio.to_thread(self._create, request, detached)).id

    @asynccontextmanager
    async def hold(self, id: str) -> AsyncIterator[Session]:
        """The track's session, opened from its checkpoint if need be. One that failed is tried again."""
        async with self._opening:
            if id in self._open and self._open[id].error:
                await asyncio.wait([self._tasks[id]])
            if id not in self._open:
                self._check_room()
                standing, lock = await asyncio.to_thread(self._take, id)
                self._open[id] = Session(standing)
                self._tasks[id] = asyncio.create_task(self._serve(self._open[id], lock))
            session = self._open[id]
            session.holders += 1
        try:
            yield session
        finally:
            session.holders -= 1
            session.announce()

    async def standing(self, id: str) -> Standing:
        if id in self._open:
            return self._open[id].standing
        return await asyncio.to_thread(lambda: Standing.read(self.tracks.get(id)))

    async def info(self, id: str) -> TrackInfo:
        return (await self.standing(id)).info(followed=id in self._open and bool(self._open[id].followers))

    async def delete(self, id: str) -> None:
        async with self._opening:
            if id in self._open:
                self._open[id].is_deleted = True
                self._open[id].stop(NotFound(f"The track {id} was deleted."))
                await asyncio.wait([self._tasks[id]])
            with await asyncio.to_thread(self._lock, await asyncio.to_thread(self.tracks.get, id)):
                await asyncio.to_thread(self.tracks.forget, id)
        await asyncio.to_thread(self.tracks.store.delete, id)

    async def delete_video(self, id: str) -> None:
        await asyncio.to_thread(self.videos.get, id)
        for track in await asyncio.to_thread(self.tracks.of, id):
            with suppress(NotFound):
                await self.delete(track.id)
        await asyncio.to_thread(self.videos.delete, id)

    def look_after(self, lifetime: timedelta) -> None:
        """From now on, resume detached tracks that nobody runs, and expire those abandoned for `lifetime`."""

        async def rounds() -> None:
            while True:
                pause = min(3600, lifetime.total_seconds() / 2)
                with _logged("Tidying the videos and tracks"):
                    for store in (self.videos, self.tracks):
                        await asyncio.to_thread(store.tidy)
                    for track in await asyncio.to_thread(self.tracks.all):
                        with _logged(f"Looking after the track {track.id}"), suppress(NotFound):
                            try:
                                await self._look_after(track, lifetime)
                            except (Conflict, Unavailable):  # its process may be about to exit
                                pause = min(pause, RETRY_SECONDS)
                await asyncio.sleep(pause)

        self._rounds = asyncio.create_task(rounds())

    async def _look_after(self, track: Track, lifetime: timedelta) -> None:
        standing = await self.standing(track.id)
        if standing.plan.detached and standing.left() and not standing.failure:
            async with self.hold(track.id):
                return
        if not standing.checkpoint.expired and (standing.checkpoint.learners or standing.is_live):
            async with self._opening:
                if track.id not in self._open:
                    await asyncio.to_thread(self._expire, track, lifetime)

    def _expire(self, track: Track, lifetime: timedelta) -> None:
        """What the user made stays: prompts and masks, and a live frame whose prompt is not answered yet."""
        with self._lock(track):
            standing = Standing.read(track)
            if standing.checkpoint.saved + lifetime < datetime.now(UTC):
                kept = standing.kept
                first = min((mark.frame for mark in standing.plan.unsettled()), default=kept.stop)
                track.save(standing.checkpoint.but(expired=True, answered=kept.stop), None)
                track.drop_live_frames(range(kept.start, first if standing.is_live else 0))

    def _create(self, request: TrackRequest, detached: bool) -> Track:
        options = TrackOptions(**{name: getattr(request, name) for name in TrackOptions.model_fields})
        video = None if options.video is None else self.videos.get(options.video)
        header, plan = Header(options=options, video=video, created=datetime.now(UTC)), Plan(direction="both")
        if video is None and (request.prompts or detached):
            raise InvalidInput("Give a video's id. To track live, use the websocket: push a frame, then prompt on it.")
        if video and options.start >= video.frames:
            raise InvalidInput(f"start is {options.start}, but the video has {video.frames} frames.")
        if detached and not request.prompts:
            raise InvalidInput("Give prompts: at least one object, with points, a box or a mask.")
        for prompt in request.prompts:
            check_edit(prompt, plan, header)
            plan.apply(prompt)
        edits: list[Edit] = [*request.prompts, *[Detach()] * detached]
        return self.tracks.add(header, edits)

    def _check_room(self) -> None:
        if len(self._open) >= limits.SESSIONS:
            raise Unavailable(f"{limits.SESSIONS} tracks are open. Wait for one to finish, or delete one.")

    def _lock(self, track: Track) -> ExitStack:
        """The system frees it if this process dies."""
        stack = ExitStack()
        try:
            stack.enter_context(FileLock(track.store.root / track.id / ".lock", timeout=0, thread_local=False))
        except Timeout:
            raise Conflict(f"Another process on this home has the track {track.id} open. Use its URL.") from None
        return stack

    def _take(self, id: str) -> tuple[Standing, ExitStack]:
        track = self.tracks.get(id)
        with self._lock(track) as lock:
            track.set_failure(None)
            return Standing.read(track), lock.pop_all()

    async def _serve(self, session: Session, lock: ExitStack) -> None:
        id = session.track.id
        with lock:
            try:
                await self._run(session)
            except Exception as error:
                if not isinstance(error, EvermaskError):
                    log.exception("The track %s failed", id)
                    error = EvermaskError("Tracking failed. The server's log has the cause.")
                session.standing.failure = str(error)
                session.stop(error)
                with _logged(f"Recording the failure of the track {id}"):
                    await asyncio.to_thread(session.track.set_failure, str(error))
            finally:
                if session.error:
                    async with session.writing:  # an edit that began before the error
                        pass
                del self._open[id], self._tasks[id]
                self._announce_turns()

    async def _run(self, session: Session) -> None:
        standing, runner, was_due = session.standing, None, False
        with ExitStack() as stack:
            while not session.error:
                has_work = standing.visit() is not None
                if was_due > (was_due := has_work and standing.plan.detached):
                    self._announce_turns()
                if has_work and (session.has_credit() or session in self._turns()):
                    runner = runner or await self._runner(session, stack)
                    session.is_busy = True
                    await runner.step()
                    session.is_busy = False
                    session.announce()
                elif session.holders or (has_work and standing.plan.detached):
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
        waiting = (s for s in self._open.values() if s.standing.plan.detached and s.standing.left())
        return list(islice(waiting, AT_ONCE))

    def _announce_turns(self) -> None:
        for session in self._turns():
            session.announce()


@contextmanager
def _logged(doing: str) -> Iterator[None]:
    try:
        yield
    except Exception:
        log.exception("%s failed", doing)
