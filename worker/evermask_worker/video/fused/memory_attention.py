"""SAM 2.1's memory attention. Memories are mixed at their own 64 channels, and widened to values afterwards."""

from typing import Any

import torch
from torch import Tensor

from evermask_worker.device import Device
from evermask_worker.scheduler import Steps

ROWS = 200
"""Queries at a time on a CPU, so that their scores stay in its cache."""


class MemoryAttention:
    def __init__(self, stock: Any, grid: int, device: Device) -> None:
        self.stock, self.device = stock, device
        self.rows = ROWS if device.place.type == "cpu" else grid**2
        shape = torch.Size((1, 1, grid, grid))
        self.places, self.memory_places = (
            encoding(shape, device.place, torch.float32)[0].flatten(1).T
            for encoding in (stock.vision_encoder.neck.position_encoding, stock.memory_encoder.position_encoding)
        )
        attention = stock.memory_attention
        cos, sin = attention.rotary_emb(self.places, attention.position_ids)
        self.turns = torch.complex(cos[0, :, ::2], sin[0, :, ::2])
        device.narrow(attention.layers)

    def __call__(self, cells: Tensor, memories: Tensor, pointers: Tensor) -> Steps[Tensor]:
        """`cells` is (1, width, grid, grid)."""
        stock, width = self.stock, self.memory_places.shape[1]
        times = stock.memory_temporal_positional_encoding[[-1, *range(len(memories) - 1)], 0]
        spatial, parts = memories.float(), pointers.unflatten(1, (-1, width))
        values = torch.cat([spatial.flatten(0, 1), parts.flatten(0, 1)])
        spatial, parts = (
            spatial + self.memory_places + times,
            parts + self._times([len(pointers), *range(1, len(pointers))])[:, None],
        )
        x = cells[0].flatten(1).T + 0.1 * self.places
        for layer in stock.memory_attention.layers:
            with self.device.autocast():
                own, h = layer.self_attn, layer.layer_norm1(x)
                x = x + own.o_proj(self._mix(own.q_proj(h), self._turned(own.k_proj(h)), own.v_proj(h)))
                cross, h = layer.cross_attn_image, layer.layer_norm2(x)
                keys = torch.cat([self._turned(cross.k_proj(spatial)).flatten(0, 1), cross.k_proj(parts).flatten(0, 1)])
                x = x + cross.o_proj(cross.v_proj(self._mix(cross.q_proj(h), keys, values)))
                x = x + layer.linear2(layer.linear1(layer.layer_norm3(x)).relu_())
            yield
        out: Tensor = stock.memory_attention.layer_norm(x).T.view(cells.shape)
        return out

    def _mix(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        queries, values = self._turned(queries * queries.shape[1] ** -0.5), values.to(keys.dtype)
        return torch.cat([(some @ keys.T).softmax(-1) @ values for some in queries.split(self.rows)])

    def _turned(self, x: Tensor) -> Tensor:
        """Rotary positions, for (…, cells, width)."""
        pairs = torch.view_as_complex(x.float().unflatten(-1, (-1, 2)))
        return torch.view_as_real(pairs * self.turns).flatten(-2).to(x.dtype)

    def _times(self, ages: list[int]) -> Tensor:
        layer, most = (
            self.stock.temporal_positional_encoding_projection_layer,
            self.stock.config.max_object_pointers_in_encoder,
        )
        half = layer.in_features // 2
        periods = 10_000 ** (torch.arange(half, device=self.device.place) // 2 * 2 / half)
        angles = periods.new_tensor(ages)[:, None] / (most - 1) / periods
        times: Tensor = layer(torch.cat([angles.sin(), angles.cos()], 1))
        return times
