"""Training jobs in the store, where any process that shares the home can follow, cancel or resume them."""

from evermask.errors import Conflict, NotFound
from evermask.schemas import Training
from evermask_registry.datasets import Datasets, Sample
from evermask_registry.ids import ABANDONED, is_id, is_recorded, new_id, recorded
from evermask_registry.records import Document
from evermask_registry.store import Store


class Job(Document):
    """What was asked for. It never changes."""

    id: str
    name: str
    form: str
    epochs: int | None
    replace: bool
    samples: tuple[Sample, ...]

    def asks_the_same(self, other: "Job") -> bool:
        def essence(job: Job) -> object:
            return job.but(id="", samples=[sample.but(file="", upload="") for sample in job.samples])

        return essence(self) == essence(other)


class Report(Document):
    training: Training


class Trainings:
    def __init__(self, home: Store) -> None:
        self.store = home.at("trainings")
        self.datasets = Datasets(home)
        self._ended: set[str] = set()

    def add(self, job: Job, training: Training) -> Training:
        """Asking again for what is unfinished, as after a crash, gives that training."""
        for earlier in self.unfinished():
            if earlier.asks_the_same(job):
                self.datasets.drop_upload(job.name, job.id)
                return self.get(earlier.id)
        self.report(training)
        self.store.create(f"{job.id}/job.json", job.to_bytes())
        return training

    def ids(self) -> list[str]:
        return recorded(self.store, "job.json")

    def unfinished(self) -> list[Job]:
        """Oldest first."""
        ids = (id for id in self.store.names("") if is_id(id) and not self.has_ended(id))
        return [job for id in ids if (job := Job.find(self.store, f"{id}/job.json"))]

    def claims(self, name: str) -> Store:
        """For the lease on a name, whose trainings must run one after another."""
        return self.store.at(f"claims/{name}")

    def get(self, id: str) -> Training:
        if not is_recorded(self.store, id, "job.json"):
            raise NotFound(f"There is no training {id[:80]!r}. `evermask trainings list` shows them.")
        return Report.read(self.store, f"{id}/{'end' if self.has_ended(id) else 'progress'}.json").training

    def has_ended(self, id: str) -> bool:
        if id not in self._ended and self.store.exists(f"{id}/end.json"):
            self._ended.add(id)
        return id in self._ended

    def report(self, training: Training) -> None:
        self.store.replace(f"{training.id}/progress.json", Report(training=training).to_bytes())

    def checkpoint(self, id: str) -> bytes | None:
        return self.store.find(f"{id}/checkpoint.safetensors")

    def save_checkpoint(self, id: str, data: bytes) -> None:
        self.store.replace(f"{id}/checkpoint.safetensors", data)

    def claim(self, id: str, outcome: str) -> bool:
        """Publishing and cancelling both ask first. The first to ask wins, and may ask again after a crash."""
        self.store.create(f"{id}/outcome", outcome.encode())
        return self.store.read(f"{id}/outcome") == outcome.encode()

    def cancel(self, id: str) -> Training:
        training = self.get(id)
        if training.state in ("finished", "failed") or not self.claim(id, "cancel"):
            raise Conflict(f"The training {id} is past cancelling. `evermask modules activate` rolls a module back.")
        self.end(training.ended("cancelled", "The training was cancelled. The module and its dataset are unchanged."))
        return self.get(id)

    def end(self, training: Training) -> None:
        """Record how it ended, unless that is on record, and delete what nothing needs any more."""
        self.store.create(f"{training.id}/end.json", Report(training=training).to_bytes())
        self.store.delete(f"{training.id}/checkpoint.safetensors")
        self._tidy(training.name)

    def delete_dataset(self, name: str) -> None:
        self.datasets.check(name)
        self.check_idle(name)
        self.datasets.forget(name)
        self._tidy(name)

    def check_idle(self, name: str) -> None:
        if using := [job.id for job in self.unfinished() if job.name == name]:
            raise Conflict(f"The training {using[0]} uses {name}. Cancel it, or wait for it.")

    def _tidy(self, name: str) -> None:
        """An upload that is still arriving has no job yet, and is spared."""
        datasets = self.datasets
        needed = [sample for job in self.unfinished() if job.name == name for sample in job.samples]
        needed += datasets.manifest(name).samples  # read second: a job ends only after its manifest is written
        for upload in set(datasets.uploads(name)) - {sample.upload for sample in needed}:
            if self.has_ended(upload) or upload < new_id(ago=ABANDONED):
                datasets.drop_upload(name, upload)
        datasets.keep_features(name, needed)
