"""Running the app on uvicorn: in the foreground, or beside the caller on a thread."""

import logging
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager
from typing import Any

import uvicorn

from evermask.errors import Unavailable
from evermask_service.app import create_app
from evermask_service.backend import Backend
from evermask_service.guards import is_loopback
from evermask_service.settings import Settings
from evermask_worker.allocator import keep_freed_memory

log = logging.getLogger("evermask")


def serve(settings: Settings) -> None:
    """Serve until interrupted. If the model cannot load, stop and raise the reason."""
    keep_freed_memory()
    if not is_loopback(settings.host):
        log.warning("Anyone who can reach %s can use this server and change its modules.", settings.host)
    with closing(Backend(settings)) as backend:
        server = _server(backend)

        def stop_if_failed(loading: Future[Any]) -> None:
            server.should_exit |= loading.exception() is not None

        loading = backend.start()
        loading.add_done_callback(stop_if_failed)
        server.run()
        if loading.done():
            loading.result()


@contextmanager
def running(backend: Backend) -> Iterator[str]:
    """Serve on a thread, and give the URL. Port 0 takes a free one."""
    server = _server(backend)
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


def _server(backend: Backend) -> uvicorn.Server:
    settings = backend.settings
    config = uvicorn.Config(
        create_app(backend),
        settings.host,
        settings.port,
        log_config=None,
        timeout_keep_alive=75,  # longer than clients keep an idle connection, so that none is closed under them
        timeout_graceful_shutdown=30,
    )
    return uvicorn.Server(config)
