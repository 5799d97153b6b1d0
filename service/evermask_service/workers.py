"""What a front needs of its workers, whether one runs inside it or many behind Redis."""

from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from evermask.schemas import Readiness
from evermask_registry.registry import Registry
from evermask_registry.store import Store
from evermask_service.metrics import Metrics
from evermask_service.settings import Settings
from evermask_worker.picture import Picture
from evermask_worker.station import Station

Call = Callable[..., Awaitable[Any]]
"""One of `Station`'s."""


class Workers(Protocol):
    @property
    def count(self) -> int: ...

    def has(self, worker: str | None) -> bool: ...

    def readiness(self) -> Readiness: ...

    async def may_hold(self, subject: str) -> bool:
        """Whether it is worth asking about a picture without sending it."""

    async def portable(self, file: bytes) -> bytes | Picture:
        """A picture's file in the form that is cheapest to hand over."""

    async def ask(self, subject: str | None, call: Call, arguments: tuple[object, ...]) -> Any:
        """Of the worker that holds `subject`, a picture or a track, or else of any."""

    async def expect_training(self) -> Callable[[], None]:
        """Gives what to call once the training is stored."""

    async def start(self, on_load: Callable[[BaseException | None], None]) -> None: ...

    async def stop(self) -> None: ...


class Embedded:
    count = 1

    def __init__(self, home: Store, registry: Registry, settings: Settings, metrics: Metrics) -> None:
        self.station = Station(home, registry, settings)
        metrics.watch(self.station.scheduler)

    def has(self, worker: str | None) -> bool:
        return worker == self.station.id

    def readiness(self) -> Readiness:
        return self.station.readiness()

    async def may_hold(self, subject: str) -> bool:
        return True

    async def portable(self, file: bytes) -> bytes:
        return file

    async def ask(self, subject: str | None, call: Call, arguments: tuple[object, ...]) -> Any:
        return await call(self.station, *arguments)

    async def expect_training(self) -> Callable[[], None]:
        await self.station.worker()  # a model that cannot load fails the request, and leaves no job behind
        return self.station.training.wake

    async def start(self, on_load: Callable[[BaseException | None], None]) -> None:
        if not self.station.settings.lazy:
            self.station.load().add_done_callback(lambda done: on_load(done.exception()))
            self.station.start()

    async def stop(self) -> None:
        await self.station.stop()
        self.station.scheduler.close()
