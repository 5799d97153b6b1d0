"""`evermask worker`: a station that takes its questions from Redis."""

import asyncio
import logging
import os
import signal
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from prometheus_client import start_http_server
from redis.exceptions import RedisError

from evermask.errors import EvermaskError
from evermask_registry.home import identity, open_home
from evermask_registry.registry import Registry
from evermask_service.fleet.streams import SHARED, Entry, Streams
from evermask_service.fleet.wire import Answer, Member, Question, pack, unpack
from evermask_service.logs import REQUEST_ID
from evermask_service.metrics import Metrics
from evermask_service.settings import Settings
from evermask_worker.allocator import keep_freed_memory
from evermask_worker.station import CALLS, Station

log = logging.getLogger("evermask")
TRIES = 3
"""Deliveries of one question. Another would only stop another worker."""
HOLD_SECONDS = 0.2
"""Between looks at whether the questions in hand are still wanted."""
RECONNECT_SECONDS = 0.1


def work(settings: Settings, metrics_port: int | None) -> None:
    """Until SIGTERM or SIGINT."""
    assert settings.redis
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))  # while it loads: a container's first process has no default
    keep_freed_memory()
    home, metrics = open_home(settings.home), Metrics()
    station = Station(home, Registry(home), settings)
    streams = Streams(settings.redis, identity(home), station.id, settings.lapse)
    metrics.watch(station.scheduler)
    if metrics_port is not None:
        start_http_server(metrics_port, settings.host, metrics.registry)
    try:
        slots = 2 * station.load().result().batch_size  # a batch on the device, and the next being decoded
        log.info("The worker %s serves the home %s", station.id, identity(home))
        asyncio.run(Consumer(station, streams, slots).run())
    finally:
        station.scheduler.close()


class Consumer:
    def __init__(self, station: Station, streams: Streams, slots: int) -> None:
        """It takes from the shared stream only with one of its `slots` free, so idle workers get the work."""
        self.station, self.streams, self.slots = station, streams, slots
        self.member = pack(Member(station.id, station.readiness()))
        self.in_hand: dict[asyncio.Task[None], Entry] = {}
        self._stopping, self._freed = asyncio.Event(), asyncio.Event()
        self._stuck_for = 0.0

    async def run(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, partial(self._on_signal, asyncio.get_running_loop()))
        self.station.start()
        takers = self._take_shared, self._take_own, self._reclaim
        loops = [asyncio.create_task(self._repeat(work)) for work in (self._beat, *takers)]
        holding = asyncio.create_task(self._hold())
        await self._stopping.wait()
        timeout = self.station.settings.timeout
        if timeout and self._stuck_for > timeout:
            log.error("The device has been stuck for %.0f s", self._stuck_for)
            os._exit(1)  # a tidy exit would release the leases, and so forget how often their jobs have done this
        await asyncio.wait([asyncio.create_task(self._drain(loops))], timeout=timeout)
        holding.cancel()
        await self.streams.redis.aclose()

    def _on_signal(self, loop: asyncio.AbstractEventLoop, *_: object) -> None:
        loop.call_soon_threadsafe(self._stopping.set)

    async def _drain(self, loops: list[asyncio.Task[None]]) -> None:
        """A read that was cancelled could lose an entry until its lapse, so each runs to its end."""
        self._freed.set()
        await asyncio.gather(self.station.stop(), self._leave(loops[0]), *loops[1:])
        await asyncio.gather(*self.in_hand, return_exceptions=True)

    async def _leave(self, beating: asyncio.Task[None]) -> None:
        beating.cancel()
        await asyncio.wait([beating])
        with suppress(RedisError):
            await self.streams.leave(self.member)

    async def _repeat(self, work: Callable[[], Awaitable[None]]) -> None:
        while not self._stopping.is_set():
            try:
                await work()
            except RedisError:
                await asyncio.sleep(RECONNECT_SECONDS)
                with suppress(RedisError):
                    if not self._stopping.is_set():
                        await self.streams.beat(self.member)  # after a restart, this makes the groups again

    async def _beat(self) -> None:
        """Beats are counted, and not seconds, so that a process which was frozen is not taken for a stuck one."""
        settings = self.station.settings
        try:
            await self.streams.beat(self.member)
        except RedisError as error:
            log.warning("Redis does not answer: %s", error)
        await asyncio.sleep(settings.beat)
        self._stuck_for = min(self._stuck_for + settings.beat, self.station.scheduler.stalled_for())
        if settings.timeout and self._stuck_for > settings.timeout:
            self._stopping.set()

    async def _take_shared(self) -> None:
        self._freed.clear()
        if (free := self.slots - sum(entry.stream == SHARED for entry in self.in_hand.values())) > 0:
            for entry in await self.streams.take(SHARED, free):
                self._begin(entry)
        else:
            await self._freed.wait()

    async def _take_own(self) -> None:
        for entry in await self.streams.take(self.station.id, 64):
            self._begin(entry)

    async def _reclaim(self) -> None:
        """One at a time, so that a question which kills its worker does not spend the tries of others."""
        if found := await self.streams.reclaim(SHARED) or await self.streams.reclaim(self.station.id):
            await asyncio.wait([self._begin(*found)])
        else:
            await asyncio.sleep(self.station.settings.beat)

    async def _hold(self) -> None:
        while True:
            await asyncio.sleep(min(HOLD_SECONDS, self.station.settings.beat))
            if held := dict(self.in_hand):
                with suppress(RedisError):
                    for task, is_wanted in zip(held, await self.streams.hold(list(held.values())), strict=True):
                        if not is_wanted and task.cancel():
                            await self.streams.withdraw(held[task].stream, held[task].id)

    def _begin(self, entry: Entry, tries: int = 1) -> asyncio.Task[None]:
        task = asyncio.create_task(self._answer(entry, tries))
        self.in_hand[task] = entry
        task.add_done_callback(self._end)
        return task

    def _end(self, task: asyncio.Task[None]) -> None:
        del self.in_hand[task]
        self._freed.set()

    async def _answer(self, entry: Entry, tries: int) -> None:
        answer = partial(Answer, entry.question_id, self.station.id)
        try:
            if tries > TRIES:
                raise EvermaskError(f"{TRIES} workers in a row stopped while they had this request. It is given up.")
            data = pack(answer(await self._call(unpack(entry.question))))
        except EvermaskError as error:
            data = pack(answer(error))
        except Exception:
            log.exception("A request failed")
            data = pack(answer(EvermaskError(f"The worker {self.station.id} failed on this. Its log has the cause.")))
        with suppress(RedisError):  # then it is reclaimed, or sent again
            await self.streams.finish(entry, data)

    async def _call(self, question: Question) -> object:
        REQUEST_ID.set(question.request_id)
        if question.snapshot > self.station.registry.known.number:
            await self.station.registry.current(within=0)
        return await CALLS[question.call](self.station, *question.arguments)
