"""The files of a track that hold tensors: a prompt's pin, and a checkpoint's trails."""

from collections import defaultdict

import safetensors.torch
import torch
from torch import Tensor

from evermask.errors import StorageFailure

Tensors = dict[str, Tensor]
FORMAT_VERSION = 1


def to_bytes(tensors: Tensors) -> bytes:
    """Copies, because objects share their scene, and safetensors refuses that."""
    own = {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    return safetensors.torch.save(own | {"format_version": torch.tensor(FORMAT_VERSION)})


def from_bytes(data: bytes, place: torch.device) -> Tensors:
    try:
        tensors = safetensors.torch.load(data)
    except safetensors.SafetensorError:
        tensors = {}
    if tensors.pop("format_version", None) != FORMAT_VERSION:
        raise StorageFailure("A prompt's stored features are damaged, or from a later release. Send the prompt again.")
    return {name: tensor.to(place, copy=True) for name, tensor in tensors.items()}


def pack(trails: dict[str, Tensors]) -> bytes:
    return to_bytes({f"{key}/{name}": tensor for key, own in trails.items() for name, tensor in own.items()})


def unpack(data: bytes, place: torch.device) -> dict[str, Tensors]:
    """None are given if the file is damaged or from another release: their legs then start again."""
    trails: dict[str, Tensors] = defaultdict(dict)
    try:
        tensors = from_bytes(data, place)
    except StorageFailure:
        return {}
    for path, tensor in tensors.items():
        key, _, name = path.partition("/")
        trails[key][name] = tensor
    return trails
