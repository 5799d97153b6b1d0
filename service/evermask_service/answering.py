"""A request about a picture, from its fields to a worker's reply. Every interface goes through here."""

from collections.abc import Callable
from contextlib import suppress
from typing import cast

from evermask import limits
from evermask.errors import ImageNotHeld
from evermask.pictures import picture_id
from evermask.schemas import NONE, ImageReply, ImageRequest, Prompt, SegmentReply, SegmentRequest
from evermask_service.backend import Backend
from evermask_worker.pixel_threads import off_loop
from evermask_worker.station import NOT_HELD, Station
from evermask_worker.timings import Timings


async def answer(backend: Backend, body: ImageRequest, file: bytes | None, timings: Timings) -> ImageReply:
    with backend.files.place(len(file or b"") // limits.MIB):
        reply = await _reply(backend, body, file, timings)
    timings.add(reply.timings_ms)
    reply.timings_ms, metrics = timings.milliseconds(), backend.metrics
    for stage, took in reply.timings_ms.items():
        metrics.stages.labels(stage).observe(took / 1000)
    metrics.routes.labels(reply.module.name if reply.module else NONE, reply.routing.reason).inc()
    return reply


async def answer_tool(
    backend: Backend, file: bytes, module: str, prompts: Callable[[tuple[int, int]], list[Prompt]]
) -> SegmentReply:
    """For a labelling tool, whose `prompts` depend on the picture's size."""
    with backend.files.place(len(file) // limits.MIB):
        seen = await _reply(backend, ImageRequest(image_id="", module=module), file, timings := Timings())
    body = SegmentRequest(image_id="", module=module, objects=prompts((seen.width, seen.height)))
    return cast(SegmentReply, await answer(backend, body, file, timings))


async def _reply(backend: Backend, body: ImageRequest, file: bytes | None, timings: Timings) -> ImageReply:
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
