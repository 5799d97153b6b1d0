"""A running training's public record, with its time left. Each report also looks for a cancellation."""

import asyncio
import time

from evermask.errors import Conflict
from evermask.schemas import Training, TrainingState
from evermask_registry.trainings import Trainings

COSTS: dict[TrainingState, float] = {"encoding": 1, "training": 2, "scoring": 2.5}
"""The rough time of one unit of each state's work. The pace is measured, so only their ratios matter."""
REPORT_SECONDS = 0.25


class Progress:
    def __init__(self, trainings: Trainings, training: Training) -> None:
        self.trainings, self.training = trainings, training
        self.left = dict.fromkeys(COSTS, 0)
        """Units of work still to do, by state."""
        self._last = self._reported = time.monotonic()
        self._seconds = self._cost = 0.0

    async def begin(self, state: TrainingState, total: int, **fields: object) -> None:
        self._last, self._reported = time.monotonic(), 0
        await self.update(state=state, done=total - self.left[state], total=total, **fields)

    async def advance(self, **fields: object) -> None:
        """One unit is done. Recent ones count most, because the load from requests changes."""
        now, state = time.monotonic(), self.training.state
        self._seconds, self._cost = 0.95 * self._seconds + now - self._last, 0.95 * self._cost + COSTS[state]
        self._last = now
        self.left[state] -= 1
        remaining = sum(COSTS[state] * units for state, units in self.left.items()) * self._seconds / self._cost
        await self.update(done=self.training.done + 1, seconds_left=round(remaining, 1), **fields)

    async def update(self, **fields: object) -> None:
        self.training = self.training.model_copy(update=fields)
        if time.monotonic() - self._reported > REPORT_SECONDS:
            if await asyncio.to_thread(self.trainings.has_ended, self.training.id):
                raise Conflict("The training was cancelled.")
            await asyncio.to_thread(self.trainings.report, self.training)
            self._reported = time.monotonic()

    def warn(self, warning: str) -> None:
        if warning not in self.training.warnings:
            self.training.warnings.append(warning)
