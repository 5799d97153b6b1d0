"""Refusing work that would only wait, and dropping work whose caller has left."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from starlette.requests import ClientDisconnect, Request

from evermask.errors import Busy
from evermask_worker.racing import unless

Result = TypeVar("Result")


@dataclass
class Room:
    """So much of one thing at a time. For use from one event loop."""

    what: str
    size: Callable[[], int]
    taken: int = 0

    @contextmanager
    def place(self, amount: int = 1) -> Iterator[None]:
        if self.taken + amount > (size := self.size()):
            raise Busy(f"The server takes {size} {self.what} at a time. Try again shortly.")
        self.taken += amount
        try:
            yield
        finally:
            self.taken -= amount


async def while_connected(request: Request, work: Awaitable[Result]) -> Result:
    """The body must have been read: the next message is then the caller's leaving."""
    if (result := await unless(request.receive(), work)) is None:
        raise ClientDisconnect
    return result
