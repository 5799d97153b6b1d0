"""Conversion of PyTorch's pickled files to safetensors. The server never imports this."""

import pickle
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save
from torch import nn

from evermask.errors import InvalidInput
from evermask_registry.backbone import SAM_VIT_B, TAIL_BLOCKS
from evermask_registry.forms import FORMS
from evermask_registry.module_file import ModuleFile


class Extra(nn.Module):
    """Stands in for the class of this name in the SAMCL authors' program."""


def sam_as_safetensors(source: Path) -> bytes:
    """A pickled SAM checkpoint, such as Meta's `.pth`."""
    weights = _unpickle(source)
    if not all(map(torch.is_tensor, weights.values())):
        raise InvalidInput(f"{source} holds more than SAM's weights. Save the model's state_dict alone.")
    return save({name: tensor.contiguous().clone() for name, tensor in weights.items()})


def convert_samcl(source: Path) -> ModuleFile:
    """One of the SAMCL authors' checkpoints, as a module in the released form."""
    saved = _unpickle(source)
    try:
        extra = saved["extra"]
        layers = {"A": saved["A"], "P.linear": extra.layer, "P.norm": extra.norm}
        layers |= {"U": extra.upward, "V": extra.upward_}
        if saved["lora_layer"] != list(TAIL_BLOCKS):
            raise InvalidInput(f"{source} adapts blocks {saved['lora_layer']}. Only 7 to 11 can be served.")
        for index, block in enumerate(TAIL_BLOCKS):
            for ours, theirs in (("B", "B"), ("LN1", "norm1"), ("LN2", "norm2")):
                layers[f"{ours}.{block}"] = saved[f"{theirs}_{index:03d}"]
        weights = {
            f"{name}.{part}": tensor.detach().float().numpy()
            for name, layer in layers.items()
            for part, tensor in layer.named_parameters()
        }
    except (KeyError, AttributeError) as error:
        raise InvalidInput(f"{source} is not a SAMCL module for SAM 1. It lacks {error}.") from error
    return ModuleFile(SAM_VIT_B.id, FORMS["released"], weights)


def _unpickle(path: Path) -> dict[str, Any]:
    """Read tensors and plain layers. A file that names anything else is refused, not run."""
    try:
        with torch.serialization.safe_globals([nn.Linear, nn.LayerNorm, set, (Extra, "module.SAMCL.Extra")]):
            saved = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, OSError) as error:
        raise InvalidInput(f"{path} is cut short, or is not a PyTorch file of plain weights.") from error
    if not isinstance(saved, dict):
        raise InvalidInput(f"{path} holds a {type(saved).__name__}, not a dictionary of weights.")
    return saved
