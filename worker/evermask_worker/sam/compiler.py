"""Compiling the encoder's kernels for this processor: once, in a child process, while the server runs them eagerly."""

import hashlib
import logging
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from evermask_worker.device import Device, choose_device
from evermask_worker.frames import GRID
from evermask_worker.modules import aug_module
from evermask_worker.sam import checkpoint
from evermask_worker.sam.encoder import Encoder
from evermask_worker.sam.kernels import Kernels, Result, name_of

log = logging.getLogger("evermask")
OPTIONS = {"cpp.dynamic_threads": True, "cpp.enable_floating_point_contract_flag": "fast"}


def cache_folder(kind: str, *facts: object) -> Path:
    """It is not in the home, which other hosts share. Any change to the model's code or to torch gives another."""
    sources = [*sorted(Path(__file__).parent.glob("*.py")), Path(aug_module.__file__)]
    digest = hashlib.sha256(repr([facts, torch.__version__, *map(Path.read_text, sources)]).encode()).hexdigest()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "evermask" / f"{kind}-{digest[:16]}"


def folder_for(encoder: Encoder) -> Path:
    return cache_folder("kernels", _recipe(encoder), sorted(torch.cpu.get_capabilities().items()))


def use_compiled(encoder: Encoder, *, compile: bool) -> threading.Thread | None:
    """Load the kernels of an earlier start, or else, with `compile`, have the thread that this gives make them."""
    if (folder := folder_for(encoder)).is_dir():
        try:
            encoder.kernels.load(folder)
            return None
        except RuntimeError:
            log.warning("The compiled kernels in %s are damaged, and are made again", folder)
            shutil.rmtree(folder, ignore_errors=True)
    if not compile:
        return None
    if not shutil.which(os.environ.get("CXX", "g++")):
        log.info("There is no g++, so the encoder is not compiled. With one, new pictures are faster.")
        return None
    thread = threading.Thread(target=_compile, args=(encoder, folder), name="evermask-compiler", daemon=True)
    thread.start()
    return thread


def _compile(encoder: Encoder, folder: Path) -> None:
    log.info("Compiling the encoder into %s, once. Requests are answered meanwhile.", folder)
    line, pipe = [sys.executable, "-m", __name__, str(folder), *_recipe(encoder)], subprocess.PIPE
    with subprocess.Popen(line, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, text=True) as child:
        assert child.stdout
        output = child.stdout.read()
    if folder.is_dir():
        encoder.kernels.load(folder)
        log.info("The encoder is compiled")
    else:
        log.warning("The encoder could not be compiled, and runs as it is. %s", output[-1000:])


def _recipe(encoder: Encoder) -> list[str]:
    """Kernels take weights as inputs, so they depend only on these."""
    device, attention = encoder.device, encoder.stock.blocks[0].attn
    precision = str(device.eight_bits or device.dtype).removeprefix("torch.")
    return [precision, str(attention.qkv.in_features), str(attention.num_heads)]


class _Compiling(Kernels):
    """Compiles each function that it is asked to run."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def has(self, function: Callable[..., object], *tensors: Tensor) -> bool:
        return True

    def __call__(self, function: Callable[..., Result], *tensors: Tensor) -> Result:
        if not (path := self.folder / f"{name_of(function, tensors)}.pt2").exists():
            inputs = tuple(tensor.detach().contiguous().clone() for tensor in tensors)
            program = torch.export.export(AsModule(function), inputs)
            torch._inductor.aoti_compile_and_package(program, package_path=str(path), inductor_configs=dict(OPTIONS))
        return function(*tensors)


class AsModule(nn.Module):
    """torch exports only modules."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *tensors: Tensor) -> Any:
        return self.function(*tensors)


def _build(folder: Path, device: Device, width: int, heads: int) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as temporary:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = temporary
        (draft := Path(temporary) / "kernels").mkdir()
        encoder = Encoder(checkpoint.build(width, heads).requires_grad_(False), device, _Compiling(draft))
        for index in (7, 8):  # one with windows, and one without
            encoder.block(index, torch.zeros(1, GRID, GRID, width), aug_module.idle_terms(width))
        with suppress(OSError):  # another worker on this host was quicker
            draft.rename(folder)


def _leave_with_parent() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGINT)


if __name__ == "__main__":
    os.nice(10)
    threading.Thread(target=_leave_with_parent, daemon=True).start()
    _build(Path(sys.argv[1]), choose_device("cpu", sys.argv[2]), *map(int, sys.argv[3:]))
