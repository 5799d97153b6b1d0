"""The registry on disk: immutable files named by content, and numbered snapshots that point to them.

A snapshot is created only if its number is free, and only after its files are durable. That alone makes a change
atomic and lets several processes write. docs/modules.md describes the layout.
"""

import hashlib
import re
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import safetensors.numpy

from evermask_registry.module_file import ROUTING, Embeddings, ModuleFile, with_routing
from evermask_registry.snapshot import TENSORS_VERSION, Examples, Snapshot, Version
from evermask_registry.store import Store

SELECTORS_KEPT = 8
"""A selector is 3 MB and is made from the examples, so only those that a reader may still want are kept."""


class Registry:
    def __init__(self, home: Path) -> None:
        self.store = Store(home / "registry")
        self._lock = threading.Lock()
        numbered = [key for key in self.store.keys("snapshots") if re.fullmatch(r"snapshots/\d{10}\.json", key)]
        self._latest = Snapshot.read(self.store, numbered[-1]) if numbered else Snapshot()

    def latest(self) -> Snapshot:
        """The newest snapshot, whichever process wrote it. Costs one look at the disk when nothing is new."""
        with self._lock:
            number = self._latest.number
            while self.store.exists(_snapshot_key(number + 1)):
                number += 1
            if number != self._latest.number:
                self._latest = Snapshot.read(self.store, _snapshot_key(number))
            return self._latest

    def commit(self, changed: Snapshot, selector: bytes | None = None) -> Snapshot | None:
        """Publish a change, with its new selector if it has one. None if another writer changed things first."""
        number = changed.number + 1
        snapshot = changed.but(number=number)
        if selector is not None:
            snapshot = snapshot.but(selector=self._add(f"selectors/{number:010d}-", selector))
        if not self.store.create(_snapshot_key(number), snapshot.to_bytes()):
            return None
        with self._lock:  # spares the next request from reading it back
            self._latest = max(self._latest, snapshot, key=lambda candidate: candidate.number)
        if selector is not None:
            older = [key for key in self.store.keys("selectors") if key < f"selectors/{number:010d}"]
            for key in older[:-SELECTORS_KEPT]:
                self.store.delete(key)
        return snapshot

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
        if not self.store.create(key, data) and self.store.read(key) != data:
            self.store.delete(key)  # damaged, and this upload can mend it
            self.store.create(key, data)
        return key


def _snapshot_key(number: int) -> str:
    return f"snapshots/{number:010d}.json"


def _content_name(data: bytes) -> str:
    return f"{hashlib.sha256(data).hexdigest()}.safetensors"
