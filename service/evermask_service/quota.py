"""Refusing new uploads when the home is full. Corrections, and work that was accepted, always go on."""

import asyncio
import math
import re
import time
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from evermask.errors import QuotaFull
from evermask_registry.store import Store
from evermask_worker.upkeep import logged

UPLOADS = re.compile("/(videos|tracks|trainings|modules(/[^/]+/examples)?)")
REST = 20
"""Adding up the home reads every file's size, so it is left alone for this many times as long as that took."""


class Quota:
    def __init__(self, home: Store, gigabytes: float | None) -> None:
        self.home, self.limit = home, math.inf if gigabytes is None else gigabytes * 1e9
        self.arriving = 0
        """Bytes of the uploads under way."""
        self.used, self._due = 0, -math.inf
        self._first: asyncio.Task[None] | None = None
        self._measuring: asyncio.Task[None] | None = None

    async def admit(self, size: int = 0) -> None:
        """A large bucket takes minutes to list, so that is waited for only at first and before a refusal."""
        if self.limit < math.inf:
            if time.monotonic() > self._due:
                self._due, self._measuring = math.inf, asyncio.create_task(self._measure())
            assert self._measuring
            self._first = self._first or self._measuring
            await asyncio.wait([self._measuring if self._is_full(size) else self._first])
        self.check(size)

    def forget(self) -> None:
        """Something was deleted, so the next upload looks again, unless a look is under way."""
        if self._due < math.inf:
            self._due = -math.inf

    def _is_full(self, size: int) -> bool:
        return self.used + self.arriving + size > self.limit

    async def _measure(self) -> None:
        began = time.monotonic()
        with logged("Measuring the home"):
            self.used = await asyncio.to_thread(lambda: sum(size for _, size in self.home.walk()))
        self._due = time.monotonic() + REST * (time.monotonic() - began)

    def check(self, size: int) -> None:
        if self._is_full(size):
            raise QuotaFull(
                f"This would pass the quota of {self.limit / 1e9:g} GB, of which {self.used / 1e9:.3g} GB is used. "
                "Delete videos, tracks or datasets, or raise --quota-gb."
            )


@dataclass
class QuotaCheck:
    app: ASGIApp
    quota: Quota

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST" or not UPLOADS.fullmatch(scope["path"]):
            await self.app(scope, receive, send)
            return self.quota.forget() if scope.get("method") == "DELETE" else None
        quota, received = self.quota, 0

        async def counted() -> Message:
            nonlocal received
            if not received:
                await quota.admit(int(Headers(scope=scope).get("content-length", 0)))
            message = await receive()
            quota.check(size := len(message.get("body", b"")))
            quota.arriving, received = quota.arriving + size, received + size
            return message

        async def settled(message: Message) -> None:
            if message.get("status", 500) < 300:
                quota.used += received
            await send(message)

        try:
            return await self.app(scope, counted, settled)
        finally:
            quota.arriving -= received
