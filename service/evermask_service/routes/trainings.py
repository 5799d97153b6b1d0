"""/trainings and /datasets."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, File, Form, UploadFile

from evermask import limits
from evermask.schemas import DatasetInfo, DatasetList, TrainedForm, Training, TrainingList
from evermask_registry.ids import new_id
from evermask_registry.snapshot import check_name
from evermask_registry.trainings import Job
from evermask_service import examples as shown
from evermask_service.backend import TheBackend
from evermask_service.bodies import only_fields
from evermask_service.intake import accept

router = APIRouter(tags=["training"])


@router.post(
    "/trainings",
    status_code=202,
    responses=shown.reply(shown.TRAINING, 202),
    dependencies=[only_fields("name", "dataset", "epochs", "form", "replace", "skip_unusable")],
)
async def start_training(
    backend: TheBackend,
    name: Annotated[str, Form()],
    dataset: Annotated[UploadFile, File(description="A zip of pictures with masks or COCO JSON.")],
    epochs: Annotated[int | None, Form(ge=1, le=limits.EPOCHS, description="By default, chosen by size.")] = None,
    form: Annotated[TrainedForm, Form()] = "late",
    replace: Annotated[bool, Form(description="Drop the name's stored dataset, and start afresh.")] = False,
    skip_unusable: Annotated[bool, Form(description="Name unusable files in `warnings`, and go on.")] = False,
) -> Training:
    """Check a dataset and queue the training of a module's next version. It serves if it passes the gate."""
    check_name(name)
    announce = await backend.workers.expect_training()
    job = Job(id=new_id(), name=name, form=form, epochs=epochs, replace=replace, samples=())
    training = await asyncio.to_thread(accept, backend.trainings, job, dataset.file, skip_unusable=skip_unusable)
    announce()
    return training


@router.get("/trainings", responses=shown.reply(shown.TRAINING_LIST))
def list_trainings(backend: TheBackend) -> TrainingList:
    trainings = [backend.trainings.get(id) for id in backend.trainings.ids()]
    backend.registry.latest()
    return TrainingList(trainings=trainings)


@router.get("/trainings/{id}", responses=shown.reply(shown.TRAINING))
def get_training(backend: TheBackend, id: str) -> Training:
    """Progress, and at the end the outcome."""
    training = backend.trainings.get(id)
    backend.registry.latest()  # what this reply says is published must serve the next request
    return training


@router.delete("/trainings/{id}", responses=shown.reply(shown.TRAINING))
def cancel_training(backend: TheBackend, id: str) -> Training:
    """Stop a training. The module and its stored dataset stay as they were."""
    return backend.trainings.cancel(id)


@router.get("/datasets", responses=shown.reply(shown.DATASET_LIST))
def list_datasets(backend: TheBackend) -> DatasetList:
    """The pictures that each name has been trained on."""
    datasets = backend.trainings.datasets
    stored = ((name, datasets.manifest(name).samples) for name in datasets.names())
    return DatasetList(
        datasets=[
            DatasetInfo(name=name, pictures=len(samples), held_out=sum(bool(s.held_out) for s in samples))
            for name, samples in stored
        ]
    )


@router.delete("/datasets/{name}", status_code=204)
def delete_dataset(backend: TheBackend, name: str) -> None:
    """Delete a name's pictures, labels and features. Its module's versions are kept."""
    backend.trainings.delete_dataset(name)
