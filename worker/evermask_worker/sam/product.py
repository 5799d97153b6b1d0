"""A linear layer's product, by the faster of torch's libraries."""

import platform

import torch
import torch.nn.functional as F
from torch import Tensor

HAS_ONEDNN = torch.backends.mkldnn.is_available() and platform.machine() in ("x86_64", "AMD64")


def product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`x @ weight.mT + bias`. A weight may have one matrix for each item of the batch, and then no bias.

    torch gives float32 to MKL, which on AMD's processors has under half of oneDNN's speed.
    """
    is_plain = not (x.requires_grad or weight.requires_grad or torch.compiler.is_compiling())
    if HAS_ONEDNN and x.is_cpu and x.dtype == torch.float32 and is_plain and weight.shape[:-2] in ((), (1,)):
        out: Tensor = torch.ops.mkldnn._linear_pointwise(x, weight.view(weight.shape[-2:]), bias, "none", [], "")
        return out
    return F.linear(x, weight, bias) if weight.ndim == 2 else x @ weight.mT
