"""A cache that is bounded in bytes, and never computes one thing twice at once."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from typing import Any, TypeVar

from cachetools import LRUCache

Value = TypeVar("Value")
OVERHEAD = 2048
"""Bytes counted for an entry besides its `nbytes`, so that small entries are bounded too."""


class Cache:
    """For use from one event loop."""

    def __init__(self, max_bytes: int) -> None:
        self._held: LRUCache[Hashable, Any] = LRUCache(max_bytes, lambda v: OVERHEAD + getattr(v, "nbytes", 0))
        self._pending: dict[Hashable, asyncio.Task[Any]] = {}
        self._callers: Counter[asyncio.Task[Any]] = Counter()

    def get(self, key: Hashable) -> Any:
        return self._held.get(key)

    async def fetch(self, key: Hashable, compute: Callable[[], Awaitable[Value]]) -> Value:
        value: Value | None = self._held.get(key)
        if value is not None:
            return value
        if key not in self._pending:
            self._pending[key] = asyncio.create_task(self._fill(key, compute))
        task = self._pending[key]
        self._callers[task] += 1
        try:
            computed: Value = await asyncio.shield(task)
            return computed
        finally:
            self._callers[task] -= 1
            if not self._callers[task]:  # the work goes on for as long as anyone waits for it
                del self._callers[task], self._pending[key]
                task.cancel()

    async def _fill(self, key: Hashable, compute: Callable[[], Awaitable[Value]]) -> Value:
        value = await compute()
        with suppress(ValueError):  # larger than the whole cache
            self._held[key] = value
        return value
