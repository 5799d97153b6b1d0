"""POST /cvat: CVAT's interactor."""

from typing import Annotated, Literal

import numpy as np
from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, Field

from evermask import limits, masks
from evermask.errors import InvalidInput
from evermask.schemas import AUTO, Mask, Point, Prompt
from evermask_service.admission import while_connected
from evermask_service.answering import answer_tool
from evermask_service.backend import TheBackend
from evermask_service.bodies import CheckedJson, from_base64
from evermask_worker.frames import inside
from evermask_worker.pixel_threads import off_loop

router = APIRouter(tags=["labelling tools"], route_class=CheckedJson)
Points = Annotated[list[Point], Field(max_length=limits.POINTS // 2)]


class CvatRequest(BaseModel):
    image: str = Field(description="Base64.")
    pos_points: Points = []
    neg_points: Points = []
    obj_bbox: list[Point] | None = Field(None, max_length=2, description="Two corners, or none.")

    def prompts(self, size: tuple[int, int]) -> list[Prompt]:
        points = [inside(point, size) for point in (*self.pos_points, *self.neg_points)]
        box = (*self.obj_bbox[0], *self.obj_bbox[-1]) if self.obj_bbox else None
        return [Prompt(points=points, labels=[1] * len(self.pos_points) + [0] * len(self.neg_points), box=box)]


class CvatShape(BaseModel):
    type: Literal["mask"] = "mask"
    points: list[int] = Field(description="Runs along the rows of the box, background first, and then its corners.")


class CvatShapes(BaseModel):
    shapes: list[CvatShape]


class CvatRows(BaseModel):
    mask: list[list[int]]


@router.post("/cvat")
async def cvat_interactor(
    request: Request,
    backend: TheBackend,
    body: CvatRequest,
    module: Annotated[str, Query(max_length=80)] = AUTO,
    rows: Annotated[bool, Query(description="Answer with rows of 0 and 1, which older releases read.")] = False,
) -> CvatShapes | CvatRows:
    """One object's mask, as CVAT reads it."""
    if not (body.pos_points or body.obj_bbox):
        raise InvalidInput("Give pos_points or obj_bbox.")
    with backend.requests.place():
        file = await off_loop(from_base64, body.image)
        reply = await while_connected(request, answer_tool(backend, file, module, body.prompts))
        return await off_loop(_rows if rows else _shapes, reply.masks[0])


def _rows(mask: Mask) -> CvatShapes | CvatRows:
    return CvatRows.model_construct(mask=mask.to_numpy().view(np.uint8).tolist())


def _shapes(mask: Mask) -> CvatShapes | CvatRows:
    if not mask.area:
        return CvatShapes(shapes=[])
    left, top, right, bottom = mask.box
    runs = masks.row_runs(mask.to_numpy()[top:bottom, left:right]).tolist()
    return CvatShapes(shapes=[CvatShape(points=[*runs, left, top, right - 1, bottom - 1])])
