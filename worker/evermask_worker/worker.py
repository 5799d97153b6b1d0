"""A request's path through the model: trunk, route, tail, decoder, with whatever precedes the prompt cached."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from evermask.errors import InvalidInput
from evermask.schemas import AUTO
from evermask_registry.registry import Registry
from evermask_worker.cache import Cache
from evermask_worker.frames import SamPrompt
from evermask_worker.modules.aug_module import AugModule
from evermask_worker.modules.publisher import Publisher
from evermask_worker.modules.route import Route, fixed_route
from evermask_worker.modules.router import Router
from evermask_worker.picture import Picture
from evermask_worker.pixel_threads import off_loop
from evermask_worker.sam.decoder import token_count
from evermask_worker.sam.model import Candidates, Model, Query, Trunk
from evermask_worker.scheduler import Lane, Scheduler, Stage
from evermask_worker.timings import Timings


@dataclass(frozen=True)
class Encoded:
    """A picture that has been through the trunk."""

    size: tuple[int, int]
    trunk: Trunk

    @property
    def nbytes(self) -> int:
        return self.trunk.output.nbytes + self.trunk.embedding.nbytes


class Worker:
    def __init__(
        self, model: Model, registry: Registry, scheduler: Scheduler, cache_bytes: int, batch_size: int | None
    ) -> None:
        registry.latest().check_backbone(model.backbone)
        self.model, self.registry, self.scheduler = model, registry, scheduler
        self.router = Router(registry, scheduler, model.backbone, model.device)
        self.publisher = Publisher(registry, scheduler, model.backbone, model.device)
        self.batch_size = batch_size or model.device.batch_size
        self._cache = Cache(cache_bytes)
        self._trunk = Stage(model.trunk, self.batch_size)
        self._tail = Stage(model.tail, self.batch_size)
        self._decode = Stage(model.decode, self.batch_size, lambda q: q.prompt and token_count(q.prompt))

    def held(self, image_id: str) -> Encoded | None:
        encoded: Encoded | None = self._cache.get(image_id)
        return encoded

    async def segment(
        self, image_id: str, picture: Picture | Encoded, choice: str, prompts: Sequence[SamPrompt], timings: Timings
    ) -> tuple[Route, list[Candidates]]:
        """Each prompt's candidates. With no prompts, this readies the picture for its first click."""
        if isinstance(picture, Picture):
            fixed_route(await self.registry.current(), choice)  # a wrong name fails before the slow part
            with timings.stage("trunk"):
                picture = await self._encode(image_id, picture)
        trunk = picture.trunk
        with timings.stage("route"):
            route = await self._route(image_id, trunk, choice)
            module = await self.router.module(route.version) if route.version else None
        shared = None
        if not (module and module.form.prompts_tail):
            key = (image_id, route.version and route.version.weights)
            if (shared := self._cache.get(key)) is None:
                with timings.stage("tail"):
                    shared = await self._cache.fetch(key, lambda: self._run_tail(trunk, module))
        results: list[Candidates] = []
        # A batch at a time, so that a request with many objects neither fills memory nor holds up the others.
        for start in range(0, len(prompts), self.batch_size):
            batch = prompts[start : start + self.batch_size]
            if shared is not None:
                features = [shared] * len(batch)
            else:
                with timings.stage("tail"):
                    features = await asyncio.gather(*(self._run_tail(trunk, module, prompt) for prompt in batch))
            with timings.stage("decoder"):
                queries = map(Query, features, [module] * len(batch), batch)
                results += await asyncio.gather(*(self.scheduler.run(Lane.CLICK, self._decode, q) for q in queries))
        if not all(np.isfinite(result.scores).all() for result in results):
            raise InvalidInput(f"The forward pass overflowed with the module {route.name}. Use another module.")
        return route, results

    async def embed(self, picture: Picture) -> NDArray[np.float32]:
        """An example's routing embedding. It waits behind requests, and stays out of their cache."""
        return (await self.scheduler.run(Lane.UPKEEP, self._trunk, picture.pixels)).embedding

    async def _encode(self, image_id: str, picture: Picture) -> Encoded:
        async def encode() -> Encoded:
            pixels = await off_loop(self.model.upload, picture.pixels) if self.model.copies else picture.pixels
            return Encoded(picture.size, await self.scheduler.run(Lane.TRUNK, self._trunk, pixels))

        return await self._cache.fetch(image_id, encode)

    async def _route(self, image_id: str, trunk: Trunk, choice: str) -> Route:
        """The request's one snapshot is taken here, after its wait for the trunk: old selectors are deleted."""
        snapshot = await self.registry.current()
        snapshot.check_backbone(self.model.backbone)
        if route := fixed_route(snapshot, choice):
            return route
        key, fall_back = (image_id, snapshot.number, choice), choice == AUTO
        return await self._cache.fetch(key, lambda: self.router.route(snapshot, trunk.embedding, fall_back=fall_back))

    async def _run_tail(self, trunk: Trunk, module: AugModule | None, prompt: SamPrompt | None = None) -> Tensor:
        return await self.scheduler.run(Lane.TAIL, self._tail, Query(trunk.output, module, prompt))
