"""Learning `A` as if its input were centred and whitened. The module stays in plain form throughout.

A few directions of that input are hundreds of times larger than the rest, and an even step along them upsets SAM.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from evermask_registry.backbone import TAIL_BLOCKS
from evermask_worker.sam.encoder import Encoder
from evermask_worker.scheduler import Steps

Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class Whitening:
    mean: Tensor
    matrix: Tensor

    @classmethod
    def measure(cls, encoder: Encoder, trunks: list[Tensor]) -> Steps[Self]:
        """From plain SAM's tail on a few pictures. Directions weaker than the average are not blown up."""
        seen = []
        for trunk in trunks:
            x = trunk.float()[None]
            for index in TAIL_BLOCKS:
                seen.append(encoder.stock.blocks[index].norm1(x.flatten(0, 2)[::5]))
                x = x if index == TAIL_BLOCKS[-1] else encoder.block(index, x)
                yield
        inputs = torch.cat(seen)
        variances, axes = torch.linalg.eigh(torch.cov(inputs.T))
        gains = 1 / (variances + variances.mean())
        return cls(inputs.mean(0), axes * (gains / (gains * variances).mean()).sqrt() @ axes.T)

    def gradients(self, plain: Tensors) -> Tensors:
        """With respect to the whitened layer."""
        return plain | {w: (plain[w] - plain[b].outer(self.mean)) @ self.matrix for w, b in _layers(plain)}

    def plain(self, whitened: Tensors) -> Tensors:
        """The weights, or the changes to them, that do the same to the true input."""
        plain = dict(whitened)
        for weight, bias in _layers(whitened):
            plain[weight] = whitened[weight] @ self.matrix
            plain[bias] = whitened[bias] - plain[weight] @ self.mean
        return plain


def _layers(tensors: Tensors) -> list[tuple[str, str]]:
    return [(name, name.replace("weight", "bias")) for name in tensors if name[0] == "A" and name.endswith("weight")]
