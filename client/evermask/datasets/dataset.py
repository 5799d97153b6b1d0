"""A dataset's labelled pictures, and what is wrong with the files that cannot be used."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from evermask import limits
from evermask.datasets import coco, tools
from evermask.datasets.files import File
from evermask.datasets.objects import objects_in
from evermask.datasets.pairing import in_jpeg_images, pair, part_of, sequence_of
from evermask.errors import InvalidInput, TooLarge

Size = tuple[int, int]
Labels = list[tuple[str, Callable[[Size], list[str]]]]
LAYOUTS = (
    "Put pictures in images/ and masks of the same names in masks/, or name each mask NAME_mask.png, "
    "or add COCO JSON, Label Studio's JSON or CVAT's annotations.xml with masks or polygons."
)
EMPTY = "they have no object to prompt for"
NAMED = 1000
"""A message names this many files at most."""


@dataclass(frozen=True)
class Item:
    picture: File
    part: str | None
    """`train`, `val` or `test`, if the dataset says."""
    labels: Labels
    """The name of each source of objects, and what reads it."""

    @property
    def sequence(self) -> str | None:
        return sequence_of(self.picture.path)


@dataclass(frozen=True)
class Labelled:
    item: Item
    file: bytes
    size: Size
    objects: list[str]
    """Each as RLE counts."""


@dataclass
class Dataset:
    items: list[Item] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    """One line for each unusable file."""
    left_out: dict[str, list[str]] = field(default_factory=dict)
    """Files with nothing wrong and nothing to learn from, by reason."""

    def load(self, item: Item, measure: Callable[[bytes], Size]) -> Labelled | None:
        """Read a picture and its labels, or note why not. `measure` decodes a picture, and gives its size."""
        faults, objects = len(self.faults), []
        with self.noting(item.picture.path):
            file = item.picture.read()
            size = measure(file)
            for name, read in item.labels:
                with self.noting(name):
                    objects += read(size)
        if len(self.faults) > faults:
            return None
        if not objects:
            self.leave_out(EMPTY, item.picture)
            return None
        return Labelled(item, file, size, list(dict.fromkeys(objects)))

    def keep_for_training(self) -> None:
        """All but a test set."""
        if any(item.part == "train" for item in self.items):
            self._keep(lambda item: item.part != "test", "they are the test set")

    def keep_for_testing(self) -> None:
        """The test set, or else the validation set, or else everything."""
        parts = {item.part for item in self.items}
        if part := next((part for part in ("test", "val") if part in parts), None):
            self._keep(lambda item: item.part == part, f"they are not in the {part} set")

    def refuse_faults(self) -> None:
        if self.faults:
            raise InvalidInput(
                f"The dataset has {len(self.faults)} unusable files. Mend or remove them, or ask to skip them "
                "(--skip-unusable).\n" + "\n".join(self.faults[:NAMED])
            )

    def notes(self) -> list[str]:
        skipped = [f"Skipped {fault}" for fault in self.faults[:NAMED]]
        return skipped + [
            f"Left out {len(names)} pictures, because {reason}: {_some(names, NAMED if reason == EMPTY else 2)}"
            for reason, names in self.left_out.items()
        ]

    def leave_out(self, reason: str, file: File) -> None:
        self.left_out.setdefault(reason, []).append(str(file.path))

    @contextmanager
    def noting(self, name: object) -> Iterator[None]:
        try:
            yield
        except (InvalidInput, TooLarge) as error:
            self.faults.append(f"{str(name)[-200:]}: {error}")

    def _keep(self, wanted: Callable[[Item], bool], reason: str) -> None:
        for item in self.items:
            if not wanted(item):
                self.leave_out(reason, item.picture)
        self.items = list(filter(wanted, self.items))


def find_dataset(files: list[File]) -> Dataset:
    """From documents if there are some with segmentations, and else from mask files. No picture is read yet."""
    pictures = [file for file in files if not file.is_document]
    dataset = _from_coco([file for file in files if file.is_document], pictures)
    if not dataset.items:
        paired = _from_masks(pictures)
        if not paired.items:
            faults = (dataset.faults or paired.faults)[:NAMED]
            raise InvalidInput("\n".join([f"The dataset has no picture with a label. {LAYOUTS}", *faults]))
        dataset = paired
    if len(dataset.items) > limits.DATASET_PICTURES:
        raise TooLarge(f"A dataset is at most {limits.DATASET_PICTURES:,} pictures. Send a part of it.")
    return dataset


def _from_coco(documents: list[File], pictures: list[File]) -> Dataset:
    dataset, finder = Dataset(), coco.Finder(pictures if documents else [])
    items: dict[File, Item] = {}
    unsegmented = []
    for document in documents:
        with dataset.noting(document.path):
            entries, part = tools.entries(document), part_of(document.path / "_")
            if entries and not any(entry.shapes for entry in entries):  # captions, say
                unsegmented.append(
                    f"{document.path}: It has no segmentation. Export polygons or masks, not only boxes."
                )
                continue
            for entry in entries:
                name = f"{entry.name} in {document.path}"
                with dataset.noting(name):
                    picture = finder.find(entry.name, document.path)
                    own_part = part_of(picture.path)
                    if own_part and part_of(document.path) not in (None, own_part):
                        raise InvalidInput(f"The picture is missing. The one at {picture.path} is of another set.")
                    items.setdefault(picture, Item(picture, own_part or part, [])).labels.append((name, entry.objects))
    dataset.faults += [] if items else unsegmented
    for picture in pictures:
        if picture in items:
            dataset.items.append(items[picture])
        else:
            dataset.leave_out("no annotation file lists them", picture)
    return dataset


def _from_masks(files: list[File]) -> Dataset:
    pairs, strays = pair(files)
    dataset = Dataset()
    for picture, masks in pairs.items():
        if masks:
            labels: Labels = [(str(mask.path), partial(_read_mask, mask)) for mask in masks]
            dataset.items.append(Item(picture, part_of(picture.path), labels))
        elif in_jpeg_images(picture.path):
            dataset.leave_out("they have no mask", picture)
        else:
            strays[picture] = "No mask has its name."
    for file, fault in strays.items():
        if part_of(file.path) == "test" and dataset.items:  # a test set is often published without its labels
            dataset.leave_out("they are in the test set, and have no partner", file)
        else:
            dataset.faults.append(f"{file.path}: {fault}")
    return dataset


def _some(names: list[str], most: int) -> str:
    return ", ".join(names[:most] + ["…"] * (len(names) > most))


def _read_mask(mask: File, size: Size) -> list[str]:
    return objects_in(mask.read(), size)
