"""A stored picture as training uses it: the trunk's output, computed once and kept in the store, and its objects."""

import asyncio
from dataclasses import dataclass
from typing import TypeVar

import cv2
import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray

from evermask import masks
from evermask.errors import StorageFailure
from evermask.schemas import Prompt
from evermask_registry.datasets import Datasets, Sample
from evermask_registry.module_file import metadata_in
from evermask_worker.frames import SamPrompt
from evermask_worker.picture import decode
from evermask_worker.resizing import cover
from evermask_worker.sam.model import Model, Trunk
from evermask_worker.scheduler import ALONE, Lane, Scheduler, Steps

Result = TypeVar("Result")
TARGET_SIDE = 512
"""Losses and scores are taken at the picture's size, up to this: twice that of SAM's logits."""
THUMBNAIL = 16
FORMAT_VERSION = "1"


@dataclass(frozen=True)
class Features:
    trunk: Trunk
    thumbnail: NDArray[np.float32]
    """The picture's coarse pattern, as a unit vector."""


@dataclass(frozen=True)
class Target:
    """One object."""

    cover: NDArray[np.float32]
    """(height, width): the share of each pixel that it covers."""

    @property
    def mask(self) -> masks.Pixels:
        mask: masks.Pixels = self.cover >= self.cover.max() / 2
        return mask

    def for_sam(self, prompt: Prompt) -> SamPrompt:
        height, width = self.cover.shape
        return SamPrompt.from_pixels((width, height), prompt.points or [], prompt.labels, prompt.box)


@dataclass(frozen=True)
class Material:
    datasets: Datasets
    name: str
    model: Model
    scheduler: Scheduler

    async def features(self, sample: Sample) -> Features:
        key = self.datasets.features_key(self.name, sample)
        if stored := await asyncio.to_thread(self._read, key):
            return stored
        pixels = await asyncio.to_thread(lambda: decode(self.datasets.picture(self.name, sample)).pixels)
        [trunk] = await self.on_device(self.model.trunk([pixels]))
        features = Features(trunk, thumbnail(pixels))
        await asyncio.to_thread(self._write, key, features)
        return features

    async def on_device(self, steps: Steps[Result]) -> Result:
        result: Result = await self.scheduler.run(Lane.TRAINING, ALONE, steps)
        return result

    def is_encoded(self, sample: Sample) -> bool:
        return self.datasets.store.exists(self.datasets.features_key(self.name, sample))

    async def targets(self, sample: Sample, count: int, random: np.random.Generator) -> list[Target]:
        """`count` of the picture's objects, drawn at random, with repeats only if it has fewer."""

        def draw() -> list[Target]:
            labels = self.datasets.labels(self.name, sample)
            chosen = random.permutation(len(labels.objects))[:count]
            targets = [_target(masks.from_rle(labels.objects[index], labels.size[::-1])) for index in chosen]
            return (targets * count)[:count]

        return await asyncio.to_thread(draw)

    def _read(self, key: str) -> Features | None:
        """None unless the file is there, whole, and from this SAM. Otherwise it is simply made again."""
        try:
            tensors = safetensors.torch.load(data := self.datasets.store.read(key))
        except (StorageFailure, safetensors.SafetensorError):
            return None
        if metadata_in(data) != self._metadata():
            return None
        output, embedding, pattern = (tensors[name] for name in ("output", "embedding", "thumbnail"))
        output = output.to(self.model.device.place, self.model.device.dtype)  # it may be from another precision
        return Features(Trunk(output, embedding.numpy().copy()), pattern.numpy().copy())

    def _write(self, key: str, features: Features) -> None:
        tensors = {
            "output": features.trunk.output,
            "embedding": torch.from_numpy(features.trunk.embedding),
            "thumbnail": torch.from_numpy(features.thumbnail),
        }
        self.datasets.store.replace(key, safetensors.torch.save(tensors, self._metadata()))

    def _metadata(self) -> dict[str, str]:
        return {"format_version": FORMAT_VERSION, "backbone": self.model.backbone.id}


def thumbnail(pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Less its blurred self, because a vignette or a bright centre is common to a whole domain."""
    grey = cv2.resize(pixels, (THUMBNAIL, THUMBNAIL), interpolation=cv2.INTER_AREA).mean(-1, dtype=np.float32)
    pattern: NDArray[np.float32] = (grey - cv2.GaussianBlur(grey, (0, 0), 1.5)).ravel()
    return pattern / np.float32(np.linalg.norm(pattern) + 1e-2)


def _target(mask: masks.Pixels) -> Target:
    height, width = mask.shape
    return Target(cover(mask, (min(height, TARGET_SIDE), min(width, TARGET_SIDE))))
