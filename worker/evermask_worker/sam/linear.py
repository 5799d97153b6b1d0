"""The encoder's linear layers. Each either reads the residual stream through a norm, or adds to it."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from evermask_worker.sam.kernels import Kernels
from evermask_worker.sam.product import product

GROUP = 64
"""Channels that are mixed before they are rounded."""


class Linear:
    """In the precision of its stock layer. Gradients pass through it."""

    def __init__(self, stock: nn.Linear) -> None:
        self.stock = stock

    def read(self, x: Tensor, norm: nn.LayerNorm, run: Kernels, *, gelu: bool = False) -> Tensor:
        out = self._product(run(normalised, x, norm.weight, norm.bias, self.stock.bias))
        return F.gelu(out) if gelu else out

    def add(self, x: Tensor, h: Tensor, run: Kernels) -> Tensor:
        return x + self._product(h)

    def _product(self, h: Tensor) -> Tensor:
        return product(h, self.stock.weight, self.stock.bias)


class Float8(Linear):
    """For CUDA. The format has its own exponent, so one scale for each matrix is enough."""

    def __init__(self, stock: nn.Linear) -> None:
        super().__init__(stock)
        self.weight, self.scale = _as_float8(stock.weight)

    def _product(self, h: Tensor) -> Tensor:
        rows, scale = _as_float8(h.flatten(0, -2))
        out = torch._scaled_mm(rows, self.weight.T, scale, self.scale, self.stock.bias, out_dtype=h.dtype)
        return out.view(*h.shape[:-1], -1)


class Int8(Linear):
    """For one picture, on a processor with VNNI. It needs no sample pictures, so it favours no domain.

    A few of SAM's channels are far larger than the rest. A Hadamard matrix spreads them over their group, in the
    inputs and the weights alike, which leaves the product as it is and halves its error. GELU's output is not mixed:
    it gains little, and is four times as large.
    """

    def __init__(self, stock: nn.Linear, dtype: torch.dtype) -> None:
        super().__init__(stock)
        weight, self.bias, self.mixer = stock.weight.data, stock.bias.data.clone(), []
        if stock.in_features <= stock.out_features:
            mixer = _hadamard(math.gcd(GROUP, stock.in_features))
            weight, self.mixer = _mix(weight, mixer) / len(mixer), [mixer.to(dtype)]
        self.scale = weight.abs().amax(1).clamp(min=1e-12) / 127
        rounded = (weight / self.scale[:, None]).round()
        self.packed = torch.ops.onednn.qlinear_prepack(rounded.to(torch.int8), None)
        self.sums = rounded.sum(1) * self.scale
        if stock.in_features >= stock.out_features:  # one that adds to the stream
            kept = rounded * self.scale[:, None]
            self.lost = (stock.weight.data - (_mix(kept, mixer) if self.mixer else kept)).to(dtype)
        self._zeros = torch.zeros(1, dtype=torch.long)

    def read(self, x: Tensor, norm: nn.LayerNorm, run: Kernels, *, gelu: bool = False) -> Tensor:
        """After the norm, tokens are alike enough to share a scale. oneDNN can then add the bias and apply GELU."""
        rounded, step = run(rounded_together, x, norm.weight, norm.bias, *self.mixer)
        return self._multiply(rounded, step.item(), 128, self.bias, gelu)

    def add(self, x: Tensor, h: Tensor, run: Kernels) -> Tensor:
        """What rounding took from the weights would shift all tokens alike, so it is put back for their mean."""
        rounded, step, least = run(rounded_apart, h, *self.mixer)
        bias = self.bias + self.lost @ h[0, ::4, ::4].mean((0, 1))
        return run(scaled_back, x, self._multiply(rounded, 1.0, 0, None, False), step, least, self.sums, bias)

    def _multiply(self, rounded: Tensor, step: float, zero: int, bias: Tensor | None, gelu: bool) -> Tensor:
        """The bytes are unsigned: with signed ones oneDNN falls back to a loop that is a thousand times slower."""
        after: tuple[str, list[float], str] = ("gelu", [], "none") if gelu else ("none", [], "")
        out: Tensor = torch.ops.onednn.qlinear_pointwise(
            rounded, step, zero, self.packed, self.scale, self._zeros, bias, 1.0, 0, self.stock.weight.dtype, *after
        )
        return out


def normalised(x: Tensor, weight: Tensor, bias: Tensor, like: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape[-1:], weight, bias, eps=1e-6).to(like.dtype)


def rounded_together(x: Tensor, weight: Tensor, bias: Tensor, mixer: Tensor) -> tuple[Tensor, Tensor]:
    h = _mix(normalised(x, weight, bias, mixer), mixer)
    step = h.abs().amax(-1).amax().float().clamp(min=1e-12) / 127
    return (h.float() * (1 / step)).add_(128.5).to(torch.uint8), step


def rounded_apart(h: Tensor, mixer: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """Each token over its own range: the bytes, their step, and the least value, which 0 stands for."""
    h = h if mixer is None else _mix(h, mixer)
    least, most = h.amin(-1, keepdim=True).float(), h.amax(-1, keepdim=True).float()
    step = (most - least).clamp(min=1e-12) / 255
    return (h - least).mul_(1 / step).add_(0.5).to(torch.uint8), step, least


def scaled_back(x: Tensor, out: Tensor, step: Tensor, least: Tensor, sums: Tensor, bias: Tensor) -> Tensor:
    return torch.addcmul(x, out, step).addcmul_(least, sums).add_(bias)


def _hadamard(size: int) -> Tensor:
    return torch.kron(torch.tensor([[1.0, 1], [1, -1]]), _hadamard(size // 2)) if size > 1 else torch.ones(1, 1)


def _mix(x: Tensor, mixer: Tensor) -> Tensor:
    return (x.reshape(-1, len(mixer)) @ mixer).view(x.shape)


def _as_float8(x: Tensor) -> tuple[Tensor, Tensor]:
    scale = x.abs().amax().float().clamp(min=1e-12) / 448
    return (x.float() / scale).clamp(-448, 448).to(torch.float8_e4m3fn), scale
