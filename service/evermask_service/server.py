"""Running the app on uvicorn: in the foreground, or beside the caller on a thread."""

import math
import socket
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager
from datetime import timedelta
from typing import Any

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
    with closing(Backend(settings)) as backend:
        server = _Server(backend)
        server.run()
        if server.failure:
            raise server.failure


@contextmanager
def running(backend: Backend) -> Iterator[str]:
    """Serve on a thread, and give the URL. Port 0 takes a free one."""
    server = _Server(backend)
    thread = threading.Thread(target=server.run, name="evermask-http", daemon=True)
    with closing(backend):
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
        if not self.backend.settings.lazy:
            self.backend.start().add_done_callback(self._stop_if_failed)
            self.backend.run_trainings()
            self.backend.sessions.look_after(timedelta(hours=self.backend.settings.session_hours))

    def _stop_if_failed(self, loading: Future[Any]) -> None:
        self.failure = loading.exception()
        self.should_exit |= self.failure is not None
