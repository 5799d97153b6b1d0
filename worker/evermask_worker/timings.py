"""Where a request's time went."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Timings:
    def __init__(self) -> None:
        self._began = time.perf_counter()
        self._seconds: dict[str, float] = {}

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self._seconds[name] = self._seconds.get(name, 0) + time.perf_counter() - began

    def milliseconds(self) -> dict[str, float]:
        seconds = {"total": time.perf_counter() - self._began, **self._seconds}
        return {name: round(value * 1000, 2) for name, value in seconds.items()}
