"""From a request's `module` field and a picture's embedding to the module that answers."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from evermask.limits import MIB
from evermask.schemas import NONE, Reason, Routing
from evermask_registry.backbone import Backbone
from evermask_registry.module_file import ModuleFile
from evermask_registry.registry import Registry
from evermask_registry.snapshot import Snapshot, Version
from evermask_worker.cache import Cache
from evermask_worker.device import Device
from evermask_worker.modules import domain
from evermask_worker.modules.aug_module import AugModule
from evermask_worker.modules.route import Route
from evermask_worker.modules.selector import ModuleSelector
from evermask_worker.scheduler import ALONE, Lane, Scheduler, at_once

Loaded = TypeVar("Loaded")
CACHE_BYTES = 128 * MIB
"""For modules, examples and selectors: about a hundred domains in use at once. The rest are read on demand."""


class Router:
    def __init__(self, registry: Registry, scheduler: Scheduler, backbone: Backbone, device: Device) -> None:
        self.registry, self.scheduler, self.backbone, self.place = registry, scheduler, backbone, device.place
        self._cache = Cache(CACHE_BYTES)

    async def route(
        self,
        snapshot: Snapshot,
        embedding: NDArray[np.float32],
        *,
        fall_back: bool,
        selector: ModuleSelector | None = None,
    ) -> Route:
        """Ask the snapshot's selector, which must be given if it is not published yet.

        With `fall_back`, a picture like no domain goes to plain SAM.
        """
        key, domains = snapshot.selector, snapshot.domains
        if selector is None:
            assert key
            selector = await self._load(key, lambda: ModuleSelector.from_bytes(self.registry.read(key), self.place))
        chances = await self.scheduler.run(Lane.CLICK, ALONE, at_once(selector.probabilities, embedding))
        names = list(domains)
        scores = {names[index]: round(float(chances[index]), 4) for index in np.argsort(-chances)[:5]}
        name = next(name for name in scores if fall_back or name != NONE)
        if name == NONE:
            detail = "The picture is most like the examples of plain SAM."
            return Route(Routing(reason="plain", detail=detail, scores=scores))
        examples = domains[name]
        known = await self._load(examples.key, lambda: domain.directions(self.registry.embeddings(examples)))
        distance = domain.distance(known, embedding)
        radius = domain.radius(examples.gap, selector_knows_plain=NONE in domains)
        reason: Reason
        if distance <= radius:
            reason, detail = "matched", f"The picture is like the examples of {name}."
        elif fall_back:
            reason = "unfamiliar"
            detail = f"The picture is too far from the examples of {name}, the nearest module, so plain SAM answered."
        else:
            reason, detail = ("nearest", f"The picture is far from the examples of {name}, but no module is nearer.")
        routing = Routing(reason=reason, detail=detail, scores=scores, distance=distance, radius=radius)
        return Route(routing) if reason == "unfamiliar" else Route(routing, name, snapshot.version(name))

    async def module(self, version: Version) -> AugModule:
        """The swap: a lookup, or one small file read."""

        def read() -> AugModule:
            file = ModuleFile.parse(self.registry.read(version.weights), self.backbone)
            return AugModule.place(file.form, file.weights, self.place)

        return await self._load(version.weights, read)

    async def _load(self, key: str, read: Callable[[], Loaded]) -> Loaded:
        return await self._cache.fetch(key, lambda: asyncio.to_thread(read))
