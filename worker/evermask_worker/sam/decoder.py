"""SAM's prompt encoder and mask decoder, for a batch in which each prompt may have its own picture."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from segment_anything.modeling import Sam
from torch import Tensor, nn

from evermask_worker.device import Device
from evermask_worker.frames import GRID, LOGITS, SamPrompt
from evermask_worker.sam.encoder import normalise
from evermask_worker.sam.product import product
from evermask_worker.sam.two_way import two_way


class Decoder:
    """Always float32: in bfloat16 this small part moves the logits ten times more than the whole encoder."""

    def __init__(self, sam: Sam, device: Device) -> None:
        self.device = device
        self.prompts = sam.prompt_encoder.to(device.place)
        self.stock = sam.mask_decoder.to(device.place)
        self.places = self.prompts.get_dense_pe().flatten(2).mT.contiguous()
        self.outputs = torch.cat([self.stock.iou_token.weight, self.stock.mask_tokens.weight])
        by_cell = torch.arange(LOGITS**2, device=device.place).view(GRID, GRID, 2, 2, 2, 2)
        self.pixel_order = by_cell.permute(0, 2, 4, 1, 3, 5).flatten()
        """Upscaling leaves each cell's 4×4 logits together. This puts them in rows."""

    def __call__(self, embeddings: Sequence[Tensor], prompts: Sequence[SamPrompt]) -> tuple[Tensor, Tensor]:
        """Logits (batch, 4, LOGITS, LOGITS) and predicted IoUs (batch, 4): SAM's one mask, then its three.

        Each embedding is (GRID, GRID, neck width). The prompts must agree in `token_count`.
        """
        sparse, dense = zip(*map(self._encode, prompts), strict=True)
        cells = torch.stack([embedding + extra for embedding, extra in zip(embeddings, dense, strict=True)])
        tokens, cells = two_way(self.stock.transformer, cells.flatten(1, 2), self.places, torch.stack(sparse))
        heads = self.stock.output_hypernetworks_mlps
        filters = torch.stack([head(tokens[:, 1 + index]) for index, head in enumerate(heads)], 1)
        return self._masks(filters, cells), self.stock.iou_prediction_head(tokens[:, 0])

    def _encode(self, prompt: SamPrompt) -> tuple[Tensor, Tensor]:
        def batch(array: NDArray[np.generic]) -> Tensor:
            return torch.from_numpy(array).to(self.device.place)[None]

        sparse, dense = self.prompts(
            (batch(prompt.points), batch(prompt.labels)),
            None if prompt.box is None else batch(prompt.box),
            None if prompt.mask is None else batch(prompt.mask)[None],
        )
        return torch.cat([self.outputs, sparse[0]]), dense[0].permute(1, 2, 0)

    def _masks(self, filters: Tensor, cells: Tensor) -> Tensor:
        first, norm, _, second, _ = self.stock.output_upscaling
        x = F.gelu(normalise(_upscale(cells, first), norm))
        x = F.gelu(_upscale(x, second))
        logits = product(filters, x.flatten(1, 3)).flatten(0, 1).index_select(1, self.pixel_order)
        return logits.view(len(x), -1, LOGITS, LOGITS)


def token_count(prompt: SamPrompt) -> int:
    """SAM adds two tokens for a box, or one for its absence."""
    return len(prompt.points) + (1 if prompt.box is None else 2)


def _upscale(x: Tensor, layer: nn.ConvTranspose2d) -> Tensor:
    """A 2×2 transposed convolution of stride 2 is a linear layer: (…, channels) to (…, 4, fewer channels)."""
    assert layer.bias is not None
    weight = layer.weight.permute(2, 3, 1, 0).flatten(0, 2)
    return torch.unflatten(product(x, weight, layer.bias.repeat(4)), -1, (4, -1))
