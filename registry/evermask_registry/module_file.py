"""The module file: safetensors that state their format version, backbone and form. See docs/modules.md."""

import json
import math
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from evermask import limits
from evermask.errors import InvalidInput
from evermask_registry.backbone import Backbone
from evermask_registry.forms import FORMS, Form

FORMAT = "evermask-module"
FORMAT_VERSION = "1"
ROUTING = "routing"
LARGEST_VALUE = 1000
"""Trained values are below 10. Three layers of values far past this would overflow float32."""

Embeddings = NDArray[np.float16]
"""(examples, width) routing embeddings."""


@dataclass(frozen=True)
class ModuleFile:
    backbone: str
    form: Form
    weights: dict[str, NDArray[np.float32]]
    routing: Embeddings | None = None
    metrics: dict[str, float] = field(default_factory=dict)

    def to_bytes(self) -> bytes:
        tensors: dict[str, NDArray[Any]] = dict(self.weights)
        if self.routing is not None:
            tensors[ROUTING] = self.routing
        metadata = {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "backbone": self.backbone,
            "form": self.form.name,
            "metrics": json.dumps(self.metrics),
        }
        return _join({name: np.ascontiguousarray(array) for name, array in tensors.items()}, metadata)

    @classmethod
    def parse(cls, data: bytes, backbone: Backbone) -> Self:
        """Read a file for `backbone`, or raise InvalidInput with what is wrong with it."""
        tensors, metadata = _split(data)
        form = _check_metadata(metadata, backbone)
        shapes = form.shapes(backbone)
        if missing := shapes.keys() - tensors.keys():
            raise InvalidInput(f"A module in the {form.name} form needs the tensors {_some(missing)}.")
        if unknown := tensors.keys() - shapes.keys() - {ROUTING}:
            raise InvalidInput(f"The tensors {_some(unknown)} are no part of the {form.name} form.")
        weights = {name: _array(name, tensors[name], shape) for name, shape in shapes.items()}
        routing = _routing(tensors[ROUTING], backbone) if ROUTING in tensors else None
        return cls(backbone.id, form, weights, routing, _metrics(metadata.get("metrics", "{}")))


def with_routing(data: bytes, routing: Embeddings) -> bytes:
    """A valid module file, with these routing embeddings added."""
    return _join(safetensors.numpy.load(data) | {ROUTING: routing}, _split(data)[1])


def _join(tensors: dict[str, NDArray[Any]], metadata: dict[str, str]) -> bytes:
    """safetensors writes metadata in a random order. Sorted, one module always has one checksum."""
    data = safetensors.numpy.save(tensors, metadata)
    header = _header(data)
    in_order = json.dumps(json.loads(header), sort_keys=True, separators=(",", ":")).encode()
    return data.replace(header, in_order.ljust(len(header)), 1)


def _header(data: bytes) -> bytes:
    return data[8 : 8 + int.from_bytes(data[:8], "little")]


def _split(data: bytes) -> tuple[dict[str, dict[str, Any]], dict[str, str]]:
    try:
        tensors = dict(safetensors.deserialize(data))
    except safetensors.SafetensorError as error:
        raise InvalidInput(
            f"The module file is truncated, or is not safetensors ({error}). "
            "Pickles are never read: convert SAMCL checkpoints with `evermask modules import`."
        ) from error
    return tensors, metadata_in(data)


def metadata_in(data: bytes) -> dict[str, str]:
    """Of a file that safetensors has checked. It gives this out only for files on disk."""
    return json.loads(_header(data)).get("__metadata__") or {}


def _check_metadata(metadata: dict[str, str], backbone: Backbone) -> Form:
    allowed = {"format": [FORMAT], "format_version": [FORMAT_VERSION], "backbone": [backbone.id], "form": FORMS}
    for key, values in allowed.items():
        if metadata.get(key) not in values:
            found = f"{key} {metadata[key][:80]!r}" if key in metadata else f"no {key}"
            raise InvalidInput(
                f"The module file's metadata states {found}, but this server takes {' or '.join(map(repr, values))}."
            )
    return FORMS[metadata["form"]]


def _array(name: str, tensor: dict[str, Any], shape: tuple[int, ...]) -> NDArray[np.float32]:
    if tuple(tensor["shape"]) != shape:
        raise InvalidInput(f"The tensor {name} has the shape {tensor['shape']}. It must be {list(shape)}.")
    dtype = {"F32": "<f4", "F16": "<f2"}.get(tensor["dtype"])
    if dtype is None:
        raise InvalidInput(f"The tensor {name} is {tensor['dtype']}. Save it as float32 or float16.")
    array = np.frombuffer(tensor["data"], dtype).reshape(shape)
    if not np.isfinite(array).all():
        raise InvalidInput(f"The tensor {name} is not finite: it holds NaN or infinity.")
    if np.abs(array).max() > LARGEST_VALUE:
        raise InvalidInput(f"The tensor {name} has values beyond ±{LARGEST_VALUE}. Did its training diverge?")
    return array.astype(np.float32)


def _routing(tensor: dict[str, Any], backbone: Backbone) -> Embeddings:
    shape = tensor["shape"]
    if len(shape) != 2 or not 1 <= shape[0] <= limits.EXAMPLES:
        raise InvalidInput(
            f"The tensor {ROUTING} has the shape {shape}. It must be [1 to {limits.EXAMPLES}, {backbone.width}]."
        )
    routing = _array(ROUTING, tensor, (shape[0], backbone.width)).astype(np.float16)
    if not routing.any(axis=1).all():
        raise InvalidInput(f"The tensor {ROUTING} has a row of zeros, which is no picture's embedding.")
    return routing


def _metrics(text: str) -> dict[str, float]:
    problem = InvalidInput("The module file's metrics must be a JSON object of finite numbers, under 4 KB.")
    try:
        metrics = {name: float(value) for name, value in json.loads(text).items() if name.encode()}
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise problem from error
    if len(json.dumps(metrics)) > 4096 or not all(map(math.isfinite, metrics.values())):  # as it will be stored
        raise problem
    return metrics


def _some(names: set[str]) -> str:
    shown = sorted(names)[:6]
    return ", ".join(name[:80] for name in shown) + (f" and {len(names) - 6} more" if len(names) > 6 else "")
