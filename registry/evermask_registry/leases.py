"""One writer at a time for a track or a module's training, among processes that may die, freeze and wake.

Whoever created the highest numbered claim holds the lease. A claim's time says only when another may come. Safety needs
no agreement between clocks: a holder writes only just after seeing that its claim is the highest, and its successor
waits for that moment to pass.
"""

import threading
import time
from typing import Self

from evermask.errors import Conflict, EvermaskError, StoreUnreachable
from evermask_registry.records import Document
from evermask_registry.store import Store

TRUST = 1
"""Seconds for which a holder relies on its last look at the claims."""
TRIES = 5
"""Holders that may die at one and the same place in a job."""


class Elsewhere(Conflict):
    """Another process has it, or soon will."""

    def __init__(self, message: str, holder: str | None = None) -> None:
        super().__init__(message)
        self.holder = holder


class Claim(Document):
    holder: str | None = None
    """None once it is released."""
    until: float = 0
    place: str = ""
    tries: int = 0
    """How many holders in a row began work at that place in the job."""

    @property
    def live_holder(self) -> str | None:
        return self.holder if self.until > time.time() else None


class Lease:
    def __init__(self, claims: Store, number: int, claim: Claim, seconds: float) -> None:
        self.seconds = seconds
        self._claims, self._key, self._claim = claims, _key(number), claim
        self._seen = 0.0
        self._writing = threading.Lock()

    @classmethod
    def take(cls, claims: Store, holder: str, seconds: float, *, seize: bool = False) -> Self:
        """For `seconds`, unless it is renewed. With `seize`, even from a holder that lives."""
        while True:
            number, last = latest(claims)
            if last.live_holder not in (None, holder) and not seize:
                raise Elsewhere("Another process on this home is working on it. Use that one's URL.", last.holder)
            wait = 1.2 * TRUST if last.holder else 0
            claim = last.but(holder=holder, until=time.time() + wait + seconds)
            if claims.create(_key(number + 1), claim.to_bytes()):
                break
        lease = cls(claims, number + 1, claim, seconds)
        claims.delete(*(key for key in claims.names("") if key < lease._key))
        time.sleep(wait)
        lease.check()
        return lease

    def check(self) -> None:
        """Raises Elsewhere once the lease is lost."""
        # A look that was slow, or frozen half-way, is repeated. The monotonic clock would miss a host's sleep.
        for _ in range(5):
            if abs((now := time.time()) - self._seen) < TRUST:
                return
            if not self._claim.holder or self._claims.names("")[-1:] != [self._key]:
                raise Elsewhere("Another process on this home has taken this over.")
            self._seen = now
        raise StoreUnreachable("The store is answering too slowly to be written safely. Try again shortly.")

    def renew(self) -> None:
        self._write(until=time.time() + self.seconds)

    def begin(self, place: str) -> None:
        """Note that work begins at this place in the job, unless it has been the end of too many."""
        tries = 1 + self._claim.tries * (place == self._claim.place)
        if tries > TRIES:
            raise EvermaskError(f"{TRIES} workers in a row stopped at the same place in it. They may lack memory.")
        self._write(place=place, tries=tries)

    def release(self) -> None:
        self._write(holder=None, tries=0)
        self._seen = 0

    def _write(self, **changes: object) -> None:
        with self._writing:
            claim = self._claim.but(**changes)
            self._claims.guarded(self.check).replace(self._key, claim.to_bytes())
            self._claim = claim


def latest(claims: Store) -> tuple[int, Claim]:
    while keys := claims.names(""):
        if claim := Claim.find(claims, keys[-1]):  # or else a newer one has just replaced it
            return int(keys[-1].removesuffix(".json")), claim
    return 0, Claim()


def _key(number: int) -> str:
    return f"{number:010d}.json"
