"""What a track's followers are told. Each asks from its own bookmark, so any worker can answer the next time."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from evermask.errors import EvermaskError, InvalidInput
from evermask.tracking import Idle, TrackedFrame, TrackInfo
from evermask_registry.standing import PAGE_BYTES
from evermask_worker.video.session import INTERRUPTIONS, Session
from evermask_worker.video.sessions import Sessions

BATCH = 16
"""Frames in one answer."""


@dataclass(frozen=True)
class Bookmark:
    follower: str
    sent: int
    """The sequence number of the last frame that it was sent."""
    credit: int
    idle: str = ""
    """How the track stood when it was last told that all was done."""


@dataclass(frozen=True)
class News:
    bookmark: Bookmark
    frames: Sequence[TrackedFrame] = ()
    damage: str | None = None
    idle: Idle | None = None
    failure: EvermaskError | None = None


class Following:
    def __init__(self, sessions: Sessions) -> None:
        self.sessions, self.lapse = sessions, sessions.settings.lapse
        self._followers: dict[str, tuple[Session, asyncio.TimerHandle]] = {}

    async def begin(self, track: str, bookmark: Bookmark) -> TrackInfo:
        async with self.sessions.hold(track) as session:
            if bookmark.sent > (last := session.standing.sequence):
                raise InvalidInput(f"after is {bookmark.sent}, but the track's last sequence is {last}.")
            self._note(session, bookmark)
            return session.info()

    async def news(self, track: str, bookmark: Bookmark) -> News:
        """Waits a while for some. Masks are read back from the store, so a slow follower needs no buffer."""
        session, _ = self._followers.get(bookmark.follower, (None, None))
        if session is None or isinstance(session.error, INTERRUPTIONS):
            async with self.sessions.hold(track, retry=False) as session:
                self._note(session, bookmark)
                return News(bookmark)  # at once, so that the front learns which worker has the track
        self._note(session, bookmark)
        with suppress(TimeoutError):
            async with asyncio.timeout(min(self.lapse, self.sessions.settings.timeout or self.lapse) / 2):
                while not (_has_frames(session, bookmark) or _has_stopped(session) or _idle(session, bookmark)):
                    await session.change()
        return await _news(session, bookmark)

    def end(self, follower: str) -> None:
        if follower in self._followers:
            session, timer = self._followers.pop(follower)
            timer.cancel()
            session.followers.pop(follower)
            session.announce()

    def _note(self, session: Session, bookmark: Bookmark) -> None:
        """A follower that stops asking is forgotten: its front may be dead."""
        follower = bookmark.follower
        reach = max(session.followers.get(follower, 0), bookmark.sent + bookmark.credit)
        self.end(follower)
        self._followers[follower] = session, asyncio.get_running_loop().call_later(self.lapse, self.end, follower)
        session.followers[follower] = reach
        session.announce()


def _has_frames(session: Session, bookmark: Bookmark) -> bool:
    return bookmark.credit > 0 and bookmark.sent < session.standing.sequence


def _has_stopped(session: Session) -> bool:
    return bool(session.error or session.standing.failure)


def _idle(session: Session, bookmark: Bookmark) -> str | None:
    """How the track stands, if all is done and the follower has not been told so."""
    standing = session.standing
    now = f"{standing.plan.edits} {standing.kept.stop} {standing.sequence}"
    is_done = not (bookmark.sent < standing.sequence or session.is_busy or standing.left())
    return now if is_done and now != bookmark.idle else None


async def _news(session: Session, bookmark: Bookmark) -> News:
    """The frames that are stored go before any error."""
    standing = session.standing
    if isinstance(session.error, INTERRUPTIONS):
        return News(bookmark)
    if _has_frames(session, bookmark):
        return await _frames(session, bookmark)
    if _has_stopped(session):
        return News(bookmark, failure=session.error or EvermaskError(standing.failure))
    if now := _idle(session, bookmark):
        idle = Idle(edits=standing.plan.edits, frames=standing.kept.stop)
        return News(replace(bookmark, idle=now), damage=standing.damage if standing.sequence else None, idle=idle)
    return News(bookmark)


async def _frames(session: Session, bookmark: Bookmark) -> News:
    standing, frames, size = session.standing, list[TrackedFrame](), 0
    while _has_frames(session, bookmark) and len(frames) < BATCH and size < PAGE_BYTES:
        sequence = bookmark.sent + 1
        frame = await asyncio.to_thread(standing.announced, sequence)
        bookmark = replace(bookmark, sent=sequence, credit=bookmark.credit - bool(frame))
        if frame:
            left = standing.left() + standing.sequence - sequence
            frames.append(TrackedFrame(**dict(frame), sequence=sequence, left=left))
            size += sum(len(found.rle.counts) for found in frame.objects)
    return News(bookmark, frames)
