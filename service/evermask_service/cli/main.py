"""`evermask serve` and `evermask segment`, and the entry point."""

import logging
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from evermask.errors import EvermaskError, InvalidInput
from evermask_service.cli import evaluate, modules, training
from evermask_service.cli.connection import Connection, connected, with_safetensors
from evermask_service.cli.options import Bits, Checkpoint, Device, Home, option
from evermask_service.settings import Settings

app = typer.Typer(
    help="Segment pictures with one resident SAM and a module for each domain.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(modules.app, name="modules")
app.add_typer(training.trainings, name="trainings")
app.add_typer(training.datasets, name="datasets")
app.add_typer(evaluate.app, name="evaluate")


@app.command()
def serve(
    host: Annotated[str, option("host", "The address to listen on.")] = Settings.host,
    port: Annotated[int, option("port", "The port to listen on.", min=0, max=65535)] = Settings.port,
    home: Home = Settings.home,
    checkpoint: Checkpoint = None,
    device: Device = "auto",
    precision: Bits = "auto",
    cache_mb: Annotated[int, option("cache-mb", "MiB for encoded pictures.", min=0)] = Settings.cache_mb,
    batch_size: Annotated[int | None, option("batch-size", "By default 8 on CUDA, 1 on a CPU.", min=1)] = None,
    timeout: Annotated[
        float | None, option("timeout", "Seconds that a request may wait for any one stage.", min=0.1)
    ] = Settings.timeout,
) -> None:
    """Run the server."""
    from evermask_service import server

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    for name in ("evermask", "uvicorn"):
        logging.getLogger(name).setLevel(logging.INFO)
    settings = Settings(home, host, port, checkpoint, device, precision, cache_mb, batch_size, timeout)
    server.serve(with_safetensors(settings))


@app.command()
@connected
def segment(
    connection: Connection,
    image: Annotated[Path, typer.Argument(help="The picture.", exists=True, dir_okay=False)],
    out: Annotated[Path, option("out", "The PNG to write: 255 on the object, 0 elsewhere.", dir_okay=False)],
    point: Annotated[list[str] | None, option("point", "On the object. Repeatable.", metavar="X,Y")] = None,
    negative: Annotated[list[str] | None, option("negative", "Off the object. Repeatable.", metavar="X,Y")] = None,
    box: Annotated[str | None, option("box", "Around the object.", metavar="X0,Y0,X1,Y1")] = None,
    module: Annotated[str, option("module", "auto, nearest, none, NAME or NAME@VERSION.")] = "auto",
) -> None:
    """Write the mask of one object in a picture."""
    from PIL import Image

    on = [_numbers(text, "--point", "X,Y") for text in point or []]
    off = [_numbers(text, "--negative", "X,Y") for text in negative or []]
    corners = _numbers(box, "--box", "X0,Y0,X1,Y1") if box else None
    if not (on or corners):
        raise InvalidInput("Give at least one --point X,Y or a --box X0,Y0,X1,Y1.")
    if out.suffix.lower() != ".png" or (out.exists() and out.samefile(image)):
        raise InvalidInput("--out must name a .png file other than the picture itself.")
    with connection as client:
        reply = client.segment(image, on + off, [1] * len(on) + [0] * len(off), box=corners, module=module)
    [mask] = reply.masks
    out.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(mask.to_numpy()).convert("L").save(out)
    source = f"{reply.module.name}@{reply.module.version}" if reply.module else "plain SAM"
    print(f"{out}: {mask.area} pixels, score {mask.score:.2f}, from {source}. {reply.routing.detail}")


app.command()(training.train)


def _numbers(text: str, flag: str, shape: str) -> list[float]:
    with suppress(ValueError):
        if text.count(",") == shape.count(","):
            return [float(part) for part in text.split(",")]
    raise InvalidInput(f"{flag} takes numbers as {shape}, not {text!r}.")


def main() -> None:
    # Python's own exit would abort while the device's thread is inside torch. The registry survives any stop.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        app()
    except (EvermaskError, OSError) as error:
        sys.exit(f"Error: {error}")
    except ModuleNotFoundError as error:
        sys.exit(f"Error: {error.name} is not installed. Install Evermask with its [server] extra, or give --url.")
