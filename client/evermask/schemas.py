"""What travels over HTTP. openapi.yaml is generated from these."""

from datetime import datetime
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, PrivateAttr, model_validator

from evermask import limits, masks

AUTO, NEAREST, NONE = "auto", "nearest", "none"
NAME_PATTERN = r"[a-z0-9_-]{1,64}"

MaskFormat = Literal["rle", "png", "polygon"]
Reason = Literal["requested", "matched", "nearest", "plain", "unfamiliar", "no_modules"]
TrainedForm = Literal["late", "paper"]
TrainingState = Literal["queued", "encoding", "training", "scoring", "finished", "failed", "cancelled"]
Point = tuple[FiniteFloat, FiniteFloat]
Box = tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Rle(Request):
    """A mask in COCO's run-length encoding: runs go down the columns, background first."""

    size: tuple[int, int] = Field(description="Height, then width.")
    counts: str | list[int] = Field(description="COCO's compressed text, or the runs themselves.")


class Prompt(Request):
    """What marks one object: any of points, a box and an earlier mask."""

    points: list[Point] | None = Field(None, max_length=limits.POINTS, description="`[[x, y], …]` in pixels.")
    labels: list[Literal[0, 1]] | None = Field(
        None, max_length=limits.POINTS, description="For each point, 1 (object, the default) or 0 (background)."
    )
    box: Box | None = Field(None, description="`[x0, y0, x1, y1]` in pixels.")
    mask: Rle | None = Field(None, description="An earlier mask to refine.")

    @property
    def is_empty(self) -> bool:
        return not (self.points or self.box or self.mask)

    @model_validator(mode="after")
    def _one_label_a_point(self) -> Self:
        points = len(self.points or ())
        if self.labels is not None and len(self.labels) != points:
            raise ValueError(f"There are {points} points and {len(self.labels)} labels. Give one label a point.")
        return self


class ImageRequest(Request):
    image: str | bytes | None = Field(None, description="The picture's file: base64 in JSON, or a multipart file.")
    image_id: str | None = Field(None, max_length=128, description="From an earlier reply, in place of `image`.")
    module: str = Field(
        AUTO,
        max_length=80,
        description="`auto`, `nearest` (never fall back to plain SAM), `none`, `NAME` or `NAME@VERSION`.",
    )

    @model_validator(mode="after")
    def _one_picture(self) -> Self:
        if (self.image is None) == (self.image_id is None):
            raise ValueError("Give either image or image_id.")
        return self


class SegmentRequest(Prompt, ImageRequest):
    objects: list[Prompt] | None = Field(
        None, min_length=1, max_length=limits.OBJECTS, description="Several prompts, instead of one."
    )
    multimask: bool = Field(False, description="Return SAM's three candidates for each object, best first.")
    format: MaskFormat = "rle"

    @property
    def prompts(self) -> list[Prompt]:
        return self.objects or [self]

    @model_validator(mode="after")
    def _something_to_segment(self) -> Self:
        if self.objects and not self.is_empty:
            raise ValueError("Give either objects, or one prompt's points, box and mask, but not both.")
        for index, prompt in enumerate(self.prompts):
            if prompt.is_empty:
                raise ValueError(f"Give points, a box or a mask{f' for object {index}' if self.objects else ''}.")
        return self


class ModuleRef(BaseModel):
    name: str
    version: int


class Routing(BaseModel):
    reason: Reason = Field(description="Why this module, or plain SAM, answered. See docs/routing.md.")
    detail: str = Field(description="The reason in a sentence.")
    scores: dict[str, float] = Field({}, description="The selector's five likeliest domains, best first.")
    distance: float | None = Field(None, description="Cosine distance to the chosen domain's nearest example.")
    radius: float | None = Field(None, description="The largest distance that this domain accepts.")


