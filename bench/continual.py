"""Through HTTP: learn five public domains in turn, then score other prompts and everyday photos. Resumable."""

import sys
from pathlib import Path

import evermask
from bench.live import DATA, needs_data, server_process
from evermask.clicks import KINDS
from evermask_service.cli.evaluate import print_continual
from evermask_service.cli.tables import print_table
from evermask_service.cli.training import follow
from evermask_service.evaluation.continual import learn_in_turn
from evermask_service.evaluation.images import evaluate

EPOCHS = {"polyps": 3, "lesions": 6, "cracks": 7, "roads": 3, "camouflage": 5}
"""At most the defaults, so that two cores finish in about two hours."""


def main(out):
    sets = DATA / "images"
    with server_process("--cache-mb", 4096, home=out / "home") as (url, _), evermask.Client(url) as client:
        print(f"On {client.ready().device}", flush=True)

        def learn(name, source):
            follow(client, client.train(name, source, epochs=EPOCHS[name]))

        print_continual(learn_in_turn(client, [sets / name for name in EPOCHS], out, learn))
        rows = []
        for name in [*EPOCHS, "photos"]:
            scores = {(k, m): evaluate(client, sets / name, m, k) for k in KINDS for m in ("none", "auto")}
            served = dict(scores["points", "auto"].summary()["modules"])
            rows.append((name, *(evaluation.scores.iou for evaluation in scores.values()), served))
        print_table(("mIoU", *(f"{kind}, {module}" for kind, module in scores), "Served by"), rows)


if __name__ == "__main__":
    needs_data()
    main(Path(sys.argv[1]))
