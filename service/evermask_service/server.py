"""Running the app on uvicorn: in the foreground, or beside the caller on a thread."""

import asyncio
import math
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import uvicorn

from evermask import limits
from evermask.errors import Unavailable
from evermask_service.app import create_app
from evermask_service.backend import Backend
from evermask_service.settings import Settings
from evermask_worker.allocator import keep_freed_memory


def serve(settings: Settings) -> None:
    """Serve until interrupted. If the model cannot load, stop and raise the reason."""
    keep_freed_memory()
    server = _Server(Backend(settings))
    server.run()
    if server.failure:
        raise server.failure


@contextmanager
def running(backend: Backend) -> Iterator[str]:
    """Serve on a thread, and give the URL. Port 0 takes a free one."""
    server = _Server(backend)
    thread = threading.Thread(target=server.run, name="evermask-http", daemon=True)
    thread.start()
    while not server.started:
        if not thread.is_alive():
            raise Unavailable(f"The server could not listen on {backend.settings.host}.")
        time.sleep(0.005)
    try:
        yield f"http://{backend.settings.host}:{server.servers[0].sockets[0].getsockname()[1]}"
    finally:
        server.should_exit = True
        thread.join()


class _Server(uvicorn.Server):
    """Loads the model once it is listening, so that a busy port is reported before the slow part."""

    def __init__(self, backend: Backend) -> None:
        config = uvicorn.Config(
            create_app(backend),
            backend.settings.host,
            backend.settings.port,
            log_config=None,
            access_log=False,  # `Observed` writes it
            timeout_keep_alive=75,  # longer than clients keep an idle connection, so none is closed under them
            ws_max_size=limits.MESSAGE_BYTES,
            ws_per_message_deflate=False,  # pictures are compressed already
            timeout_graceful_shutdown=math.ceil(backend.settings.timeout or 30),
        )
        super().__init__(config)
        self.backend = backend
        self.failure: BaseException | None = None

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        await self.backend.workers.start(self._stop_if_failed)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await super().shutdown(sockets)
        await self.backend.label_studio.close()
        self.backend.viewer.close()
        with suppress(TimeoutError):
            await asyncio.wait_for(self.backend.workers.stop(), self.config.timeout_graceful_shutdown)

    def _stop_if_failed(self, error: BaseException | None) -> None:
        self.failure = error
        self.should_exit |= error is not None
