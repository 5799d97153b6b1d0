"""`--runtime onnx`: the encoder's graphs, exported once for each set of weights, on ONNX Runtime."""

import logging
import tempfile
import warnings
from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor

from evermask.errors import InvalidInput
from evermask_worker.sam.compiler import AsModule, cache_folder
from evermask_worker.sam.graphs import Graph, Graphs
from evermask_worker.sam.model import Model

CUDA = "CUDAExecutionProvider"


def onnx_graphs(model: Model) -> Graphs:
    provider = provider_for(model.device.place)
    folder = cache_folder("onnx", model.backbone.id, model.device.place.type)
    return Graphs(model.encoder, partial(_session, folder, provider, model.device.place))


def provider_for(place: torch.device) -> str:
    if not (find_spec("onnxruntime") and find_spec("onnxscript")):
        raise InvalidInput("--runtime onnx needs the extra [onnx], or on a GPU [onnx-gpu].")
    import onnxruntime

    if place.type == "cuda" and CUDA not in onnxruntime.get_available_providers():
        raise InvalidInput("This onnxruntime has no CUDA. Replace it with onnxruntime-gpu, or use --device cpu.")
    return CUDA if place.type == "cuda" else "CPUExecutionProvider"


def _session(
    folder: Path, provider: str, place: torch.device, name: str, function: Graph, example: list[Tensor]
) -> Graph:
    import onnxruntime

    if not (path := folder / f"{name}.onnx").exists():
        _export(path, function, example)
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # torch's decoder needs the cores next
    try:
        session = onnxruntime.InferenceSession(path, options, [provider])
    except Exception as error:  # its errors share no other base
        raise InvalidInput(f"ONNX Runtime cannot load {path}. If it is damaged, delete it. {error}") from error
    if provider not in session.get_providers():  # by itself, it would go on with the CPU
        raise InvalidInput("ONNX Runtime could not start CUDA. Its warning above says why.")
    session.disable_fallback()
    names = [one.name for one in session.get_inputs()]

    def run(*inputs: Tensor) -> Sequence[Tensor]:
        rows = zip(*(tensor.cpu().contiguous().numpy()[:, None] for tensor in inputs), strict=True)
        results = [map(torch.from_numpy, session.run(None, dict(zip(names, row, strict=True)))) for row in rows]
        return [torch.cat(parts).to(place) for parts in zip(*results, strict=True)]

    return run


def _export(path: Path, function: Graph, example: list[Tensor]) -> None:
    logging.getLogger("evermask").info("Exporting %s, once", path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as drafts, warnings.catch_warnings(action="ignore"):
        draft = Path(drafts) / path.name
        torch.onnx.export(AsModule(function).eval(), tuple(example), draft, external_data=False, verbose=False)
        draft.replace(path)
