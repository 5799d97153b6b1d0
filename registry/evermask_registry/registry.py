"""The registry on disk: immutable files named by content, and numbered snapshots that point to them.

A snapshot is created only if its number is free, and only after its files are durable. That alone makes a change
atomic and lets several processes write. docs/modules.md describes the layout.
"""

import asyncio
import hashlib
import re
import threading
import time
from dataclasses import replace

import numpy as np
import safetensors.numpy

from evermask_registry.module_file import ROUTING, Embeddings, ModuleFile, with_routing
from evermask_registry.snapshot import TENSORS_VERSION, Examples, Snapshot, Version
from evermask_registry.store import Store

SELECTORS_KEPT = 8
"""A selector is 3 MB and is made from the examples, so only those that a reader may still want are kept."""
FRESH = 0.9
"""Seconds in which a change on a bucket reaches every worker."""


class Registry:
    def __init__(self, home: Store) -> None:
        self.store = home.at("registry")
        self._lock, self._looked = threading.Lock(), time.monotonic()
        numbered = self._snapshot_keys()
        self.known = Snapshot.read(self.store, numbered[-1]) if numbered else Snapshot()
        """The newest snapshot that this process has seen."""

    def latest(self) -> Snapshot:
        """The newest snapshot, whichever process wrote it. Costs one look at the store when nothing is new."""
        began, number = time.monotonic(), self.known.number
        while self.store.exists(_snapshot_key(number + 1)):
            number += 1
        if number > self.known.number:
            self._learn(Snapshot.read(self.store, _snapshot_key(number)))
        self._looked = began
        return self.known

    async def current(self, within: float = FRESH) -> Snapshot:
        """For an event loop. A bucket is not asked again `within` seconds."""
        if not self.store.is_remote:
            return self.latest()
        if time.monotonic() - self._looked >= within:
            await asyncio.to_thread(self.latest)
        return self.known

    def commit(self, changed: Snapshot, selector: bytes | None = None) -> Snapshot | None:
        """Publish a change, with its new selector if it has one. None if another writer changed things first."""
        number = changed.number + 1
        snapshot = changed.but(number=number)
        if selector is not None:
            snapshot = snapshot.but(selector=self._add(f"selectors/{number:010d}-", selector))
        if not self.store.create(_snapshot_key(number), snapshot.to_bytes()):
            return None
        self._learn(snapshot)  # spares the next request from reading it back
        if selector is not None:
            older = [key for key in self.store.keys("selectors") if key < f"selectors/{number:010d}"]
            self.store.delete(*older[:-SELECTORS_KEPT])
        return snapshot

    def discard(self, name: str) -> None:
        """Delete the files that `name` ever had, unless something still uses them.

        A writer may be about to name one of them, for the same content. The empty change makes it start again and
        store the file anew. If it came first, the file is put back.
        """
        owned = {key for one in self._snapshot_keys() for key in Snapshot.read(self.store, one).files(name)}
        unused = {key: data for key in owned - self.latest().files() if (data := self.store.find(key))}
        self.store.delete(*unused)
        while not (snapshot := self.commit(self.latest())):
            pass
        for key in unused.keys() & snapshot.files():
            self.store.create(key, unused[key])

    def add_weights(self, file: ModuleFile) -> str:
        return self._add("modules/", replace(file, routing=None).to_bytes())

    def add_examples(self, embeddings: Embeddings, gap: float, least_gap: float = 0) -> Examples:
        data = safetensors.numpy.save({ROUTING: embeddings}, {"format_version": TENSORS_VERSION})
        return Examples(key=self._add("examples/", data), count=len(embeddings), gap=gap, least_gap=least_gap)

    def embeddings(self, examples: Examples) -> Embeddings:
        return safetensors.numpy.load(self.read(examples.key))[ROUTING].astype(np.float16, copy=False)

    def export(self, version: Version) -> bytes:
        """A version's module file with its routing embeddings: all that another server needs."""
        return with_routing(self.read(version.weights), self.embeddings(version.examples))

    def read(self, key: str) -> bytes:
        data = self.store.read(key)
        if not key.endswith(_content_name(data)):
            raise self.store.damaged(key)
        return data

    def _add(self, prefix: str, data: bytes) -> str:
        key = prefix + _content_name(data)
        if not self.store.create(key, data) and self.store.find(key) != data:
            self.store.replace(key, data)  # damaged, and this upload can mend it
        return key

    def _learn(self, snapshot: Snapshot) -> None:
        with self._lock:
            self.known = max(self.known, snapshot, key=lambda candidate: candidate.number)

    def _snapshot_keys(self) -> list[str]:
        return [key for key in self.store.keys("snapshots") if re.fullmatch(r"snapshots/\d{10}\.json", key)]


def _snapshot_key(number: int) -> str:
    return f"snapshots/{number:010d}.json"


def _content_name(data: bytes) -> str:
    return f"{hashlib.sha256(data).hexdigest()}.safetensors"
