"""/tracks."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse

from evermask.errors import EvermaskError
from evermask.tracking import Edit, EditList, MaskPage, TrackInfo, TrackList, TrackRequest
from evermask_registry.ids import new_id
from evermask_registry.standing import Standing
from evermask_service.backend import TheBackend
from evermask_service.bodies import CheckedJson
from evermask_service.exports import zipped_pngs
from evermask_worker.station import Station

router = APIRouter(tags=["video"], route_class=CheckedJson)
First = Annotated[int, Query(ge=0, description="The first frame.")]
Stop = Annotated[int | None, Query(ge=0, description="The first frame that is left out.")]


@router.post("/tracks", status_code=202)
async def start_track(backend: TheBackend, request: TrackRequest) -> TrackInfo:
    """Track an uploaded video, detached: it goes on with nobody connected, and through a restart."""
    return await backend.ask(id := new_id(), Station.create_track, id, request, True)


@router.get("/tracks")
async def list_tracks(backend: TheBackend) -> TrackList:
    tracks = []
    for track in await asyncio.to_thread(backend.tracks.all):
        try:
            tracks.append(await get_track(backend, track.id))
        except EvermaskError:
            if await asyncio.to_thread(backend.tracks.exists, track.id):  # and was not deleted meanwhile
                raise
    return TrackList(tracks=tracks)


@router.get("/tracks/{id}")
async def get_track(backend: TheBackend, id: str) -> TrackInfo:
    track = await asyncio.to_thread(backend.tracks.get, id)
    if backend.workers.has(await asyncio.to_thread(track.holder)):  # it is ahead of the checkpoint
        return await backend.ask(id, Station.track_info, id)
    return await asyncio.to_thread(lambda: Standing.read(track).info())


@router.get("/tracks/{id}/masks")
def track_masks(backend: TheBackend, id: str, start: First = 0, stop: Stop = None) -> MaskPage:
    """Stored masks, a page at a time."""
    return Standing.read(backend.tracks.get(id)).page(start, stop)


@router.get("/tracks/{id}/masks.zip", response_class=Response, responses={200: {"content": {"application/zip": {}}}})
def download_masks(backend: TheBackend, id: str) -> Response:
    """A DAVIS palette PNG for each frame that is tracked."""
    return StreamingResponse(zipped_pngs(Standing.read(backend.tracks.get(id)).frames()), media_type="application/zip")


@router.get("/tracks/{id}/edits")
def list_edits(backend: TheBackend, id: str) -> EditList:
    """Every prompt and correction that the track has had."""
    return EditList(edits=list(backend.tracks.get(id).edits()))


@router.post("/tracks/{id}/edits")
async def edit_track(backend: TheBackend, id: str, edit: Edit) -> TrackInfo:
    """Add, correct, end or remove an object, or stop or start detached tracking."""
    return await backend.ask(id, Station.edit_track, id, new_id(), edit)


@router.delete("/tracks/{id}", status_code=204)
def delete_track(backend: TheBackend, id: str) -> None:
    """Stop a track, and delete its prompts, masks and checkpoints."""
    backend.tracks.delete(id)
