"""`evermask train`, `evermask trainings …` and `evermask datasets …`."""

import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from evermask import limits
from evermask.errors import Conflict, InvalidInput
from evermask_service.cli.connection import Connection, connected, connected_lightly
from evermask_service.cli.options import Key, Url, option
from evermask_service.cli.tables import print_table
from evermask_service.settings import Settings

if TYPE_CHECKING:
    from evermask.client import Client
    from evermask.schemas import Training

trainings = typer.Typer(help="List, follow and cancel trainings.", no_args_is_help=True)
datasets = typer.Typer(help="List and delete the pictures that modules were trained on.", no_args_is_help=True)
Dataset = Annotated[Path, typer.Argument(help="A folder or a zip of pictures with masks or COCO JSON.", exists=True)]
Epochs = Annotated[int | None, option("epochs", "By default, chosen by the dataset's size.", min=1, max=limits.EPOCHS)]
Form = Annotated[Literal["late", "paper"], option("form", "paper reruns five blocks on every click.")]
SkipUnusable = Annotated[bool, option("skip-unusable", "Name unusable files and go on without them.")]
Id = Annotated[str, typer.Argument(help="The training's id.")]


@connected
def train(
    connection: Connection,
    name: Annotated[str, typer.Argument(help="The module to make, or to improve.")],
    dataset: Dataset,
    epochs: Epochs = None,
    form: Form = "late",
    replace: Annotated[bool, option("replace", "Drop the name's stored dataset, and start afresh.")] = False,
    skip_unusable: SkipUnusable = False,
) -> None:
    """Learn a domain. The new version serves if it beats what serves now. Ctrl-C cancels."""
    with connection as client:
        print(f"Checking {dataset}…", file=sys.stderr)
        training = client.train(name, dataset, epochs=epochs, form=form, replace=replace, skip_unusable=skip_unusable)

        def cancel_if_interrupted() -> None:
            if signal.getsignal(signal.SIGINT) == signal.SIG_DFL:
                with suppress(Conflict):  # it is being published, and so is about to end
                    print(f"\n{client.cancel(training).detail}", file=sys.stderr, flush=True)
                    os._exit(128 + signal.SIGINT)

        # The handler calls no client: the call that it interrupts may hold a lock. A second Ctrl-C just quits.
        signal.signal(signal.SIGINT, lambda *_: signal.signal(signal.SIGINT, signal.SIG_DFL))
        follow(client, training, cancel_if_interrupted)


def follow(client: "Client", training: "Training", on_poll: Callable[[], None] = lambda: None) -> "Training":
    """Show progress until the end: a bar on a terminal, and in a log a line for each change of state or epoch."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

    console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
    columns = BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}", markup=False)
    said: set[str] = set()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("")

        def show(now: "Training") -> None:
            on_poll()
            lines = [f"Warning: {warning}" for warning in now.warnings]
            lines += [f"Epoch {epoch}: loss {loss:.3f}" for epoch, loss in enumerate(now.losses, 1)]
            for line in (line for line in lines if line not in said):
                console.print(line)
            if not (console.is_terminal or now.has_ended or now.detail in said):
                console.print(_status(now))
            said.update(lines, [now.detail])
            bar.update(task, completed=now.done, total=now.total or None, description=_status(now))

        console.print(f"Training {training.name} as {training.id}.")
        training = client.wait(training, show)
    print(training.detail, flush=True)
    return training


def _status(training: "Training") -> str:
    loss = f" Loss {training.loss:.3f}." if training.state == "training" and training.loss is not None else ""
    left = "" if training.seconds_left is None else f" About {timedelta(seconds=round(training.seconds_left))} left."
    return training.detail + loss + left


@trainings.command("list")
@connected_lightly
def list_trainings(connection: Connection) -> None:
    """Show every training, oldest first."""
    with connection as client:
        rows = [(t.id, t.name, t.state, _status(t)) for t in client.trainings()]
    print_table(("Id", "Module", "State", "Detail"), rows, "No trainings.")


@trainings.command("follow")
def follow_training(id: Id, url: Url = None, key: Key = None) -> None:
    """Show a server's training until it ends. Ctrl-C leaves it running."""
    if not url:
        raise InvalidInput("Give the server's --url. To resume without one, run the same `evermask train` again.")
    with Connection(url, key, Settings()) as client:
        follow(client, client.training(id))


@trainings.command()
@connected_lightly
def cancel(connection: Connection, id: Id) -> None:
    """Stop a training. The module and its stored dataset stay as they were."""
    with connection as client:
        print(client.cancel(id).detail)


@datasets.command("list")
@connected_lightly
def list_datasets(connection: Connection) -> None:
    """Show how many pictures each name has stored."""
    with connection as client:
        rows = [(d.name, d.pictures, d.held_out) for d in client.datasets()]
    print_table(("Dataset", "Pictures", "Held out"), rows, "No datasets.")


@datasets.command()
@connected_lightly
def delete(connection: Connection, name: str) -> None:
    """Delete a name's pictures, labels and features. Its module's versions are kept."""
    with connection as client:
        client.delete_dataset(name)
    print(f"The dataset {name} is deleted.")
