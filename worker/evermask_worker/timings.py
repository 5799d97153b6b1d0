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

    def add(self, milliseconds: dict[str, float]) -> None:
        """The stages that a worker timed."""
        for name, took in milliseconds.items():
            if name != "total":
                self._seconds[name] = self._seconds.get(name, 0) + took / 1000

    def milliseconds(self) -> dict[str, float]:
        seconds = {"total": time.perf_counter() - self._began, **self._seconds}
        return {name: round(value * 1000, 2) for name, value in seconds.items()}
