"""The Evermask client: `Client`, the replies it returns and the errors it raises."""

from importlib import import_module
from typing import TYPE_CHECKING

from evermask.errors import (
    Busy,
    Conflict,
    EvermaskError,
    Forbidden,
    ImageNotHeld,
    InvalidInput,
    NotFound,
    QuotaFull,
    StorageFailure,
    TimedOut,
    TooLarge,
    TrainingFailed,
    Unauthorized,
    Unavailable,
    UnsupportedMedia,
)

if TYPE_CHECKING:
    from evermask.async_client import AsyncClient
    from evermask.client import Client
    from evermask.schemas import ImageReply, Mask, ModuleInfo, Prompt, Rle, SegmentReply, Training
    from evermask.session import Session
    from evermask.tracking import FrameMasks, TrackInfo, VideoInfo

__all__ = [
    "AsyncClient",
    "Busy",
    "Client",
    "Conflict",
    "EvermaskError",
    "Forbidden",
    "FrameMasks",
    "ImageNotHeld",
    "ImageReply",
    "InvalidInput",
    "Mask",
    "ModuleInfo",
    "NotFound",
    "Prompt",
    "QuotaFull",
    "Rle",
    "SegmentReply",
    "Session",
    "StorageFailure",
    "TimedOut",
    "TooLarge",
    "TrackInfo",
    "Training",
    "TrainingFailed",
    "Unauthorized",
    "Unavailable",
    "UnsupportedMedia",
    "VideoInfo",
]


def __getattr__(name: str) -> object:
    # Loaded on first use, so that model code can import the errors on a host without web packages.
    if name not in __all__:
        raise AttributeError(f"module 'evermask' has no attribute {name!r}")
    modules = "schemas", "tracking", "session", "client", "async_client"
    homes = (import_module(f"evermask.{module}") for module in modules)
    return next(getattr(home, name) for home in homes if hasattr(home, name))
