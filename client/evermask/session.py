"""The client's end of `WS /track`. It gives credit as frames are read, and reconnects by itself."""

import math
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import Any, Self

import httpx
from numpy.typing import ArrayLike
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.sync.client import connect

from evermask import limits
from evermask.errors import Conflict, EvermaskError, InvalidInput, NotFound, TimedOut, TooLarge, Unavailable
from evermask.pictures import Source, file_bytes
from evermask.schemas import Mask, Rle
from evermask.tracking import FROM_SERVER, Accepted, Failure, Idle, Opened, ServerMessage, TrackedFrame, TrackInfo
from evermask.transport import PATIENCE, as_error, as_json, prompt_fields, refusal


class Session:
    """One track, for one thread. Iterating gives frames until all that was asked for is tracked.

    It may be edited, and iterated again, for as long as it is open.
    """

    track: TrackInfo
    """As it was when the connection opened."""

    def __init__(self, http: httpx.Client, greeting: dict[str, Any], window: int) -> None:
        if window < 1:
            raise InvalidInput("window must be at least 1.")
        self._http, self._window, self._after = http, window, greeting.get("after", 0)
        self._frames: deque[TrackedFrame] = deque()
        self._idle: Idle | None = None
        self._damage: EvermaskError | None = None
        self._fatal: EvermaskError | None = None
        self._open = ExitStack()
        self._connect(greeting)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """The track and its masks stay stored: `Client.follow` goes on with it."""
        self._fatal = InvalidInput("The session is closed. `Client.follow` opens its track again.")
        self._open.close()

    def __iter__(self) -> Iterator[TrackedFrame]:
        while self._frames or not self._is_done():
            if self._frames:
                yield self._take()
            else:
                self._listen()
        if self._damage:
            raise self._damage

    def ready(self) -> Iterator[TrackedFrame]:
        """The frames that have come, without waiting for more."""
        with suppress(TimeoutError):
            while True:
                if self._frames:
                    yield self._take()
                else:
                    self._listen(wait=False)

    def prompt(
        self,
        object: int = 1,
        frame: int = 0,
        *,
        points: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        box: ArrayLike | None = None,
        mask: Mask | Rle | ArrayLike | None = None,
    ) -> None:
        """Start an object, or correct it. A mask alone is taken as it is; an empty one says the object is away."""
        fields = prompt_fields({"points": points, "labels": labels, "box": box, "mask": mask})
        self._ask({"type": "prompt", "object": object, "frame": frame, **fields})

    def end(self, object: int, frame: int) -> None:
        """The object has no masks on `frame` or beyond it, in the direction of tracking, until its next prompt."""
        self._ask({"type": "end", "object": object, "frame": frame})
        self._refresh()

    def remove(self, object: int) -> None:
        self._ask({"type": "remove", "object": object})
        self._refresh()

    def detach(self, detached: bool = True) -> None:
        """Let the track go on when this session closes, or with False, pause then."""
        self._ask({"type": "detach", "detached": detached})

    def push(self, picture: Source, timestamp: float | None = None) -> int:
        """Send a live frame, and return its index once the server has stored it."""
        if timestamp is not None and not math.isfinite(timestamp):
            raise InvalidInput("The timestamp must be a finite number of seconds.")
        index = self._accepted.frames
        self._ask({"type": "next", "frame": index, "timestamp": timestamp}, file_bytes(picture))
        return index

    def _ask(self, message: dict[str, Any], *files: bytes) -> None:
        """After a reconnection it is sent again, which does no harm."""
        parts, again = (_sized(as_json(message)), *map(_sized, files)), False
        while True:
            if self._fatal:
                raise self._fatal
            with suppress(ConnectionClosed):
                for part in parts:
                    self._socket.send(part)
            while not isinstance(answer := self._listen(), Accepted | Failure | Opened):
                pass
            if isinstance(answer, Accepted):
                self._accepted = answer
                return
            if isinstance(answer, Failure):
                error = as_error(answer.problem)
                if again and message["type"] == "remove" and isinstance(error, NotFound):
                    return
                raise error
            again = True

    def _refresh(self) -> None:
        """Frames that have come but are not read yet would still show the object. Ask for them again."""
        if self._frames:
            self._after = self._frames[0].sequence - 1
            self._frames.clear()
        self._reconnect()

    def _take(self) -> TrackedFrame:
        with suppress(ConnectionClosed):
            self._socket.send(as_json({"type": "credit", "frames": 1}))
        return self._frames.popleft()

    def _is_done(self) -> bool:
        idle, wanted = self._idle, self._accepted
        return idle is not None and idle.edits >= wanted.edits and idle.frames >= wanted.frames

    def _listen(self, *, wait: bool = True) -> ServerMessage | None:
        """Take in one message. An answer is returned, and a new connection's `Opened`."""
        if self._fatal:
            raise self._fatal
        try:
            message = FROM_SERVER.validate_json(self._socket.recv(self._http.timeout.read if wait else 0))
        except ConnectionClosed:
            return self._reconnect()
        except TimeoutError:
            if wait:
                self.close()  # a late answer would be taken for the next one
                raise TimedOut(f"No reply within the client's timeout of {self._http.timeout.read} s.") from None
            raise
        if isinstance(message, TrackedFrame):
            self._frames.append(message)
            self._after, self._idle = message.sequence, None
        elif isinstance(message, Idle):
            self._idle = message
        elif isinstance(message, Failure) and message.about == "video":
            self._damage = as_error(message.problem)
        elif isinstance(message, Failure) and message.about == "track":
            self._fatal = as_error(message.problem)
        else:
            return message
        return None

    def _reconnect(self) -> Opened:
        deadline, pause, known = time.monotonic() + PATIENCE, 0.05, self._accepted
        while True:
            try:
                opened = self._connect({"type": "resume", "track": self.track.id, "after": self._after})
            except (Unavailable, Conflict):  # a server that is being replaced holds its tracks until it exits
                if time.monotonic() > deadline:
                    raise
                time.sleep(pause := min(2, 1.5 * pause))
            else:
                self._accepted = known
                return opened

    def _connect(self, greeting: dict[str, Any]) -> Opened:
        self._open.close()
        text, base = _sized(as_json(greeting | {"credit": self._window - len(self._frames)})), self._http.base_url
        url = base.copy_with(scheme="wss" if base.scheme == "https" else "ws").join("track")
        proxy = self._http.trust_env or None
        key = {name: value for name, value in self._http.headers.items() if name == "authorization"}
        with ExitStack() as stack:
            try:
                # Credit bounds the queue. With a bound of its own, an idle reader would leave pings unanswered.
                connection = connect(
                    str(url), additional_headers=key, compression=None, proxy=proxy, max_size=None, max_queue=None
                )
                self._socket = stack.enter_context(connection)
                with suppress(ConnectionClosed):  # the server may have refused already, and said why
                    self._socket.send(text)
                answer = FROM_SERVER.validate_json(self._socket.recv(self._http.timeout.read))
            except InvalidStatus as error:
                raise refusal(str(url), error.response.status_code, bytes(error.response.body)) from error
            except (OSError, WebSocketException) as error:
                raise Unavailable(f"No answer from {url} ({error}). Is Evermask running there?") from error
            if isinstance(answer, Failure):
                raise as_error(answer.problem)
            assert isinstance(answer, Opened)
            self._open = stack.pop_all()
        self.track, self._idle = answer.track, None
        self._accepted = Accepted(edits=answer.track.edits, frames=answer.track.frames)
        return answer


def _sized(part: str | bytes) -> str | bytes:
    """The server would close the connection, and the message would be sent again and again."""
    if len(part) > limits.MESSAGE_BYTES:
        raise TooLarge(
            f"A message is at most {limits.MESSAGE_BYTES // limits.MIB} MiB. Send smaller frames or fewer prompts."
        )
    return part
