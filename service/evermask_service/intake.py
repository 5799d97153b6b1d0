"""From an uploaded zip to a queued training. Every file is checked first."""

from typing import IO

from evermask import limits
from evermask.datasets.dataset import find_dataset
from evermask.datasets.files import opened
from evermask.errors import InvalidInput, TooLarge
from evermask.schemas import Training
from evermask_registry.datasets import Sample
from evermask_registry.trainings import Job, Trainings
from evermask_worker.picture import decode

FEWEST_PICTURES = 4


def accept(trainings: Trainings, job: Job, archive: IO[bytes], *, skip_unusable: bool) -> Training:
    """Store the archive's pictures as the job's samples. After a refusal nothing of it is left."""
    datasets, samples = trainings.datasets, []
    try:
        with opened(archive) as files:
            dataset = find_dataset(files)
            dataset.keep_for_training()
            for item in dataset.items:
                labelled = dataset.load(item, lambda file: decode(file).size)
                if labelled and (skip_unusable or not dataset.faults):
                    samples.append(datasets.add(job.name, job.id, labelled))
        if not skip_unusable:
            dataset.refuse_faults()
        _check_count(samples, () if job.replace else datasets.manifest(job.name).samples, dataset.notes())
        training = Training(id=job.id, name=job.name, epochs=job.epochs, warnings=dataset.notes())
        return trainings.add(job.but(samples=samples), training)
    except Exception:
        datasets.drop_upload(job.name, job.id)
        raise


def _check_count(new: list[Sample], stored: tuple[Sample, ...], notes: list[str]) -> None:
    count = len({sample.picture for sample in (*new, *stored)})
    if not new or count < FEWEST_PICTURES:
        need = f"Training needs at least {FEWEST_PICTURES} different pictures with an object, and about 50 do well."
        raise InvalidInput("\n".join([f"{need} This dataset has {count if new else 'none'}.", *notes]))
    if count > limits.DATASET_PICTURES:
        raise TooLarge(
            f"With those stored there would be over {limits.DATASET_PICTURES:,} pictures. Send fewer, or replace them."
        )
