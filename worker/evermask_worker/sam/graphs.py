"""The trunk and the tail as two whole graphs, for runtimes that cannot pause between blocks."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from evermask_registry.backbone import TAIL_BLOCKS
from evermask_worker.frames import GRID, SIDE
from evermask_worker.modules.aug_module import idle_terms
from evermask_worker.sam.encoder import Encoder
from evermask_worker.scheduler import Steps, finish

Graph = Callable[..., Sequence[Tensor]]
"""From tensors to tensors, whose first dimension is the batch."""
Build = Callable[[str, Graph, list[Tensor]], Graph]
"""Makes a named function into a runtime's graph, given inputs for a batch of one."""


class Graphs:
    """A module's tensors are inputs of the tail, so a swap needs no new graph."""

    def __init__(self, encoder: Encoder, build: Build) -> None:
        width, place = encoder.places.shape[-1], encoder.device.place
        self._idle = [terms.to(place) for terms in idle_terms(width, len(TAIL_BLOCKS))]
        pixels = torch.zeros(1, SIDE, SIDE, 3, dtype=torch.uint8, device=place)
        features = torch.zeros(1, GRID, GRID, width, dtype=encoder.device.dtype, device=place)
        self._trunk = build("trunk", lambda pixels: finish(encoder.trunk(pixels)), [pixels])
        self._tail = build("tail", lambda *inputs: [finish(encoder.tail(*inputs))], [features, *self._idle])

    def trunk(self, pixels: Tensor) -> Steps[tuple[Tensor, Tensor]]:
        yield from ()
        outputs, means = self._trunk(pixels)
        return outputs, means

    def tail(self, x: Tensor, *terms: Tensor) -> Steps[Tensor]:
        yield from ()
        return self._tail(x, *terms or (idle.expand(len(x), *idle.shape[1:]) for idle in self._idle))[0]
