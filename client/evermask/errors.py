"""One error tree for the server and the client. Each message tells the user what to change."""

from typing import ClassVar


class EvermaskError(Exception):
    """The base of every error that Evermask raises."""

    status: ClassVar[int] = 500
    title: ClassVar[str] = "Internal error"

    @classmethod
    def problem_type(cls) -> str:
        """The `type` of this error's RFC 9457 problem document."""
        return "urn:evermask:" + cls.title.lower().replace(" ", "-")


class Unauthorized(EvermaskError):
    status, title = 401, "Unauthorized"


class Forbidden(EvermaskError):
    status, title = 403, "Forbidden"


class NotFound(EvermaskError):
    status, title = 404, "Not found"


class ImageNotHeld(NotFound):
    """The `image_id` has left the cache. Sending the picture again is the cure."""

    title = "Image not held"


class Conflict(EvermaskError):
    status, title = 409, "Conflict"


class TooLarge(EvermaskError):
    status, title = 413, "Too large"


class UnsupportedMedia(EvermaskError):
    status, title = 415, "Unsupported media"


class InvalidInput(EvermaskError):
    status, title = 422, "Invalid input"


class Unavailable(EvermaskError):
    """The server cannot be reached or is not ready. The request may be tried again."""

    status, title = 503, "Unavailable"


class Busy(Unavailable):
    """The request was refused before any work on it."""

    status, title = 429, "Busy"


class TimedOut(Unavailable):
    status, title = 504, "Timed out"


class StoreUnreachable(Unavailable):
    title = "Store unreachable"


class StorageFailure(EvermaskError):
    """The store is full, unreadable or damaged."""

    status, title = 507, "Storage failure"


class QuotaFull(StorageFailure):
    title = "Quota full"


class TrainingFailed(EvermaskError):
    """Raised by the client while it waits for a training that fails or is cancelled."""

    title = "Training failed"


def error_class(problem_type: str, root: type[EvermaskError] = EvermaskError) -> type[EvermaskError] | None:
    """The class under `root` that a problem document's `type` stands for."""
    if root.problem_type() == problem_type:
        return root
    return next(filter(None, (error_class(problem_type, child) for child in root.__subclasses__())), None)
