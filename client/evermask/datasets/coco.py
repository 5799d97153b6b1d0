"""COCO JSON: which of its pictures is which file, and its polygons and RLE as objects."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

import numpy as np

from evermask import limits, masks
from evermask.datasets.files import File, as_path, folded
from evermask.datasets.objects import check_size
from evermask.errors import InvalidInput

MALFORMED = (LookupError, TypeError, ValueError, AttributeError, OverflowError)
UPLOAD_MARK = re.compile("^[0-9a-f]{8}-")
"""What Label Studio puts before an uploaded file's name."""
LONGEST_OUTLINE = 10**7
"""In pixels. pycocotools takes memory for each."""


@dataclass
class Entry:
    """A picture in the JSON, with its annotations' segmentations."""

    name: str
    size: tuple[Any, Any]
    shapes: list[Any] = field(default_factory=list)
    """Each is a segmentation, or makes one from the picture's size."""

    @np.errstate(all="ignore")  # what overflows or is no number is refused by name
    def objects(self, size: tuple[int, int]) -> list[str]:
        if len(self.shapes) > limits.DATASET_OBJECTS:
            raise InvalidInput(f"It has over {limits.DATASET_OBJECTS:,} objects. Cut it into tiles.")
        try:
            if all(self.size):
                check_size((int(self.size[0]), int(self.size[1])), size)
            shapes = (shape(size) if callable(shape) else shape for shape in self.shapes)
            return [counts for shape in shapes if (counts := _counts(shape, size))]
        except MALFORMED as error:
            raise InvalidInput("One of its annotations is neither polygons as [[x, y, …], …] nor RLE.") from error


def parsed(file: File) -> Any:
    try:
        return json.loads(file.read())
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"It is not valid JSON in UTF-8 ({error}).") from error


def entries(document: Any) -> list[Entry]:
    """There are none in JSON of another kind. Annotations that are only a box are left out."""
    if not (isinstance(document, dict) and {"images", "annotations"} <= document.keys()):
        return []
    try:
        found = {
            str(i["id"]): Entry(str(i["file_name"]), (i.get("width"), i.get("height"))) for i in document["images"]
        }
        if len(found) < len(document["images"]):
            raise InvalidInput("Two of its images have the same id.")
        for annotation in document["annotations"]:
            if shape := annotation.get("segmentation"):
                if (image := str(annotation["image_id"])) not in found:
                    raise InvalidInput(f"An annotation is for the image_id {image[:40]}, which is not in its images.")
                found[image].shapes.append(shape)
    except MALFORMED as error:
        raise InvalidInput("Its images each need an id and a file_name, and its annotations an image_id.") from error
    return list(found.values())


class Finder:
    """Exports name a picture from their own folder, from its, or by a path or URL on another machine."""

    def __init__(self, pictures: list[File]) -> None:
        self._by_ending: dict[tuple[str, ...], list[File]] = defaultdict(list)
        self._by_upload: dict[str, list[File]] = defaultdict(list)
        for picture in pictures:
            parts = folded(picture.path).parts
            for start in range(len(parts)):
                self._by_ending[parts[start:]].append(picture)
            self._by_upload[_as_uploaded(parts[-1])].append(picture)

    def find(self, name: str, listed_in: PurePosixPath) -> File:
        """The file whose path ends most like `name`. Of several, the one whose folders are in the JSON's path."""
        for parts in (folded(as_path(spelling)).parts for spelling in (name, unquote(name))):
            for start in range(len(parts)):
                if found := self._by_ending.get(parts[start:]):
                    return _nearest(found, str(folded(listed_in)), as_path(name).name)
        if found := self._by_upload.get(_as_uploaded(UPLOAD_MARK.sub("", folded(as_path(unquote(name))).name))):
            return _nearest(found, str(folded(listed_in)), as_path(name).name)
        raise InvalidInput("The picture is not in the dataset.")


def _as_uploaded(name: str) -> str:
    """Label Studio's uploads go through Django, which keeps only these signs."""
    return re.sub(r"[^-\w.]", "", name.replace(" ", "_"))


def _nearest(found: list[File], json_path: str, name: str) -> File:
    def likeness(file: File) -> tuple[int, bool]:
        return sum(1 if part in json_path else -1 for part in folded(file.path).parent.parts), file.path.name == name

    *others, best = sorted(found, key=likeness)
    if others and likeness(others[-1]) == likeness(best):
        raise InvalidInput(f"It could be {others[-1].path} or {best.path}. Put its folder in its file_name.")
    return best


def _counts(shape: Any, size: tuple[int, int]) -> str | None:
    """None if it covers no pixel."""
    if isinstance(shape, dict):
        height, width = map(int, shape["size"])
        check_size((width, height), size)
        return masks.checked_rle(shape["counts"], size[::-1])
    rings = [np.array(ring, float).reshape(-1, 2) for ring in (shape if isinstance(shape[0], list) else [shape])]
    rings = [ring for ring in rings if len(ring) > 2]
    if rings:
        reach = np.abs(np.concatenate(rings)).max()
        outline = sum(np.abs(np.diff(ring, axis=0)).sum() for ring in rings)
        if not (reach <= 4 * max(size) and outline <= LONGEST_OUTLINE):
            raise InvalidInput("One of its polygons goes far outside the picture, or has a value that is no number.")
        if reach <= 1:
            raise InvalidInput("One of its polygons lies between 0 and 1. COCO's coordinates are pixels.")
        return masks.checked_rle(masks.polygon_to_rle([r.flatten().tolist() for r in rings], size[::-1]), size[::-1])
    return None
