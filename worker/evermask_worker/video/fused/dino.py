"""DINOv2 as the target model's feature extractor. SAM 2.1's own features say little of what a thing is."""

from dataclasses import dataclass
from math import pi, sqrt
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from evermask_worker.device import Device, finite
from evermask_worker.scheduler import Steps
from evermask_worker.video.memory import widen

COLOUR = 0.2
"""What the same colour adds to two cells' product. DINOv2 was trained to overlook colour, and a tracker must not."""
RANGE = 4.5
"""From black to white, once standardised."""


@dataclass(frozen=True)
class Patches:
    """The cells of one window, or of several in a row."""

    features: Tensor
    """A unit vector from DINOv2, the mean colour, and a constant."""
    summary: Tensor
    """The class token of the first window, as a unit vector."""
    shapes: list[tuple[int, int]]

    def __add__(self, other: Self) -> "Patches":
        return Patches(torch.cat([self.features, other.features]), self.summary, self.shapes + other.shapes)

    @property
    def matched(self) -> int:
        return self.features.shape[1] - 1

    def signature(self, cells: Tensor) -> Tensor:
        """A window is chosen to frame its object, so the whole of it is summed up."""
        return self.summary * cells.any()

    def around(self, cells: Tensor) -> Tensor:
        parts = cells.split([rows * columns for rows, columns in self.shapes])
        return torch.cat([widen(part, 2, shape) for part, shape in zip(parts, self.shapes, strict=True)])


class Dino:
    def __init__(self, stock: Any, device: Device) -> None:
        """`stock` is a `Dinov2Model`."""
        self.stock, self.device, self.patch = stock.to(device.place), device, stock.config.patch_size
        device.narrow(stock.encoder)

    def __call__(self, pixels: Tensor) -> Steps[Patches]:
        """From (1, 3, height, width), standardised."""
        x = self.stock.embeddings(pixels)
        for layer in self.stock.encoder.layer:
            with self.device.autocast():
                x = layer(x)
            yield
        tokens, (height, width) = F.normalize(self.stock.layernorm(finite(x))[0], dim=1), pixels.shape[2:]
        angles = F.avg_pool2d(pixels, self.patch)[0].flatten(1).T * (pi / RANGE)
        colours = torch.cat([angles.cos(), angles.sin()], 1) * sqrt(COLOUR / 3)
        features = F.pad(torch.cat([tokens[1:], colours], 1), (0, 1), value=0.3)
        return Patches(features, tokens[0], [(height // self.patch, width // self.patch)])
