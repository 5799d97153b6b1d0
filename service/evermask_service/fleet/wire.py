"""What travels through Redis, as MessagePack. Only the classes named here can come out of it."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import msgpack
import numpy as np
from pydantic import BaseModel

from evermask import schemas, tracking
from evermask.errors import EvermaskError, Unavailable, error_class
from evermask_registry.leases import Elsewhere
from evermask_worker.picture import Picture
from evermask_worker.video.following import Bookmark, News

VERSION = 1
"""It is in the name of every key, so releases that differ in it do not hear each other."""
MODEL, DATACLASS, ARRAY, ERROR = range(4)


@dataclass(frozen=True)
class Question:
    call: str
    arguments: Sequence[object]
    snapshot: int
    """The number of the newest that the front has seen."""
    request_id: str | None


@dataclass(frozen=True)
class Answer:
    id: str
    worker: str
    outcome: object
    """The call's result, or its error."""


@dataclass(frozen=True)
class Member:
    """A worker in the roster."""

    id: str
    readiness: schemas.Readiness


MODELS = {
    name: kind
    for name, kind in (vars(schemas) | vars(tracking)).items()
    if isinstance(kind, type) and issubclass(kind, BaseModel)
}
DATACLASSES = {kind.__name__: kind for kind in (Question, Answer, Member, Picture, Bookmark, News)}


def pack(value: object) -> bytes:
    data: bytes = msgpack.packb(value, default=_extension, unicode_errors="replace")
    return data


def unpack(data: bytes) -> Any:
    return msgpack.unpackb(data, ext_hook=_value, use_list=False)


def _extension(value: Any) -> msgpack.ExtType:
    name = type(value).__name__
    if isinstance(value, BaseModel):
        return msgpack.ExtType(MODEL, pack((name, value.model_dump_json())))
    if isinstance(value, EvermaskError):
        return msgpack.ExtType(ERROR, pack((value.problem_type(), str(value), vars(value))))
    if isinstance(value, np.ndarray):
        np.save(file := io.BytesIO(), value, allow_pickle=False)
        return msgpack.ExtType(ARRAY, file.getvalue())
    return msgpack.ExtType(DATACLASS, pack((name, [getattr(value, field.name) for field in fields(value)])))


def _value(code: int, data: bytes) -> object:
    if code == ARRAY:
        return np.load(io.BytesIO(data), allow_pickle=False)
    name, content, *rest = unpack(data)
    if code == ERROR:
        return Elsewhere(content, **rest[0]) if rest[0] else (error_class(name) or Unavailable)(content)
    return MODELS[name].model_validate_json(content) if code == MODEL else DATACLASSES[name](*content)
