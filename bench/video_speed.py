"""The default engine through the websocket, beside SAM 2.1 in transformers. They take turns on each frame."""

import statistics

import numpy as np

import evermask
from bench.live import needs_data, server_process
from bench.measure import seconds
from bench.reels import sequence
from bench.sam2_peer import Peer, load
from evermask_worker.device import choose_device

NAME, FILLING, TIMED = "horsejump-high", 6, 4
"""SAM 2.1's memory is full after six frames."""


def quarters(mask):
    """Four objects that both trackers can follow: the horse's and rider's parts."""
    rows, columns = np.nonzero(mask)
    ids = np.zeros(mask.shape, int)
    ids[rows, columns] = 1 + (rows > np.median(rows)) + 2 * (columns > np.median(columns))
    return [ids == id for id in (1, 2, 3, 4)]


def compare(client, shots, objects):
    peer = Peer(*load(choose_device().dtype), shots[0].file, objects)
    with client.track() as live:
        live.push(shots[0].file)
        for id, mask in enumerate(objects, 1):
            live.prompt(id, 0, mask=mask)
        frames = list(live)

        def ours(file):
            live.push(file)
            frames.extend(live)
            frames[-1].to_numpy()

        times = [(seconds(ours, shot.file), seconds(peer, shot.file)) for shot in shots[1:]]
    own, theirs = (statistics.median(column) for column in zip(*times[FILLING:], strict=True))
    present = sum(found.present for found in frames[-1].objects)
    print(f"{present} of {len(objects)} objects: {own:.2f} s against {theirs:.2f} s, {theirs / own:.1f} times as fast")


if __name__ == "__main__":
    needs_data()
    print(f"On {choose_device()}", flush=True)
    shots = sequence(NAME)[: 1 + FILLING + TIMED]
    with server_process() as (url, _), evermask.Client(url) as client:
        for objects in ([shots[0].truth], quarters(shots[0].truth)):
            compare(client, shots, objects)
