"""Changes to the registry. Each is published together with the selector that fits it."""

import asyncio
from collections.abc import Callable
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


@dataclass
class Publisher:
    registry: Registry
    scheduler: Scheduler
    backbone: Backbone
    device: Device
    _turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def add_version(self, name: str, file: ModuleFile, examples: Embeddings | None) -> Snapshot:
        """A version that brings no examples is routed like the one that it replaces."""
        given = [embeddings for embeddings in (file.routing, examples) if embeddings is not None]

        def change(snapshot: Snapshot) -> Snapshot:
            stored = self._store(*given) if given else snapshot.domains.get(name)
            if stored is None:
                raise InvalidInput(
                    f"The module file has no routing embeddings, so nothing says which pictures {name} is for. "
                    "Send about 20 of them as examples."
                )
            weights = self.registry.add_weights(file)
            return snapshot.with_version(name, file.form.name, weights, stored, file.metrics)

        return await self._publish(change)

    async def add_examples(self, name: str, examples: Embeddings, *, replace: bool) -> Snapshot:
        def change(snapshot: Snapshot) -> Snapshot:
            earlier = snapshot.examples(name)
            kept = [self.registry.embeddings(earlier)] if earlier and not replace else []
            return snapshot.with_examples(name, self._store(*kept, examples))

        return await self._publish(change)

    async def activate(self, name: str, version: int) -> Snapshot:
        return await self._publish(lambda snapshot: snapshot.with_active(name, version))

    async def retire(self, name: str) -> Snapshot:
        return await self._publish(lambda snapshot: snapshot.with_retired(name))

    def _store(self, *sets: Embeddings) -> Examples:
        merged = domain.merge(*sets)
        return self.registry.add_examples(merged, domain.gap(merged))

    async def _publish(self, change: Callable[[Snapshot], Snapshot]) -> Snapshot:
        """A writer that loses the race to another process starts again from the winner's snapshot."""
        async with self._turn:
            while True:
                base = self.registry.latest()
                base.check_backbone(self.backbone)
                changed = (await asyncio.to_thread(change, base)).but(backbone=self.backbone.id)
                selector = None
                if not changed.domains.keys() - {NONE}:
                    changed = changed.but(selector=None)
                elif changed.domains != base.domains or not await asyncio.to_thread(self._has_selector, base):
                    selector = await self._train(changed)
                if published := await asyncio.to_thread(self.registry.commit, changed, selector):
                    return published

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

    async def _train(self, snapshot: Snapshot) -> bytes:
        domains = await asyncio.to_thread(lambda: [self._embeddings(snapshot, name) for name in snapshot.domains])
        selector: ModuleSelector = await self.scheduler.run(
            Lane.UPKEEP, ALONE, ModuleSelector.train(domains, self.device.place)
        )
        return await asyncio.to_thread(selector.to_bytes)
