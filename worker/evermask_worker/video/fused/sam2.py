"""SAM 2.1's four parts, on transformers' layers, for a square picture of any size. It holds no state of a video."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from evermask_worker.device import Device, finite
from evermask_worker.scheduler import Steps
from evermask_worker.video.fused.memory_attention import MemoryAttention

STRIDE = 16
"""Pixels a cell. Logits are at a quarter of that."""


@dataclass(frozen=True)
class Encoding:
    cells: Tensor
    """(1, width, side / 16, side / 16)."""
    details: list[Tensor]
    """At four and at two times that resolution."""


@dataclass(frozen=True)
class Proposal:
    logits: Tensor
    """(side / 4, side / 4)."""
    iou: float
    pointer: Tensor
    """The object as one vector."""
    presence: float
    """A logit."""


class Sam2:
    def __init__(self, stock: Any, device: Device) -> None:
        """`stock` is a `Sam2VideoModel`."""
        side: int = stock.image_size
        self.stock, self.side, self.device = stock.to(device.place), side, device
        self.attend = MemoryAttention(stock, side // STRIDE, device)
        backbone, decoder = stock.vision_encoder.backbone, stock.mask_decoder
        tiles = side // 4 // backbone.pos_embed_window.shape[-1]
        places = F.interpolate(backbone.pos_embed, side // 4, mode="bicubic")
        self._places = (places + backbone.pos_embed_window.repeat(1, 1, tiles, tiles)).permute(0, 2, 3, 1).contiguous()
        self._decoder_places = stock.get_image_wide_positional_embeddings()
        coarsest, coarse, fine, finest = stock.vision_encoder.neck.convs
        self._neck = [
            _joined(finest, decoder.conv_s0),
            _joined(fine, decoder.conv_s1),
            _joined(coarse),
            _joined(coarsest),
        ]
        device.narrow(backbone.blocks, stock.memory_encoder.memory_fuser)

    def encode(self, pixels: Tensor) -> Steps[Encoding]:
        """From (1, 3, side, side), standardised."""
        backbone, levels = self.stock.vision_encoder.backbone, list[Tensor]()
        x = backbone.patch_embed(pixels) + self._places
        for index, block in enumerate(backbone.blocks):
            with self.device.autocast():
                x = block(x).float()
            if index in backbone.stage_ends:
                levels.append(F.linear(x, *self._neck[len(levels)]).permute(0, 3, 1, 2))
            yield
        return Encoding(levels[2] + F.interpolate(levels[3], scale_factor=2), levels[:2])

    def recall(self, encoding: Encoding, memories: Tensor, pointers: Tensor) -> Steps[Encoding]:
        """The encoding, told by the memories which object is meant. Both are the prompt's, then the newest first."""
        return Encoding((yield from self.attend(encoding.cells, memories, pointers)), encoding.details)

    def decode(self, encoding: Encoding, box: Tensor | None = None, mask: Tensor | None = None) -> Proposal:
        """The best mask. `box` is (4,) in pixels. `mask` is (side, side), from 0 to 1."""
        stock, nothing = self.stock, encoding.cells.new_zeros(1, 1, 1, 2)
        points = (nothing, -torch.ones_like(nothing[..., 0], dtype=torch.int)) if box is None else (None, None)
        sparse, dense = stock.prompt_encoder(
            *points,
            None if box is None else box.view(1, 1, 4),
            None if mask is None else stock.mask_downsample(mask[None, None]),
        )
        logits, ious, tokens, presence = stock.mask_decoder(
            encoding.cells, self._decoder_places, sparse, dense, box is None, encoding.details
        )
        best = 0, 0, int(ious.argmax())
        return Proposal(
            finite(logits[best]), float(ious[best]), stock.object_pointer_proj(tokens[best]), float(presence)
        )

    def memorise(self, encoding: Encoding, mask: Tensor) -> Tensor:
        """(cells, 64) in float16, from a (side, side) mask from 0 to 1."""
        encoder, config = self.stock.memory_encoder, self.stock.config
        mask = mask[None, None] * config.sigmoid_scale_for_mem_enc + config.sigmoid_bias_for_mem_enc
        x = encoder.feature_projection(encoding.cells) + encoder.mask_downsampler(mask)
        with self.device.autocast():
            x = encoder.memory_fuser(x)
        memory: Tensor = encoder.projection(x.float())[0].flatten(1).T.contiguous().half()
        return memory


def _joined(*layers: Any) -> tuple[Tensor, Tensor]:
    """The weight and bias of 1×1 convolutions, one after another."""
    weight, bias = layers[0].weight.flatten(1), layers[0].bias
    for layer in layers[1:]:
        weight, bias = layer.weight.flatten(1) @ weight, layer.weight.flatten(1) @ bias + layer.bias
    return weight, bias
