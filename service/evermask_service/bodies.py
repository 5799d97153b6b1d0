"""A request about a picture, read from JSON or from a form into the same model."""

import base64
from typing import Any, TypeVar

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from pydantic_core import from_json
from starlette.datastructures import UploadFile

from evermask import limits
from evermask.errors import InvalidInput, TooLarge, UnsupportedMedia
from evermask.schemas import ImageRequest

Body = TypeVar("Body", bound=ImageRequest)
JSON_FIELDS = ("points", "labels", "box", "mask", "objects")
FORMS = ("multipart/form-data", "application/x-www-form-urlencoded")


async def read_body(request: Request, model: type[Body]) -> tuple[Body, bytes | None]:
    """The fields, and the picture's file if one was sent."""
    media_type = request.headers.get("content-type", "application/json").partition(";")[0].strip().lower()
    if media_type == "application/json":
        fields = _parse_json("The body", await request.body())
    elif media_type in FORMS:
        fields = await _form_fields(request)
    else:
        raise UnsupportedMedia("Send application/json with a base64 image, or multipart/form-data with a file.")
    try:
        body = model.model_validate(fields)
    except ValidationError as error:
        raise RequestValidationError(error.errors(include_input=False)) from error
    return body, _from_base64(body.image) if isinstance(body.image, str) else body.image


def describe(model: type[ImageRequest], example: dict[str, Any]) -> dict[str, Any]:
    """The OpenAPI description of what `read_body` takes."""
    schema = {"$ref": f"#/components/schemas/{model.__name__}"}
    encoding = {name: {"contentType": "application/json"} for name in JSON_FIELDS if name in model.model_fields}
    content = {
        "application/json": {"schema": schema, "example": example},
        FORMS[0]: {"schema": schema, "encoding": {"image": {"contentType": "image/*"}, **encoding}},
    }
    return {"requestBody": {"required": True, "content": content}}


async def _form_fields(request: Request) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    async with request.form(max_files=16, max_fields=16, max_part_size=limits.REQUEST_BYTES) as form:
        for name, value in form.multi_items():
            if name.lstrip().startswith("{"):
                raise UnsupportedMedia("The body looks like JSON. Send it with Content-Type: application/json.")
            if name in fields:
                raise InvalidInput(f"The field {name[:40]} is given twice. Give it once.")
            content = await value.read() if isinstance(value, UploadFile) else value
            if name in JSON_FIELDS:
                fields[name] = _parse_json(name, content if isinstance(content, bytes) else content.encode())
            else:
                fields[name] = content
    return fields


def _parse_json(what: str, text: bytes) -> object:
    if text.count(b",") > limits.JSON_VALUES:  # parsed, each would take tens of bytes
        raise TooLarge(f"{what} holds over {limits.JSON_VALUES:,} values. Send masks' counts as compressed text.")
    try:
        return from_json(text.removeprefix(b"\xef\xbb\xbf"))
    except ValueError as error:
        raise InvalidInput(f"{what} is not valid JSON: {error}.") from error


def _from_base64(text: str) -> bytes:
    try:
        return base64.b64decode(text.rpartition(",")[2] + "==", altchars=b"-_")  # after any `data:…,`
    except ValueError as error:
        raise InvalidInput(f"The image is not base64 ({error}). Send the file's bytes, not its name.") from error
