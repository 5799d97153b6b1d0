"""What the routes work with: the registry, and the embedded worker once it has loaded."""

import asyncio
import logging
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Annotated, TypeVar

from fastapi import Depends
from starlette.requests import HTTPConnection

from evermask import limits
from evermask.errors import Unavailable
from evermask.schemas import Readiness
from evermask_registry.registry import Registry
from evermask_registry.trainings import Trainings
from evermask_service.admission import Room
from evermask_service.metrics import Metrics
from evermask_service.settings import Settings
from evermask_worker.scheduler import ALONE, Lane, Scheduler, at_once
from evermask_worker.video.sessions import Sessions

if TYPE_CHECKING:
    from evermask_worker.worker import Worker

Result = TypeVar("Result")
log = logging.getLogger("evermask")
RETRY_SECONDS = 10
STALL_SECONDS = 30
"""One step takes a few seconds on the slowest processor. A worker that is stuck this long is hung."""


class Backend:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.registry = Registry(settings.home.expanduser())
        self.trainings = Trainings(settings.home.expanduser())
        self.sessions = Sessions(settings.home.expanduser(), self._loaded, settings.video_models)
        self.scheduler = Scheduler(settings.timeout)
        self.metrics = Metrics(self.scheduler)
        self.requests = Room("requests about pictures", limits.REQUESTS)
        self.files = Room("MiB of picture files", limits.WAITING_MIB)
        self.new_pictures = Room("new pictures", settings.queue)
        self._loading: Future[Worker] | None = None
        self._training: asyncio.Task[None] | None = None
        self._training_wanted = asyncio.Event()
        # Few threads, because each may hold a full-size picture or mask.
        self._pixel_threads = ThreadPoolExecutor(min(8, os.cpu_count() or 1), "evermask-pixels")

    def start(self) -> "Future[Worker]":
        """Load the model in the background, once. `/health` answers meanwhile."""
        if self._loading is None:
            self._loading = self.scheduler.submit(Lane.UPKEEP, ALONE, at_once(self._load))
        return self._loading

    async def worker(self) -> "Worker":
        """A request that comes early waits for the model."""
        loading = self.start()
        if not loading.done():
            done, _ = await asyncio.wait([asyncio.wrap_future(loading)], timeout=self.settings.timeout)
            if not done:
                raise Unavailable("The model is still loading. Try again once /ready answers.")
            return done.pop().result()
        return loading.result()

    def run_trainings(self) -> None:
        """See that the unfinished trainings are worked on. Call it on the event loop."""
        self._training_wanted.set()
        self._training = self._training or asyncio.create_task(self._train())

    def readiness(self) -> Readiness:
        loading = self.start()
        if not loading.done():
            raise Unavailable("The model is still loading.")
        if (stalled := self.scheduler.stalled_for()) > min(STALL_SECONDS, self.settings.timeout or STALL_SECONDS):
            raise Unavailable(f"The worker has been stuck for {stalled:.0f} s. Restart the server.")
        model = loading.result().model
        return Readiness(device=str(model.device), backbone=model.backbone.id)

    async def off_loop(self, function: Callable[..., Result], *arguments: object) -> Result:
        """Run pixel work on a thread, so that other requests are answered meanwhile."""
        return await asyncio.wrap_future(self._pixel_threads.submit(function, *arguments))

    def close(self) -> None:
        self.scheduler.close()
        self._pixel_threads.shutdown(cancel_futures=True)

    async def _loaded(self) -> "Worker":
        return await asyncio.shield(asyncio.wrap_future(self.start()))

    async def _train(self) -> None:
        from evermask_worker.training.queue import work_off

        while await self._training_wanted.wait():
            self._training_wanted.clear()
            try:
                await work_off(self.trainings, self._loaded)
            except Exception:
                log.exception("Training has stopped. It is tried again in %d s.", RETRY_SECONDS)
                await asyncio.sleep(RETRY_SECONDS)
                self._training_wanted.set()

    def _load(self) -> "Worker":
        from evermask_worker.device import choose_device
        from evermask_worker.sam import checkpoint
        from evermask_worker.sam.model import Model
        from evermask_worker.worker import Worker

        settings = self.settings
        device = choose_device(settings.device, settings.precision)
        log.info("Loading SAM on %s", device)
        model = Model(checkpoint.load(settings.checkpoint or checkpoint.download()), device)
        worker = Worker(model, self.registry, self.scheduler, settings.cache_mb * limits.MIB, settings.batch_size)
        if not settings.lazy:
            model.warm_up()
        log.info("Ready, with the backbone %s", model.backbone.id)
        return worker


async def _backend(request: HTTPConnection) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


TheBackend = Annotated[Backend, Depends(_backend)]
