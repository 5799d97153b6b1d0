"""`--runtime cuda-graphs`: the encoder's graphs compiled, and captured for a few batch sizes."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from evermask.errors import InvalidInput
from evermask_worker.sam.graphs import Graph, Graphs
from evermask_worker.sam.model import Model

Replay = Callable[[], Sequence[Tensor]]


def cuda_graphs(model: Model, batch_size: int) -> Graphs:
    if model.device.place.type != "cuda":
        raise InvalidInput("--runtime cuda-graphs needs a CUDA device.")
    model.copies = torch.cuda.Stream()
    return Graphs(model.encoder, partial(bucketed, _captured, batch_size))


def bucketed(
    capture: Callable[[Graph, list[Tensor]], Replay],
    batch_size: int,
    _: str,
    function: Graph,
    example: list[Tensor],
) -> Graph:
    """A batch runs in the least power of two that holds it. What an earlier batch left in the other rows is ignored."""
    sizes = sorted({min(2**power, batch_size) for power in range(batch_size.bit_length() + 1)})
    slots = [torch.cat([one] * batch_size) for one in example]
    replays = {size: capture(function, [slot[:size] for slot in slots]) for size in sizes}

    def run(*inputs: Tensor) -> Sequence[Tensor]:
        count = len(inputs[0])
        for slot, given in zip(slots, inputs, strict=True):
            slot[:count].copy_(given)
        return [output[:count].clone() for output in replays[min(size for size in sizes if size >= count)]()]

    return run


def _captured(function: Graph, inputs: list[Tensor]) -> Replay:
    compiled, graph, side = torch.compile(function, dynamic=False), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):  # compiling and tuning must be over before the capture
        for _ in range(3):
            compiled(*inputs)
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        outputs: Sequence[Tensor] = compiled(*inputs)

    def replay() -> Sequence[Tensor]:
        graph.replay()
        return outputs

    return replay
