"""One block of the encoder. Activations are (batch, GRID, GRID, width)."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from segment_anything.modeling import image_encoder
from torch import Tensor, nn

from evermask_worker.device import Device
from evermask_worker.modules.aug_module import branch
from evermask_worker.sam.attention import Attention
from evermask_worker.sam.kernels import EAGER, Kernels
from evermask_worker.sam.linear import Float8, Int8, Linear, normalised


class Block:
    def __init__(self, stock: image_encoder.Block, device: Device, kernels: Kernels) -> None:
        self.stock, self.kernels, self.attention = stock, kernels, Attention(stock, device)
        self.rounds = device.eight_bits is not None
        layers = stock.attn.qkv, stock.attn.proj, stock.mlp.lin1, stock.mlp.lin2
        kinds: dict[object, Callable[..., Linear]]
        kinds = {torch.int8: partial(Int8, dtype=device.dtype), torch.float8_e4m3fn: Float8}
        narrow = kinds.get(device.eight_bits, Linear)
        self.served, self.taught = [narrow(layer) for layer in layers], [Linear(layer) for layer in layers]
        nn.ModuleList(layers).to(device.dtype)

    def __call__(self, x: Tensor, terms: Sequence[Tensor] = ()) -> Tensor:
        """`terms` are those of a module's `branch`. Gradients need the layers in full precision, run eagerly."""
        if self.rounds and len(x) > 1:  # a scale that pictures shared would let one spoil the others
            return torch.cat([self(one, own) for one, *own in zip(*(all.split(1) for all in (x, *terms)), strict=True)])
        is_taught = any(tensor.requires_grad for tensor in (x, *terms))
        (qkv, proj, lin1, lin2), run = (self.taught, EAGER) if is_taught else (self.served, self.kernels)
        norm1, norm2 = self.stock.norm1, self.stock.norm2
        mixed = self.attention(qkv.read(x, norm1, run), run)
        x = proj.add(run(adapted, x, norm1.weight, norm1.bias, *terms) if terms else x, mixed, run)
        return lin2.add(x, lin1.read(x, norm2, run, gelu=True), run)


def adapted(x: Tensor, weight: Tensor, bias: Tensor, *terms: Tensor) -> Tensor:
    return x + branch(normalised(x, weight, bias, x), *terms)
