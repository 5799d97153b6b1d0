"""The options that commands share. Each is also an EVERMASK_* environment variable."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from evermask.errors import InvalidInput
from evermask_worker.settings import DeviceName, Precision, RuntimeName

Command = Callable[..., None]


def option(name: str, help: str, **details: Any) -> Any:
    return typer.Option(f"--{name}", envvar="EVERMASK_" + name.upper().replace("-", "_"), help=help, **details)


def sharing(make: Callable[..., object]) -> Callable[[Command], Command]:
    """Give a command the options of `make`, and what that makes of them as its first argument."""
    shared = inspect.signature(make).parameters

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**arguments: Any) -> None:
            command(make(**{name: arguments.pop(name) for name in shared}), **arguments)

        options = [*list(inspect.signature(command).parameters.values())[1:], *shared.values()]
        run.__signature__ = inspect.Signature(options)  # type: ignore[attr-defined]
        run.__annotations__ = {option.name: option.annotation for option in options}
        return run

    return decorate


Url = Annotated[str | None, option("url", "A running server. Without it, the work is done here, on --home.")]
Key = Annotated[str | None, option("key", "For the server at --url. The variable keeps it out of `ps`.")]
Home = Annotated[str, option("home", "The folder, or s3://BUCKET/PREFIX, that holds modules, datasets and videos.")]
Checkpoint = Annotated[
    Path | None,
    option(
        "checkpoint",
        "SAM ViT-B's weights, from Meta or Hugging Face. By default they are downloaded once.",
        exists=True,
    ),
]
VideoModels = Annotated[
    Path | None,
    option(
        "video-models",
        "A folder with sam2.1-hiera-tiny and dinov2-small in it. By default the first track downloads them.",
        exists=True,
        file_okay=False,
    ),
]
Device = Annotated[DeviceName, option("device", "auto is CUDA when present, else the CPU.")]
Bits = Annotated[Precision, option("precision", "auto is the fastest that keeps accuracy on this hardware.")]
Runtime = Annotated[RuntimeName, option("runtime", "auto compiles on a CPU, and is eager on CUDA.")]
Module = Annotated[str, option("module", "auto, nearest, none, NAME or NAME@VERSION.")]
Points = Annotated[list[str] | None, option("point", "On the object. Repeatable.", metavar="X,Y")]
Negatives = Annotated[list[str] | None, option("negative", "Off the object. Repeatable.", metavar="X,Y")]
Box = Annotated[str | None, option("box", "Around the object.", metavar="X0,Y0,X1,Y1")]
Out = Annotated[Path, option("out", "The folder for the results.", file_okay=False)]

# The tracker's settings. Their defaults and limits are in `evermask.tracking`, which is too slow to import for --help.
Engine = Annotated[Literal["fused", "sam"] | None, option("engine", "The tracker. By default fused.")]
Memory = Annotated[int | None, option("memory", "Frames that the target model is fitted to.")]
FitSteps = Annotated[int | None, option("steps", "Optimiser steps an update.")]
Interval = Annotated[int | None, option("interval", "Tracked frames between updates.")]
Pairs = Annotated[int | None, option("pairs", "Earlier weights that the regulariser holds.")]
Rcl = Annotated[float | None, option("rcl", "The weight of the RCL term. 0 is plain LWL.")]


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def clicks(point: Points, negative: Negatives, box: Box) -> dict[str, Any]:
    """A prompt's fields."""
    on = [_numbers(text, "--point", "X,Y") for text in point or []]
    off = [_numbers(text, "--negative", "X,Y") for text in negative or []]
    corners = _numbers(box, "--box", "X0,Y0,X1,Y1") if box else None
    return {"points": on + off, "labels": [1] * len(on) + [0] * len(off), "box": corners}


def _numbers(text: str, flag: str, shape: str) -> list[float]:
    with suppress(ValueError):
        if text.count(",") == shape.count(","):
            return [float(part) for part in text.split(",")]
    raise InvalidInput(f"{flag} takes numbers as {shape}, not {text!r}.")
