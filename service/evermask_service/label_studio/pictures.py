"""Fetching a task's picture. Only the configured Label Studio is ever asked, and only for its pictures."""

import base64
import re
from dataclasses import dataclass, field
from urllib.parse import unquote

import httpx

from evermask import limits
from evermask.errors import Conflict, InvalidInput, TooLarge, Unavailable

STORED = re.compile(r"/(data/(upload|local-files)|storage-data/uploaded|tasks/\d+/(presign|resolve))/[^#]*")
CLOUD = re.compile(r"(s3|gs|azure-blob|azure-spi)://")
LONGEST_ADDRESS = 4096


@dataclass
class Pictures:
    url: str | None
    token: str | None = field(repr=False)
    _access: str | None = field(default=None, repr=False)
    _http: httpx.AsyncClient | None = None

    async def fetch(self, task: int, address: str) -> bytes:
        """It is fetched for every click: a file in local storage can change under its name."""
        if not (self.url and self.token):
            raise Conflict("Start the server with --label-studio-url and --label-studio-token, to fetch pictures.")
        self._http = self._http or httpx.AsyncClient(base_url=self.url, timeout=30, trust_env=False)
        path = _path(task, address)
        try:
            status, file = await self._get(self._http, path, self._access or await self._sign_in(self._http))
            if status == 401:  # an access token lasts five minutes
                status, file = await self._get(self._http, path, await self._sign_in(self._http))
        except httpx.RequestError as error:
            raise Unavailable(f"Label Studio does not answer at --label-studio-url ({type(error).__name__}).") from None
        if 300 <= status < 400:
            raise InvalidInput("Label Studio points to another host for this picture. Turn off its pre-signed URLs.")
        if status != 200:
            raise InvalidInput(f"Label Studio answered {status} for the picture. Check --label-studio-token.")
        return file

    async def close(self) -> None:
        if self._http:
            await self._http.aclose()

    async def _sign_in(self, http: httpx.AsyncClient) -> str:
        """A personal access token is a JWT, to be exchanged. A legacy token is sent as it is."""
        if "." not in (self.token or ""):
            return f"Token {self.token}"
        reply = await http.post("api/token/refresh/", json={"refresh": self.token})
        if reply.status_code != 200:
            raise InvalidInput(f"Label Studio answered {reply.status_code} to --label-studio-token. Make a new one.")
        try:
            self._access = f"Bearer {reply.json()['access']}"
        except (ValueError, LookupError, TypeError):
            raise InvalidInput("What answers at --label-studio-url is not Label Studio's API. Check it.") from None
        return self._access

    async def _get(self, http: httpx.AsyncClient, path: str, authorization: str) -> tuple[int, bytes]:
        file = bytearray()
        async with http.stream("GET", path, headers={"authorization": authorization}) as reply:
            async for part in reply.aiter_bytes():
                file += part
                if len(file) > limits.PICTURE_BYTES:
                    raise TooLarge(f"The picture is over {limits.PICTURE_BYTES // limits.MIB} MiB.")
        return reply.status_code, bytes(file)


def _path(task: int, address: str) -> str:
    """Its host is dropped: browsers may know Label Studio by another name than this server does."""
    if len(address) > LONGEST_ADDRESS:
        raise InvalidInput(
            f"The task's picture has an address of over {LONGEST_ADDRESS:,} characters. Upload the file."
        )
    if CLOUD.match(address):
        return f"tasks/{task}/presign/?fileuri={base64.urlsafe_b64encode(address.encode()).decode()}"
    found = STORED.search(address)
    if not found or not address.isprintable() or ".." in re.split(r"[/\\=]", unquote(found[0])):
        raise InvalidInput("The task's picture is not kept by Label Studio. Upload it there, or add it as a storage.")
    return found[0].lstrip("/")
