"""Refusing work that would only wait, and dropping work whose caller has left."""

import asyncio
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from starlette.requests import ClientDisconnect, Request

from evermask.errors import Busy

Result = TypeVar("Result")


@dataclass
class Room:
    """So much of one thing at a time. For use from one event loop."""

    what: str
    size: int
    taken: int = 0

    @contextmanager
    def place(self, amount: int = 1) -> Iterator[None]:
        if self.taken + amount > self.size:
            raise Busy(f"The server takes {self.size} {self.what} at a time. Try again shortly.")
        self.taken += amount
        try:
            yield
        finally:
            self.taken -= amount


async def while_connected(request: Request, work: Awaitable[Result]) -> Result:
    """The body must have been read: the next message is then the caller's leaving."""
    working, leaving = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise ClientDisconnect
        return working.result()
    finally:
        working.cancel()
        leaving.cancel()
