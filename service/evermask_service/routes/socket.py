"""WS /track. docs/websocket.md has the protocol."""

import asyncio
import logging
from contextlib import suppress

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
    Idle,
    NextFrame,
    Opened,
    Resume,
    ServerMessage,
    Start,
    TrackedFrame,
)
from evermask_service.backend import TheBackend
from evermask_service.bodies import parse_json
from evermask_service.problems import describe
from evermask_worker.video.session import Follower, Session
from evermask_worker.video.sessions import Sessions

router = APIRouter()
log = logging.getLogger("evermask")
GREETING_SECONDS = 30
REFUSALS = (EvermaskError, RequestValidationError)


@router.websocket("/track")
async def track(socket: WebSocket, backend: TheBackend) -> None:
    await socket.accept()
    sessions = backend.sessions
    sessions.connections += 1
    try:
        await _converse(socket, sessions)
    except WebSocketDisconnect:
        pass
    except Exception as error:
        if not isinstance(error, REFUSALS):
            log.exception("A tracking connection failed")
        with suppress(WebSocketDisconnect):
            await _send(socket, Failure(problem=describe(error), about="track"))
            await socket.close(1008)
    finally:
        sessions.connections -= 1


async def _converse(socket: WebSocket, sessions: Sessions) -> None:
    if sessions.connections > limits.CONNECTIONS:
        raise Unavailable(f"{limits.CONNECTIONS} tracking connections are open. Close one, or track detached.")
    first = None
    with suppress(TimeoutError):
        first = await asyncio.wait_for(_receive(socket), GREETING_SECONDS)
    if not isinstance(first, Start | Resume):
        raise InvalidInput('Begin with a message whose type is "start" or "resume".')
    id, after = (first.track, first.after) if isinstance(first, Resume) else (await sessions.create(first), 0)
    async with sessions.hold(id) as session:
        if after > session.standing.sequence:
            raise InvalidInput(f"after is {after}, but the track's last sequence is {session.standing.sequence}.")
        follower = Follower(after, first.credit)
        await _send(socket, Opened(track=session.standing.info(followed=True)))
        session.followers.add(follower)
        session.announce()
        halves = [asyncio.create_task(half(socket, session, follower)) for half in (_listen, _tell)]
        try:
            done, _ = await asyncio.wait(halves, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            session.followers.remove(follower)
            for half in halves:
                half.cancel()
            await asyncio.gather(*halves, return_exceptions=True)


async def _listen(socket: WebSocket, session: Session, follower: Follower) -> None:
    label = NextFrame()
    while True:
        try:
            message = await _receive(socket)
            if isinstance(message, Start | Resume):
                raise InvalidInput("This connection has its track. Open another connection for another track.")
            if isinstance(message, Credit):
                follower.credit = min(follower.credit + message.frames, limits.CREDIT)
                session.announce()
            elif isinstance(message, NextFrame):
                label = message
            else:
                if isinstance(message, bytes):
                    own, label = label, NextFrame()
                    await session.push(message, own)
                else:
                    await session.edit(message)
                await _send(socket, Accepted(edits=session.standing.plan.edits, frames=session.standing.kept.stop))
        except REFUSALS as error:
            await _send(socket, Failure(problem=describe(error), about="message"))


async def _tell(socket: WebSocket, session: Session, follower: Follower) -> None:
    """Masks are read back from the store, so a slow follower needs no buffer. Those stored go before any error."""
    standing, told = session.standing, None
    while True:
        behind, now = follower.sent < standing.sequence, (standing.plan.edits, standing.kept.stop, standing.sequence)
        if behind and follower.credit and not session.is_deleted:
            sequence = follower.sent + 1
            frame = await asyncio.to_thread(lambda n: standing.masks(session.track.frame_at(n)), sequence)
            follower.sent, follower.credit = sequence, follower.credit - bool(frame)
            if frame:
                left = standing.left() + standing.sequence - sequence
                await _send(socket, TrackedFrame(**dict(frame), sequence=sequence, left=left))
            else:
                session.announce()
        elif session.error:
            raise session.error
        elif not (behind or session.is_busy or standing.left()) and told != now:
            told = now
            if standing.damage and standing.sequence:
                await _send(socket, Failure(problem=describe(InvalidInput(standing.damage)), about="video"))
            await _send(socket, Idle(edits=now[0], frames=now[1]))
        else:
            await session.change()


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


async def _send(socket: WebSocket, message: ServerMessage) -> None:
    try:
        await socket.send_text(message.model_dump_json())
    except RuntimeError as error:  # how a second send to a closed connection fails
        raise WebSocketDisconnect from error
