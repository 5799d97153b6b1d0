"""GET /health and GET /ready."""

from fastapi import APIRouter

from evermask.schemas import Health, Readiness
from evermask_service.backend import TheBackend

router = APIRouter(tags=["operations"])


@router.get("/health")
async def health() -> Health:
    """The process is alive. Never waits for the model."""
    return Health()


@router.get("/ready")
async def ready(backend: TheBackend) -> Readiness:
    """The model is loaded and warm, and the worker is not hung. Otherwise 503."""
    return backend.readiness()
