"""/tracks."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query

from evermask.errors import EvermaskError
from evermask.tracking import Edit, EditList, MaskPage, TrackInfo, TrackList, TrackRequest
from evermask_service.backend import TheBackend
from evermask_service.bodies import CheckedJson

router = APIRouter(tags=["video"], route_class=CheckedJson)
First = Annotated[int, Query(ge=0, description="The first frame.")]
Stop = Annotated[int | None, Query(ge=0, description="The first frame that is left out.")]


@router.post("/tracks", status_code=202)
async def start_track(backend: TheBackend, request: TrackRequest) -> TrackInfo:
    """Track an uploaded video, detached: it goes on with nobody connected, and through a restart."""
    async with backend.sessions.hold(await backend.sessions.create(request, detached=True)) as session:
        return session.standing.info()


@router.get("/tracks")
async def list_tracks(backend: TheBackend) -> TrackList:
    tracks = []
    for track in await asyncio.to_thread(backend.sessions.tracks.all):
        try:
            tracks.append(await backend.sessions.info(track.id))
        except EvermaskError:
            if track.store.exists(f"{track.id}/track.json"):  # and was not deleted meanwhile
                raise
    return TrackList(tracks=tracks)


@router.get("/tracks/{id}")
async def get_track(backend: TheBackend, id: str) -> TrackInfo:
    return await backend.sessions.info(id)


@router.get("/tracks/{id}/masks")
async def track_masks(backend: TheBackend, id: str, start: First = 0, stop: Stop = None) -> MaskPage:
    """Stored masks, a page at a time."""
    return await asyncio.to_thread((await backend.sessions.standing(id)).page, start, stop)


@router.get("/tracks/{id}/edits")
def list_edits(backend: TheBackend, id: str) -> EditList:
    """Every prompt and correction that the track has had."""
    return EditList(edits=list(backend.sessions.tracks.get(id).edits()))


@router.post("/tracks/{id}/edits")
async def edit_track(backend: TheBackend, id: str, edit: Edit) -> TrackInfo:
    """Add, correct, end or remove an object, or stop or start detached tracking."""
    async with backend.sessions.hold(id) as session:
        await session.edit(edit)
        return await backend.sessions.info(id)


@router.delete("/tracks/{id}", status_code=204)
async def delete_track(backend: TheBackend, id: str) -> None:
    """Stop a track, and delete its prompts, masks and checkpoints."""
    await backend.sessions.delete(id)
