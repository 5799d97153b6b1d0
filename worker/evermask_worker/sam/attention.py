"""SAM's encoder attention, without ever holding its 4096² scores or position bias.

The bias for a query q and a key at (row, column) is q·R_h[row] + q·R_w[column]: two short vectors a query, here
called `rows` and `columns`. There is one kernel for each kind of hardware, and each has its own use for them.
"""

import torch
import torch.nn.functional as F
from segment_anything.modeling.image_encoder import Block
from torch import Tensor

from evermask_worker.device import Device
from evermask_worker.frames import GRID
from evermask_worker.sam.tiled import TiledAttention


class Attention:
    """One block's attention, over windows or over the whole grid."""

    def __init__(self, block: Block, device: Device) -> None:
        self.stock = block.attn.to(device.place, device.dtype)
        self.flash = device.flash_attention
        self.side = side = block.window_size or GRID
        steps = torch.arange(side, device=device.place)
        offsets = steps[:, None] - steps + side - 1
        self.by_row, self.by_column = self.stock.rel_pos_h[offsets], self.stock.rel_pos_w[offsets]
        one_hot = torch.eye(side, device=device.place, dtype=device.dtype)
        self.key_places = torch.cat([one_hot.repeat_interleave(side, 0), one_hot.repeat(side, 1)], -1)

    def __call__(self, h: Tensor) -> Tensor:
        """(batch, GRID, GRID, width) to the same."""
        batch, side, heads = len(h), self.side, self.stock.num_heads
        across = -(-GRID // side)
        qkv = self._pad(self.stock.qkv(h), across * side)
        qkv = qkv.view(batch, across, side, across, side, 3, heads, -1).permute(5, 0, 1, 3, 6, 2, 4, 7)
        q, k, v = qkv.contiguous().view(3, -1, side, side, qkv.shape[-1])
        rows = torch.einsum("nrcd,rkd->nrck", q, self.by_row)
        columns = torch.einsum("nrcd,ckd->nrck", q, self.by_column)
        kernel = self._flash if self.flash else self._tiled
        mixed = kernel(*(part.flatten(1, 2) for part in (q, k, v, torch.cat([rows, columns], -1))))
        mixed = mixed.reshape(batch, across, across, heads, side, side, -1).permute(0, 1, 4, 2, 5, 3, 6)
        mixed = mixed.reshape(batch, across * side, across * side, -1)[:, :GRID, :GRID]
        out: Tensor = self.stock.proj(mixed.contiguous())
        return out

    def _pad(self, qkv: Tensor, size: int) -> Tensor:
        """SAM pads with zeros and then projects, which gives the bias. Padding afterwards skips that work."""
        if size == GRID:
            return qkv
        padded = qkv.new_empty(len(qkv), size, size, qkv.shape[-1])
        padded[:, GRID:] = padded[:, :GRID, GRID:] = self.stock.qkv.bias
        padded[:, :GRID, :GRID] = qkv  # last, because autograd copies the whole tensor for each later write
        return padded

    def _flash(self, q: Tensor, k: Tensor, v: Tensor, bias: Tensor) -> Tensor:
        """torch's fused kernel. With the key's one-hot row and column appended, the bias is part of q·k."""
        q = torch.cat([q * self.stock.scale, bias], -1)
        k = torch.cat([k, self.key_places.expand(len(k), -1, -1)], -1)
        width = -(-q.shape[-1] // 8) * 8  # the kernel wants one width for all three, in multiples of 8
        wide_q, wide_k, wide_v = (F.pad(part, (0, width - part.shape[-1]))[None] for part in (q, k, v))
        return F.scaled_dot_product_attention(wide_q, wide_k, wide_v, scale=1)[0, ..., : v.shape[-1]]

    def _tiled(self, q: Tensor, k: Tensor, v: Tensor, bias: Tensor) -> Tensor:
        out: Tensor = TiledAttention.apply(q, k, v, bias, self.key_places, self.stock.scale)
        return out
