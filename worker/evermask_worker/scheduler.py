"""The device's one owner: a thread that runs work a step at a time. It holds no tensors of its own.

Work waits in lanes. A lane that wakes goes next, so a click waits for one step at most. Busy lanes share the
device's time by weight, so none starves.
"""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Hashable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum
from functools import partial
from itertools import islice
from typing import Any, Generic, TypeVar

from evermask.errors import TimedOut

In = TypeVar("In")
Out = TypeVar("Out")
Steps = Generator[None, None, Out]
"""Work that pauses wherever more urgent work may cut in."""


class Lane(Enum):
    """In order of urgency."""

    CLICK = "click"
    TAIL = "tail"
    TRUNK = "trunk"
    UPKEEP = "upkeep"
    VIDEO = "video"
    TRAINING = "training"


WEIGHTS = {Lane.CLICK: 6, Lane.TAIL: 4, Lane.TRUNK: 3, Lane.UPKEEP: 3, Lane.VIDEO: 2.5, Lane.TRAINING: 2}


@dataclass(frozen=True)
class Stage(Generic[In, Out]):
    """Work that can be batched: `run` gives one result an item. Items that are `alike` may share a batch."""

    run: Callable[[list[In]], Steps[list[Out]]]
    batch_size: int = 1
    alike: Callable[[In], Hashable] = lambda _: None


@dataclass(eq=False)
class _Job:
    stage: Stage[Any, Any]
    item: Any
    future: Future[Any] = field(default_factory=Future)


@dataclass
class _Queue:
    waiting: deque[_Job] = field(default_factory=deque)
    batch: list[_Job] = field(default_factory=list)
    steps: Steps[list[Any]] | None = None
    used: float = 0
    """Seconds on the device, divided by the lane's weight."""

    def take_batch(self) -> None:
        first = self.waiting[0]
        stage, kind = first.stage, first.stage.alike(first.item)
        alike = (job for job in self.waiting if job.stage is stage and stage.alike(job.item) == kind)
        self.batch = list(islice(alike, stage.batch_size))
        for job in self.batch:
            self.waiting.remove(job)

    def step(self) -> None:
        """Advance the batch. Jobs whose callers have left are not started, and not finished."""
        wanted = [job for job in self.batch if not job.future.cancelled()]
        try:
            if wanted:
                if self.steps is None:
                    self.batch, self.steps = wanted, wanted[0].stage.run([job.item for job in wanted])
                next(self.steps)
                return
        except StopIteration as finished:
            for job, result in zip(self.batch, finished.value, strict=True):
                with suppress(InvalidStateError):
                    job.future.set_result(result)
        except Exception as error:
            for job in self.batch:
                with suppress(InvalidStateError):
                    job.future.set_exception(error)
        self.batch, self.steps = [], None


class Scheduler:
    def __init__(self, timeout: float | None) -> None:
        """`timeout` is how many seconds a job may take, its wait included."""
        self.timeout = timeout
        self.on_batch: Callable[[Lane, int], None] = lambda lane, size: None
        self._queues = {lane: _Queue() for lane in Lane}
        self._now = 0.0
        self._step_began: float | None = None
        self._closed = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._serve, name="evermask-device", daemon=True)
        self._thread.start()

    def submit(self, lane: Lane, stage: Stage[In, Out], item: In) -> Future[Out]:
        job, queue = _Job(stage, item), self._queues[lane]
        with self._changed:
            queue.used = max(queue.used, self._now)  # idle time is not saved up
            queue.waiting.append(job)
            self._changed.notify()
        job.future.add_done_callback(partial(self._withdraw, queue))
        return job.future

    async def run(self, lane: Lane, stage: Stage[In, Out], item: In) -> Out:
        timeout = None if lane in (Lane.VIDEO, Lane.TRAINING) else self.timeout  # no request waits for these
        try:
            return await asyncio.wait_for(asyncio.wrap_future(self.submit(lane, stage, item)), timeout)
        except TimeoutError:
            raise TimedOut(f"The worker did not answer within {self.timeout:g} s. Try again later.") from None

    def depth(self, lane: Lane) -> int:
        return len(self._queues[lane].waiting) + len(self._queues[lane].batch)

    def stalled_for(self) -> float:
        """Seconds that the current step has taken so far."""
        began = self._step_began
        return 0 if began is None else time.monotonic() - began

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join(5)

    def _serve(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._closed or self._busy())
                if self._closed:
                    return
                lane = min(self._busy(), key=lambda lane: self._queues[lane].used)
                queue = self._queues[lane]
                self._now = queue.used
                if not queue.batch:
                    queue.take_batch()
                    self.on_batch(lane, len(queue.batch))
            self._step_began = began = time.monotonic()
            queue.step()
            self._step_began = None
            with self._changed:
                queue.used += (time.monotonic() - began) / WEIGHTS[lane]

    def _withdraw(self, queue: _Queue, future: Future[Any]) -> None:
        """Callers who leave must not pile their pictures up in the lane. Given the job, this would make a cycle."""
        if future.cancelled():
            with self._changed:
                queue.waiting = deque(job for job in queue.waiting if job.future is not future)

    def _busy(self) -> list[Lane]:
        return [lane for lane, queue in self._queues.items() if queue.batch or queue.waiting]


def _each(works: list[Steps[Any]]) -> Steps[list[Any]]:
    return [(yield from works[0])]


ALONE: Stage[Steps[Any], Any] = Stage(_each)
"""Runs any `Steps`, unbatched."""


def at_once(function: Callable[..., Out], *arguments: object) -> Steps[Out]:
    """A call as work of one step."""
    yield from ()
    return function(*arguments)


def finish(steps: Steps[Out]) -> Out:
    """Run work to its end on this thread."""
    try:
        while True:
            next(steps)
    except StopIteration as finished:
        result: Out = finished.value
        return result
