"""One frame, and what the models make of windows on it. Objects that ask for the same patches share them."""

from math import ceil, sqrt

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from evermask_worker.scheduler import Steps
from evermask_worker.video.engine import Box
from evermask_worker.video.fused.dino import Patches
from evermask_worker.video.fused.models import Models
from evermask_worker.video.fused.sam2 import Encoding
from evermask_worker.video.fused.windows import Size

CLOSE = 18
"""Cells a side of DINOv2's look at one object. The memory keeps 320."""
SURVEYED = 600
"""Cells of its look at the whole frame."""
MEAN, SPREAD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)


class View:
    def __init__(self, models: Models, image: Image.Image, size: Size) -> None:
        self.models, self.image, self.size, self.place = models, image, size, models.device.place
        self._seen: dict[tuple[Box, int, int], Patches] = {}
        small = np.asarray(image.resize((96, 96), Image.Resampling.NEAREST).resize((48, 48), Image.Resampling.BOX))
        counts = np.bincount((small.reshape(-1, 3) // 32) @ (64, 8, 1), minlength=512)
        self.colours = torch.from_numpy(np.sqrt(counts / counts.sum())).float()
        """The histogram's root, a unit vector. Motion barely changes it, and a cut does."""

    def encoding(self, window: Box) -> Steps[Encoding]:
        side = self.models.sam2.side
        return self.models.sam2.encode(self._pixels(window, side, side))

    def close_up(self, window: Box) -> Steps[Patches]:
        return self._patches(window, CLOSE, CLOSE)

    def survey(self, window: Box) -> Steps[Patches]:
        aspect = np.clip((window[2] - window[0]) / (window[3] - window[1]), 1 / 4, 4)
        return self._patches(window, ceil(sqrt(SURVEYED * aspect)), ceil(sqrt(SURVEYED / aspect)))

    def _patches(self, window: Box, columns: int, rows: int) -> Steps[Patches]:
        dino, key = self.models.dino, (window, columns, rows)
        if key not in self._seen:
            self._seen[key] = yield from dino(self._pixels(window, columns * dino.patch, rows * dino.patch))
        return self._seen[key]

    def _pixels(self, window: Box, width: int, height: int) -> Tensor:
        left, top, right, bottom = np.multiply(window, self.image.size * 2) / (self.size * 2)
        shown = self.image.resize((width, height), Image.Resampling.BICUBIC, (left, top, right, bottom))
        pixels = torch.from_numpy(np.array(shown)).to(self.place).float()
        return ((pixels - pixels.new_tensor(MEAN)) / pixels.new_tensor(SPREAD)).permute(2, 0, 1)[None]
