"""SAM's encoder attention, without ever holding its 4096² scores or position bias.

The bias for a query q and a key at (row, column) is q·R_h[row] + q·R_w[column]: two short vectors a query, which
together are called `bias`. There is one kernel for each kind of hardware, and each has its own use for them.
"""

import torch
import torch.nn.functional as F
from segment_anything.modeling.image_encoder import Block
from torch import Tensor

from evermask_worker.device import Device
from evermask_worker.frames import GRID
from evermask_worker.sam import tiled
from evermask_worker.sam.kernels import Kernels


class Attention:
    """One block's attention, over windows or over the whole grid, between its two projections."""

    def __init__(self, block: Block, device: Device) -> None:
        stock, side = block.attn, block.window_size or GRID
        self.flash, self.padding = device.flash_attention, stock.qkv.bias.to(device.dtype)
        steps = torch.arange(side, device=device.place)
        offsets = steps[:, None] - steps + side - 1
        self.tables = [table[offsets].to(device.dtype) for table in (stock.rel_pos_h, stock.rel_pos_w)]
        one_hot = torch.eye(side, device=device.place, dtype=device.dtype)
        self.key_places = torch.cat([one_hot.repeat_interleave(side, 0), one_hot.repeat(side, 1)], -1)

    def __call__(self, qkv: Tensor, run: Kernels) -> Tensor:
        """(batch, GRID, GRID, 3 × width) to (batch, GRID, GRID, width)."""
        parts = *run(into_heads, qkv, self.padding, *self.tables), self.key_places
        return run(from_heads, _flash(*parts) if self.flash else tiled.attend(*parts, run), qkv)


def into_heads(
    qkv: Tensor, padding: Tensor, by_row: Tensor, by_column: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """q, k, v and the bias, each (batch × windows × heads, a window's tokens, channels)."""
    side, _, channels = by_row.shape
    across = -(-GRID // side)
    parts = _pad(qkv, across * side, padding).view(len(qkv), across, side, across, side, 3, -1, channels)
    q, k, v = (x.contiguous().view(-1, side, side, channels) for x in parts.permute(5, 0, 1, 3, 6, 2, 4, 7))
    bias = torch.cat([torch.einsum("nrcd,rkd->nrck", q, by_row), torch.einsum("nrcd,ckd->nrck", q, by_column)], -1)
    if side == GRID:  # softmax ignores what all keys share, and in the last block that would swamp 16-bit scores
        k = k - k[:, ::4, ::4].mean((1, 2), keepdim=True).detach()
    return q.flatten(1, 2), k.flatten(1, 2), v.flatten(1, 2), bias.flatten(1, 2)


def from_heads(mixed: Tensor, like: Tensor) -> Tensor:
    batch, side = len(like), round(mixed.shape[1] ** 0.5)
    across = -(-GRID // side)
    mixed = mixed.reshape(batch, across, across, -1, side, side, mixed.shape[-1]).permute(0, 1, 4, 2, 5, 3, 6)
    return mixed.reshape(batch, across * side, across * side, -1)[:, :GRID, :GRID].contiguous()


def _pad(qkv: Tensor, size: int, padding: Tensor) -> Tensor:
    """SAM pads with zeros and then projects, which gives the layer's bias. Padding afterwards skips that work."""
    if size == GRID:
        return qkv
    right = torch.cat([qkv, padding.expand(len(qkv), GRID, size - GRID, -1)], 2)
    return torch.cat([right, padding.expand(len(qkv), size - GRID, size, -1)], 1)


def _flash(q: Tensor, k: Tensor, v: Tensor, bias: Tensor, key_places: Tensor) -> Tensor:
    """torch's fused kernel. With the key's one-hot row and column appended, the bias is part of q·k."""
    q = torch.cat([q * q.shape[-1] ** -0.5, bias], -1)
    k = torch.cat([k, key_places.expand(len(k), -1, -1)], -1)
    width = -(-q.shape[-1] // 8) * 8  # the kernel wants one width for all three, in multiples of 8
    wide_q, wide_k, wide_v = (F.pad(part, (0, width - part.shape[-1]))[None] for part in (q, k, v))
    return F.scaled_dot_product_attention(wide_q, wide_k, wide_v, scale=1)[0, ..., : v.shape[-1]]
