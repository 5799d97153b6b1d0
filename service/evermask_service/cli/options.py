"""The options that commands share. Each is also an EVERMASK_* environment variable."""

from pathlib import Path
from typing import Annotated, Any

import typer

from evermask_service.settings import DeviceName, Precision


def option(name: str, help: str, **details: Any) -> Any:
    return typer.Option(f"--{name}", envvar="EVERMASK_" + name.upper().replace("-", "_"), help=help, **details)


Url = Annotated[str | None, option("url", "A running server. Without it, the work is done here, on --home.")]
Home = Annotated[Path, option("home", "The folder that holds the modules and datasets.", file_okay=False)]
Checkpoint = Annotated[
    Path | None,
    option(
        "checkpoint",
        "SAM ViT-B's weights, from Meta or Hugging Face. By default they are downloaded once.",
        exists=True,
    ),
]
Device = Annotated[DeviceName, option("device", "auto is CUDA when present, else the CPU.")]
Bits = Annotated[Precision, option("precision", "auto is 16 bits where the hardware has them, else float32.")]
