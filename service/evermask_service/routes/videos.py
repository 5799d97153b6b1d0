"""/videos."""

from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated

import anyio
from fastapi import APIRouter, Query, Request
from starlette.datastructures import UploadFile

from evermask import limits
from evermask.errors import InvalidInput, NotFound
from evermask.tracking import MaskPage, VideoInfo, VideoList
from evermask_registry.ids import new_id
from evermask_registry.videos import Videos
from evermask_service.backend import TheBackend
from evermask_service.routes.tracks import First, Stop, track_masks

router = APIRouter(tags=["video"])
FILE = {"type": "string", "format": "binary"}
BODY = {
    "application/octet-stream": {"schema": FILE},
    "multipart/form-data": {"schema": {"type": "object", "properties": {"file": FILE}, "required": ["file"]}},
}


@router.post("/videos", status_code=201, openapi_extra={"requestBody": {"required": True, "content": BODY}})
async def upload_video(
    backend: TheBackend, request: Request, name: Annotated[str, Query(max_length=255)] = ""
) -> VideoInfo:
    """Store a video file, or a zip of frames. As the whole body it streams to the store; in a form it is copied."""
    videos = backend.videos
    if not request.headers.get("content-type", "").lower().startswith("multipart/"):
        return await anyio.to_thread.run_sync(_store, videos, name, _from_loop(request.stream()))
    async with request.form(max_files=1, max_fields=1) as form:
        parts = [part for _, part in form.multi_items()]
        if len(parts) != 1 or not isinstance(upload := parts[0], UploadFile):
            raise InvalidInput("Send the video as the form's only part: with curl, -F file=@FILE.")
        chunks = iter(lambda: upload.file.read(limits.MIB), b"")
        return await anyio.to_thread.run_sync(_store, videos, name or (upload.filename or "")[:255], chunks)


@router.get("/videos")
def list_videos(backend: TheBackend) -> VideoList:
    videos = []
    for id in backend.videos.ids():
        with suppress(NotFound):  # deleted meanwhile
            videos.append(backend.videos.get(id))
    return VideoList(videos=videos)


@router.get("/videos/{id}")
def get_video(backend: TheBackend, id: str) -> VideoInfo:
    return backend.videos.get(id)


@router.get("/videos/{id}/masks")
def video_masks(backend: TheBackend, id: str, start: First = 0, stop: Stop = None) -> MaskPage:
    """The stored masks of the video's latest track."""
    backend.videos.get(id)
    if tracks := backend.tracks.of(id):
        return track_masks(backend, tracks[-1].id, start, stop)
    raise NotFound(f"The video {id} has not been tracked. Start with POST /tracks, or the websocket /track.")


@router.delete("/videos/{id}", status_code=204)
def delete_video(backend: TheBackend, id: str) -> None:
    """Delete a video and its tracks, with their prompts, masks and checkpoints."""
    backend.videos.get(id)
    for track in backend.tracks.of(id):
        with suppress(NotFound):
            backend.tracks.delete(track.id)
    backend.viewer.close(id)
    backend.videos.delete(id)


def _store(videos: Videos, name: str, chunks: Iterator[bytes]) -> VideoInfo:
    """After a refusal nothing of it is left."""
    from evermask_worker.video.footage import survey

    id = new_id()
    try:
        videos.store.stream(videos.file_key(id), chunks)
        with videos.open(id) as file:
            found = survey(file)
        (width, height), frames = found.size, len(found.contents.names or found.contents.timestamps)
        video = VideoInfo(
            id=id, name=name, created=datetime.now(UTC), width=width, height=height, frames=frames, damage=found.damage
        )
        videos.add(video, found.contents)
    except Exception:
        videos.delete(id)
        raise
    return video


def _from_loop(chunks: AsyncIterator[bytes]) -> Iterator[bytes]:
    async def one() -> bytes | None:
        return await anext(chunks, None)

    while (chunk := anyio.from_thread.run(one)) is not None:
        yield chunk
