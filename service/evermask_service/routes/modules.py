"""/modules: the registry."""

from typing import Annotated

from fastapi import APIRouter, File, Form, Response, UploadFile

from evermask import limits
from evermask.errors import EvermaskError, InvalidInput, TooLarge
from evermask.schemas import Activation, ExamplesReply, ModuleInfo, ModuleList, RoutingChoice, VersionInfo
from evermask_registry.module_file import Embeddings, ModuleFile
from evermask_registry.snapshot import Snapshot, check_name
from evermask_service import examples as shown
from evermask_service.backend import Backend, TheBackend
from evermask_service.bodies import only_fields
from evermask_worker.picture import Picture, decode

router = APIRouter(prefix="/modules", tags=["modules"])
PICTURES = File(description="Pictures of the domain, to route by.")


@router.get("", responses=shown.reply(shown.MODULE_LIST))
def list_modules(backend: TheBackend, retired: bool = False) -> ModuleList:
    """Every module with its versions. Retired ones are listed only on request."""
    snapshot = backend.registry.latest()
    names = sorted(name for name, module in snapshot.modules.items() if retired or not module.retired)
    plain = snapshot.plain.count if snapshot.plain else 0
    return ModuleList(modules=[_info(snapshot, name) for name in names], none_examples=plain)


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
    worker = await backend.worker()
    module = await backend.off_loop(ModuleFile.parse, await file.read(), worker.model.backbone)
    embeddings = await _embed(backend, examples) if examples else None
    return _info(await worker.publisher.add_version(name, module, embeddings), name)


@router.get("/{name}", responses=shown.reply(shown.MODULE))
def get_module(backend: TheBackend, name: str) -> ModuleInfo:
    """A module's versions, their metrics, and which is active."""
    snapshot = backend.registry.latest()
    snapshot.module(name)
    return _info(snapshot, name)


@router.delete("/{name}", status_code=204)
async def retire_module(backend: TheBackend, name: str) -> None:
    """Stop serving a module. Its versions are kept, and activating one brings it back."""
    await (await backend.worker()).publisher.retire(name)


@router.get("/{name}/file", response_class=Response, responses={200: {"content": {"application/octet-stream": {}}}})
def download_module(backend: TheBackend, name: str, version: int | None = None) -> Response:
    """A version's file, with its routing embeddings. By default, the active version's."""
    found = backend.registry.latest().version(name, version, even_retired=True)
    headers = {"Content-Disposition": f'attachment; filename="{name}-{found.version}.safetensors"'}
    return Response(backend.registry.export(found), headers=headers, media_type="application/octet-stream")


@router.put("/{name}/active", responses=shown.reply(shown.MODULE))
async def activate_version(backend: TheBackend, name: str, body: Activation) -> ModuleInfo:
    """Promote a version or roll back to one, together with its examples."""
    return _info(await (await backend.worker()).publisher.activate(name, body.version), name)


@router.put("/{name}/routing", responses=shown.reply(shown.MODULE))
async def choose_routing(backend: TheBackend, name: str, body: RoutingChoice) -> ModuleInfo:
    """Let `auto` choose a module, or serve it only by name, whatever the server decided."""
    return _info(await (await backend.worker()).publisher.set_automatic(name, body.automatic), name)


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
    backend.registry.latest().examples(name)  # a wrong name fails before the slow part
    embeddings = await _embed(backend, examples)
    snapshot = await (await backend.worker()).publisher.add_examples(name, embeddings, replace=replace)
    stored = snapshot.examples(name)
    return ExamplesReply(name=name, examples=stored.count if stored else 0, warnings=snapshot.warnings(name))


async def _embed(backend: Backend, files: list[UploadFile]) -> Embeddings:
    """Every file is checked before any is encoded. Decoding twice is cheaper than holding them all."""
    if len(files) > limits.EXAMPLES:
        raise TooLarge(f"There are {len(files)} examples. Send at most {limits.EXAMPLES} at a time.")
    failures = []
    for file in files:
        try:
            await backend.off_loop(_picture, file)
        except EvermaskError as error:
            failures.append(f"{file.filename}: {error}")
    if failures:
        raise InvalidInput("Some examples cannot be used, so nothing was changed.\n" + "\n".join(failures))
    return await (await backend.worker()).embed(await backend.off_loop(_picture, file) for file in files)


def _picture(upload: UploadFile) -> Picture:
    upload.file.seek(0)
    return decode(upload.file.read(limits.PICTURE_BYTES + 1))


def _info(snapshot: Snapshot, name: str) -> ModuleInfo:
    module = snapshot.modules[name]
    versions = [
        VersionInfo(version=v.version, form=v.form, created=v.created, examples=v.examples.count, metrics=v.metrics)
        for v in module.versions
    ]
    state = {"active": module.active, "retired": module.retired, "automatic": module.automatic}
    return ModuleInfo.model_validate({"name": name, **state, "versions": versions, "warnings": snapshot.warnings(name)})
