"""SAM's encoder attention without its (tokens × tokens) position bias.

The bias for a query q and a key at (row, column) is q·R_h[row] + q·R_w[column]. Appending those products to
the query, and the one-hot row and column to the key, makes it part of the ordinary dot product.
"""

import torch
import torch.nn.functional as F
from segment_anything.modeling.image_encoder import Block
from torch import Tensor

from evermask_worker.device import Device
from evermask_worker.frames import GRID

TILE = 2**21
"""Scores computed at a time by `_tiled`: few enough to stay in the processor's cache."""


class Attention:
    """One block's attention, over windows or over the whole grid."""

    def __init__(self, block: Block, device: Device) -> None:
        self.stock = block.attn.to(device.place, device.dtype)
        self.kernel = _fused if device.fused_kernel else _tiled
        self.side = side = block.window_size or GRID
        steps = torch.arange(side, device=device.place)
        offsets = steps[:, None] - steps + side - 1
        # The kernels scale the whole product, but SAM leaves the bias unscaled.
        self.by_row = self.stock.rel_pos_h[offsets] / self.stock.scale
        self.by_column = self.stock.rel_pos_w[offsets] / self.stock.scale
        one_hot = torch.eye(side, device=device.place, dtype=device.dtype)
        self.key_places = torch.cat([one_hot.repeat_interleave(side, 0), one_hot.repeat(side, 1)], -1)

    def __call__(self, h: Tensor) -> Tensor:
        """(batch, GRID, GRID, width) to the same."""
        batch, side, heads = len(h), self.side, self.stock.num_heads
        across = -(-GRID // side)
        qkv = self._pad(self.stock.qkv(h), across * side)
        qkv = qkv.view(batch, across, side, across, side, 3, heads, -1).permute(5, 0, 1, 3, 6, 2, 4, 7)
        q, k, v = qkv.reshape(3, -1, side, side, qkv.shape[-1])
        rows = torch.einsum("nrcd,rkd->nrck", q, self.by_row)
        columns = torch.einsum("nrcd,ckd->nrck", q, self.by_column)
        q = torch.cat([q, rows, columns], -1).flatten(1, 2)
        k = torch.cat([k.flatten(1, 2), self.key_places.expand(len(k), -1, -1)], -1)
        mixed = self.kernel(q, k, v.flatten(1, 2), self.stock.scale)
        mixed = mixed.reshape(batch, across, across, heads, side, side, -1).permute(0, 1, 4, 2, 5, 3, 6)
        mixed = mixed.reshape(batch, across * side, across * side, -1)[:, :GRID, :GRID]
        out: Tensor = self.stock.proj(mixed.contiguous())
        return out

    def _pad(self, qkv: Tensor, size: int) -> Tensor:
        """SAM pads with zeros and then projects, which gives the bias. Padding afterwards skips that work."""
        if size == GRID:
            return qkv
        padded = qkv.new_empty(len(qkv), size, size, qkv.shape[-1])
        padded[:, :GRID, :GRID] = qkv
        padded[:, GRID:] = padded[:, :GRID, GRID:] = self.stock.qkv.bias
        return padded


def _fused(q: Tensor, k: Tensor, v: Tensor, scale: float) -> Tensor:
    """torch's flash kernel, which wants one width for all three, in multiples of 8."""
    width = -(-q.shape[-1] // 8) * 8
    wide_q, wide_k, wide_v = (F.pad(part, (0, width - part.shape[-1]))[None] for part in (q, k, v))
    return F.scaled_dot_product_attention(wide_q, wide_k, wide_v, scale=scale)[0, ..., : v.shape[-1]]


def _tiled(q: Tensor, k: Tensor, v: Tensor, scale: float) -> Tensor:
    """Scores, softmax and values, a tile at a time.

    For processors with bfloat16 but no AMX, where torch's kernel runs no faster than in float32.
    """
    count, tokens, _ = q.shape
    heads, queries = max(1, TILE // tokens**2), TILE // tokens
    q, out = q * scale, torch.empty_like(v)
    for head in range(0, count, heads):
        these = slice(head, head + heads)
        keys = k[these].mT.contiguous()
        for start in range(0, tokens, queries):
            tile = (these, slice(start, start + queries))
            out[tile] = (q[tile] @ keys).softmax(-1) @ v[these]
    return out
