"""What travels for videos: HTTP bodies, and the messages of `WS /track`. track.schema.json is generated from these."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, FiniteFloat, TypeAdapter, model_validator
from pydantic.json_schema import JsonSchemaMode

from evermask import limits, masks
from evermask.schemas import AUTO, ModuleRef, Problem, Prompt, Request, Rle, Routing

Engine = Literal["fused", "sam"]
Direction = Literal["both", "forward", "backward"]
TrackState = Literal["running", "paused", "finished", "failed", "expired"]
ObjectId = Annotated[int, Field(ge=1, le=254, description="Yours to choose. It is the object's value in a DAVIS PNG.")]
FrameIndex = Annotated[int, Field(ge=0, lt=2**31, description="Frames count from 0.")]
Allowance = Annotated[int, Field(ge=0, le=limits.CREDIT, description="How many more `frame` messages may be sent.")]
CREDIT = 16


class VideoInfo(BaseModel):
    id: str
    name: str = Field(description="The file's name when it was uploaded.")
    created: datetime
    width: int
    height: int
    frames: int
    damage: str | None = Field(None, description="Set if only a part could be read. That part can be tracked.")


class VideoList(BaseModel):
    videos: list[VideoInfo] = Field(description="Oldest first.")


class Learning(Request):
    """The settings of LWL-RCL. See docs/tracker.md."""

    memory: int = Field(32, ge=2, le=128, description="How many frames the target model is fitted to.")
    steps: int = Field(3, ge=1, le=50, description="Optimiser steps an update.")
    interval: int = Field(1, ge=1, le=10_000, description="Tracked frames between updates.")
    pairs: int = Field(20, ge=1, le=200, description="How many earlier weights the regulariser holds.")
    rcl: FiniteFloat = Field(8, ge=0, le=1e6, description="λ, the weight of the RCL term. 0 is plain LWL.")


class TrackPrompt(Prompt):
    """Start an object, or correct it. A mask alone is taken as it is, and an empty one says that the object is away."""

    type: Literal["prompt"] = "prompt"
    object: ObjectId = 1
    frame: FrameIndex = 0

    @property
    def exact_mask(self) -> Rle | None:
        return None if self.points or self.box else self.mask

    @model_validator(mode="after")
    def _something_to_track(self) -> Self:
        if self.is_empty:
            raise ValueError(f"Give points, a box or a mask for object {self.object}.")
        return self


class End(Request):
    """Stop an object where tracking meets this frame. It has no masks there or beyond, until its next prompt."""

    type: Literal["end"] = "end"
    object: ObjectId
    frame: FrameIndex


class Remove(Request):
    """Take an object out of every frame."""

    type: Literal["remove"] = "remove"
    object: ObjectId


class Detach(Request):
    """Track on with nobody following, or, with `false`, only as far as a follower's credit."""

    type: Literal["detach"] = "detach"
    detached: bool = True


Edit = Annotated[TrackPrompt | End | Remove | Detach, Field(discriminator="type")]


class EditList(BaseModel):
    edits: list[Edit] = Field(description="Oldest first.")


class TrackOptions(Request):
    """What never changes once a track has begun."""

    video: str | None = Field(None, max_length=64, description="An uploaded video's id. Null to push frames live.")
    engine: Engine = Field("fused", description="docs/video.md says which to choose.")
    module: str = Field(AUTO, max_length=80, description="As for pictures. `auto` goes by the first prompted frame.")
    start: FrameIndex = 0
    stop: int | None = Field(None, ge=1, lt=2**31, description="The first frame that is left out.")
    stride: int = Field(1, ge=1, lt=2**31, description="Track every nth frame, counted from `start`.")
    direction: Direction = Field("both", description="From each object's first prompt. Live frames only go forward.")
    newest: bool = Field(False, description="For live frames: skip to the newest whenever the tracker is behind.")
    learning: Learning = Learning()

    @model_validator(mode="after")
    def _fits_its_source(self) -> Self:
        if self.video is None and (self.start or self.stop or self.stride > 1 or self.direction == "backward"):
            raise ValueError("A range, a stride and tracking backward need an uploaded video. Give its id as video.")
        if self.video is not None and self.newest:
            raise ValueError("newest is for frames that are pushed live. For a video, give a stride.")
        if self.stop is not None and self.stop <= self.start:
            raise ValueError("stop must be after start.")
        return self


class TrackRequest(TrackOptions):
    prompts: list[TrackPrompt] = Field([], max_length=limits.TRACK_EDITS)


class Start(TrackRequest):
    """A connection's first message, for a new track."""

    type: Literal["start"] = "start"
    credit: Allowance = CREDIT


class Resume(Request):
    """A connection's first message, to go on with a track or to follow a detached one."""

    type: Literal["resume"] = "resume"
    track: str = Field(max_length=64)
    after: int = Field(0, ge=0, lt=2**53, description="The `sequence` of the last frame that you have. 0 sends all.")
    credit: Allowance = CREDIT


