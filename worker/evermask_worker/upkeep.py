"""Work that no request waits for: rounds, and leases that are kept up."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import TypeVar

from evermask.errors import EvermaskError
from evermask_registry.leases import Elsewhere, Lease

Result = TypeVar("Result")
log = logging.getLogger("evermask")
_WAITERS = ThreadPoolExecutor(64, "evermask-takeover")


async def waiting(take: Callable[..., Result], *arguments: object) -> Result:
    """Taking over a lease sleeps. In the usual pool, many takeovers would hold up clicks and renewals."""
    return await asyncio.get_running_loop().run_in_executor(_WAITERS, take, *arguments)


class Rounds:
    """Once woken, it does its work every so many seconds, and whenever it is woken again."""

    def __init__(self, doing: str, work: Callable[[], Awaitable[object]], seconds: float) -> None:
        self.doing, self.work, self.seconds = doing, work, seconds
        self._woken = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    def wake(self) -> None:
        self._woken.set()
        self._task = self._task or asyncio.create_task(self._repeat())

    async def stop(self) -> None:
        """For good."""
        self.wake()
        assert self._task
        self._task.cancel()
        await asyncio.wait([self._task])

    async def _repeat(self) -> None:
        while True:
            self._woken.clear()
            with logged(self.doing):
                await self.work()
            with suppress(TimeoutError):
                async with asyncio.timeout(self.seconds):
                    await self._woken.wait()


@asynccontextmanager
async def kept(lease: Lease, on_loss: Callable[[Elsewhere], object] = lambda _: None) -> AsyncIterator[None]:
    """Renews the lease, and releases it at the end."""

    async def renew() -> None:
        while True:
            await asyncio.sleep(lease.seconds / 5)
            with logged("Renewing a lease"):
                try:
                    await asyncio.to_thread(lease.renew)
                except Elsewhere as loss:
                    on_loss(loss)
                    return

    renewing = asyncio.create_task(renew())
    try:
        yield
    finally:
        renewing.cancel()
        with logged("Releasing a lease"):
            await asyncio.to_thread(lease.release)


@contextmanager
def logged(doing: str) -> Iterator[None]:
    """What another process has taken on is no failure."""
    try:
        yield
    except Elsewhere:
        pass
    except EvermaskError as error:
        log.warning("%s failed. %s", doing, error)
    except Exception:
        log.exception("%s failed", doing)
