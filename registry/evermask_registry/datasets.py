"""Each module's stored pictures and labels, and the trunk's output for them. docs/training.md has the layout."""

import hashlib
from collections.abc import Collection

from evermask.datasets.dataset import Labelled
from evermask.errors import NotFound
from evermask.pictures import picture_id
from evermask_registry.records import Document, Record
from evermask_registry.snapshot import is_name
from evermask_registry.store import Store


class Sample(Record):
    file: str
    """The picture's path in the user's dataset."""
    upload: str
    """The id of the training that brought it."""
    picture: str
    labels: str
    """Both are SHA-256 digests."""
    sequence: str | None = None
    held_out: bool | None = None
    """None until the split is made. After that it never changes."""


class Labels(Document):
    size: tuple[int, int]
    objects: list[str]
    """Each as RLE counts."""


class Manifest(Document):
    training: str = ""
    """The id of the last training to finish."""
    samples: tuple[Sample, ...] = ()


class Datasets:
    """A training's upload becomes part of the dataset only when a new manifest names it."""

    def __init__(self, home: Store) -> None:
        self.store = home.at("datasets")

    def names(self) -> list[str]:
        return [name for name in self.store.names("") if self.store.exists(f"{name}/manifest.json")]

    def manifest(self, name: str) -> Manifest:
        return Manifest.find(self.store, f"{name}/manifest.json") or Manifest()

    def commit(self, name: str, manifest: Manifest) -> None:
        self.store.replace(f"{name}/manifest.json", manifest.to_bytes())

    def check(self, name: str) -> None:
        if not (is_name(name) and self.store.exists(f"{name}/manifest.json")):
            raise NotFound(f"There is no dataset named {name[:80]!r}. `evermask datasets list` shows them.")

    def add(self, name: str, upload: str, labelled: Labelled) -> Sample:
        item, labels = labelled.item, Labels(size=labelled.size, objects=labelled.objects).to_bytes()
        sample = Sample(
            file=str(item.picture.path),
            upload=upload,
            picture=picture_id(labelled.file),
            labels=hashlib.sha256(labels).hexdigest(),
            sequence=item.sequence,
            held_out=True if item.part == "val" else None,
        )
        self.store.create(f"{name}/uploads/{upload}/{sample.picture}", labelled.file)
        self.store.create(f"{name}/uploads/{upload}/{sample.labels}.json", labels)
        return sample

    def picture(self, name: str, sample: Sample) -> bytes:
        key = f"{name}/uploads/{sample.upload}/{sample.picture}"
        if picture_id(file := self.store.read(key)) != sample.picture:
            raise self.store.damaged(key)
        return file

    def labels(self, name: str, sample: Sample) -> Labels:
        return Labels.read(self.store, f"{name}/uploads/{sample.upload}/{sample.labels}.json")

    def features_key(self, name: str, sample: Sample) -> str:
        return f"{name}/features/{sample.picture}.safetensors"

    def features(self, name: str) -> set[str]:
        return set(self.store.keys(f"{name}/features"))

    def uploads(self, name: str) -> list[str]:
        return self.store.names(f"{name}/uploads")

    def drop_upload(self, name: str, upload: str) -> None:
        self.store.clear(f"{name}/uploads/{upload}")

    def keep_features(self, name: str, samples: Collection[Sample]) -> None:
        self.store.delete(*self.features(name) - {self.features_key(name, sample) for sample in samples})

    def forget(self, name: str) -> None:
        self.store.delete(f"{name}/manifest.json")
