"""Where a domain module helps the default engine: in the first mask, or in refining a tracked one.

The clips are made from polyp stills, and the module is the SAMCL authors'.
"""

from itertools import islice

import numpy as np

import evermask
from bench.live import RELEASE, iou, needs_data, server_process
from bench.stills import clip, stills
from evermask.clicks import scoring_prompt
from evermask_service.cli.tables import print_table
from evermask_worker.pickles import convert_samcl

CLIPS, FRAMES = 6, 4


def last_mask(client, shots, first):
    with client.track(module="none") as live:
        live.prompt(frame=live.push(shots[0].file), mask=first)
        for shot in shots[1:]:
            live.push(shot.file)
        return list(live)[-1].to_numpy() > 0


def trial(client, shots):
    def answer(shot, mask, module):
        return (
            client.segment(shot.file, scoring_prompt("points", mask, np.random.default_rng(0)).points, module=module)
            .masks[0]
            .to_numpy()
        )

    first, last = shots[0], shots[-1]
    masks = {name: last_mask(client, shots, answer(first, first.truth, name)) for name in ("none", "kvasir")}
    masks["true"] = last_mask(client, shots, first.truth)
    masks |= {f"{name}, refined": answer(last, masks[name], "kvasir") for name in ("kvasir", "true")}
    return {name: iou(mask, last.truth) for name, mask in masks.items()}


if __name__ == "__main__":
    needs_data()
    with server_process() as (url, _), evermask.Client(url) as client:
        clips = [clip(*still, FRAMES) for still in islice(stills("polyps", "train"), CLIPS)]
        client.push("kvasir", convert_samcl(RELEASE / "checkpoint/SAM1/Kvasir.pth").to_bytes(), [clips[0][0].file])
        results = [trial(client, shots) for shots in clips]
    rows = [(name, np.mean(own := [one[name] for one in results]), np.round(own, 2)) for name in results[0]]
    print_table(("First mask", "J on the last frame", "Each clip"), rows)
