"""Changes to the registry. Each is published together with the selector that fits it."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from evermask.errors import InvalidInput, StorageFailure
from evermask.schemas import NONE
from evermask_registry.backbone import Backbone
from evermask_registry.module_file import Embeddings, ModuleFile
from evermask_registry.registry import Registry
from evermask_registry.snapshot import Examples, Snapshot
from evermask_worker.device import Device
from evermask_worker.modules import domain
from evermask_worker.modules.selector import ModuleSelector
from evermask_worker.scheduler import ALONE, Lane, Scheduler

Change = Callable[[Snapshot], Snapshot]
REQUESTS_KEPT = 64


@dataclass
class Publisher:
    registry: Registry
    scheduler: Scheduler
    backbone: Backbone
    device: Device
    _turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def add_version(self, request: str, name: str, file: ModuleFile, examples: Embeddings | None) -> Snapshot:
        """A version that brings no examples is routed like the one that it replaces."""
        given = [embeddings for embeddings in (file.routing, examples) if embeddings is not None]

        def change(snapshot: Snapshot) -> Snapshot:
            if given:
                stored = self.store_examples(*given)
            elif active := snapshot.active(name):
                stored = active.examples
            else:
                raise InvalidInput(
                    f"The module file has no routing embeddings, so nothing says which pictures {name} is for. "
                    "Send about 20 of them as examples."
                )
            weights = self.registry.add_weights(file)
            return snapshot.with_version(name, file.form.name, weights, stored, file.metrics)

        return await self.publish(request, name, change)

    async def add_examples(self, request: str, name: str, examples: Embeddings, *, replace: bool) -> Snapshot:
        def change(snapshot: Snapshot) -> Snapshot:
            earlier = snapshot.examples(name)
            if replace or not earlier:
                return snapshot.with_examples(name, self.store_examples(examples))
            stored = self.store_examples(self.registry.embeddings(earlier), examples, least_gap=earlier.least_gap)
            return snapshot.with_examples(name, stored)

        return await self.publish(request, name, change)

    def store_examples(self, *sets: Embeddings, least_gap: float = 0) -> Examples:
        merged = domain.merge(*sets)
        return self.registry.add_examples(merged, max(domain.gap(merged), least_gap), least_gap)

    async def publish(self, request: str, name: str, change: Change, lane: Lane = Lane.UPKEEP) -> Snapshot:
        """A writer that loses the race to another process starts again from the winner's snapshot."""
        async with self._turn:
            while True:
                base = await self.registry.current(within=0)
                if request in base.requests or base.made_by(name, request):
                    return base
                changed = await asyncio.to_thread(self._changed, base, name, change)
                changed = changed.but(requests=(*base.requests, request)[-REQUESTS_KEPT:])
                selector = None
                if not changed.domains.keys() - {NONE}:
                    changed = changed.but(selector=None)
                elif changed.domains != base.domains or not await asyncio.to_thread(self._has_selector, base):
                    selector = await asyncio.to_thread((await self._train(changed, lane)).to_bytes)
                if published := await asyncio.to_thread(self.registry.commit, changed, selector):
                    return published

    async def preview(self, name: str, change: Change) -> tuple[Snapshot, ModuleSelector | None]:
        """What `publish` would make now, with its selector if that could choose `name`."""
        changed = await asyncio.to_thread(self._changed, await self.registry.current(within=0), name, change)
        return changed, await self._train(changed, Lane.TRAINING) if name in changed.domains else None

    def _changed(self, base: Snapshot, name: str, change: Change) -> Snapshot:
        """A newcomer to routing is kept out of it if it would take another module's pictures.

        A module whose examples change to another kind of picture is a newcomer too.
        """
        base.check_backbone(self.backbone)
        changed = change(base).but(backbone=self.backbone.id)
        active = changed.active(name)
        if active is None or changed.modules[name].chosen_automatic is not None:
            return changed
        if base.domains.get(name) == active.examples:
            return changed
        examples = self.registry.embeddings(active.examples)
        with suppress(StorageFailure):  # replacing damaged examples is how they are mended
            if name in base.domains and domain.twin(examples, {name: self._embeddings(base, name)}):
                return changed
        others = {other: self._embeddings(base, other) for other in base.domains if other not in (NONE, name)}
        return changed.with_module(name, twin=domain.twin(examples, others))

    def _has_selector(self, snapshot: Snapshot) -> bool:
        try:
            return bool(snapshot.selector and self.registry.read(snapshot.selector))
        except StorageFailure:
            return False

    def _embeddings(self, snapshot: Snapshot, name: str) -> Embeddings:
        try:
            return self.registry.embeddings(snapshot.domains[name])
        except StorageFailure as error:
            raise StorageFailure(f"{error} It holds the examples of {name}: replacing them also mends it.") from error

    async def _train(self, snapshot: Snapshot, lane: Lane) -> ModuleSelector:
        domains = await asyncio.to_thread(lambda: [self._embeddings(snapshot, name) for name in snapshot.domains])
        selector: ModuleSelector = await self.scheduler.run(
            lane, ALONE, ModuleSelector.train(domains, self.device.place)
        )
        return selector
