"""GET /health, GET /ready and GET /metrics."""

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from evermask.schemas import Health, Readiness
from evermask_service.backend import TheBackend

router = APIRouter(tags=["operations"])


@router.get("/health")
async def health() -> Health:
    """The process is alive. Never waits for the model."""
    return Health()


@router.get("/ready")
async def ready(backend: TheBackend) -> Readiness:
    """A worker has its model loaded and warm, and is not hung. Otherwise 503."""
    return backend.workers.readiness()


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(backend: TheBackend) -> Response:
    """In Prometheus's text format."""
    return Response(generate_latest(backend.metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)
