"""`evermask segment`, and the entry point."""

import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from evermask.errors import EvermaskError, InvalidInput
from evermask_service.cli import evaluate, hosting, modules, tracking, training
from evermask_service.cli.connection import Connection, connected
from evermask_service.cli.options import (
    Box,
    Module,
    Negatives,
    Points,
    clicks,
    option,
)

app = typer.Typer(
    help="Segment pictures and track objects with one resident SAM and a module for each domain.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # importing rich would double the time of --help
)
app.add_typer(modules.app, name="modules")
app.add_typer(training.trainings, name="trainings")
app.add_typer(training.datasets, name="datasets")
app.add_typer(tracking.tracks, name="tracks")
app.add_typer(tracking.videos, name="videos")
app.add_typer(evaluate.app, name="evaluate")
app.command()(hosting.serve)
app.command()(hosting.worker)


@app.command()
@connected
def segment(
    connection: Connection,
    image: Annotated[Path, typer.Argument(help="The picture.", exists=True, dir_okay=False)],
    out: Annotated[Path, option("out", "The PNG to write: 255 on the object, 0 elsewhere.", dir_okay=False)],
    point: Points = None,
    negative: Negatives = None,
    box: Box = None,
    module: Module = "auto",
) -> None:
    """Write the mask of one object in a picture."""
    from PIL import Image

    if not (point or box):
        raise InvalidInput("Give at least one --point X,Y or a --box X0,Y0,X1,Y1.")
    if out.suffix.lower() != ".png" or (out.exists() and out.samefile(image)):
        raise InvalidInput("--out must name a .png file other than the picture itself.")
    prompt = clicks(point, negative, box)
    with connection as client:
        reply = client.segment(image, **prompt, module=module)
    [mask] = reply.masks
    out.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(mask.to_numpy()).convert("L").save(out)
    source = f"{reply.module.name}@{reply.module.version}" if reply.module else "plain SAM"
    print(f"{out}: {mask.area} pixels, score {mask.score:.2f}, from {source}. {reply.routing.detail}")


app.command()(tracking.track)
app.command()(training.train)
app.command()(hosting.download)
app.command()(hosting.backup)


def main() -> None:
    # Python's own exit would abort while the device's thread is inside torch. The registry survives any stop.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        app()
    except (EvermaskError, OSError) as error:
        sys.exit(f"Error: {error}")
    except ModuleNotFoundError as error:
        sys.exit(f"Error: {error.name} is not installed. Install Evermask with its [server] extra, or give --url.")
