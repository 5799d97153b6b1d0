"""Time and memory at a usual size and at ten times that, each on a new server with tiny models.

python -m bench.growth [picture | objects | dataset | video | modules] [SIZE]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import evermask
from bench.clips import scene, write_video
from bench.demo import write_vessels
from bench.measure import seconds
from bench.synthetic import random_domain, random_module_file, random_sam
from bench.tiny_server import SIZES, forget_peak, megabytes, tiny_server
from evermask_worker.sam.checkpoint import identify


def photo(path, megapixels, seed=0):
    width = round((megapixels * 1e6 * 4 / 3) ** 0.5)
    grain = Image.fromarray(np.random.default_rng(seed).integers(0, 256, (width * 3 // 32, width // 8, 3), np.uint8))
    grain.resize((width, width * 3 // 4)).save(path)
    return path


def picture(client, folder, megapixels):
    file = photo(folder / "photo.jpg", megapixels)
    return lambda: client.segment(file, [[500, 500]])


def objects(client, folder, count):
    file = photo(folder / "photo.jpg", 12)
    client.encode(file)
    return lambda: client.segment(file, objects=[{"points": [[10 * n, 500]]} for n in range(count)])


def dataset(client, folder, pictures):
    write_vessels(folder, range(pictures))
    return lambda: client.wait(client.train("vessels", folder, epochs=1))


def video(client, folder, frames):
    def track(path):
        with client.track(client.upload_video(path), [{"mask": scene(0)[1]}]) as session:
            return sum(1 for _ in session)

    track(write_video(folder / "first.mp4", [scene(0)[0]] * 2))  # loads the tracker
    path = write_video(folder / "clip.mp4", (scene(index)[0] for index in range(frames)))
    return lambda: track(path)


def modules(client, folder, count):
    backbone = identify(random_sam(**SIZES))
    files = [random_module_file(backbone, "late", n, random_domain(backbone.width, n, 20)) for n in range(count)]
    for number, file in enumerate(files[1:]):
        client.push(f"m{number}", file.to_bytes())
    file = photo(folder / "photo.jpg", 1)
    return lambda: (client.push("last", files[0].to_bytes()), client.segment(file, [[500, 500]], module="nearest"))


USUAL = {picture: 12, objects: 20, dataset: 10, video: 150, modules: 10}


def main(name=None, only=None):
    print("| Work | Size | Seconds | Peak MB |\n|---|---|---|---|")
    for work, usual in USUAL.items():
        for size in ([int(only)] if only else (usual, 10 * usual)) if name in (None, work.__name__) else ():
            with tiny_server() as (url, process), evermask.Client(url) as client, tempfile.TemporaryDirectory() as own:
                run = work(client, Path(own), size)
                forget_peak(process)
                print(
                    f"| {work.__name__} | {size} | {seconds(run):.2f} | {megabytes(process, 'VmHWM'):.0f} |", flush=True
                )


if __name__ == "__main__":
    main(*sys.argv[1:])
