"""One log line and one id for each request, and logs as JSON."""

import json
import logging
import re
import sys
import time
import uuid
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, datetime

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from evermask_service.metrics import Metrics
from evermask_service.problems import respond

log = logging.getLogger("evermask")
REQUEST_ID: ContextVar[str | None] = ContextVar("request_id", default=None)
POLLED = ("page_file", "health", "ready", "metrics")
"""Routes that are logged only when they fail."""


def configure() -> None:
    """Text on a terminal, and else JSON lines."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s") if sys.stderr.isatty() else Json())
    handler.addFilter(lambda record: '"WebSocket ' not in str(record.msg))  # uvicorn's, with the query in it
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    for name in ("evermask", "uvicorn"):
        logging.getLogger(name).setLevel(logging.INFO)


class Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "message": record.getMessage(),
            "request_id": REQUEST_ID.get(),
            "traceback": record.exc_info and self.formatException(record.exc_info),
            **getattr(record, "fields", {}),
        }
        return json.dumps({name: value for name, value in line.items() if value is not None})


@dataclass
class Observed:
    """Only a route's name is recorded. A path or query may hold anything, even a key in the wrong place."""

    app: ASGIApp
    metrics: Metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        given, began, status = Headers(scope=scope).get("x-request-id", ""), time.perf_counter(), 0
        REQUEST_ID.set(id := given if re.fullmatch(r"[\w.-]{1,64}", given, re.ASCII) else uuid.uuid4().hex)

        async def stamped(message: Message) -> None:
            nonlocal status
            if message["type"].endswith((".start", ".accept")):
                status = message.get("status", 101)
                message = {**message, "headers": [*message.get("headers", []), (b"x-request-id", id.encode())]}
            await send(message)

        try:
            await self.app(scope, receive, stamped)
        except Exception as error:
            if status:
                raise
            log.exception("A request failed")
            await respond(error)(scope, receive, stamped)
        finally:
            self._record(getattr(scope.get("route"), "name", "none"), status, time.perf_counter() - began)

    def _record(self, route: str, status: int, seconds: float) -> None:
        if status != 101:
            self.metrics.requests.labels(route, status).observe(seconds)
        if route not in POLLED or status != 200:
            fields = {"route": route, "status": status, "ms": round(1000 * seconds, 1)}
            log.info("%s %s in %s ms", *fields.values(), extra={"fields": fields})
