"""The engines by name. Each is imported, and its models are loaded, when a track first needs it."""

import asyncio
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evermask import tracking
from evermask_worker.scheduler import ALONE, Lane, at_once

if TYPE_CHECKING:
    from evermask_worker.video.engine import Engine
    from evermask_worker.worker import Worker


class Engines:
    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self._fused: Engine[Any, Any] | None = None
        self._loading = asyncio.Lock()

    async def get(self, name: tracking.Engine, worker: "Worker") -> "Engine[Any, Any]":
        if name == "sam":
            from evermask_worker.video.sam.tracker import SamEngine

            return SamEngine()
        async with self._loading:
            self._fused = self._fused or await self._load(worker)
            return self._fused

    async def _load(self, worker: "Worker") -> "Engine[Any, Any]":
        """Importing transformers and downloading take long, so neither holds up the event loop or the device."""
        await asyncio.to_thread(import_module, "evermask_worker.video.fused.tracker")
        from evermask_worker.video.fused.models import Models, locate
        from evermask_worker.video.fused.tracker import FusedEngine

        loading = at_once(Models.load, await asyncio.to_thread(locate, self.folder), worker.model.device)
        return FusedEngine(await worker.scheduler.run(Lane.VIDEO, ALONE, loading))
