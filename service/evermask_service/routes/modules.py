"""/modules: the registry."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Annotated, Concatenate

import numpy as np
from fastapi import APIRouter, File, Form, Response, UploadFile

from evermask import limits
from evermask.errors import Conflict, EvermaskError, InvalidInput, TooLarge
from evermask.schemas import Activation, ExamplesReply, ModuleInfo, ModuleList, RoutingChoice
from evermask_registry.ids import new_id
from evermask_registry.module_file import Embeddings
from evermask_registry.snapshot import check_name
from evermask_service import examples as shown
from evermask_service.backend import Arguments, Backend, Result, TheBackend
from evermask_service.bodies import only_fields
from evermask_worker.picture import decode
from evermask_worker.pixel_threads import off_loop
from evermask_worker.station import Station

router = APIRouter(prefix="/modules", tags=["modules"])
PICTURES = File(description="Pictures of the domain, to route by.")


@router.get("", responses=shown.reply(shown.MODULE_LIST))
def list_modules(backend: TheBackend, retired: bool = False) -> ModuleList:
    """Every module with its versions. Retired ones are listed only on request."""
    snapshot = backend.registry.latest()
    names = sorted(name for name, module in snapshot.modules.items() if retired or not module.retired)
    plain = snapshot.plain.count if snapshot.plain else 0
    return ModuleList(modules=[snapshot.info(name) for name in names], none_examples=plain)


@router.post(
    "",
    status_code=201,
    responses=shown.reply(shown.MODULE, 201),
    dependencies=[only_fields("name", "file", "examples")],
)
async def upload_module(
    backend: TheBackend,
    name: Annotated[str, Form()],
    file: UploadFile,
    examples: Annotated[list[UploadFile] | None, PICTURES] = None,
) -> ModuleInfo:
    """Add the next version of a module. It serves from the next request on.

    `examples` are optional if the file carries routing embeddings, or if the module has an active version.
    """
    check_name(name)
    if (file.size or 0) > limits.MODULE_BYTES:
        raise TooLarge(f"A module file is at most {limits.MODULE_BYTES // limits.MIB} MiB. Is this a whole model?")
    module, embeddings = await file.read(), None
    if examples:
        await backend.ask(None, Station.check_module, module)  # a wrong file fails before the slow part
        embeddings = await _embed(backend, examples)
    return await _change(backend, Station.add_version, name, module, embeddings)


@router.get("/{name}", responses=shown.reply(shown.MODULE))
def get_module(backend: TheBackend, name: str) -> ModuleInfo:
    """A module's versions, their metrics, and which is active."""
    snapshot = backend.registry.latest()
    snapshot.module(name)
    return snapshot.info(name)


@router.delete("/{name}", status_code=204)
async def retire_module(backend: TheBackend, name: str, purge: bool = False) -> None:
    """Stop serving a module. Its versions are kept, and activating one brings it back.

    With `purge`, its versions and examples are deleted for good. For `none`, that deletes plain SAM's examples.
    """
    if purge:
        await asyncio.to_thread(_check_unused, backend, name)
    await _change(backend, Station.purge if purge else Station.retire, name)


@router.get("/{name}/file", response_class=Response, responses={200: {"content": {"application/octet-stream": {}}}})
def download_module(backend: TheBackend, name: str, version: int | None = None) -> Response:
    """A version's file, with its routing embeddings. By default, the active version's."""
    found = backend.registry.latest().version(name, version, even_retired=True)
    headers = {"Content-Disposition": f'attachment; filename="{name}-{found.version}.safetensors"'}
    return Response(backend.registry.export(found), headers=headers, media_type="application/octet-stream")


@router.put("/{name}/active", responses=shown.reply(shown.MODULE))
async def activate_version(backend: TheBackend, name: str, body: Activation) -> ModuleInfo:
    """Promote a version or roll back to one, together with its examples."""
    return await _change(backend, Station.activate, name, body.version)


@router.put("/{name}/routing", responses=shown.reply(shown.MODULE))
async def choose_routing(backend: TheBackend, name: str, body: RoutingChoice) -> ModuleInfo:
    """Let `auto` choose a module, or serve it only by name, whatever the server decided."""
    return await _change(backend, Station.set_automatic, name, body.automatic)


@router.post(
    "/{name}/examples", responses=shown.reply(shown.EXAMPLES_REPLY), dependencies=[only_fields("examples", "replace")]
)
async def add_examples(
    backend: TheBackend,
    name: str,
    examples: Annotated[list[UploadFile], PICTURES],
    replace: Annotated[bool, Form()] = False,
) -> ExamplesReply:
    """Add pictures to route by, or `replace` the earlier ones. The name `none` stands for plain SAM."""
    (await backend.registry.current(within=0)).examples(name)  # a wrong name fails before the slow part
    return await _change(backend, Station.add_examples, name, await _embed(backend, examples), replace)


async def _change(
    backend: Backend,
    call: Callable[Concatenate[Station, str, Arguments], Awaitable[Result]],
    *arguments: Arguments.args,
    **none: Arguments.kwargs,
) -> Result:
    """Once this front has seen the new snapshot, so must each worker that it asks."""
    result = await backend.ask(None, call, new_id(), *arguments, **none)
    await backend.registry.current(within=0)
    return result


def _check_unused(backend: Backend, name: str) -> None:
    backend.trainings.check_idle(name)
    for track in backend.tracks.all():
        if (choice := track.checkpoint().choice) and choice.version and choice.name == name:
            raise Conflict(f"The track {track.id} needs {name} for its corrections. Delete the track first.")


async def _embed(backend: Backend, files: list[UploadFile]) -> Embeddings:
    """Every file is checked before any is encoded. Decoding twice is cheaper than holding them all."""
    if len(files) > limits.EXAMPLES:
        raise TooLarge(f"There are {len(files)} examples. Send at most {limits.EXAMPLES} at a time.")
    failures, rows = [], []
    for file in files:
        try:
            await off_loop(decode, await _read(file))
        except EvermaskError as error:
            failures.append(f"{file.filename}: {error}")
    if failures:
        raise InvalidInput("Some examples cannot be used, so nothing was changed.\n" + "\n".join(failures))
    for file in files:
        rows.append(await backend.ask(None, Station.embed, await backend.workers.portable(await _read(file))))
    return np.stack(rows)


async def _read(upload: UploadFile) -> bytes:
    await upload.seek(0)
    return await upload.read(limits.PICTURE_BYTES + 1)
