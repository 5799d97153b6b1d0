"""A request about a picture, read from JSON or from a form into the same model."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

import numpy as np
import pybase64
from fastapi import Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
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
        fields = await parse_json("The body", b"".join([part async for part in request.stream()]))
    elif media_type in FORMS:
        fields = await _form_fields(request)
    else:
        raise UnsupportedMedia("Send application/json with a base64 image, or multipart/form-data with a file.")
    try:
        body = model.model_validate(fields)
    except ValidationError as error:
        raise RequestValidationError(error.errors(include_input=False)) from error
    file, body.image = body.image, None  # base64 is not held while the request waits
    return body, await asyncio.to_thread(from_base64, file) if isinstance(file, str) else file


class CheckedJson(APIRoute):
    """For routes whose bodies FastAPI reads: it holds them to `parse_json`'s limit."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        class Checked(Request):
            async def json(self) -> object:
                return await parse_json("The body", await self.body())

        async def handle_checked(request: Request) -> Response:
            return await handle(Checked(request.scope, request.receive))

        return handle_checked


def describe(model: type[ImageRequest], example: dict[str, Any]) -> dict[str, Any]:
    """The OpenAPI description of what `read_body` takes."""
    schema = {"$ref": f"#/components/schemas/{model.__name__}"}
    encoding = {name: {"contentType": "application/json"} for name in JSON_FIELDS if name in model.model_fields}
    content = {
        "application/json": {"schema": schema, "example": example},
        FORMS[0]: {"schema": schema, "encoding": {"image": {"contentType": "image/*"}, **encoding}},
    }
    return {"requestBody": {"required": True, "content": content}}


def only_fields(*names: str) -> Any:
    """A dependency that refuses a form's unknown fields, which FastAPI would drop without a word."""

    async def check(request: Request) -> None:
        if unknown := sorted((await request.form()).keys() - set(names)):
            raise InvalidInput(f"There is no field {unknown[0][:40]}. The fields are {', '.join(names)}.")

    return Depends(check)


async def _form_fields(request: Request) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    async with request.form(max_files=16, max_fields=16, max_part_size=limits.TEXT_BYTES) as form:
        for name, value in form.multi_items():
            if name.lstrip().startswith("{"):
                raise UnsupportedMedia("The body looks like JSON. Send it with Content-Type: application/json.")
            if name in fields:
                raise InvalidInput(f"The field {name[:40]} is given twice. Give it once.")
            content = await value.read() if isinstance(value, UploadFile) else value
            if name in JSON_FIELDS:
                fields[name] = await parse_json(name, content if isinstance(content, bytes) else content.encode())
            else:
                fields[name] = content
    return fields


async def parse_json(what: str, text: bytes) -> object:
    # Parsed, each value would take tens of bytes.
    if len(text) > limits.JSON_VALUES and await asyncio.to_thread(_commas, text) > limits.JSON_VALUES:
        raise TooLarge(f"{what} holds over {limits.JSON_VALUES:,} values. Send masks' counts as compressed text.")
    try:
        return from_json(text.removeprefix(b"\xef\xbb\xbf"))
    except ValueError as error:
        raise InvalidInput(f"{what} is not valid JSON: {error}.") from error


def _commas(text: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord(",")))  # unlike bytes.count, frees the GIL


def from_base64(text: str) -> bytes:
    encoded = text[text.find(",", 0, 200) + 1 :]  # after any `data:…,`
    try:
        return pybase64.b64decode("".join(encoded.split()), validate=True)
    except ValueError as error:
        raise InvalidInput(
            f"The image is not standard base64 ({error}). Send the file, not its name: with curl, image=@FILE."
        ) from error
