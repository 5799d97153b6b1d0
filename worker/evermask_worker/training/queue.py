"""Runs a home's trainings, oldest first: one at a time on a worker, and one at a time for a name on all of them."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from evermask.errors import EvermaskError, StorageFailure, StoreUnreachable
from evermask.schemas import Training
from evermask_registry.leases import Elsewhere, Lease
from evermask_registry.store import Store
from evermask_registry.trainings import Job, Trainings
from evermask_worker.settings import WorkerSettings
from evermask_worker.training.progress import Progress
from evermask_worker.upkeep import kept

if TYPE_CHECKING:
    from evermask_worker.worker import Worker

log = logging.getLogger("evermask")


class TrainingQueue:
    def __init__(
        self, home: Store, holder: str, settings: WorkerSettings, worker: "Callable[[], Awaitable[Worker]]"
    ) -> None:
        self.home, self.holder, self.settings, self._worker = home, holder, settings, worker
        self.trainings = Trainings(home)

    async def work_off(self) -> None:
        """A training whose worker has died is resumed by the next to take its lease."""
        while await self._run_one():
            pass

    async def _run_one(self) -> bool:
        for name in dict.fromkeys(job.name for job in await asyncio.to_thread(self.trainings.unfinished)):
            worker, claims = await self._worker(), self.trainings.claims(name)
            with suppress(Elsewhere):
                lease = await asyncio.to_thread(Lease.take, claims, self.holder, self.settings.lapse)
                async with kept(lease):
                    jobs = [job for job in await asyncio.to_thread(self.trainings.unfinished) if job.name == name]
                    for job in jobs[:1]:
                        await _run(Trainings(self.home.guarded(lease.check)), job, worker, lease)
                return True
        return False


async def _run(trainings: Trainings, job: Job, worker: "Worker", lease: Lease) -> None:
    from evermask_worker.training.run import Run  # only now: the loading thread was importing torch

    log.info("Training %s: %s", job.name, job.id)
    progress = Progress(trainings, await asyncio.to_thread(trainings.get, job.id))
    try:
        await asyncio.to_thread(lambda: lease.begin(_place(trainings, progress.training)))
        outcome = await Run(job, trainings, worker, progress).to_end()
    except (Elsewhere, StoreUnreachable):
        raise
    except Exception as error:
        if (await worker.registry.current(within=0)).made_by(job.name, job.id):
            raise  # its version is published, so it has not failed: the next try finishes it
        if not isinstance(error, EvermaskError):
            log.exception("The training %s failed", job.id)
        if isinstance(error, StorageFailure) and not await asyncio.to_thread(trainings.has_ended, job.id):
            # The disk may be full. Features can be made again, and leave room to record the failure.
            await asyncio.to_thread(trainings.datasets.keep_features, job.name, ())
        cause = str(error) if isinstance(error, EvermaskError) else "The server's log has the cause."
        outcome = progress.training.ended("failed", f"The training failed. {cause}")
    await asyncio.to_thread(trainings.end, outcome)
    log.info("Training %s: %s", job.name, (await asyncio.to_thread(trainings.get, job.id)).detail)


def _place(trainings: Trainings, training: Training) -> str:
    """What a restart keeps of it."""
    return f"{training.id}, {len(trainings.datasets.features(training.name))} encoded, epoch {training.epoch}"
