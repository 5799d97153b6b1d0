"""The mask decoder's two-way transformer, with its projections moved from the 4,096 cells to the few tokens.

A head's score is (W_k cell)·query, which equals cell·(W_kᵀ query), and its values and output regroup likewise. So
each attention is two plain matrix products over the cells, and they are never projected or split into heads.
"""

import torch
from segment_anything.modeling.transformer import Attention, TwoWayTransformer
from torch import Tensor

from evermask_worker.sam.product import product

MOST_TOKENS = 16
"""The regrouped products grow with the tokens. Past ten points or so, stock SAM's order is the cheaper."""


def two_way(stock: TwoWayTransformer, cells: Tensor, places: Tensor, prompt: Tensor) -> tuple[Tensor, Tensor]:
    """The new tokens and cells, from (batch, cells, width) with their `places`, and (batch, tokens, width).

    `prompt` is both the first tokens and their position encoding.
    """
    if prompt.shape[1] > MOST_TOKENS:
        tokens, cells = stock(cells.mT[..., None], places.mT[..., None], prompt)
        return tokens, cells
    tokens = prompt
    for layer in stock.layers:
        if layer.skip_first_layer_pe:
            tokens = layer.norm1(layer.self_attn(tokens, tokens, tokens))
        else:
            tokens = layer.norm1(tokens + layer.self_attn(tokens + prompt, tokens + prompt, tokens))
        placed = cells + places
        tokens = layer.norm2(tokens + _read_cells(layer.cross_attn_token_to_image, tokens + prompt, placed, cells))
        tokens = layer.norm3(tokens + layer.mlp(tokens))
        cells = layer.norm4(_add_tokens(layer.cross_attn_image_to_token, cells, placed, tokens + prompt, tokens))
    seen = _read_cells(stock.final_attn_token_to_image, tokens + prompt, cells + places, cells)
    return stock.norm_final_attn(tokens + seen), cells


def _read_cells(attention: Attention, queries: Tensor, placed: Tensor, cells: Tensor) -> Tensor:
    """Tokens attend to cells. The keys' bias is left out: it adds the same to every score of a query."""
    heads = attention.num_heads
    q = attention.q_proj(queries).unflatten(-1, (heads, -1))
    probes = torch.einsum("bthd,hdw->bthw", q / q.shape[-1] ** 0.5, attention.k_proj.weight.unflatten(0, (heads, -1)))
    means = product(product(probes.flatten(1, 2), placed).softmax(-1), cells.mT).view_as(probes)
    values = torch.einsum("bthw,hdw->bthd", means, attention.v_proj.weight.unflatten(0, (heads, -1)))
    out: Tensor = attention.out_proj(values.flatten(2) + attention.v_proj.bias)
    return out


def _add_tokens(attention: Attention, cells: Tensor, placed: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """`cells`, plus their attention to the tokens."""
    heads = attention.num_heads
    k, v = (x.unflatten(-1, (heads, -1)) for x in (attention.k_proj(keys), attention.v_proj(values)))
    k = k / k.shape[-1] ** 0.5
    probes = torch.einsum("bthd,hdw->bthw", k, attention.q_proj.weight.unflatten(0, (heads, -1)))
    offsets = (k * attention.q_proj.bias.view(heads, -1)).sum(-1)
    scores = product(probes.flatten(1, 2), placed).add_(offsets.flatten(1)[..., None])
    weights = scores.unflatten(1, (-1, heads)).softmax(1).flatten(1, 2)
    # Each head's weights sum to 1, so each can carry its share of the output's bias.
    outputs = torch.einsum("bthd,whd->bthw", v, attention.out_proj.weight.unflatten(1, (heads, -1)))
    return product(weights.mT, (outputs + attention.out_proj.bias / heads).flatten(1, 2).mT).add_(cells)
