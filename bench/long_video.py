"""With tiny models: the server's memory over a long video through the websocket, beside a SAM 2.1 session's.

python -m bench.long_video PLOT [fused | sam] [FRAMES]
"""

import os
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
import torch.nn.functional as F
from matplotlib.figure import Figure
from safetensors.torch import save_file
from transformers import Sam2VideoInferenceSession, Sam2VideoModel

import evermask
from bench.clips import scene, write_video
from bench.footprint import gigabytes
from bench.live import iou, server_process
from bench.synthetic import TINY, random_sam
from bench.tiny_video import SIDE, write_models

SPAN = 500


def processor_seconds(process):
    user, system = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def ours(folder, engine, frames):
    save_file(random_sam(**TINY | {"heads": 1}).state_dict(), folder / "tiny.safetensors")
    path = write_video(folder / "long.mp4", (scene(index)[0] for index in range(frames)), g="250")
    options = "--checkpoint", folder / "tiny.safetensors", "--video-models", folder
    with server_process(*options) as (url, process), evermask.Client(url) as client:
        print(f"On {client.ready().device}", flush=True)
        with client.track(client.upload_video(path), [{"mask": scene(0)[1]}], engine=engine) as session:
            before, absent = (time.perf_counter(), processor_seconds(process)), 0
            for count, frame in enumerate(session, 1):
                absent += not frame.objects[0].present
                if count % SPAN == 0:
                    now = time.perf_counter(), processor_seconds(process)
                    wall, used = (1000 * (b - a) / SPAN for a, b in zip(before, now, strict=True))
                    found, before = iou(frame.to_numpy() > 0, scene(frame.frame)[1] > 0), now
                    pace = f"{wall:.0f} ms a frame, {used:.0f} ms of processor time"
                    held = gigabytes(process)[0]
                    print(f"Frame {count}: {pace}, {held:.3f} GB, IoU {found:.2f}, {absent} absent", flush=True)
                    yield count, held


@torch.inference_mode()
def theirs(folder, frames):
    model, session = (
        Sam2VideoModel.from_pretrained(folder / "sam2.1-hiera-tiny"),
        Sam2VideoInferenceSession(dtype=torch.float32),
    )
    session.add_mask_inputs(session.obj_id_to_idx(1), 0, torch.tensor(scene(0)[1] > 0)[None, None])
    session.obj_with_new_inputs = [1]
    for count in range(1, frames + 1):
        pixels = torch.from_numpy(np.array(scene(count - 1)[0])).permute(2, 0, 1)[None] / 58 - 2
        model(session, frame=F.interpolate(pixels, SIDE))
        if count % SPAN == 0:
            held = gigabytes(SimpleNamespace(pid=os.getpid()))[0]
            print(f"SAM 2.1, frame {count}: {held:.3f} GB", flush=True)
            yield count, held


def main(folder, plot, engine="fused", frames=20_000):
    write_models(folder)
    figure = Figure((7, 3.2), layout="constrained")
    axes = figure.subplots()
    runs = {
        f"Evermask's server, {engine}": ours(folder, engine, int(frames)),
        "A SAM 2.1 session": theirs(folder, int(frames)),
    }
    for name, run in runs.items():
        axes.plot(*zip(*run, strict=True), label=name)
    axes.set(
        xlabel="Frames",
        ylabel="Resident memory, GB",
        xlim=0,
        ylim=0,
        title=f"Both with the same tiny SAM 2.1, at {SIDE} pixels",
    )
    axes.legend(frameon=False)
    figure.savefig(plot)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), *sys.argv[1:])
