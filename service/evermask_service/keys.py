"""API keys. They are checked before a body is read, and never logged or quoted."""

import base64
import hmac
import re
from contextlib import suppress
from dataclasses import dataclass, field

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from evermask.errors import Forbidden, Unauthorized
from evermask_service.problems import respond
from evermask_service.settings import Keys

OPEN = re.compile("/(health|ready|page/[^/]+)?")
USED = re.compile("/(segment|images|videos|tracks?|label-studio|cvat)(/.*)?")
"""A use key may do anything here. Elsewhere it may only read, and not a module's weights."""


@dataclass
class KeyCheck:
    app: ASGIApp
    keys: Keys = field(repr=False)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self.app
        if scope["type"] != "lifespan" and not OPEN.fullmatch(scope["path"]):
            if (key := _given(scope)) is None:
                app = respond(Unauthorized("This server needs a key. Send `Authorization: Bearer KEY`, or give --key."))
            elif not _is_among(key, self.keys.use + self.keys.admin):
                app = respond(Unauthorized("This server does not know that key."))
            elif _needs_admin(scope.get("method", "GET"), scope["path"]) and not _is_among(key, self.keys.admin):
                app = respond(Forbidden("This needs an admin key. A use key segments, tracks and lists."))
        await app(scope, receive, send)


def _given(scope: Scope) -> str | None:
    """Browsers can give a websocket no header, and Label Studio knows only Basic.

    Basic is taken nowhere else, because a browser that has sent it once would send it for any site's request.
    """
    scheme, _, key = Headers(scope=scope).get("authorization", "").partition(" ")
    with suppress(ValueError):
        if scheme.lower() == "basic" and scope["path"].startswith("/label-studio/"):
            return base64.b64decode(key).decode().partition(":")[2]
        for offer in scope.get("subprotocols", ()):
            if offer.startswith("key."):
                return bytes.fromhex(offer.removeprefix("key.")).decode()
    return key if scheme.lower() == "bearer" else None


def _needs_admin(method: str, path: str) -> bool:
    return not USED.fullmatch(path) and (method != "GET" or bool(re.match("/modules/[^/]+/file", path)))


def _is_among(key: str, known: tuple[str, ...]) -> bool:
    return any(hmac.compare_digest(key.strip().encode(), one.encode()) for one in known)
