"""A client for a command: of a running server, or of one that lives only as long as the command."""

import hashlib
import inspect
import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evermask_registry.store import Store
from evermask_service.cli.options import Bits, Checkpoint, Device, Home, Key, Url, VideoModels
from evermask_service.settings import Settings

if TYPE_CHECKING:
    from evermask.client import Client


@dataclass
class Connection:
    """Entering it gives the client."""

    url: str | None
    key: str | None = field(repr=False)
    settings: Settings

    def __enter__(self) -> "Client":
        self._opened = connect(self.url, self.key, self.settings)
        return self._opened.__enter__()

    def __exit__(self, *error: Any) -> None:
        self._opened.__exit__(*error)


def connected(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of `_connection`, and their result, not yet opened, as its first argument."""
    _, *own = inspect.signature(command).parameters.values()
    shared = inspect.signature(_connection).parameters

    @wraps(command)
    def run(**arguments: Any) -> None:
        connection = _connection(**{name: arguments.pop(name) for name in shared})
        command(connection, **arguments)

    options = [*own, *shared.values()]
    run.__signature__ = inspect.Signature(options)  # type: ignore[attr-defined]
    run.__annotations__ = {option.name: option.annotation for option in options}
    return run


def _connection(
    url: Url = None,
    key: Key = None,
    home: Home = Settings.home,
    checkpoint: Checkpoint = None,
    video_models: VideoModels = None,
    device: Device = "auto",
    precision: Bits = "auto",
) -> Connection:
    return Connection(
        url, key, Settings(home, checkpoint=checkpoint, video_models=video_models, device=device, precision=precision)
    )


@contextmanager
def connect(url: str | None, key: str | None, settings: Settings) -> Iterator["Client"]:
    from evermask.client import Client

    if url:
        with Client(url, key=key) as client:
            yield client
        return
    from evermask_service.backend import Backend
    from evermask_service.server import running
    from evermask_worker.allocator import keep_freed_memory

    keep_freed_memory()
    backend = Backend(replace(with_safetensors(settings), port=0, timeout=None, lazy=True))
    with running(backend) as own_url, Client(own_url) as client:
        yield client


def with_safetensors(settings: Settings) -> Settings:
    """Meta's checkpoint is a pickle. A child process converts it, once, so that the server never unpickles."""
    source = settings.checkpoint
    if source is None or source.suffix.lower() not in (".pth", ".pt", ".bin"):
        return settings
    with source.open("rb") as file:
        name = hashlib.file_digest(file, "sha256").hexdigest()
    target = settings.home.expanduser() / "checkpoints" / f"{name}.safetensors"
    if not target.exists():
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
            child.submit(_convert, source, target).result()
    return replace(settings, checkpoint=target)


def _convert(source: Path, target: Path) -> None:
    from evermask_worker.pickles import sam_as_safetensors

    Store(target.parent).create(target.name, sam_as_safetensors(source))
