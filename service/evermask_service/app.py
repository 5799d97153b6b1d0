"""The FastAPI app."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from pydantic.json_schema import models_json_schema

from evermask.errors import InvalidInput
from evermask.schemas import ImageRequest, Problem, SegmentRequest
from evermask_service import problems
from evermask_service.backend import Backend
from evermask_service.guards import BodyLimit, LocalOnly, is_loopback
from evermask_service.keys import KeyCheck
from evermask_service.logs import Observed
from evermask_service.quota import QuotaCheck
from evermask_service.routes import (
    cvat,
    health,
    label_studio,
    modules,
    page,
    segment,
    socket,
    tracks,
    trainings,
    videos,
)


class App(FastAPI):
    def __init__(self) -> None:
        super().__init__(
            title="Evermask",
            summary="Segmentation by one resident SAM, with a domain module chosen for each picture.",
            version=version("evermask"),
            docs_url=None,  # these pages load their scripts from other hosts
            redoc_url=None,
            responses=problems.RESPONSES,
            generate_unique_id_function=lambda route: route.name,
        )
        for routes in (segment, modules, trainings, videos, tracks, socket, label_studio, cvat, page, health):
            self.include_router(routes.router)

    def openapi(self) -> dict[str, Any]:
        """FastAPI does not see the bodies that routes read themselves, as either JSON or a form."""
        document = super().openapi()
        _, schemas = models_json_schema(
            [(model, "validation") for model in (SegmentRequest, ImageRequest, Problem)],
            ref_template="#/components/schemas/{model}",
        )
        document["components"]["schemas"] |= schemas["$defs"]
        document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        return document | {"security": [{"key": []}, {}]}


def create_app(backend: Backend) -> App:
    app = App()
    app.state.backend = backend
    problems.install(app)
    if backend.settings.quota_gb is not None:
        app.add_middleware(QuotaCheck, backend.quota)
    app.add_middleware(BodyLimit, backend.settings.timeout)
    if backend.settings.keys:
        app.add_middleware(KeyCheck, backend.settings.keys)
    elif is_loopback(backend.settings.host):
        app.add_middleware(LocalOnly)
    else:
        raise InvalidInput(
            f"Anyone who can reach {backend.settings.host} could use this server and change it. "
            "Set EVERMASK_ADMIN_KEY, to the output of `openssl rand -hex 24` for example."
        )
    app.add_middleware(Observed, backend.metrics)
    return app
