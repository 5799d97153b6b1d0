"""The one place where an error becomes a status code and an RFC 9457 problem document."""

from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from evermask.errors import Busy, EvermaskError, InvalidInput, Unauthorized, Unavailable
from evermask.schemas import Problem

MEDIA_TYPE = "application/problem+json"
HEADERS = {Busy: {"Retry-After": "1"}, Unavailable: {"Retry-After": "5"}, Unauthorized: {"WWW-Authenticate": "Bearer"}}
EXAMPLE = Problem(
    type=InvalidInput.problem_type(),
    title=InvalidInput.title,
    status=InvalidInput.status,
    detail="There are 2 points and 1 labels. Give one label a point.",
)
RESPONSES: dict[int | str, dict[str, Any]] = {
    "default": {
        "description": "An error. Its `detail` says what to change.",
        "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}, "example": dict(EXAMPLE)}},
    }
}


def install(app: FastAPI) -> None:
    async def handle(_: Request, error: Exception) -> JSONResponse:
        return respond(error)

    for kind in (EvermaskError, RequestValidationError, HTTPException, ClientDisconnect):
        app.add_exception_handler(kind, handle)


def respond(error: BaseException) -> JSONResponse:
    problem = describe(error)
    usual = next((headers for kind, headers in HEADERS.items() if isinstance(error, kind)), None)
    headers = error.headers if isinstance(error, HTTPException) else usual
    return JSONResponse(dict(problem), problem.status, headers, MEDIA_TYPE)


def describe(error: BaseException) -> Problem:
    if isinstance(error, HTTPException):
        if isinstance(error.__cause__, EvermaskError):  # FastAPI wraps what is raised while it reads a body
            return describe(error.__cause__)
        title = HTTPStatus(error.status_code).phrase
        detail = f"{title}. /openapi.json lists the routes." if error.detail == title else error.detail
        return Problem(type="about:blank", title=title, status=error.status_code, detail=detail)
    if isinstance(error, ClientDisconnect):  # for the log and the metrics, under the status that nginx gives it
        return Problem(type="about:blank", title="Caller left", status=499, detail="The caller left.")
    if isinstance(error, RequestValidationError):
        error = InvalidInput(_explain(error.errors()))
    elif not isinstance(error, EvermaskError):
        error = EvermaskError("The server failed on this request. Its log has the cause.")
    # A message may quote the caller's text, and JSON can carry half a surrogate pair that UTF-8 cannot.
    detail = str(error).encode(errors="replace").decode()
    return Problem(type=error.problem_type(), title=error.title, status=error.status, detail=detail)


def _explain(errors: Sequence[dict[str, Any]]) -> str:
    sentences = []
    for error in errors[:3]:
        place = ".".join(str(part)[:40] for part in error["loc"] if part != "body")
        message = error["msg"].removeprefix("Value error, ").rstrip(".")
        if error["type"] == "extra_forbidden":
            message = "There is no such field"
        elif error["type"] in ("json_invalid", "model_attributes_type"):
            place, message = "", "Send a JSON object, with Content-Type: application/json"
        elif "UploadFile" in message:
            message = "Send the file, not its name: with curl, @FILE"
        elif "points" in error["loc"]:
            message += ". Give points as [[x, y], …]"
        elif "box" in error["loc"]:
            message += ". Give a box as [x0, y0, x1, y1]"
        sentences.append(f"{place}: {message}." if place else f"{message}.")
    return " ".join(sentences)
