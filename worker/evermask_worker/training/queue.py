"""Runs a home's trainings, oldest first and one at a time, however many processes share the home."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from filelock import AsyncFileLock

from evermask.errors import EvermaskError, StorageFailure
from evermask_registry.trainings import Job, Trainings

if TYPE_CHECKING:
    from evermask_worker.worker import Worker

log = logging.getLogger("evermask")


async def work_off(trainings: Trainings, worker: "Callable[[], Awaitable[Worker]]") -> None:
    """The system frees the lock when its holder dies, and the next to take it resumes that one's training."""
    while await asyncio.to_thread(trainings.unfinished):
        async with AsyncFileLock(trainings.store.root / ".lock"):
            for job in (await asyncio.to_thread(trainings.unfinished))[:1]:
                await _run(trainings, job, worker)


async def _run(trainings: Trainings, job: Job, load: "Callable[[], Awaitable[Worker]]") -> None:
    worker = await load()
    from evermask_worker.training.run import Run  # only now: the loading thread was importing torch

    log.info("Training %s: %s", job.name, job.id)
    try:
        outcome = await Run(job, trainings, worker).to_end()
    except Exception as error:
        if worker.registry.latest().made_by(job.name, job.id):
            raise  # its version is published, so it has not failed: the next try finishes it
        if not isinstance(error, EvermaskError):
            log.exception("The training %s failed", job.id)
        if isinstance(error, StorageFailure) and not trainings.has_ended(job.id):
            # The disk may be full. Features can be made again, and leave room to record the failure.
            await asyncio.to_thread(trainings.datasets.keep_features, job.name, ())
        cause = str(error) if isinstance(error, EvermaskError) else "The server's log has the cause."
        outcome = trainings.get(job.id).ended("failed", f"The training failed. {cause}")
    await asyncio.to_thread(trainings.end, outcome)
    log.info("Training %s: %s", job.name, trainings.get(job.id).detail)
