"""WS /track. docs/websocket.md has the protocol."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import Concatenate

from fastapi import APIRouter, WebSocket, WebSocketDisconnect
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from evermask import limits
from evermask.errors import EvermaskError, InvalidInput, Unavailable
from evermask.tracking import (
    FROM_CLIENT,
    Accepted,
    ClientMessage,
    Credit,
    Failure,
    NextFrame,
    Opened,
    Resume,
    ServerMessage,
    Start,
)
from evermask_registry.ids import new_id
from evermask_registry.leases import Elsewhere
from evermask_service.backend import Arguments, Backend, Result, TheBackend
from evermask_service.bodies import parse_json
from evermask_service.problems import describe
from evermask_worker.racing import unless
from evermask_worker.station import Station
from evermask_worker.video.following import Bookmark, News

router = APIRouter()
log = logging.getLogger("evermask")
GREETING_SECONDS = 30
PROTOCOL = "evermask"
"""A browser that offers its key as a subprotocol needs one of its offers to be chosen."""
REFUSALS = (EvermaskError, RequestValidationError)


class Interrupted(Exception):
    """No worker can be reached. The connection closes without an error, so that its client resumes."""


@router.websocket("/track")
async def track(socket: WebSocket, backend: TheBackend) -> None:
    await socket.accept(PROTOCOL if PROTOCOL in socket.scope["subprotocols"] else None)
    with suppress(WebSocketDisconnect):
        try:
            with backend.connections.place():
                await _converse(socket, backend)
        except WebSocketDisconnect:
            pass
        except Interrupted:
            await _close(socket, 1013)
        except Exception as error:
            if not isinstance(error, REFUSALS):
                log.exception("A tracking connection failed")
            await _send(socket, Failure(problem=describe(error), about="track"))
            await _close(socket, 1008)


async def _converse(socket: WebSocket, backend: Backend) -> None:
    first = None
    with suppress(TimeoutError):
        first = await asyncio.wait_for(_receive(socket), GREETING_SECONDS)
    if isinstance(first, Start):
        await backend.quota.admit()
        await backend.ask(id := new_id(), Station.create_track, id, first, False)
        bookmark = Bookmark(new_id(), 0, first.credit)
    elif isinstance(first, Resume):
        id, bookmark = first.track, Bookmark(new_id(), first.after, first.credit)
    else:
        raise InvalidInput('Begin with a message whose type is "start" or "resume".')
    await _send(socket, Opened(track=await backend.ask(id, Station.follow, id, bookmark)))
    conversation = Conversation(socket, backend, id, bookmark)
    halves = [asyncio.create_task(half()) for half in (conversation.listen, conversation.tell)]
    try:
        done, _ = await asyncio.wait(halves, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        for half in halves:
            half.cancel()
        await asyncio.gather(*halves, return_exceptions=True)
        with suppress(EvermaskError, TimeoutError):  # the worker also forgets a follower that stops asking
            await asyncio.wait_for(backend.ask(id, Station.unfollow, bookmark.follower), backend.settings.beat)


class Conversation:
    """All that it knows of the track is in its bookmark, so another worker can take over at any moment."""

    def __init__(self, socket: WebSocket, backend: Backend, track: str, bookmark: Bookmark) -> None:
        self.socket, self.backend, self.track, self.bookmark = socket, backend, track, bookmark
        self._credit, self._credited = bookmark.credit, asyncio.Event()

    async def listen(self) -> None:
        label = NextFrame()
        while True:
            try:
                message = await _receive(self.socket)
                if isinstance(message, Start | Resume):
                    raise InvalidInput("This connection has its track. Open another connection for another track.")
                if isinstance(message, Credit):
                    self._credit = min(self._credit + message.frames, limits.CREDIT)
                    self._credited.set()
                elif isinstance(message, NextFrame):
                    label = message
                elif isinstance(message, bytes):
                    own, label = label, NextFrame()
                    await _send(self.socket, await self._ask(Station.push_frame, new_id(), message, own))
                else:
                    info = await self._ask(Station.edit_track, new_id(), message)
                    await _send(self.socket, Accepted(edits=info.edits, frames=info.frames))
            except REFUSALS as error:
                await _send(self.socket, Failure(problem=describe(error), about="message"))

    async def tell(self) -> None:
        while True:
            if (news := await self._news()) is None:
                continue
            self.bookmark, self._credit = news.bookmark, self._credit - len(news.frames)
            for frame in news.frames:
                await _send(self.socket, frame)
            if news.failure:
                raise news.failure
            if news.damage:
                await _send(self.socket, Failure(problem=describe(InvalidInput(news.damage)), about="video"))
            if news.idle:
                await _send(self.socket, news.idle)

    async def _news(self) -> News | None:
        """Without credit the tracker stands still, so new credit cuts the wait short."""
        asking = self._ask(Station.news, replace(self.bookmark, credit=self._credit))
        if self._credit:
            return await asking
        self._credited.clear()
        return await unless(self._credited.wait(), asking)

    async def _ask(
        self,
        call: Callable[Concatenate[Station, str, Arguments], Awaitable[Result]],
        *arguments: Arguments.args,
        **none: Arguments.kwargs,
    ) -> Result:
        try:
            return await self.backend.ask(self.track, call, self.track, *arguments, **none)
        except (Unavailable, Elsewhere) as error:
            raise Interrupted from error


async def _receive(socket: WebSocket) -> ClientMessage | bytes:
    message = await socket.receive()
    if message["type"] == "websocket.disconnect":
        raise WebSocketDisconnect
    if message.get("text") is None:
        return bytes(message["bytes"])
    fields = await parse_json("The message", message["text"].encode())
    if not isinstance(fields, dict) or "type" not in fields:
        raise InvalidInput('A text message is a JSON object with a "type". Send a frame as a binary message.')
    try:
        return FROM_CLIENT.validate_python(fields)
    except ValidationError as error:
        raise RequestValidationError(error.errors(include_input=False)) from error


async def _close(socket: WebSocket, code: int) -> None:
    with suppress(RuntimeError):  # it is closed already
        await socket.close(code)


async def _send(socket: WebSocket, message: ServerMessage) -> None:
    try:
        await socket.send_text(message.model_dump_json())
    except RuntimeError as error:  # how a second send to a closed connection fails
        raise WebSocketDisconnect from error
