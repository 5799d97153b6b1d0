"""The resident SAM, as the three batched stages of a request. It is never changed: a module is an argument."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from segment_anything.modeling import Sam
from torch import Tensor

from evermask_worker.device import Device
from evermask_worker.frames import GRID, SIDE, SamPrompt
from evermask_worker.modules.aug_module import Adapter, AugModule
from evermask_worker.sam.checkpoint import identify
from evermask_worker.sam.decoder import Decoder
from evermask_worker.sam.encoder import Encoder
from evermask_worker.sam.kernels import EAGER, Kernels
from evermask_worker.scheduler import Steps, finish


@dataclass(frozen=True)
class Trunk:
    """What every module needs of a picture."""

    output: Tensor
    embedding: NDArray[np.float32]
    """(width,): what the picture is routed by."""


@dataclass(frozen=True)
class Query:
    """The input of the tail or the decoder: the stage before's output, and what adapts it."""

    features: Tensor
    module: AugModule | None = None
    prompt: SamPrompt | None = None

    def adapter(self) -> Adapter | None:
        return self.module.adapter(self.prompt) if self.module else None


@dataclass(frozen=True)
class Candidates:
    """SAM's single mask, followed by its three alternatives."""

    logits: NDArray[np.float32]
    """(4, LOGITS, LOGITS)."""
    scores: NDArray[np.float32]


class Runtime(Protocol):
    """What runs the encoder's blocks for requests: `Encoder` itself, or graphs that were made from it."""

    def trunk(self, pixels: Tensor) -> Steps[tuple[Tensor, Tensor]]: ...

    def tail(self, x: Tensor, *terms: Tensor) -> Steps[Tensor]: ...


class Model:
    """Results own their memory, so that a cached one does not keep its whole batch alive."""

    def __init__(self, sam: Sam, device: Device, kernels: Kernels = EAGER) -> None:
        """Takes over `sam`, which must be in float32 on the CPU."""
        self.backbone = identify(sam)
        self.device = device
        self.encoder = Encoder(sam, device, kernels)
        self.runtime: Runtime = self.encoder
        self.copies: torch.cuda.Stream | None = None
        """With this, requests' pictures are sent to the device ahead of their turn."""
        self.decoder = Decoder(sam, device)

    def upload(self, pixels: NDArray[np.uint8]) -> Tensor:
        """From any thread, while the device computes."""
        with torch.cuda.stream(self.copies):
            there = torch.from_numpy(pixels).to(self.device.place)
        there.record_stream(torch.cuda.default_stream())
        return there

    def trunk(self, pictures: Sequence[NDArray[np.uint8] | Tensor]) -> Steps[list[Trunk]]:
        batch = torch.stack([torch.as_tensor(pixels, device=self.device.place) for pixels in pictures])
        outputs, means = yield from self.runtime.trunk(batch)
        return [Trunk(output.clone(), mean) for output, mean in zip(outputs, means.cpu().numpy(), strict=True)]

    def tail(self, queries: list[Query]) -> Steps[list[Tensor]]:
        """For plain SAM, the image embedding. For a module, the input of the neck, which needs the prompt."""
        batch = torch.stack([query.features for query in queries])
        outputs = yield from self.runtime.tail(batch, *self.encoder.terms([query.adapter() for query in queries]))
        return [
            output.clone() if query.module else self.encoder.neck(output, None)
            for query, output in zip(queries, outputs, strict=True)
        ]

    def decode(self, queries: list[Query]) -> Steps[list[Candidates]]:
        """The prompts must agree in `token_count`."""
        yield from ()
        embeddings = [self.encoder.neck(q.features, q.adapter()) if q.module else q.features for q in queries]
        logits, scores = self.decoder(embeddings, [query.prompt for query in queries if query.prompt])
        return list(map(Candidates, logits.cpu().numpy(), scores.cpu().numpy()))

    def predict(self, pixels: NDArray[np.uint8], prompt: SamPrompt, module: AugModule | None = None) -> Candidates:
        """All three stages on this thread, with nothing cached."""
        [trunk] = finish(self.trunk([pixels]))
        [features] = finish(self.tail([Query(trunk.output, module, prompt)]))
        return finish(self.decode([Query(features, module, prompt)]))[0]

    def warm_up(self) -> None:
        """On a CPU, three blocks meet every kind of layer, and a whole picture would only delay the first request."""
        pixels, prompt = np.zeros((SIDE, SIDE, 3), np.uint8), SamPrompt.from_pixels((1, 1), [(0, 0)])
        if self.device.place.type == "cpu":
            list(islice(self.trunk([pixels]), 3))
            finish(self.decode([Query(torch.zeros(GRID, GRID, self.backbone.neck_width), None, prompt)]))
        else:
            self.predict(pixels, prompt)
