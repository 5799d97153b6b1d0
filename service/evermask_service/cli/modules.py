"""`evermask modules …`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from evermask import limits
from evermask_service.cli.connection import Connection, connected, connected_lightly
from evermask_service.cli.folders import pictures_in, samcl_checkout, spread
from evermask_service.cli.options import option
from evermask_service.cli.tables import print_table

if TYPE_CHECKING:
    from evermask.schemas import ExamplesReply, ModuleInfo

app = typer.Typer(help="List and change the domain modules.", no_args_is_help=True)
Name = Annotated[str, typer.Argument(help="The module's name.")]
Folder = Annotated[Path, typer.Argument(exists=True, file_okay=False)]


@app.command("list")
@connected_lightly
def list_(
    connection: Connection, retired: Annotated[bool, option("retired", "Include retired modules.")] = False
) -> None:
    """Show every module's versions."""
    with connection as client:
        listing = client.modules(retired=retired)
    rows = []
    for module in listing.modules:
        for v in module.versions:
            serving = "active" if module.automatic else "by name"
            state = "retired" if module.retired else serving if v.version == module.active else ""
            metrics = " ".join(f"{name}={value:.3g}" for name, value in v.metrics.items())
            rows.append((module.name, v.version, state, v.form, v.examples, f"{v.created:%Y-%m-%d}", metrics))
    headings = ("Module", "Version", "State", "Form", "Examples", "Created", "Metrics")
    print_table(headings, rows, "No modules. Every picture goes to plain SAM.")
    if listing.none_examples:
        print(f"Plain SAM (none) has {listing.none_examples} examples.")


@app.command()
@connected
def push(
    connection: Connection,
    name: Name,
    file: Annotated[Path, typer.Argument(help="A module file.", exists=True, dir_okay=False)],
    examples: Annotated[
        Path | None, option("examples", "A folder of pictures to route by.", exists=True, file_okay=False)
    ] = None,
) -> None:
    """Upload a module's next version, and activate it."""
    pictures = _examples(examples) if examples else []
    with connection as client:
        _report(client.push(name, file, pictures))


@app.command()
@connected_lightly
def pull(
    connection: Connection,
    name: Annotated[str, typer.Argument(help="NAME for the active version, or NAME@VERSION.")],
    out: Annotated[Path | None, option("out", "By default, NAME.safetensors.", dir_okay=False)] = None,
) -> None:
    """Download a module, with its routing embeddings."""
    module, at, version = name.partition("@")
    if at and not version.isdecimal():
        raise typer.BadParameter(f"The version in {name} must be a number.")
    with connection as client:
        data = client.pull(module, int(version) if at else None)
    out = out or Path(f"{name}.safetensors")
    out.write_bytes(data)
    print(out)


@app.command()
@connected
def activate(connection: Connection, name: Name, version: int) -> None:
    """Promote a version, roll back to one, or bring back a retired module."""
    with connection as client:
        _report(client.activate(name, version))


@app.command()
@connected
def routing(
    connection: Connection,
    name: Name,
    how: Annotated[Literal["auto", "name"], typer.Argument(help="auto: routing may choose it. name: only by name.")],
) -> None:
    """Put a module into automatic routing, or take it out, whatever the server decided."""
    with connection as client:
        client.set_automatic(name, how == "auto")
    print(f"{name} is {'in automatic routing' if how == 'auto' else 'served only by name'}.")


@app.command()
@connected
def delete(
    connection: Connection,
    name: Name,
    purge: Annotated[bool, option("purge", "Delete its versions and examples for good.")] = False,
) -> None:
    """Retire a module. Its versions are kept."""
    with connection as client:
        client.delete(name, purge=purge)
    back = f"`evermask modules activate {name} VERSION` brings it back."
    print(f"{name} is deleted." if purge else f"{name} is retired. {back}")


@app.command()
@connected
def examples(
    connection: Connection,
    name: Annotated[str, typer.Argument(help="A module, or none for plain SAM.")],
    folder: Folder,
    replace: Annotated[bool, option("replace", "Drop the earlier examples.")] = False,
) -> None:
    """Route pictures like those in a folder to a module."""
    pictures = _examples(folder)
    with connection as client:
        _report(client.add_examples(name, pictures, replace=replace))


@app.command("import")
@connected
def import_(connection: Connection, checkout: Folder) -> None:
    """Convert and upload the modules in a checkout of the SAMCL authors' repository."""
    checkpoints, pictures = samcl_checkout(checkout)
    from evermask_worker.pickles import convert_samcl

    files = {name: convert_samcl(path).to_bytes() for name, path in checkpoints.items()}
    with connection as client:
        known = {module.name for module in client.modules().modules}
        for name, file in files.items():
            # A module that is already there keeps the examples that it has gathered.
            _report(client.push(name, file, [] if name in known else pictures[name]))
        if "none" in pictures:
            _report(client.add_examples("none", pictures["none"]))


def _examples(folder: Path) -> list[Path]:
    found = pictures_in(folder)
    pictures = spread(found, limits.EXAMPLES)
    print(f"Encoding {len(pictures)} of the {len(found)} pictures in {folder}…", file=sys.stderr)
    return pictures


def _report(reply: "ModuleInfo | ExamplesReply") -> None:
    from evermask.schemas import ModuleInfo

    state = f"@{reply.active} is active" if isinstance(reply, ModuleInfo) else f" has {reply.examples} examples"
    print(f"{reply.name}{state}.", flush=True)
    for warning in reply.warnings:
        print(f"Warning: {warning}", file=sys.stderr)
