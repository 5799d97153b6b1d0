"""What all the client's calls share: the HTTP connection, errors, and prompts as callers hold them."""

import itertools
import json
import random
import re
import time
from typing import Any, Self

import httpx
import numpy as np
from pydantic import BaseModel, ValidationError

from evermask import masks
from evermask.errors import Busy, EvermaskError, InvalidInput, TimedOut, Unavailable, error_class
from evermask.keys import checked_key
from evermask.schemas import NAME_PATTERN, Mask, Problem, Rle, Training
from evermask.tracking import TrackInfo, VideoInfo

PATIENCE = 300
"""Seconds that a busy server is given, and one that has gone while a training or a track is followed."""
REPEATABLE = ("segment", "images", "images/preview")
"""Their bodies are in memory, and they change nothing."""


class Transport:
    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        *,
        key: str | None = None,
        timeout: float | None = None,
        patience: float = 60,
    ) -> None:
        """`timeout` bounds the wait for a reply, in seconds. By default only the server's own limit does.

        `patience` is how many seconds a server that fails, or has gone, is tried again for.
        """
        self._patience, self._has_met = patience, False
        try:
            local = httpx.URL(url).host in ("127.0.0.1", "localhost", "::1")
        except httpx.InvalidURL as error:
            raise InvalidInput(f"{url} is not a URL: {error}") from error
        # Pictures meant for this host must not leave it through a proxy named in the environment.
        self._http = httpx.Client(base_url=url, timeout=httpx.Timeout(timeout, connect=10), trust_env=not local)
        if key:
            self._http.headers["authorization"] = f"Bearer {checked_key(key)}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def _call(self, method: str, path: str, **options: Any) -> httpx.Response:
        """What changes nothing is tried again, if the server is busy or a part of it has failed."""
        may_repeat = path in REPEATABLE or (method == "GET" and path != "ready")
        since: dict[bool, float] = {}
        for tries in itertools.count():
            asked = ""
            try:
                reply, self._has_met = self._send(method, path, options), True
                if reply.is_success:
                    break
                asked = reply.headers.get("retry-after", "")
                raise refusal(str(reply.url), reply.status_code, reply.content)
            except Unavailable as error:
                first_failure = since.setdefault(isinstance(error, Busy), time.monotonic())
                left = first_failure + self._patience_with(error) - time.monotonic()
                if left <= 0 or not may_repeat:
                    raise
                pause = int(asked) if asked.isdecimal() else min(2, 0.05 * 2 ** min(tries, 6))
                time.sleep(min(left, pause * random.uniform(1, 1.5)))  # callers must not return as one
        return reply

    def _patience_with(self, error: Unavailable) -> float:
        """An address that has never answered is more likely wrong than down."""
        cause, timeout = error.__cause__, self._http.timeout.read
        is_stranger = isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout | httpx.UnsupportedProtocol)
        if isinstance(cause, httpx.ReadTimeout) or (is_stranger and not self._has_met):
            return 0
        return (timeout or PATIENCE) if isinstance(error, Busy) else min(self._patience, timeout or self._patience)

    def _send(self, method: str, path: str, options: dict[str, Any]) -> httpx.Response:
        try:
            return self._http.request(method, path, **options)
        except httpx.ReadTimeout as error:
            raise TimedOut(f"No reply within the client's timeout of {self._http.timeout.read} s.") from error
        except httpx.TransportError as error:
            raise Unavailable(f"No answer from {self._http.base_url} ({error}). Is Evermask running there?") from error


def refusal(url: str, status: int, body: bytes) -> EvermaskError:
    try:
        return as_error(Problem.model_validate_json(body))
    except ValidationError:  # a proxy's reply, or another program's
        kind = Unavailable if status in (429, 502, 503, 504) else EvermaskError
        return kind(f"{url} answered {status}: {body[:200].decode(errors='replace')}")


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
