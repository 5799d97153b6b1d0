"""The client for asyncio. It runs `Client`'s own calls on threads, so the two cannot drift apart."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import wraps
from typing import Any, Self

from evermask.client import Client
from evermask.session import Session

CALLS_AT_ONCE = 64


class Threaded:
    """Stands for a blocking object: its methods are awaited, and it is read with `async for`."""

    def __init__(self, blocking: Any, threads: ThreadPoolExecutor) -> None:
        self._blocking, self._threads = blocking, threads
        self._reading: Future[Any] | None = None

    def __getattr__(self, name: str) -> Any:
        if not callable(found := getattr(self._blocking, name)):
            return found

        @wraps(found)
        async def call(*arguments: Any, **options: Any) -> Any:
            result = await asyncio.wrap_future(self._threads.submit(found, *arguments, **options))
            if isinstance(result, Session):  # on one thread, so that its calls never overlap, even a cancelled one
                return Threaded(result, ThreadPoolExecutor(1, "evermask-session"))
            return Threaded(result, self._threads) if isinstance(result, Iterator) else result

        return call

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        """A read outlives a caller who is cancelled, so that the next one gets its item."""
        self._reading = self._reading or self._threads.submit(self._next)
        reading = asyncio.wrap_future(self._reading)
        await asyncio.wait([reading])
        self._reading = None
        if (item := reading.result()) is None:
            raise StopAsyncIteration
        return item

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _next(self) -> Any:
        return next(iter(self._blocking), None)


class AsyncClient(Threaded):
    """It takes the arguments of `Client`, and has its methods as coroutines."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(Client(*arguments, **options), ThreadPoolExecutor(CALLS_AT_ONCE, "evermask-client"))
