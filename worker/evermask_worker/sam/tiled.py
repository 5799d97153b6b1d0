"""Attention for processors without AMX: bias, scores, softmax and values, fused a tile at a time.

There, torch's own kernel gains nothing from bfloat16. Tensors are (heads, tokens, channels).
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from evermask_worker.frames import GRID
from evermask_worker.sam.kernels import Kernels

TILE = 2**21
"""Scores computed at a time: few enough to stay in the processor's cache."""
DRAWS = 512
"""Of a global block's 4,096 queries, how many a head's backward pass visits.

Most of a mask's gradient comes from the few tokens at its edge, so the estimate is close, at an eighth of the cost.
"""


def attend(q: Tensor, k: Tensor, v: Tensor, bias: Tensor, key_places: Tensor, run: Kernels) -> Tensor:
    """A score's position bias is the query's `bias` times the key's one-hot row and column, `key_places`."""
    if torch.compiler.is_exporting():  # few and large tiles, for a graph of a sensible size
        heads = zip(*(x.split(max(1, GRID**4 // q.shape[1] ** 2)) for x in (q, k.mT, v, bias)), strict=True)
        return torch.cat([_eager_weights(q, keys, bias, key_places) @ v for q, keys, v, bias in heads])
    tiles = ((q[tile], keys, v[tile[0]], bias[tile], key_places) for tile, keys in _tiles(q, k))
    first = next(tiles)
    if not run.has(fused_tile, *first):
        out: Tensor = TiledAttention.apply(q, k, v, bias, key_places)
        return out
    return torch.cat([run(fused_tile, *tile).flatten(0, 1) for tile in (first, *tiles)]).view(v.shape)


def fused_tile(q: Tensor, keys: Tensor, v: Tensor, bias: Tensor, places: Tensor) -> Tensor:
    """Only worth running compiled, when the steps between its two products become one loop over each row."""
    if keys.shape[-1] == GRID**2:
        rows, columns = bias.float().chunk(2, -1)
        scores = (q @ keys).float().unflatten(-1, (GRID, GRID)) * q.shape[-1] ** -0.5
        scores = scores + rows[..., None] + columns[..., None, :]
    else:
        scores = torch.baddbmm(bias @ places.T, q, keys, alpha=q.shape[-1] ** -0.5).float()[..., None, :]
    scores = scores - scores.amax((-2, -1), keepdim=True)
    weights = scores.exp() if q.dtype == torch.float32 else _rough_exp(scores)
    return (weights.to(v.dtype).flatten(-2) @ v / weights.sum((-2, -1))[..., None]).to(v.dtype)


def _rough_exp(x: Tensor) -> Tensor:
    """exp(x/32) to second order, squared five times. For x ≤ 0 it errs by under 0.0003, less than 16 bits do."""
    x = (x * (1 / 32) + 1).relu()
    x = x * x * 0.5 + 0.5
    for _ in range(5):
        x = x * x
    return x


class TiledAttention(torch.autograd.Function):
    """The backward pass computes each tile's weights again. Kept, a global block's would take 400 MB."""

    @staticmethod
    def forward(ctx: Any, q: Tensor, k: Tensor, v: Tensor, bias: Tensor, key_places: Tensor) -> Tensor:
        out = torch.empty_like(v)
        for heads, queries, weights in _weights(q, k, bias, key_places):
            out[heads, queries] = weights @ v[heads]
        ctx.save_for_backward(q, k, v, bias, key_places, out)
        return out

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        q, k, v, bias, key_places, out = ctx.saved_tensors
        d_out = gradients[0].contiguous()
        if q.shape[1] <= DRAWS:
            return *_gradients(q, k, v, bias, key_places, out, d_out), None
        drawn, weights = _draw(d_out.norm(dim=-1, dtype=torch.float32))
        some_q, some_bias, out, d_out = (x.flatten(0, 1)[drawn] for x in (q, bias, out, d_out))
        d_out = (d_out * weights[..., None]).to(q.dtype)
        d_q, d_k, d_v, d_bias = _gradients(some_q, k, v, some_bias, key_places, out, d_out)
        return _put_back(d_q, drawn, q), d_k, d_v, _put_back(d_bias, drawn, bias), None


def _draw(sizes: Tensor) -> tuple[Tensor, Tensor]:
    """DRAWS queries a head, in proportion to their gradients' sizes, and the weights that keep the sum unbiased.

    The draws are evenly spaced along the running sum, so they need no seed. They count through all heads' queries.
    """
    heads, tokens = sizes.shape
    shares = torch.nn.functional.normalize(sizes + 1e-30, p=1, dim=-1, eps=0)
    marks = (torch.arange(DRAWS, device=sizes.device).repeat(heads, 1) + 0.5) / DRAWS
    drawn = torch.searchsorted(shares.cumsum(-1), marks).clamp(max=tokens - 1)  # NaN sorts past the end
    drawn += tokens * torch.arange(heads, device=sizes.device)[:, None]
    return drawn, 1 / (DRAWS * shares.flatten()[drawn])


def _put_back(rows: Tensor, drawn: Tensor, like: Tensor) -> Tensor:
    return like.new_zeros(like.shape).flatten(0, 1).index_add_(0, drawn.flatten(), rows.flatten(0, 1)).view(like.shape)


def _gradients(
    q: Tensor, k: Tensor, v: Tensor, bias: Tensor, places: Tensor, out: Tensor, d_out: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """For q, k, v and the bias."""
    means, values, scale = (d_out * out).sum(-1, keepdim=True), v.mT.contiguous(), q.shape[-1] ** -0.5
    d_q, d_bias = q.new_empty(q.shape), bias.new_empty(bias.shape)
    d_k, d_v = values.new_zeros(2, *values.shape)  # transposed, so that each product reads its large matrix as it lies
    for heads, queries, weights in _weights(q, k, bias, places):
        tile = heads, queries
        d_v[heads].baddbmm_(d_out[tile].mT.contiguous(), weights)
        d_scores = (d_out[tile] @ values[heads]).sub_(means[tile]).mul_(weights)
        d_k[heads].baddbmm_(q[tile].mT.contiguous(), d_scores, alpha=scale)
        d_q[tile] = d_scores @ k[heads] * scale
        d_bias[tile] = d_scores @ places
    return d_q, d_k.mT, d_v.mT, d_bias


def _weights(q: Tensor, k: Tensor, bias: Tensor, places: Tensor) -> Iterator[tuple[slice, slice, Tensor]]:
    """The attention weights of some heads and queries, until all are covered."""
    for tile, keys in _tiles(q, k):
        yield *tile, _eager_weights(q[tile], keys, bias[tile], places)


def _eager_weights(q: Tensor, keys: Tensor, bias: Tensor, places: Tensor) -> Tensor:
    if keys.shape[-1] == GRID**2:
        rows, columns = bias.chunk(2, -1)
        scores = (rows.unsqueeze(-1) + columns.unsqueeze(-2)).flatten(-2)
    else:  # a window's rows are too short for a vector add
        scores = bias @ places.T
    return scores.baddbmm_(q, keys, alpha=q.shape[-1] ** -0.5).softmax(-1)


def _tiles(q: Tensor, k: Tensor) -> Iterator[tuple[tuple[slice, slice], Tensor]]:
    """Some heads and queries, with those heads' keys transposed. SAM's 25 windows divide into tiles of one size."""
    count, tokens, _ = k.shape
    heads_a_tile, queries_a_tile = max(1, TILE // tokens**2 // 25 * 25), TILE // tokens
    for head in range(0, count, heads_a_tile):
        heads = slice(head, head + heads_a_tile)
        keys = k[heads].mT.contiguous()
        for start in range(0, q.shape[1], queries_a_tile):
            yield (heads, slice(start, start + queries_a_tile)), keys
