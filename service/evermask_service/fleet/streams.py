"""Every use of Redis. Consumer groups deliver, acknowledge, reclaim and count tries. Any of it may be lost."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from evermask.errors import InvalidInput
from evermask_service.fleet import wire

SHARED, GROUP = "shared", "workers"
HOME_SECONDS = 900
"""For so long, other fronts can learn which worker holds a picture."""


@dataclass(frozen=True)
class Entry:
    stream: str
    id: bytes
    front: str
    question_id: str
    question: bytes


class Streams:
    """A stream is `SHARED`, or a worker's id."""

    def __init__(self, url: str, home: str, me: str, lapse: float) -> None:
        try:
            # A silent retry would hide the loss of a reply that was already popped.
            options = {"socket_timeout": lapse, "socket_connect_timeout": lapse, "retry": Retry(NoBackoff(), 0)}
            self.redis: Any = Redis.from_pool(BlockingConnectionPool.from_url(url, protocol=2, **options))
        except ValueError:  # its message may quote the password
            raise InvalidInput("--redis takes redis://HOST:PORT, rediss://HOST:PORT or unix:///PATH.") from None
        self.prefix, self.me = f"evermask:{wire.VERSION}:{home}:", me
        self.lapse, self.block = int(1000 * lapse), max(1, int(200 * lapse))

    # A front's side.

    async def greet(self) -> tuple[bool, list[bytes], int]:
        """Whether Redis still knew this front, the workers that live, and the shared stream's length."""
        batch = self._batch().set(self._key("front", self.me), "", px=self.lapse, get=True)
        batch.zrangebyscore(self._key("roster"), await self._now(), "+inf").xlen(self._key("stream", SHARED))
        known, roster, depth = await batch.execute()
        return known is not None, roster, depth

    async def send(self, stream: str, question_id: str, question: bytes) -> bytes | None:
        """The entry's id, or None if that worker's stream is gone."""
        fields = {"front": self.me, "id": question_id, "question": question}
        id: bytes | None = await self.redis.xadd(self._key("stream", stream), fields, nomkstream=stream != SHARED)
        return id

    async def withdraw(self, stream: str, id: bytes) -> None:
        await self._dropping(self._batch(), stream, id).execute()

    async def answers(self) -> list[bytes]:
        popped = await self.redis.blmpop(self.block / 1000, 1, self._key("to", self.me), direction="LEFT", count=64)
        return popped[1] if popped else []

    async def home_of(self, subject: str) -> str | None:
        worker: bytes | None = await self.redis.get(self._key("home", subject))
        return worker.decode() if worker else None

    async def set_home(self, subject: str, worker: str) -> None:
        await self.redis.set(self._key("home", subject), worker, ex=HOME_SECONDS)

    # A worker's side.

    async def beat(self, member: bytes) -> None:
        """A dead worker's stream expires. Groups begin at 0, or they would skip what was sent before them."""
        batch, now = self._batch(), await self._now()
        for stream in (SHARED, self.me):
            batch.xgroup_create(self._key("stream", stream), GROUP, id="0", mkstream=True)
        batch.pexpire(self._key("stream", self.me), 3 * self.lapse).zremrangebyscore(self._key("roster"), 0, now)
        *_, joined = await batch.zadd(self._key("roster"), {member: now + self.lapse}).execute(raise_on_error=False)
        if isinstance(joined, Exception):
            raise joined

    async def leave(self, member: bytes) -> None:
        await self.redis.zrem(self._key("roster"), member)

    async def take(self, stream: str, count: int) -> list[Entry]:
        key = self._key("stream", stream)
        found = await self.redis.xreadgroup(GROUP, self.me, {key: ">"}, count, self.block)
        return [_entry(stream, *one) for _, entries in found or () for one in entries]

    async def reclaim(self, stream: str) -> tuple[Entry, int] | None:
        """One that its worker no longer holds, and how often it has been delivered."""
        key = self._key("stream", stream)
        for lapsed in await self.redis.xpending_range(key, GROUP, "-", "+", 8, idle=self.lapse):
            for one in await self.redis.xclaim(key, GROUP, self.me, self.lapse, [lapsed["message_id"]]):
                return _entry(stream, *one), lapsed["times_delivered"] + 1
        return None

    async def hold(self, entries: Sequence[Entry]) -> list[bool]:
        """Keeps them from being reclaimed, and says of each whether it is still there and its front lives."""
        batch = self._batch()
        for entry in entries:
            batch.xclaim(self._key("stream", entry.stream), GROUP, self.me, 0, [entry.id], justid=True)
            batch.exists(self._key("front", entry.front))
        results = await batch.execute(raise_on_error=False)
        return [isinstance(ids, list) and bool(ids and lives) for ids, lives in zip(*[iter(results)] * 2, strict=True)]

    async def finish(self, entry: Entry, answer: bytes) -> None:
        key = self._key("to", entry.front)
        batch = self.redis.pipeline().rpush(key, answer).pexpire(key, 3 * self.lapse)
        await self._dropping(batch, entry.stream, entry.id).execute()

    def _dropping(self, batch: Any, stream: str, id: bytes) -> Any:
        return batch.xack(key := self._key("stream", stream), GROUP, id).xdel(key, id)

    async def _now(self) -> int:
        """Redis's clock, in milliseconds: the one that all agree on."""
        seconds, micros = await self.redis.time()
        return int(1000 * seconds + micros // 1000)

    def _batch(self) -> Any:
        return self.redis.pipeline(transaction=False)

    def _key(self, *parts: str) -> str:
        return self.prefix + ":".join(parts)


def _entry(stream: str, id: bytes, fields: dict[bytes, bytes]) -> Entry:
    return Entry(stream, id, fields[b"front"].decode(), fields[b"id"].decode(), fields[b"question"])
