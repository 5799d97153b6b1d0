"""The Evermask client: `Client`, the replies it returns and the errors it raises."""

from importlib import import_module
from typing import TYPE_CHECKING

from evermask.errors import (
    Conflict,
    EvermaskError,
    Forbidden,
    ImageNotHeld,
    InvalidInput,
    NotFound,
    StorageFailure,
    TimedOut,
    TooLarge,
    TrainingFailed,
    Unavailable,
    UnsupportedMedia,
)

if TYPE_CHECKING:
    from evermask.client import Client
    from evermask.schemas import ImageReply, Mask, ModuleInfo, Prompt, Rle, SegmentReply, Training

__all__ = [
    "Client",
    "Conflict",
    "EvermaskError",
    "Forbidden",
    "ImageNotHeld",
    "ImageReply",
    "InvalidInput",
    "Mask",
    "ModuleInfo",
    "NotFound",
    "Prompt",
    "Rle",
    "SegmentReply",
    "StorageFailure",
    "TimedOut",
    "TooLarge",
    "Training",
    "TrainingFailed",
    "Unavailable",
    "UnsupportedMedia",
]


def __getattr__(name: str) -> object:
    # Loaded on first use, so that model code can import the errors on a host without web packages.
    if name not in __all__:
        raise AttributeError(f"module 'evermask' has no attribute {name!r}")
    return getattr(import_module("evermask.client" if name == "Client" else "evermask.schemas"), name)
