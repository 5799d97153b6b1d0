"""Dropping the working state of abandoned tracks, and what crashes left half uploaded."""

import asyncio
import secrets
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from evermask.errors import NotFound
from evermask_registry.leases import Lease
from evermask_registry.standing import Standing
from evermask_registry.store import Store
from evermask_registry.tracks import Track
from evermask_worker.upkeep import kept, logged
from evermask_worker.video.sessions import Sessions


async def expire_tracks(home: Store, sessions: Sessions, pause: float) -> None:
    """It reads every track, so only one of the home's workers does it in each `pause`."""
    await asyncio.to_thread(Lease.take, home.at("tidying"), secrets.token_hex(6), 0.9 * pause)
    for store in (sessions.videos, sessions.tracks):
        await asyncio.to_thread(store.tidy)
    for track in await asyncio.to_thread(sessions.tracks.all):
        with logged(f"Tidying the track {track.id}"), suppress(NotFound):
            await _look_after(track, sessions)


async def _look_after(track: Track, sessions: Sessions) -> None:
    standing, lifetime = await asyncio.to_thread(Standing.read, track), timedelta(hours=sessions.settings.session_hours)
    if standing.is_due:  # a home that was restored or upgraded has no such mark
        await asyncio.to_thread(sessions.tracks.due.create, track.id, b"")
    elif _is_abandoned(standing, lifetime):
        async with sessions.door(track.id):
            if track.id not in sessions.open:
                lease = await asyncio.to_thread(Lease.take, track.claims, sessions.holder, sessions.settings.lapse)
                async with kept(lease):
                    await asyncio.to_thread(_expire, track.under(lease), lifetime)


def _is_abandoned(standing: Standing, lifetime: timedelta) -> bool:
    saved = standing.checkpoint
    return not saved.expired and bool(saved.learners or standing.is_live) and saved.saved + lifetime < datetime.now(UTC)


def _expire(track: Track, lifetime: timedelta) -> None:
    """What the user made stays: prompts and masks, and a live frame whose prompt is not answered yet."""
    if _is_abandoned(standing := Standing.read(track), lifetime):
        frames = standing.kept
        first = min((mark.frame for mark in standing.plan.unsettled()), default=frames.stop)
        track.save(standing.checkpoint.but(expired=True, answered=frames.stop), None)
        track.drop_live_frames(range(frames.start, first if standing.is_live else 0))
