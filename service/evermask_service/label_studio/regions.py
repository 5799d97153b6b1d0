"""Label Studio's smart regions as prompts, and masks as its brush regions."""

import math
import secrets
from dataclasses import dataclass, field
from typing import Annotated, Any, Self
from xml.etree import ElementTree

from pydantic import BaseModel, Field, FiniteFloat

from evermask import brush
from evermask.errors import InvalidInput
from evermask.schemas import Box, Mask, Prompt
from evermask_worker.frames import inside

Size = tuple[int, int]
Percent = Annotated[float, Field(ge=-1e6, le=1e6)]


class SmartValue(BaseModel):
    """In percent of the picture as displayed."""

    x: Percent | None = None
    y: Percent | None = None
    width: Percent = 0
    height: Percent = 0
    rotation: FiniteFloat = 0
    keypointlabels: list[str] = []
    rectanglelabels: list[str] = []
    labels: list[str] = []


class SmartRegion(BaseModel):
    type: str
    value: SmartValue
    to_name: str | None = None
    item_index: int | None = Field(None, ge=0, description="Which of a task's several pictures it is on.")
    is_positive: bool = True

    @property
    def is_prompt(self) -> bool:
        return self.type.startswith(("keypoint", "rectangle")) and None not in (self.value.x, self.value.y)

    @property
    def label(self) -> str | None:
        return next(iter(self.value.keypointlabels + self.value.rectanglelabels + self.value.labels), None)

    def corner(self, size: Size) -> tuple[float, float]:
        return (self.value.x or 0) * size[0] / 100, (self.value.y or 0) * size[1] / 100

    def box(self, size: Size) -> Box:
        """A rectangle is turned about its first corner."""
        turn = complex(math.cos(angle := math.radians(self.value.rotation)), math.sin(angle))
        width, height = self.value.width * size[0] / 100, self.value.height * size[1] / 100
        corners = [complex(*self.corner(size)) + turn * complex(x, y) for x in (0, width) for y in (0, height)]
        xs, ys = [corner.real for corner in corners], [corner.imag for corner in corners]
        return max(0, min(xs)), max(0, min(ys)), min(size[0], max(xs)), min(size[1], max(ys))


@dataclass
class Marked:
    """One object."""

    label: str | None
    box: Box | None = None
    clicks: list[SmartRegion] = field(default_factory=list)

    def prompt(self, size: Size) -> Prompt:
        points = [inside(click.corner(size), size) for click in self.clicks]
        return Prompt(points=points, labels=[1 if c.is_positive else 0 for c in self.clicks], box=self.box)


def objects(regions: list[SmartRegion], size: Size) -> list[Marked]:
    """Each box is an object, with the clicks of its label that are in it. A label's other clicks make one more."""
    found = [Marked(one.label, one.box(size)) for one in regions if one.type.startswith("rectangle")]
    boxed = sorted(found, key=lambda one: (one.box[2] - one.box[0]) * (one.box[3] - one.box[1]) if one.box else 0)
    loose: dict[str | None, Marked] = {}
    for click in (one for one in regions if one.type.startswith("keypoint")):
        x, y = click.corner(size)
        around = (o for o in boxed if o.box and o.box[0] <= x <= o.box[2] and o.box[1] <= y <= o.box[3])
        owner = next((one for one in around if one.label == click.label), None)
        (owner or loose.setdefault(click.label, Marked(click.label))).clicks.append(click)
    return found + [one for one in loose.values() if any(click.is_positive for click in one.clicks)]


@dataclass(frozen=True)
class Canvas:
    """The `Image` tag that is clicked on, and its `BrushLabels`."""

    image: str
    variable: str
    brush: str
    labels: list[str]

    @classmethod
    def of(cls, config: str, image: str | None = None) -> Self:
        try:
            tags = [(tag, {k.lower(): v for k, v in tag.items()}) for tag in ElementTree.fromstring(config).iter()]
        except (ElementTree.ParseError, ValueError) as error:
            raise InvalidInput(f"The labelling config is not XML ({error}).") from error
        images = {own.get("name", ""): own for tag, own in tags if tag.tag == "Image"}
        for tag, own in tags:
            if tag.tag == "BrushLabels" and (name := own.get("toname", "")) in images and image in (None, name):
                variable = images[name].get("value") or images[name].get("valuelist", "")
                labels = [label.get("alias") or label.get("value", "") for label in tag.iter("Label")]
                return cls(name, variable.removeprefix("$"), own.get("name", ""), labels)
        raise InvalidInput("The labelling config needs a BrushLabels tag whose toName is the Image.")

    def address(self, data: dict[str, Any], index: int | None) -> str:
        found = data.get(self.variable, data.get("$undefined$"))
        found = next(iter(found[index or 0 :]), None) if isinstance(found, list) else found
        if not isinstance(found, str):
            raise InvalidInput(f"The task has no picture under {self.variable[:80]!r}.")
        return found

    def region(self, mask: Mask, label: str | None, index: int | None) -> dict[str, Any]:
        if label is not None and self.labels and label not in self.labels and len(self.labels) > 1:
            raise InvalidInput(f"The BrushLabels tag has no label {label[:80]!r}. Give it the smart tools' labels.")
        pixels = mask.to_numpy()
        labels = [label] if label in self.labels or (label and not self.labels) else self.labels[:1]
        return {
            "id": secrets.token_hex(5),
            "from_name": self.brush,
            "to_name": self.image,
            "type": "brushlabels",
            "original_width": pixels.shape[1],
            "original_height": pixels.shape[0],
            "image_rotation": 0,
            "score": mask.score,
            "value": {"format": "rle", "rle": brush.encode(pixels), "brushlabels": labels},
        } | ({} if index is None else {"item_index": index})
