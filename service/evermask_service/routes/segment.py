"""POST /segment and POST /images."""

from contextlib import suppress
from typing import cast

from fastapi import APIRouter, Request

from evermask import limits
from evermask.errors import ImageNotHeld
from evermask.pictures import picture_id
from evermask.schemas import NONE, ImageReply, ImageRequest, SegmentReply, SegmentRequest
from evermask_service import examples
from evermask_service.admission import while_connected
from evermask_service.backend import Backend, TheBackend
from evermask_service.bodies import describe, read_body
from evermask_worker.pixel_threads import off_loop
from evermask_worker.station import NOT_HELD, Station
from evermask_worker.timings import Timings

router = APIRouter(tags=["pictures"])


@router.post(
    "/segment",
    openapi_extra=describe(SegmentRequest, examples.SEGMENT_REQUEST),
    responses=examples.reply(examples.SEGMENT_REPLY),
)
async def segment(request: Request, backend: TheBackend) -> SegmentReply:
    """Masks for points, a box or an earlier mask, from the module that suits the picture."""
    return cast(SegmentReply, await _answer(request, SegmentRequest, backend))


@router.post(
    "/images",
    openapi_extra=describe(ImageRequest, examples.IMAGE_REQUEST),
    responses=examples.reply(examples.IMAGE_REPLY),
)
async def encode_image(request: Request, backend: TheBackend) -> ImageReply:
    """Encode and route a picture before its first click."""
    return await _answer(request, ImageRequest, backend)


async def _answer(request: Request, model: type[ImageRequest], backend: Backend) -> ImageReply:
    timings = Timings()
    with backend.requests.place():
        body, file = await read_body(request, model)
        with backend.files.place(len(file or b"") // limits.MIB):
            reply = await while_connected(request, _reply(body, file, backend, timings))
    timings.add(reply.timings_ms)
    reply.timings_ms, metrics = timings.milliseconds(), backend.metrics
    for stage, took in reply.timings_ms.items():
        metrics.stages.labels(stage).observe(took / 1000)
    metrics.routes.labels(reply.module.name if reply.module else NONE, reply.routing.reason).inc()
    return reply


async def _reply(body: ImageRequest, file: bytes | None, backend: Backend, timings: Timings) -> ImageReply:
    body.image_id = image_id = body.image_id or "" if file is None else await off_loop(picture_id, file)
    if await backend.workers.may_hold(image_id):
        with suppress(ImageNotHeld):
            reply = await backend.ask(image_id, Station.segment, body, None)
            backend.metrics.pictures.labels("hit").inc()
            return reply
    if file is None:
        raise ImageNotHeld(NOT_HELD)
    with backend.new_pictures.place():
        backend.metrics.pictures.labels("miss").inc()
        with timings.stage("input"):
            picture = await backend.workers.portable(file)
        return await backend.ask(image_id, Station.segment, body, picture)
