"""What the routes work with: the home's stores, and the workers."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Annotated, Concatenate, ParamSpec, TypeVar

from fastapi import Depends
from starlette.requests import HTTPConnection

from evermask import limits
from evermask_registry.home import open_home
from evermask_registry.leases import TRUST, Elsewhere
from evermask_registry.registry import Registry
from evermask_registry.tracks import Tracks
from evermask_registry.trainings import Trainings
from evermask_registry.videos import Videos
from evermask_service.admission import Room
from evermask_service.label_studio.pictures import Pictures
from evermask_service.metrics import Metrics
from evermask_service.quota import Quota
from evermask_service.settings import Settings
from evermask_service.viewer import Viewer
from evermask_service.workers import Embedded, Workers
from evermask_worker.station import Station

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Backend:
    def __init__(self, settings: Settings) -> None:
        self.settings, home = settings, open_home(settings.home)
        self.registry, self.trainings = Registry(home), Trainings(home)
        self.videos, self.tracks = Videos(home), Tracks(home)
        self.metrics, self.quota = Metrics(), Quota(home, settings.quota_gb)
        self.label_studio = Pictures(settings.label_studio_url, settings.label_studio_token)
        self.viewer = Viewer(self.videos)
        self.workers: Workers
        if settings.redis:
            from evermask_service.fleet.front import Fleet

            self.workers = Fleet(home, self.registry, settings, self.metrics)
        else:
            self.workers = Embedded(home, self.registry, settings, self.metrics)
        self.requests = Room("requests about pictures", lambda: limits.REQUESTS)
        self.files = Room("MiB of picture files", lambda: limits.WAITING_MIB)
        self.new_pictures = Room("new pictures", lambda: settings.queue * max(1, self.workers.count))
        self.connections = Room("tracking connections", lambda: limits.CONNECTIONS * max(1, self.workers.count))

    async def ask(
        self,
        subject: str | None,
        call: Callable[Concatenate[Station, Arguments], Awaitable[Result]],
        *arguments: Arguments.args,
        **_: Arguments.kwargs,
    ) -> Result:
        """Of the worker that holds `subject`, or else of any. A track whose holder has just died is waited for."""
        deadline, pause = None, 0.0
        while True:
            try:
                result: Result = await self.workers.ask(subject, call, arguments)
                return result
            except Elsewhere:
                deadline = deadline or time.monotonic() + self.settings.lapse + 2 * TRUST
                if time.monotonic() > deadline:
                    raise
            await asyncio.sleep(pause)
            pause = 0.2


async def _backend(request: HTTPConnection) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


TheBackend = Annotated[Backend, Depends(_backend)]
