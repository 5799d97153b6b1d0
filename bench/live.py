"""A real `evermask serve` process, and the public data that benchmarks and tests read."""

import json
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from PIL import Image
from safetensors.numpy import load_file

import evermask

DATA = Path(__file__).parents[2] / "shared" / "data"
RELEASE = DATA / "samcl_release"
COMMAND = [str(Path(sys.executable).with_name("evermask"))]


@contextmanager
def server_process(*options, home=None, log=None):
    """Gives the URL and the process, once it is ready."""
    with tempfile.TemporaryDirectory() as folder, (log or Path(folder) / "log").open("w") as file:
        arguments = ["serve", "--port", "0", "--home", home or folder, *options]
        with subprocess.Popen([*COMMAND, *map(str, arguments)], stdout=file, stderr=file) as process:
            try:
                yield _url_when_ready(process, Path(file.name)), process
            finally:
                process.terminate()


def _url_when_ready(process, log):
    deadline = time.monotonic() + 900  # the first start downloads SAM
    while process.poll() is None and time.monotonic() < deadline:
        if found := re.search(r"running on (http://\S+)", log.read_text()):
            with suppress(evermask.Unavailable), evermask.Client(found[1]) as client:
                client.ready()
                return found[1]
        time.sleep(0.1)
    raise RuntimeError(f"The server did not get ready:\n{log.read_text()}")


def needs_data():
    if not DATA.is_dir():
        print(f"Skipped: the public data sets are not in {DATA}.")
        sys.exit()


def pictures(domain, split):
    return sorted((DATA / "images" / domain / split / "images").iterdir())


def release_cases():
    """The authors' cases, each with the logits and the routing embedding that their program gave."""
    expected = load_file(RELEASE / "expected.safetensors")
    return [
        case | {part: expected[f"{case['id']}:{part}"].astype(np.float32) for part in ("logits", "embedding")}
        for case in json.loads((RELEASE / "expected.json").read_text())
    ]


def agreement(client, case):
    """The IoU of the server's mask with the authors', given their module."""
    reply = client.segment(RELEASE / case["image"], case["points"], module=(case["module"] or "none").lower())
    theirs = Image.fromarray(case["logits"].reshape(256, 256)).resize(case["size"], Image.Resampling.BILINEAR)
    return iou(reply.masks[0].to_numpy(), np.asarray(theirs) > 0)


def iou(a, b):
    return (a & b).sum() / (a | b).sum()
