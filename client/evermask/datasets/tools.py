"""The labelling tools' own exports, as COCO's entries: Label Studio's JSON and CVAT's XML."""

from functools import partial
from typing import Any
from xml.etree import ElementTree

import numpy as np

from evermask import brush, masks
from evermask.datasets import coco
from evermask.datasets.coco import Entry
from evermask.datasets.files import File
from evermask.datasets.objects import check_size
from evermask.errors import InvalidInput
from evermask.pictures import SUFFIX

Size = tuple[int, int]


def entries(file: File) -> list[Entry]:
    """Of whichever of the three kinds it is. A document of another kind has none."""
    if file.path.suffix.lower() == ".xml":
        return _cvat(file.read())
    document = coco.parsed(file)
    if not (isinstance(document, list) and all(isinstance(task, dict) and "data" in task for task in document)):
        return coco.entries(document)
    try:
        return [entry for task in document for entry in _label_studio(task)]
    except coco.MALFORMED as error:
        raise InvalidInput("It is not Label Studio's export of the kind JSON.") from error


def _label_studio(task: dict[str, Any]) -> list[Entry]:
    """The last annotation that was not skipped stands. Predictions are no labels."""
    done = [one for one in task.get("annotations", ()) if not one.get("was_cancelled")]
    regions = [one for one in (done[-1]["result"] if done else ()) if {"rle", "points"} & one.get("value", {}).keys()]
    values = [value if isinstance(value, list) else [value] for value in task["data"].values()]
    names = [own for own in values if own and isinstance(own[0], str) and SUFFIX.search(own[0])]
    if len(names) != 1 and regions:
        raise InvalidInput(f"The task {task.get('id')} names {len(names)} pictures. Export tasks that have one.")
    found = [Entry(name.replace("?d=", "/"), (None, None)) for name in (names[0] if names else ())]
    for region in {one.get("id", id(one)): one for one in regions}.values():  # a separate Labels tag repeats it
        found[int(region.get("item_index") or 0)].shapes.append(partial(_region, region))
    return found


def _region(region: dict[str, Any], size: Size) -> Any:
    check_size((int(region.get("original_width") or size[0]), int(region.get("original_height") or size[1])), size)
    if "rle" in (value := region["value"]):
        return {"size": size[::-1], "counts": masks.to_rle(brush.decode(value["rle"], size[::-1]))}
    return (np.array(value["points"], float) * size / 100).flatten().tolist()


def _cvat(text: bytes) -> list[Entry]:
    try:
        root = ElementTree.fromstring(text)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InvalidInput(f"It is not valid XML ({error}).") from error
    if root.find("track") is not None:
        raise InvalidInput('It is "CVAT for video". Export "CVAT for images" or COCO.')
    return [
        Entry(
            image.get("name", ""),
            (image.get("width"), image.get("height")),
            [partial(_shape, shape) for shape in image if shape.tag in ("polygon", "mask", "ellipse")],
        )
        for image in root.findall("image")
    ]


def _shape(shape: ElementTree.Element, size: Size) -> Any:
    own = shape.attrib
    if shape.tag == "polygon":
        return [float(value) for value in own["points"].replace(";", ",").split(",")]
    if shape.tag == "ellipse":
        turn, around = np.exp(1j * np.radians(float(own.get("rotation", 0)))), np.linspace(0, 2 * np.pi, 90)
        rim = turn * (float(own["rx"]) * np.cos(around) + 1j * float(own["ry"]) * np.sin(around))
        return np.c_[rim.real + float(own["cx"]), rim.imag + float(own["cy"])].flatten().tolist()
    left, top, width, height = (int(own[name]) for name in ("left", "top", "width", "height"))
    if min(left, top) < 0 or left + width > size[0] or top + height > size[1]:
        raise InvalidInput("One of its masks goes outside the picture.")
    pixels = np.zeros(size[::-1], bool, order="F")
    pixels[top : top + height, left : left + width] = masks.from_rle(
        [int(run) for run in own["rle"].split(",")], (width, height)
    ).T
    return {"size": size[::-1], "counts": masks.to_rle(pixels)}
