"""What is refused before a route runs."""

import asyncio
import ipaddress
import re
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from evermask import limits
from evermask.errors import Forbidden, TimedOut, TooLarge
from evermask_service.problems import respond


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclass
class LocalOnly:
    """A browser lets any web page post to loopback, or point its own name there. Neither may drive the server."""

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self.app
        if scope["type"] in ("http", "websocket"):
            headers = Headers(scope=scope)
            host, origin = headers.get("host", "localhost"), headers.get("origin")
            if not is_loopback(re.sub(r":\d+$", "", host)):
                app = respond(Forbidden("This server is bound to loopback. Call it as localhost or 127.0.0.1."))
            elif origin not in (None, f"http://{host}"):
                app = respond(Forbidden("This server does not take requests from other sites' pages."))
        await app(scope, receive, send)


@dataclass
class BodyLimit:
    """Counts a body while it streams. Starlette's own limit answers in plain text, not with a problem."""

    app: ASGIApp
    patience: float | None
    """Seconds that a body may pause. A caller that has lost its network would hold its place for good."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        headers = Headers(scope=scope)
        limit = _limit(scope["path"], headers)
        declared, received, patience = int(headers.get("content-length", 0)), 0, self.patience

        async def counted() -> Message:
            nonlocal received, patience
            if declared <= limit:
                try:
                    async with asyncio.timeout(patience):
                        message = await receive()
                except TimeoutError:
                    raise TimedOut(f"The upload stood still for {patience:g} s. Send it again.") from None
                patience = patience if message.get("more_body") else None
                received += len(message.get("body", b""))
                if received <= limit:
                    return message
            raise TooLarge(f"The request is over {limit // limits.MIB} MiB. Send smaller or fewer files, as multipart.")

        return await self.app(scope, counted, send)


def _limit(path: str, headers: Headers) -> int:
    spooled_to_disk = headers.get("content-type", "").lower().startswith("multipart/")
    if path == "/videos":
        return limits.VIDEO_BYTES
    if path.startswith(("/videos", "/tracks", "/label-studio")):
        return limits.MESSAGE_BYTES
    if path == "/trainings":
        return limits.DATASET_BYTES if spooled_to_disk else limits.MIB
    if not path.startswith("/modules"):
        return limits.REQUEST_BYTES if spooled_to_disk else limits.TEXT_BYTES
    takes_files = re.fullmatch("/modules(/[^/]+/examples)?", path)
    return limits.MODULE_REQUEST_BYTES if spooled_to_disk and takes_files else limits.MIB
