"""Through the websocket, with a tiny SAM of one head: the server's memory and time a frame, over a long video."""

import os
import sys
import tempfile
import time
from pathlib import Path

from safetensors.torch import save_file

import evermask
from bench.clips import scene, write_video
from bench.footprint import memory
from bench.live import iou, server_process
from bench.synthetic import TINY, random_sam

SPAN = 500


def processor_seconds(process):
    user, system = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def main(folder, frames):
    save_file(random_sam(**TINY | {"heads": 1}).state_dict(), folder / "tiny.safetensors")
    path = write_video(folder / "long.mp4", (scene(index)[0] for index in range(frames)), g="250")
    with server_process("--checkpoint", folder / "tiny.safetensors") as (url, process), evermask.Client(url) as client:
        print(f"On {client.ready().device}", flush=True)
        with client.track(client.upload_video(path), [{"mask": scene(0)[1]}]) as session:
            before = time.perf_counter(), processor_seconds(process)
            for count, frame in enumerate(session, 1):
                if count % SPAN == 0:
                    now = time.perf_counter(), processor_seconds(process)
                    wall, used = (1000 * (b - a) / SPAN for a, b in zip(before, now, strict=True))
                    found, before = iou(frame.to_numpy() > 0, scene(frame.frame)[1] > 0), now
                    pace = f"{wall:.0f} ms a frame, {used:.0f} ms of processor time"
                    print(f"Frame {count}: {pace}, {memory(process)}, IoU {found:.2f}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), int(sys.argv[1]) if sys.argv[1:] else 20_000)
