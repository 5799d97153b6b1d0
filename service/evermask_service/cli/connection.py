"""A client for a command: of a running server, or of one that lives only as long as the command."""

import hashlib
import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evermask_registry.folder import Folder
from evermask_registry.home import is_url
from evermask_service.cli.options import Bits, Checkpoint, Device, Home, Key, Runtime, Url, VideoModels, sharing
from evermask_service.settings import HOME, Settings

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


def _connection(
    url: Url = None,
    key: Key = None,
    home: Home = HOME,
    checkpoint: Checkpoint = None,
    video_models: VideoModels = None,
    device: Device = "auto",
    precision: Bits = "auto",
    runtime: Runtime = "auto",
) -> Connection:
    weights = Settings(home, checkpoint=checkpoint, video_models=video_models)
    return Connection(url, key, replace(weights, device=device, precision=precision, runtime=runtime))


def _for_the_store(url: Url = None, key: Key = None, home: Home = HOME) -> Connection:
    return Connection(url, key, Settings(home))


connected = sharing(_connection)
connected_lightly = sharing(_for_the_store)
"""For a command that needs no model."""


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
    with running(backend) as own_url, Client(own_url, patience=0) as client:
        yield client


def with_safetensors(settings: Settings) -> Settings:
    """Meta's checkpoint is a pickle. A child process converts it, once, so that the server never unpickles."""
    source = settings.checkpoint
    if source is None or source.suffix.lower() not in (".pth", ".pt", ".bin"):
        return settings
    with source.open("rb") as file:
        name = hashlib.file_digest(file, "sha256").hexdigest()
    target = Path(HOME if is_url(settings.home) else settings.home).expanduser() / "checkpoints" / f"{name}.safetensors"
    if not target.exists():
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
            child.submit(_convert, source, target).result()
    return replace(settings, checkpoint=target)


def _convert(source: Path, target: Path) -> None:
    from evermask_worker.pickles import sam_as_safetensors

    Folder(target.parent).create(target.name, sam_as_safetensors(source))
