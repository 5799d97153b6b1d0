"""What all the client's calls share: the HTTP connection, errors, and prompts as callers hold them."""

import json
import re
from typing import Any, Self

import httpx
import numpy as np
from pydantic import BaseModel, ValidationError

from evermask import masks
from evermask.errors import EvermaskError, InvalidInput, TimedOut, Unavailable, error_class
from evermask.schemas import NAME_PATTERN, Mask, Problem, Rle, Training
from evermask.tracking import TrackInfo, VideoInfo

PATIENCE = 300
"""Seconds that a client which follows a training or a track gives the server to come back."""


class Transport:
    def __init__(self, url: str = "http://127.0.0.1:8000", *, timeout: float | None = None) -> None:
        """`timeout` bounds the wait for a reply, in seconds. By default only the server's own limit does."""
        try:
            local = httpx.URL(url).host in ("127.0.0.1", "localhost", "::1")
        except httpx.InvalidURL as error:
            raise InvalidInput(f"{url} is not a URL: {error}") from error
        # Pictures meant for this host must not leave it through a proxy named in the environment.
        self._http = httpx.Client(base_url=url, timeout=httpx.Timeout(timeout, connect=10), trust_env=not local)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def _call(self, method: str, path: str, **options: Any) -> httpx.Response:
        try:
            reply = self._http.request(method, path, **options)
        except httpx.ReadTimeout as error:
            raise TimedOut(f"No reply within the client's timeout of {self._http.timeout.read} s.") from error
        except httpx.TransportError as error:
            raise Unavailable(f"No answer from {self._http.base_url} ({error}). Is Evermask running there?") from error
        if reply.is_success:
            return reply
        try:
            problem = Problem.model_validate_json(reply.content)
        except ValidationError:  # a proxy's reply, or another program's
            kind = Unavailable if reply.status_code in (502, 503, 504) else EvermaskError
            raise kind(f"{reply.url} answered {reply.status_code}: {reply.text[:200]}") from None
        raise as_error(problem)


def as_error(problem: Problem) -> EvermaskError:
    return (error_class(problem.type) or EvermaskError)(problem.detail)


def id_of(thing: Training | VideoInfo | TrackInfo | str) -> str:
    return thing if isinstance(thing, str) else thing.id


def id_path(folder: str, thing: Training | VideoInfo | TrackInfo | str, *rest: str) -> str:
    if not re.fullmatch(NAME_PATTERN, id := id_of(thing)):
        raise InvalidInput(f"{id!r} is not a {folder.removesuffix('s')}'s id.")
    return "/".join((folder, id, *rest))


def prompt_fields(fields: dict[str, Any]) -> dict[str, Any]:
    mask = fields.get("mask")
    if isinstance(mask, Mask):
        mask = mask.rle or mask.to_numpy()
    if not isinstance(mask, Rle | dict | None):
        values = np.asarray(mask)
        if values.ndim < 2 or values.size != values.shape[-2] * values.shape[-1]:
            raise InvalidInput(f"A mask is one (height, width) array. This one has the shape {values.shape}.")
        mask = {"size": values.shape[-2:], "counts": masks.to_rle(values.reshape(values.shape[-2:]) > 0)}
    return {name: value for name, value in {**fields, "mask": mask}.items() if value is not None}


def as_json(value: object) -> str:
    return json.dumps(value, default=lambda v: v.model_dump() if isinstance(v, BaseModel) else np.asarray(v).tolist())
