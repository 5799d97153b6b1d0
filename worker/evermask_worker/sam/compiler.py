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
    return cache_folder("kernels", _recipe(encoder), encoder.device.dtype, sorted(torch.cpu.get_capabilities().items()))


def use_compiled(encoder: Encoder, *, compile: bool) -> threading.Thread | None:
    """Load the kernels of an earlier start, or else, with `compile`, have the thread that this gives make them."""
    if _load(encoder) or not compile:
        return None
    if not shutil.which(os.environ.get("CXX", "g++")):
        log.info("There is no g++, so the encoder is not compiled. With one, new pictures are faster.")
        return None
    thread = threading.Thread(target=_compile, args=(encoder,), name="evermask-compiler", daemon=True)
    thread.start()
    return thread


def _load(encoder: Encoder) -> bool:
    """Whether there is nothing more to try."""
    try:
        encoder.kernels.load(folder_for(encoder))
    except (OSError, RuntimeError) as error:
        log.warning("The compiled kernels cannot be loaded. If they are damaged, delete their folder. %s", error)
        return True
    return bool(encoder.kernels.loaded)


def _compile(encoder: Encoder) -> None:
    log.info("Compiling the encoder into %s, once. Requests are answered meanwhile.", folder := folder_for(encoder))
    line, pipe = [sys.executable, "-P", "-m", __name__, str(folder), *_recipe(encoder)], subprocess.PIPE
    with tempfile.TemporaryDirectory(prefix="evermask-") as scratch:  # torch leaves 150 MB of headers
        own = os.environ | {"TMPDIR": scratch, "TORCHINDUCTOR_CACHE_DIR": scratch}
        with subprocess.Popen(line, env=own, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, text=True) as child:
            assert child.stdout
            output = child.stdout.read()
    if child.returncode:
        log.warning("The encoder could not be compiled, and runs as it is. %s", output[-1000:])
    elif _load(encoder) and encoder.kernels.loaded:
        log.info("The encoder is compiled")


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
        if not (path := self.folder / name_of(function, tensors)).exists():
            inputs = tuple(tensor.detach().contiguous().clone() for tensor in tensors)
            program = torch.export.export(AsModule(function), inputs)
            package = torch._inductor.aoti_compile_and_package(program, inductor_configs=dict(OPTIONS))
            shutil.unpack_archive(package, path, "zip")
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
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that its drafts are deleted
    threading.Thread(target=_leave_with_parent, daemon=True).start()
    _build(Path(sys.argv[1]), choose_device("cpu", sys.argv[2]), *map(int, sys.argv[3:]))