class Credit(Request):
    type: Literal["credit"] = "credit"
    frames: Allowance


class NextFrame(Request):
    """Optional, before a live frame. The frame itself is a binary message that holds a picture's file."""

    type: Literal["next"] = "next"
    frame: FrameIndex | None = Field(None, description="Its index. One that the server has already is passed over.")
    timestamp: FiniteFloat | None = Field(None, description="In seconds. By default, since the track began.")


class TrackInfo(BaseModel):
    id: str
    options: TrackOptions
    state: TrackState
    detail: str = Field(description="The state or the failure in a sentence.")
    detached: bool
    frames: int = Field(description="How many the video has, or how many have been pushed.")
    objects: list[int]
    edits: int = Field(description="How many are stored.")
    sequence: int = Field(description="That of the latest frame to be tracked.")
    left: int = Field(description="Frames still to track.")
    module: ModuleRef | None = Field(description="Null for plain SAM.")
    routing: Routing | None = Field(description="Null until the first prompt is answered.")


class TrackList(BaseModel):
    tracks: list[TrackInfo] = Field(description="Oldest first.")


class TrackedObject(BaseModel):
    object: int
    present: bool
    confidence: float = Field(description="From 0 to 1, that the object is in the frame. 1 or 0 where it was prompted.")
    rle: Rle = Field(description="Empty unless the object is present.")

    def to_numpy(self) -> NDArray[np.bool_]:
        return masks.from_rle(self.rle.counts, self.rle.size)


class FrameMasks(BaseModel):
    frame: int
    timestamp: float | None = Field(description="In seconds, as the file has it. Null for a folder of frames.")
    name: str | None = Field(description="For a folder of frames, the picture's file name.")
    width: int
    height: int
    objects: list[TrackedObject] = Field(description="No two overlap.")

    def to_numpy(self) -> NDArray[np.uint8]:
        """Each pixel's object, or 0: (height, width)."""
        ids = np.zeros((self.height, self.width), np.uint8, order="F")
        for found in self.objects:
            ids[found.to_numpy()] = found.object
        return ids


class MaskPage(BaseModel):
    frames: list[FrameMasks] = Field(description="In order. Frames that are not tracked yet are left out.")
    next: int | None = Field(description="The `start` for the rest of the range, or null at its end.")


class Opened(BaseModel):
    """The answer to `start` or `resume`."""

    type: Literal["opened"] = "opened"
    track: TrackInfo


class Accepted(BaseModel):
    """An edit or a live frame is stored. Each gets this or an `error`, in the order that they were sent."""

    type: Literal["accepted"] = "accepted"
    edits: int = Field(description="How many edits the track has now.")
    frames: int = Field(description="And how many frames.")


class TrackedFrame(FrameMasks):
    """A frame's masks. They replace any that were sent for it before."""

    type: Literal["frame"] = "frame"
    sequence: int = Field(description="Rises with each frame that is tracked. `resume` takes it as `after`.")
    left: int = Field(description="Frames still to come, unless there are more edits or live frames.")


class Idle(BaseModel):
    """All is tracked and sent. The connection stays open for more edits or frames."""

    type: Literal["idle"] = "idle"
    edits: int = Field(description="How many edits that takes in.")
    frames: int = Field(description="And how many frames.")


class Failure(BaseModel):
    type: Literal["error"] = "error"
    problem: Problem
    about: Literal["message", "video", "track"] = Field(
        description="A refused `message` changes nothing. `video` comes before `idle` if the file is cut short. "
        "After `track` the connection closes."
    )


ClientMessage = Start | Resume | Credit | NextFrame | TrackPrompt | End | Remove | Detach
ServerMessage = Opened | Accepted | TrackedFrame | Idle | Failure
FROM_CLIENT: TypeAdapter[ClientMessage] = TypeAdapter(Annotated[ClientMessage, Field(discriminator="type")])
FROM_SERVER: TypeAdapter[ServerMessage] = TypeAdapter(Annotated[ServerMessage, Field(discriminator="type")])


def message_schemas() -> dict[str, Any]:
    """One JSON Schema, in which `$defs/ClientMessage` and `$defs/ServerMessage` are the two directions."""
    mode: JsonSchemaMode = "validation"
    sides: dict[str, TypeAdapter[Any]] = {"ClientMessage": FROM_CLIENT, "ServerMessage": FROM_SERVER}
    roots, shared = TypeAdapter.json_schemas((name, mode, adapter) for name, adapter in sides.items())
    for reference in (one["$ref"] for root in roots.values() for one in root["oneOf"]):
        message = shared["$defs"][reference.rpartition("/")[2]]
        message["required"] = ["type", *message.get("required", [])]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "The text messages of WS /track",
        "oneOf": [{"$ref": f"#/$defs/{name}"} for name in sides],
        "$defs": {name: roots[name, mode] for name in sides} | shared["$defs"],
    }
