"""POST /segment and POST /images."""

from contextlib import nullcontext
from typing import Any

from fastapi import APIRouter, Request

from evermask import limits
from evermask.errors import ImageNotHeld
from evermask.pictures import picture_id
from evermask.schemas import NONE, ImageReply, ImageRequest, SegmentReply, SegmentRequest
from evermask_service import examples
from evermask_service.admission import while_connected
from evermask_service.backend import Backend, TheBackend
from evermask_service.bodies import describe, read_body
from evermask_service.rendering import render
from evermask_worker.picture import decode
from evermask_worker.prompts import sam_prompts
from evermask_worker.timings import Timings

router = APIRouter(tags=["pictures"])


@router.post(
    "/segment",
    openapi_extra=describe(SegmentRequest, examples.SEGMENT_REQUEST),
    responses=examples.reply(examples.SEGMENT_REPLY),
)
async def segment(request: Request, backend: TheBackend) -> SegmentReply:
    """Masks for points, a box or an earlier mask, from the module that suits the picture."""
    return SegmentReply(**await _answer(request, SegmentRequest, backend))


@router.post(
    "/images",
    openapi_extra=describe(ImageRequest, examples.IMAGE_REQUEST),
    responses=examples.reply(examples.IMAGE_REPLY),
)
async def encode_image(request: Request, backend: TheBackend) -> ImageReply:
    """Encode and route a picture before its first click."""
    return ImageReply(**await _answer(request, ImageRequest, backend))


async def _answer(request: Request, model: type[ImageRequest], backend: Backend) -> dict[str, Any]:
    timings = Timings()
    with backend.requests.place():
        body, file = await read_body(request, model)
        with backend.files.place(len(file or b"") // limits.MIB):
            reply = await while_connected(request, _reply(body, file, backend, timings))
    milliseconds, metrics = timings.milliseconds(), backend.metrics
    for stage, took in milliseconds.items():
        metrics.stages.labels(stage).observe(took / 1000)
    metrics.routes.labels(reply["module"].name if reply["module"] else NONE, reply["routing"].reason).inc()
    return reply | {"timings_ms": milliseconds}


async def _reply(body: ImageRequest, file: bytes | None, backend: Backend, timings: Timings) -> dict[str, Any]:
    worker = await backend.worker()
    image_id = body.image_id or "" if file is None else await backend.off_loop(picture_id, file)
    held = worker.held(image_id)
    if held is None and file is None:
        raise ImageNotHeld("The server does not hold this image_id, or no longer does. Send the image again.")
    with nullcontext() if held else backend.new_pictures.place():
        backend.metrics.pictures.labels("hit" if held else "miss").inc()
        with timings.stage("input"):
            picture = await backend.off_loop(decode, file) if held is None else held
            size = picture.size
            prompts = await backend.off_loop(sam_prompts, body, size) if isinstance(body, SegmentRequest) else []
        route, results = await worker.segment(image_id, picture, body.module, prompts, timings)
    reply = {"image_id": image_id, "width": size[0], "height": size[1], "module": route.ref, "routing": route.routing}
    if isinstance(body, SegmentRequest):
        with timings.stage("masks"):
            reply["masks"] = await backend.off_loop(render, results, body, size)
    return reply
