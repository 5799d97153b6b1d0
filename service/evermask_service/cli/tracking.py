"""`evermask track`, `evermask tracks …` and `evermask videos …`."""

import sys
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from evermask.errors import EvermaskError, InvalidInput, NotFound, Unavailable
from evermask_service.cli import options
from evermask_service.cli.connection import Connection, connected, connected_lightly
from evermask_service.cli.options import Out, clicks, given, option
from evermask_service.cli.tables import print_table

if TYPE_CHECKING:
    from evermask.client import Client
    from evermask.session import Session

tracks = typer.Typer(help="List, follow, pause and delete tracks.", no_args_is_help=True)
videos = typer.Typer(help="List and delete uploaded videos.", no_args_is_help=True)
Id = Annotated[str, typer.Argument(help="As `list` shows it.")]
Lines = Annotated[bool, option("jsonl", "Also write masks.jsonl: a line a frame, with COCO RLE.")]


@connected
def track(
    connection: Connection,
    video: Annotated[Path, typer.Argument(help="A video file, or a folder or zip of frames.", exists=True)],
    out: Annotated[Path | None, option("out", "The folder for the DAVIS PNGs.", file_okay=False)] = None,
    mask: Annotated[
        Path | None,
        option("mask", "The objects on --frame, or a folder of masks named after frames.", exists=True),
    ] = None,
    point: options.Points = None,
    negative: options.Negatives = None,
    box: options.Box = None,
    frame: Annotated[
        int | None,
        option(
            "frame", "The frame of the prompt. By default the one that --mask is named after, or else --start.", min=0
        ),
    ] = None,
    start: Annotated[int, option("start", "The first frame to track.", min=0)] = 0,
    stop: Annotated[int | None, option("stop", "The first frame to leave out.", min=1)] = None,
    stride: Annotated[int, option("stride", "Track every nth frame.", min=1)] = 1,
    direction: Annotated[Literal["both", "forward", "backward"], option("direction", "From a first prompt.")] = "both",
    jsonl: Lines = False,
    overlay: Annotated[bool, option("overlay", "Also write overlay.mp4.")] = False,
    keep: Annotated[bool, option("keep", "Leave the video and its track in the store afterwards.")] = False,
    detach: Annotated[bool, option("detach", "Leave it to the server at --url, and print its id.")] = False,
    module: options.Module = "auto",
    engine: options.Engine = None,
    memory: options.Memory = None,
    steps: options.FitSteps = None,
    interval: options.Interval = None,
    pairs: options.Pairs = None,
    rcl: options.Rcl = None,
) -> None:
    """Track objects through a video, from a mask, points or a box."""
    from evermask_service.exports import write_overlay
    from evermask_service.first_masks import mask_prompts

    if bool(mask) == bool(point or box) or (mask and negative):
        raise InvalidInput("Give either --mask, or at least one --point X,Y or a --box X0,Y0,X1,Y1.")
    if detach == bool(out) or (detach and (jsonl or overlay)):
        raise InvalidInput("Give either --out, or --detach and later `evermask tracks follow ID --out DIR`.")
    if detach and not connection.url:
        raise InvalidInput("--detach needs a server that goes on running. Give its --url.")
    taken = [video, mask, mask.parent if mask and (video.is_dir() or mask.stem.isdecimal()) else None]
    if out and out.exists() and any(out.samefile(own) for own in taken if own):
        raise InvalidInput("--out must be another folder than that of the frames or of --mask: files would be lost.")
    if overlay:
        import_module("evermask_worker.video.footage")  # if it is not installed, say so before the long part
    clicked = {"frame": start if frame is None else frame, **clicks(point, negative, box)}
    prompts = mask_prompts(mask, video, frame, start) if mask else [clicked]
    if out:
        out.mkdir(parents=True, exist_ok=True)
    learning = given(memory=memory, steps=steps, interval=interval, pairs=pairs, rcl=rcl)
    asked = given(
        start=start, stop=stop, stride=stride, direction=direction, learning=learning, module=module, engine=engine
    )
    with connection as client:
        print(f"Reading {video}…", file=sys.stderr)
        uploaded = client.upload_video(video)
        try:
            if out is None:
                print(client.detach(uploaded, prompts, **asked).id)
                return
            session = client.track(uploaded, prompts, **asked)
        except EvermaskError:
            client.delete_video(uploaded)
            raise
        failure = export(client, session, out, jsonl=jsonl)
        if overlay and (not failure or uploaded.damage):
            write_overlay(client.masks(session.track), video, out / "overlay.mp4")
        if not keep and (not failure or str(failure) == uploaded.damage):
            client.delete_video(uploaded)
        if failure:
            raise failure


