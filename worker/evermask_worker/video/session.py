"""An open track: it takes edits and live frames, and says when the tracker should run. It holds no tensors."""

import asyncio
from collections.abc import Awaitable, Coroutine
from datetime import UTC, datetime
from typing import TypeVar

from evermask import limits, masks
from evermask.errors import EvermaskError, InvalidInput, StoreUnreachable, TooLarge
from evermask.tracking import Detach, Edit, End, NextFrame, TrackInfo, TrackPrompt
from evermask_registry.leases import Elsewhere
from evermask_registry.plan import ENDLESS, Plan
from evermask_registry.standing import Standing
from evermask_registry.store import Store
from evermask_registry.tracks import Header, Pushed
from evermask_worker.picture import displayed
from evermask_worker.prompts import check_mask_size, sam_prompt
from evermask_worker.racing import unless

Loaded = TypeVar("Loaded")
INTERRUPTIONS = Elsewhere, StoreUnreachable
"""They close a session, but are no failure of its track."""


class Session:
    """For use from one event loop."""

    def __init__(self, standing: Standing, due: Store) -> None:
        self.standing, self.track, self._due = standing, standing.track, due
        self.followers: dict[str, int] = {}
        """The sequence number up to which each one has given credit."""
        self.holders = 0
        self.is_busy = False
        self.error: EvermaskError | None = None
        """Why it has stopped."""
        self.writing = asyncio.Lock()
        self.needed = self.oldest_wanted()
        """The first live frame that a restart from the last checkpoint could ask for."""
        self._changed, self._stopped = asyncio.Event(), asyncio.Event()

    def announce(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    async def change(self) -> None:
        await self._changed.wait()

    def stop(self, error: EvermaskError) -> None:
        self.error = self.error or error
        self._stopped.set()
        self.announce()

    async def unless_stopped(self, loading: Awaitable[Loaded]) -> Loaded:
        """A download may take minutes, and closing the session must not wait for it."""
        loaded = await unless(self._stopped.wait(), loading)
        self._check_open()
        assert loaded
        return loaded

    def info(self) -> TrackInfo:
        return self.standing.info(followed=bool(self.followers))

    def has_credit(self) -> bool:
        return any(reach > self.standing.sequence for reach in self.followers.values())

    def oldest_wanted(self) -> int:
        standing = self.standing
        frames = [mark.frame for mark in standing.plan.unsettled()]
        if not self.track.header.options.newest:
            frames += [standing.answered, *(leg.frames[0] for leg in standing.plan.legs(standing.grid))]
        return min(frames, default=ENDLESS.stop)

    async def edit(self, edit: Edit, request: str) -> None:
        """Like `push`, it runs to its end even if its caller leaves, so that the store and the plan agree."""
        await self._whole(self._edit(edit, request))

    async def push(self, file: bytes, label: NextFrame, request: str) -> None:
        await self._whole(self._push(file, label, request))

    async def _whole(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        try:
            await asyncio.shield(task)
        finally:
            [outcome] = await asyncio.gather(task, return_exceptions=True)
            if isinstance(outcome, INTERRUPTIONS):  # only the store knows whether it was written
                self.stop(outcome)

    async def _edit(self, edit: Edit, request: str) -> None:
        standing, header = self.standing, self.track.header
        async with self.writing:
            self._check_open()
            if await asyncio.to_thread(self.track.edit_request, standing.plan.edits) == request:
                return
            if header.video:
                await asyncio.to_thread(check_edit, edit, standing.plan, header)
            else:
                await asyncio.to_thread(self._check_live_edit, edit)
            if isinstance(edit, Detach) and edit.detached:
                await asyncio.to_thread(self._due.create, self.track.id, b"")
            await asyncio.to_thread(self.track.add_edit, standing.plan.edits + 1, edit, request)
            standing.plan.apply(edit)
            self.needed = min(self.needed, self.oldest_wanted())
        self.announce()

    async def _push(self, file: bytes, label: NextFrame, request: str) -> None:
        standing = self.standing
        if not standing.is_live:
            raise InvalidInput("This track is of an uploaded video. To push frames, start one without a video.")
        async with self.writing:
            self._check_open()
            kept = standing.kept
            last = await asyncio.to_thread(self.track.arrival, kept[-1]) if kept else None
            if last and last.request == request:
                return
            if label.frame is not None and label.frame != kept.stop:
                if label.frame < kept.stop:
                    return
                raise InvalidInput(f"The next frame is {kept.stop}, not {label.frame}. Send frames in order.")
            if kept.stop - self.oldest_wanted() >= limits.LIVE_BACKLOG:
                raise TooLarge(
                    f"{limits.LIVE_BACKLOG} frames are waiting. Read the replies and give credit, or ask for newest."
                )
            await asyncio.to_thread(self._store, file, label, request, last.size if last else None)
            first = max(kept.start, min(self.needed, kept.stop + 1 - limits.LIVE_KEPT))
            standing.kept = range(first, kept.stop + 1)
            self.announce()
            await asyncio.to_thread(self.track.drop_live_frames, range(kept.start, first))

    def _store(self, file: bytes, label: NextFrame, request: str, usual: tuple[int, int] | None) -> None:
        size = displayed(file, limits.VIDEO_PIXELS)[1]
        if usual and size != usual:
            raise InvalidInput(f"The frame is {size[0]}×{size[1]}, but the earlier ones are {usual[0]}×{usual[1]}.")
        elapsed = (datetime.now(UTC) - self.track.header.created).total_seconds()
        arrival = Pushed(timestamp=elapsed if label.timestamp is None else label.timestamp, size=size, request=request)
        self.track.save_live_frame(self.standing.kept.stop, file, arrival)

    def _check_live_edit(self, edit: Edit) -> None:
        plan, kept = self.standing.plan, self.standing.kept
        plan.check(edit)
        if isinstance(edit, TrackPrompt):
            if edit.frame >= kept.stop:
                raise InvalidInput(f"Frame {edit.frame} has not been pushed. Push a frame, and then prompt on it.")
            if edit.frame < kept.start:
                raise InvalidInput(f"Frame {edit.frame} is no longer kept. Prompt on one from {kept.start} on.")
            _check_prompt(edit, plan, self.track.arrival(edit.frame).size)

    def _check_open(self) -> None:
        if self.error:
            raise self.error


def check_edit(edit: Edit, plan: Plan, header: Header) -> None:
    """For a track of an uploaded video."""
    video, options = header.video, header.options
    assert video
    plan.check(edit)
    frames = range(video.frames)[options.start : options.stop]
    if isinstance(edit, TrackPrompt | End) and edit.frame not in frames:
        cause = f" {video.damage}" if video.damage else ""
        raise InvalidInput(f"Frame {edit.frame} is not among the track's frames, {frames[0]} to {frames[-1]}.{cause}")
    if isinstance(edit, TrackPrompt):
        _check_prompt(edit, plan, (video.width, video.height))


def _check_prompt(prompt: TrackPrompt, plan: Plan, size: tuple[int, int]) -> None:
    if prompt.exact_mask is None:
        if not (prompt.box or prompt.mask or any(prompt.labels or [1])):
            raise InvalidInput("Negative points alone mark nothing. Send them with the frame's mask, a box or a point.")
        sam_prompt(prompt, size)
        return
    check_mask_size(prompt.exact_mask, size)
    if not masks.checked_rle(prompt.exact_mask.counts, size[::-1]) and prompt.object not in plan.objects:
        raise InvalidInput(f"The mask of object {prompt.object} is empty. Start it on a frame that shows it.")
