"""/label-studio, and /label-studio/modules/NAME for a project that is tied to one module."""

from statistics import fmean
from typing import Any

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from evermask import limits
from evermask.errors import InvalidInput
from evermask.schemas import AUTO, Health, Prompt
from evermask_service.admission import while_connected
from evermask_service.answering import answer_tool
from evermask_service.backend import TheBackend
from evermask_service.bodies import CheckedJson
from evermask_service.label_studio.regions import Canvas, SmartRegion, objects
from evermask_worker.modules.route import fixed_route
from evermask_worker.pixel_threads import off_loop

calls = APIRouter(tags=["labelling tools"], route_class=CheckedJson)
VERSION = "evermask"


class StudioTask(BaseModel):
    id: int = 0
    data: dict[str, Any]


class StudioContext(BaseModel):
    result: list[SmartRegion] = Field([], max_length=limits.POINTS)


class StudioParams(BaseModel):
    context: StudioContext | None = None


class StudioRequest(BaseModel):
    tasks: list[StudioTask]
    label_config: str = Field(max_length=limits.MIB)
    params: StudioParams = StudioParams()


class StudioVersion(BaseModel):
    model_version: str = VERSION


class StudioPrediction(StudioVersion):
    score: float = 0
    result: list[dict[str, Any]] = []


class StudioReply(BaseModel):
    results: list[StudioPrediction]


@calls.get("/health")
async def label_studio_health() -> Health:
    return Health()


@calls.post("/setup")
async def label_studio_setup(request: Request, backend: TheBackend) -> StudioVersion:
    """Fails if the module in the path is not there. The host name and token in the body are never used."""
    fixed_route(await backend.registry.current(), request.path_params.get("module", AUTO))
    return StudioVersion()


@calls.post("/predict")
async def label_studio_predict(request: Request, backend: TheBackend, body: StudioRequest) -> StudioReply:
    """Brush regions for smart points and boxes. Without any, as for batch predictions, each result is empty."""
    regions = [region for region in (body.params.context or StudioContext()).result if region.is_prompt]
    if not any(region.is_positive for region in regions):
        return StudioReply(results=[StudioPrediction()] * len(body.tasks))
    if len(body.tasks) != 1:
        raise InvalidInput("Clicks are for one task at a time.")
    [task], name, index = body.tasks, regions[-1].to_name, regions[-1].item_index
    regions = [region for region in regions if (region.to_name, region.item_index) == (name, index)]
    canvas, module = Canvas.of(body.label_config, name), request.path_params.get("module", AUTO)

    def prompts(size: tuple[int, int]) -> list[Prompt]:
        if not (found := objects(regions, size)):
            raise InvalidInput("Negative points alone mark nothing. Add a point on the object, or a box.")
        return [one.prompt(size) for one in found]

    with backend.requests.place():
        file = await backend.label_studio.fetch(task.id, canvas.address(task.data, index))
        reply = await while_connected(request, answer_tool(backend, file, module, prompts))
        marked = zip(reply.masks, objects(regions, (reply.width, reply.height)), strict=True)
        result = [await off_loop(canvas.region, mask, one.label, index) for mask, one in marked if mask.area]
    return StudioReply(results=[StudioPrediction(score=fmean(mask.score for mask in reply.masks), result=result)])


router = APIRouter(prefix="/label-studio")
router.include_router(calls)
router.include_router(calls, prefix="/modules/{module}", include_in_schema=False)
