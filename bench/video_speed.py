"""The default engine through the websocket, beside SAM 2.1 in transformers. They take turns on each frame.

python -m bench.video_speed [one] [four] [quarters]
"""

import io
import statistics
import sys

import numpy as np
from PIL import Image

import evermask
from bench.live import needs_data, server_process
from bench.measure import seconds
from bench.reels import TUNING, sequence
from bench.sam2_peer import Peer, load
from evermask_worker.device import choose_device

NAME, FILLING, TIMED = "horsejump-high", 6, 3
"""SAM 2.1's memory is full after six frames."""


def one(name=NAME):
    shots = sequence(name)[: 1 + FILLING + TIMED]
    return [shot.file for shot in shots], [shots[0].truth]


def four():
    """Four sequences, two by two in frames of twice the size."""
    clips, masks = zip(*map(one, TUNING[:4]), strict=True)
    files, (height, width) = [], masks[0][0].shape
    for tiles in zip(*clips, strict=True):
        mosaic = Image.new("RGB", (2 * width, 2 * height))
        for index, tile in enumerate(tiles):
            mosaic.paste(Image.open(io.BytesIO(tile)), (index % 2 * width, index // 2 * height))
        mosaic.save(file := io.BytesIO(), "JPEG", quality=95)
        files.append(file.getvalue())
    return files, [np.kron(np.eye(4)[index].reshape(2, 2), mask) > 0 for index, [mask] in enumerate(masks)]


def quarters():
    """A bad case: one object cut in four. SAM 2.1 spreads each part over the rest, so windows are tried again."""
    files, [mask] = one()
    (rows, columns), ids = np.nonzero(mask), np.zeros(mask.shape, int)
    ids[rows, columns] = 1 + (rows > np.median(rows)) + 2 * (columns > np.median(columns))
    return files, [ids == id for id in (1, 2, 3, 4)]


def compare(client, files, objects):
    peer = Peer(*load(choose_device().dtype), files[0], objects)
    with client.track() as live:
        live.push(files[0])
        for id, mask in enumerate(objects, 1):
            live.prompt(id, 0, mask=mask)
        frames = list(live)

        def ours(file):
            live.push(file)
            frames.extend(live)
            frames[-1].to_numpy()

        times = [(seconds(ours, file), seconds(peer, file)) for file in files[1:]]
    own, theirs = (statistics.median(column) for column in zip(*times[FILLING:], strict=True))
    present = sum(found.present for found in frames[-1].objects)
    print(f"{present} of {len(objects)} objects: {own:.2f} s against {theirs:.2f} s, {theirs / own:.1f} times as fast")


if __name__ == "__main__":
    needs_data()
    print(f"On {choose_device()}", flush=True)
    cases = {case.__name__: case for case in (one, four, quarters)}
    with server_process() as (url, _), evermask.Client(url) as client:
        for name in sys.argv[1:] or cases:
            compare(client, *cases[name]())
