"""API keys. They are checked before a body is read, and never logged or quoted."""

import hmac
import re
from dataclasses import dataclass, field

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from evermask.errors import Forbidden, Unauthorized
from evermask_service.problems import respond
from evermask_service.settings import Keys

OPEN = ("/health", "/ready")
USED = re.compile("/(segment|images|videos|tracks?)(/.*)?")
"""A use key may do anything here. Elsewhere it may only read, and not a module's weights."""


@dataclass
class KeyCheck:
    app: ASGIApp
    keys: Keys = field(repr=False)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self.app
        if scope["type"] != "lifespan" and scope["path"] not in OPEN:
            scheme, _, key = Headers(scope=scope).get("authorization", "").partition(" ")
            if scheme.lower() != "bearer":
                app = respond(Unauthorized("This server needs a key. Send `Authorization: Bearer KEY`, or give --key."))
            elif not _is_among(key, self.keys.use + self.keys.admin):
                app = respond(Unauthorized("This server does not know that key."))
            elif _needs_admin(scope.get("method", "GET"), scope["path"]) and not _is_among(key, self.keys.admin):
                app = respond(Forbidden("This needs an admin key. A use key segments, tracks and lists."))
        await app(scope, receive, send)


def _needs_admin(method: str, path: str) -> bool:
    return not USED.fullmatch(path) and (method != "GET" or bool(re.match("/modules/[^/]+/file", path)))


def _is_among(key: str, known: tuple[str, ...]) -> bool:
    return any(hmac.compare_digest(key.strip().encode(), one.encode()) for one in known)