class Mask(BaseModel):
    object: int = Field(description="The index of the prompt that this mask answers.")
    score: float = Field(description="SAM's estimate of the mask's IoU, from 0 to 1.")
    box: tuple[int, int, int, int] = Field(description="`[x0, y0, x1, y1]`, ends excluded. Zeros if empty.")
    area: int = Field(description="In pixels.")
    rle: Rle | None = Field(None, exclude_if=lambda value: value is None)
    png: str | None = Field(None, exclude_if=lambda value: value is None, description="Base64; 0 and 255.")
    polygon: list[list[int]] | None = Field(
        None,
        exclude_if=lambda value: value is None,
        description="As in COCO: `[x, y, x, y, …]` for each part, along pixel edges, with holes cut out.",
    )
    _shape: tuple[int, int] = PrivateAttr()

    def to_numpy(self) -> NDArray[np.bool_]:
        """The mask as (height, width) booleans, whichever format it came in."""
        if self.rle is not None:
            return masks.from_rle(self.rle.counts, self.rle.size)
        if self.png is not None:
            return masks.from_png(self.png)
        return masks.from_polygon(self.polygon or [], self._shape)


class ImageReply(BaseModel):
    image_id: str = Field(description="The SHA-256 of the picture's file.")
    width: int
    height: int
    module: ModuleRef | None = Field(description="Null for plain SAM.")
    routing: Routing
    timings_ms: dict[str, float] = Field(description="`total`, and each stage that ran, with its wait.")


class SegmentReply(ImageReply):
    masks: list[Mask]

    @model_validator(mode="after")
    def _tell_masks_their_shape(self) -> Self:
        for mask in self.masks:
            mask._shape = (self.height, self.width)
        return self


class VersionInfo(BaseModel):
    version: int
    form: str
    created: datetime
    examples: int = Field(description="How many pictures this version is routed by.")
    metrics: dict[str, float]


class ModuleInfo(BaseModel):
    name: str
    active: int | None = Field(description="The version that serves. Null if none does.")
    retired: bool = False
    automatic: bool = Field(True, description="Whether `auto` may choose it. If not, it is served only by name.")
    versions: list[VersionInfo]
    warnings: list[str]


class ModuleList(BaseModel):
    modules: list[ModuleInfo]
    none_examples: int = Field(description="How many pictures stand for plain SAM in routing.")


class ExamplesReply(BaseModel):
    name: str
    examples: int = Field(description="How many pictures this domain is now routed by.")
    warnings: list[str]


class Activation(Request):
    version: Annotated[int, Field(ge=1, lt=2**31, examples=[1])]


class RoutingChoice(Request):
    automatic: bool = Field(description="Whether `auto` may choose the module.")


class Training(BaseModel):
    id: str
    name: str = Field(description="The module that it makes a version of.")
    state: TrainingState = "queued"
    detail: str = Field("Waiting for its turn.", description="The state, the outcome or the failure in a sentence.")
    done: int = Field(0, description="Pictures or steps finished in this state.")
    total: int = 0
    epoch: int = Field(0, description="Epochs finished.")
    epochs: int | None = Field(None, description="Null until the default is worked out from the split.")
    loss: float | None = Field(None, description="The mean of this epoch so far.")
    losses: list[float] = Field([], description="The mean of each finished epoch.")
    seconds_left: float | None = Field(None, description="An estimate for all that remains.")
    version: int | None = Field(None, description="The version that it made.")
    activated: bool = Field(False, description="Whether that version passed the gate.")
    metrics: dict[str, float] = Field({}, description="The gate's scores. See docs/training.md.")
    warnings: list[str] = []

    @property
    def has_ended(self) -> bool:
        return self.state in ("finished", "failed", "cancelled")

    def ended(self, state: TrainingState, detail: str, **outcome: object) -> Self:
        return self.model_copy(update={"state": state, "detail": detail, "seconds_left": None, **outcome})


class TrainingList(BaseModel):
    trainings: list[Training] = Field(description="Oldest first.")


class DatasetInfo(BaseModel):
    name: str = Field(description="The module that it trains.")
    pictures: int
    held_out: int = Field(description="How many of them judge new versions, and are never trained on.")


class DatasetList(BaseModel):
    datasets: list[DatasetInfo]


class Health(BaseModel):
    status: Literal["ok"] = "ok"


class Readiness(BaseModel):
    status: Literal["ready"] = "ready"
    device: str = Field(examples=["cpu (AMD EPYC) in bfloat16"])
    backbone: str = Field(description="What a module file must state to fit this server's SAM.")


class Problem(BaseModel):
    """An RFC 9457 problem document."""

    type: str
    title: str
    status: int
    detail: str = Field(description="What to change.")
