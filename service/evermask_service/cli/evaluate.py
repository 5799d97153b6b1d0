"""`evermask evaluate …`."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from evermask_service.cli.connection import Connection, connect, connected
from evermask_service.cli.options import (
    Bits,
    Checkpoint,
    Device,
    Engine,
    FitSteps,
    Interval,
    Key,
    Memory,
    Module,
    Out,
    Pairs,
    Rcl,
    given,
    option,
)
from evermask_service.cli.tables import print_table
from evermask_service.cli.training import Dataset, Epochs, Form, SkipUnusable, follow
from evermask_service.settings import Settings

if TYPE_CHECKING:
    from evermask_service.evaluation.continual import Results

app = typer.Typer(help="Score the server on labelled pictures and videos.", no_args_is_help=True)


@app.command()
@connected
def images(
    connection: Connection,
    dataset: Dataset,
    out: Out = Path("evaluation"),
    module: Module = "auto",
    prompt: Annotated[
        Literal["points", "box", "negative"],
        option("prompt", "Three random points, the tight box, or one point and one negative point."),
    ] = "points",
    seed: Annotated[int, option("seed", "For the random points.", min=0)] = 0,
    skip_unusable: SkipUnusable = False,
) -> None:
    """mIoU, mF1 and MAE on a dataset's test set, with a contact sheet of the best and worst cases."""
    from evermask_service.evaluation.images import evaluate

    out.mkdir(parents=True, exist_ok=True)
    with connection as client:
        print(f"Scoring {dataset}…", file=sys.stderr)
        evaluation = evaluate(client, dataset, module, prompt, seed=seed, sheet=True, skip_unusable=skip_unusable)
    for note in evaluation.notes:
        print(note, file=sys.stderr)
    summary = evaluation.summary()
    report = {"format_version": 1, **summary, "prompt": prompt, "cases": list(map(asdict, evaluation.cases))}
    (out / "images.json").write_text(json.dumps(report, indent=1))
    assert evaluation.sheet
    evaluation.sheet.save(out / "images.png")
    served = ", ".join(f"{name} ({count})" for name, count in summary.pop("modules").most_common())
    print_table(("Pictures", "mIoU", "mF1", "MAE", "Served by"), [(*summary.values(), served)])
    print(f"Wrote {out / 'images.json'} and {out / 'images.png'}.")


@app.command()
def continual(
    datasets: Annotated[
        list[Path], typer.Argument(help="In the order of learning. Each has a train and a test folder.", exists=True)
    ],
    out: Out = Path("evaluation"),
    epochs: Epochs = None,
    form: Form = "late",
    url: Annotated[str | None, option("url", "A server to train. Without it, a new home in --out is used.")] = None,
    key: Key = None,
    checkpoint: Checkpoint = None,
    device: Device = "auto",
    precision: Bits = "auto",
    cache_mb: Annotated[int, option("cache-mb", "MiB for encoded pictures. A test picture takes 15.", min=0)] = 3072,
) -> None:
    """Learn domains in turn and score all after each: the accuracy matrix, AA, FM, FT and a plot. Rerun to resume."""
    from evermask_service.evaluation.continual import FILE, learn_in_turn

    settings = Settings(out / "home", checkpoint=checkpoint, device=device, precision=precision, cache_mb=cache_mb)
    with connect(url, key, settings) as client:
        results = learn_in_turn(
            client, datasets, out, lambda name, data: follow(client, client.train(name, data, epochs=epochs, form=form))
        )
    print_continual(results)
    print(f"Wrote {out / FILE} and {out / 'continual.png'}.")


@app.command()
@connected
def video(
    connection: Connection,
    dataset: Annotated[Path, typer.Argument(help="With JPEGImages and Annotations.", exists=True, file_okay=False)],
    out: Out = Path("evaluation"),
    masks: Annotated[
        Path | None, option("masks", "Score these masks, a folder a video, and track nothing.", exists=True)
    ] = None,
    module: Module = "auto",
    engine: Engine = None,
    memory: Memory = None,
    steps: FitSteps = None,
    interval: Interval = None,
    pairs: Pairs = None,
    rcl: Rcl = None,
) -> None:
    """J, F and J&F on a set in the DAVIS layout, however sparsely it is annotated."""
    from evermask_service.evaluation.video import find_sequences, score, summary, track

    sequences = find_sequences(dataset)
    out.mkdir(parents=True, exist_ok=True)
    if masks is None:
        masks, learning = out / "masks", given(memory=memory, steps=steps, interval=interval, pairs=pairs, rcl=rcl)
        with connection as client:
            for sequence in sequences:
                track(client, sequence, masks, given(module=module, engine=engine, learning=learning))
    cases = [case for sequence in sequences for case in score(sequence, masks)]
    means = summary(cases)
    (out / "video.json").write_text(json.dumps({"format_version": 1, **means, "cases": list(map(asdict, cases))}))
    rows = [(c.video, c.object, f"{(c.j + c.f) / 2:.1f}", f"{c.j:.1f}", f"{c.f:.1f}") for c in cases]
    print_table(("Video", "Object", *means), [*rows, ("All", "", *(f"{mean:.1f}" for mean in means.values()))])
    print(f"Wrote {out / 'video.json'}.")


def print_continual(results: "Results") -> None:
    from evermask_service.evaluation.continual import MEASURES

    stages = ["plain SAM", *results.domains]
    print_table(("mIoU after", *results.domains), [(s, *row) for s, row in zip(stages, results.matrix(), strict=True)])
    print()
    print_table(("", *results.measures()), [(name, *results.measures(name).values()) for name in MEASURES])