def export(client: "Client", session: "Session", out: Path, *, jsonl: bool) -> EvermaskError | None:
    """Write each frame as it comes. An error is returned, once all that was tracked is written."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from evermask_service.exports import write_lines, write_png

    console, failure, written, tenths = Console(stderr=True, markup=False, soft_wrap=True), None, set(), 0
    console.print(f"Tracking as {session.track.id}. If this stops, `evermask tracks follow` goes on with it.")
    out.mkdir(parents=True, exist_ok=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with session, Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Frames", total=session.track.left + session.track.sequence)
        try:
            for done, frame in enumerate(session, 1):
                write_png(frame, out)
                written.add(frame.frame)
                bar.update(task, completed=done, total=done + frame.left)
                if not console.is_terminal and tenths < (tenths := 10 * done // (done + frame.left)):
                    console.print(f"{done} of {done + frame.left} frames.")
        except EvermaskError as error:
            failure = error
    if isinstance(failure, NotFound | Unavailable):  # there is nothing more to be read
        return failure
    if any(edit.type in ("end", "remove") for edit in client.edits(session.track)):
        for stored in client.masks(session.track):
            write_png(stored, out)
    if jsonl:
        write_lines(client.masks(session.track), out / "masks.jsonl")
    module = client.track_info(session.track).module
    print(f"{out}: {len(written)} frames, with {f'{module.name}@{module.version}' if module else 'plain SAM'}.")
    return failure


@tracks.command("list")
@connected_lightly
def list_tracks(connection: Connection) -> None:
    """Show every track, oldest first."""
    with connection as client:
        rows = [(t.id, t.options.video or "live", len(t.objects), t.state, t.detail) for t in client.tracks()]
    print_table(("Id", "Video", "Objects", "State", "Detail"), rows, "No tracks.")


@tracks.command()
@connected
def follow(connection: Connection, id: Id, out: Out, jsonl: Lines = False) -> None:
    """Write a track's masks, and go on with it until it is finished."""
    with connection as client:
        if failure := export(client, client.follow(id), out, jsonl=jsonl):
            raise failure


@tracks.command()
@connected_lightly
def pause(connection: Connection, id: Id) -> None:
    """Stop a detached track. Its masks are kept, and `follow` goes on with it."""
    with connection as client:
        print(client.edit(id, {"type": "detach", "detached": False}).detail)


@tracks.command("delete")
@connected_lightly
def delete_track(connection: Connection, id: Id) -> None:
    """Delete a track's prompts, masks and checkpoints."""
    with connection as client:
        client.delete_track(id)
    print(f"The track {id} is deleted.")


@videos.command("list")
@connected_lightly
def list_videos(connection: Connection) -> None:
    """Show every uploaded video, oldest first."""
    with connection as client:
        rows = [(v.id, f"{v.width}×{v.height}", v.frames, v.name) for v in client.videos()]
    print_table(("Id", "Size", "Frames", "Name"), rows, "No videos.")


@videos.command("delete")
@connected_lightly
def delete_video(connection: Connection, id: Id) -> None:
    """Delete a video and its tracks."""
    with connection as client:
        client.delete_video(id)
    print(f"The video {id} is deleted.")
