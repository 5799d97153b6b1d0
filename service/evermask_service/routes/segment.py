"""POST /segment and POST /images."""

from typing import cast

from fastapi import APIRouter, Request

from evermask.schemas import ImageReply, ImageRequest, SegmentReply, SegmentRequest
from evermask_service import examples
from evermask_service.admission import while_connected
from evermask_service.answering import answer
from evermask_service.backend import Backend, TheBackend
from evermask_service.bodies import describe, read_body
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
        return await while_connected(request, answer(backend, body, file, timings))
