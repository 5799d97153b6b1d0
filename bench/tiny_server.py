"""A server process with tiny random models, where all but the models' own cost shows."""

import re
import tempfile
from contextlib import contextmanager
from pathlib import Path

from safetensors.torch import save_file

from bench.live import server_process
from bench.synthetic import TINY, random_sam
from bench.tiny_video import write_models

SIZES = TINY | {"heads": 1}


@contextmanager
def tiny_server():
    """Gives the URL and the process."""
    with tempfile.TemporaryDirectory() as folder:
        save_file(random_sam(**SIZES).state_dict(), Path(folder, "model.safetensors"))
        weights = "--checkpoint", folder, "--video-models", write_models(Path(folder))
        with server_process(*weights, "--device", "cpu") as served:
            yield served


def megabytes(process, name):
    """One line of Linux's accounting, such as VmRSS or VmHWM."""
    return int(re.search(rf"{name}:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) * 1024 / 1e6


def forget_peak(process):
    Path(f"/proc/{process.pid}/clear_refs").write_text("5")
