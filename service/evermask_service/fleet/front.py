"""A front's end of the fleet: it sends each question until some worker has answered it."""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from cachetools import LRUCache
from redis.exceptions import RedisError

from evermask.errors import EvermaskError, ImageNotHeld, TimedOut, Unavailable
from evermask.limits import MIB
from evermask.schemas import Readiness
from evermask_registry.home import identity
from evermask_registry.leases import Elsewhere
from evermask_registry.registry import Registry
from evermask_registry.store import Store
from evermask_service.fleet.streams import SHARED, Streams
from evermask_service.fleet.wire import Answer, Question, pack, unpack
from evermask_service.logs import REQUEST_ID
from evermask_service.metrics import Metrics
from evermask_service.settings import Settings
from evermask_service.workers import Call
from evermask_worker.picture import Picture, decode
from evermask_worker.pixel_threads import off_loop

Result = TypeVar("Result")
log = logging.getLogger("evermask")
SMALL = 3 * MIB
"""A file up to this size travels as it is. Decoded for SAM it would be no smaller."""
RECONNECT_SECONDS = 0.1
NO_REDIS = "The server cannot reach its Redis. Try again shortly."


@dataclass
class Pending:
    stream: str = SHARED
    answer: Answer | None = None
    stirred: asyncio.Event = field(default_factory=asyncio.Event)
    """Set when the answer has come, or the question must be sent again."""


class Fleet:
    def __init__(self, home: Store, registry: Registry, settings: Settings, metrics: Metrics) -> None:
        assert settings.redis
        self.registry, self.settings, self.metrics, self.home = registry, settings, metrics, identity(home)
        self.streams = Streams(settings.redis, self.home, secrets.token_hex(6), settings.lapse)
        self.roster: dict[str, Readiness] = {}
        self._heard = time.monotonic()
        self._homes: LRUCache[str, str] = LRUCache(100_000)
        self._pending: dict[str, Pending] = {}
        self._tasks: set[asyncio.Task[Any]] = set()

    @property
    def count(self) -> int:
        return len(self.roster)

    def has(self, worker: str | None) -> bool:
        return worker in self.roster

    def readiness(self) -> Readiness:
        self._check_redis()
        if not self.roster:
            raise Unavailable(f"No worker is ready. {self._advice}")
        return next(iter(self.roster.values()))

    async def may_hold(self, subject: str) -> bool:
        if not self.has(self._homes.get(subject)):
            with suppress(RedisError):
                if worker := await self.streams.home_of(subject):
                    await self._learn(subject, worker)
        return self.has(self._homes.get(subject))

    async def portable(self, file: bytes) -> bytes | Picture:
        return file if len(file) <= SMALL else await off_loop(decode, file)

    async def ask(self, subject: str | None, call: Call, arguments: tuple[object, ...]) -> Any:
        question = pack(Question(call.__name__, arguments, self.registry.known.number, REQUEST_ID.get()))
        id, timeout = secrets.token_hex(8), self.settings.timeout
        self._pending[id] = pending = Pending()
        try:
            async with asyncio.timeout(timeout):
                while (answer := pending.answer) is None:
                    await self._send_and_wait(subject, id, question, pending)
        except TimeoutError:
            advice = "Try again later." if self.roster else self._advice
            raise TimedOut(f"No worker answered within {timeout:g} s. {advice}") from None
        finally:
            del self._pending[id]
        if subject:
            await self._note_home(subject, answer)
        if isinstance(answer.outcome, EvermaskError):
            raise answer.outcome
        return answer.outcome

    async def expect_training(self) -> Callable[[], None]:
        return lambda: None  # workers find it in the store

    async def start(self, on_load: Callable[[BaseException | None], None]) -> None:
        await self._greet()
        for work in (self._listen(), self._keep_greeting()):
            self._spawn(work)

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self.streams.redis.aclose()

    @property
    def _advice(self) -> str:
        return f"Start `evermask worker` with the same --redis, and the same --home: its id is {self.home}."

    async def _send_and_wait(self, subject: str | None, id: str, question: bytes, pending: Pending) -> None:
        self._check_redis()
        worker = self._homes.get(subject or "", SHARED)
        pending.stream = stream = worker if self.has(worker) else SHARED
        pending.stirred.clear()
        sending = self._spawn(self.streams.send(stream, id, question))
        try:
            if await asyncio.shield(sending):
                await pending.stirred.wait()
            else:
                self.roster.pop(stream, None)
        except RedisError:
            await asyncio.sleep(RECONNECT_SECONDS)
        finally:
            if pending.answer is None:
                self._spawn(self._withdraw(stream, sending))

    async def _withdraw(self, stream: str, sending: asyncio.Task[bytes | None]) -> None:
        """A worker that has it in hand then drops it."""
        with suppress(RedisError):
            if entry := await sending:
                await self.streams.withdraw(stream, entry)

    async def _note_home(self, subject: str, answer: Answer) -> None:
        if isinstance(answer.outcome, Elsewhere | ImageNotHeld):
            self._homes.pop(subject, None)
            if holder := getattr(answer.outcome, "holder", None):
                await self._learn(subject, holder)
        elif self._homes.get(subject) != answer.worker:
            await self._learn(subject, answer.worker)
            with suppress(RedisError):
                await self.streams.set_home(subject, answer.worker)

    async def _learn(self, subject: str, worker: str) -> None:
        self._homes[subject] = worker
        if not self.has(worker):  # it may have joined since the last look
            await self._greet()

    async def _listen(self) -> None:
        while True:
            try:
                for answer in map(unpack, await self.streams.answers()):
                    if pending := self._pending.get(answer.id):
                        pending.answer = answer
                        pending.stirred.set()
            except Exception:  # an answer may have been lost on its way
                self._send_again(everything=True)
                await asyncio.sleep(RECONNECT_SECONDS)

    async def _keep_greeting(self) -> None:
        while True:
            await asyncio.sleep(self.settings.beat)
            await self._greet()

    async def _greet(self) -> None:
        try:
            known, roster, depth = await self.streams.greet()
        except RedisError as error:
            log.warning("Redis does not answer: %s", error)
            return
        self.roster, self._heard = {one.id: one.readiness for one in map(unpack, roster)}, time.monotonic()
        self.metrics.workers.set(self.count)
        self.metrics.depth.labels("fleet").set(depth)
        self._send_again(everything=not known)  # Redis began afresh, or the workers took this front for dead

    def _send_again(self, *, everything: bool) -> None:
        for pending in self._pending.values():
            if everything or not (pending.stream == SHARED or self.has(pending.stream)):
                pending.stirred.set()

    def _check_redis(self) -> None:
        if time.monotonic() - self._heard > self.settings.lapse:
            raise Unavailable(NO_REDIS)

    def _spawn(self, work: Coroutine[None, None, Result]) -> asyncio.Task[Result]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task
