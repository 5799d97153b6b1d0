"""SAM's image encoder in three parts: the trunk that never changes, the tail that modules adapt, the neck.

The trunk and tail are generators that pause after each block, so that a click need not wait for a picture.
Activations are (batch, GRID, GRID, channels).
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import torch
import torch.nn.functional as F
from segment_anything.modeling import Sam
from torch import Tensor

from evermask_registry.backbone import TAIL_BLOCKS, TRUNK_BLOCKS
from evermask_worker.device import Device
from evermask_worker.frames import GRID, SIDE
from evermask_worker.modules.aug_module import Adapter
from evermask_worker.sam.block import Block
from evermask_worker.sam.kernels import Kernels
from evermask_worker.sam.product import product
from evermask_worker.scheduler import Steps


class Encoder:
    def __init__(self, sam: Sam, device: Device, kernels: Kernels) -> None:
        self.device = device
        self.stock = sam.image_encoder.to(device.place)
        self.mean = sam.pixel_mean.flatten().to(device.place)
        self.deviation = sam.pixel_std.flatten().to(device.place)
        self.kernels = kernels
        first, *rest = self.stock.blocks  # in eight bits, the first would err three times as much as all the rest
        self.blocks = [Block(first, replace(device, eight_bits=None), kernels)]
        self.blocks += [Block(block, device, kernels) for block in rest]
        patches = self.stock.patch_embed.proj
        self.patch_weight = patches.weight.permute(0, 2, 3, 1).flatten(1).to(device.dtype)
        self.places = self.stock.pos_embed + patches.bias
        self.narrow_weight = self.stock.neck[0].weight.flatten(1)
        self.stock.neck[2].to(device.dtype, memory_format=torch.channels_last)

    def trunk(self, pixels: Tensor) -> Steps[tuple[Tensor, Tensor]]:
        """(batch, SIDE, SIDE, 3) RGB bytes to block 6's output, and its mean: the routing embedding."""
        normal = pixels.float().sub_(self.mean).div_(self.deviation).to(self.device.dtype)
        patches = normal.view(len(pixels), GRID, SIDE // GRID, GRID, -1).transpose(2, 3).flatten(3)
        x = self.places + product(patches, self.patch_weight)
        for index in TRUNK_BLOCKS:
            x = self.block(index, x)
            yield
        return x.to(self.device.dtype), x.mean((1, 2))

    def tail(self, x: Tensor, *terms: Tensor) -> Steps[Tensor]:
        """The trunk's output to (batch, GRID, GRID, neck width), with the `terms` of each picture's module."""
        x = x.float()
        for layer in self.tail_layers(terms):
            x = layer(x)
            yield
        return x

    def tail_layers(self, terms: Sequence[Tensor]) -> list[Callable[[Tensor], Tensor]]:
        """Blocks 7–11, and the neck's first layer.

        That one is linear, so a module's `U P` can follow it, and what is cached for a late module is a third of
        the size.
        """
        blocks = (partial(self.block, index, terms=[all[:, n] for all in terms]) for n, index in enumerate(TAIL_BLOCKS))
        return [*blocks, partial(product, weight=self.narrow_weight)]

    def neck(self, narrowed: Tensor, adapter: Adapter | None) -> Tensor:
        """One picture's tail output to its embedding, `neck(x + U P) + V P`: (GRID, GRID, neck width)."""
        _, first_norm, convolution, last_norm = self.stock.neck
        if adapter:
            narrowed = narrowed + adapter.before_neck(self.narrow_weight)
        x = normalise(narrowed, first_norm).to(self.device.dtype)
        x = convolution(x[None].permute(0, 3, 1, 2)).permute(0, 2, 3, 1)[0]
        x = normalise(x.float(), last_norm)
        return x + adapter.after_neck() if adapter else x

    def terms(self, adapters: Sequence[Adapter | None]) -> list[Tensor]:
        """Each (batch, tail blocks, …). There are none if no picture has a module."""
        windows = [self.stock.blocks[index].window_size for index in TAIL_BLOCKS]
        own = [
            list(map(torch.stack, zip(*map(adapter.terms, TAIL_BLOCKS, windows), strict=True))) if adapter else []
            for adapter in adapters
        ]
        idle = [torch.zeros_like(one) for one in max(own, key=len)]
        return list(map(torch.stack, zip(*(terms or idle for terms in own), strict=True)))

    def block(self, index: int, x: Tensor, terms: Sequence[Tensor] = ()) -> Tensor:
        return self.blocks[index](x, terms)


def normalise(x: Tensor, norm: torch.nn.Module) -> Tensor:
    """Stock SAM's `LayerNorm2d`, on a channels-last tensor and as one kernel."""
    weights = dict(norm.named_parameters())
    return F.layer_norm(x, x.shape[-1:], weights["weight"], weights["bias"], eps=1e-6)
