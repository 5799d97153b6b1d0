"""Evermask through HTTP, beside its peers called directly. They take turns on the same pictures.

python -m bench.speed [--rounds N] [CONTENDER …]
"""

import argparse
import io
from contextlib import ExitStack
from functools import partial

import numpy as np
import torch
from PIL import Image

import evermask
from bench import peers
from bench.live import server_process
from bench.measure import interleave, seconds, table
from bench.precision import loaded
from bench.synthetic import random_domain, random_module_file, random_pixels
from evermask_registry.backbone import SAM_VIT_B
from evermask_worker.allocator import keep_freed_memory
from evermask_worker.device import choose_device
from evermask_worker.sam.product import product

CLICKS = 10
OURS = {
    "Evermask": (),
    "Evermask, not compiled": ("--runtime", "eager"),
    "Evermask, without int8": ("--runtime", "eager", "--precision", str(choose_device().dtype).removeprefix("torch.")),
    "Evermask, ONNX": ("--runtime", "onnx"),
}
LINEAR = 12 * 4096 * 12 * 768**2 * 2
ATTENTION = (4 * 4096**2 + 8 * 25 * 196**2) * 768 * 4
"""Both are a picture's operations."""


def jpeg(seed, size=(1024, 768)):
    """Coloured squares with grain, so that the file is about as large as a photo's."""
    squares = Image.fromarray(random_pixels(seed)).resize(size)
    file = io.BytesIO()
    Image.blend(squares, Image.effect_noise(size, 30).convert("RGB"), 0.2).save(file, "JPEG", quality=90)
    return file.getvalue()


def push_modules(client):
    for seed, form in enumerate(("late", "paper", "released")):
        client.push(form, random_module_file(SAM_VIT_B, form, seed, random_domain(768, seed)).to_bytes())


def time_ours(client, file):
    def request():
        client.segment(file, peers.POINTS).masks[0].to_numpy()

    return seconds(request), [seconds(request) for _ in range(CLICKS)]


def products_alone(_):
    """What a picture would take if it were only its matrix products, each at the rate of a large one."""
    device, rates = choose_device(), {}
    for kind in filter(None, (device.dtype, device.eight_bits)):
        x, weight = (torch.ones(rows, 768, dtype=kind, device=device.place) for rows in (4096, 3072))
        multiply = partial(torch._int_mm, x, weight.T) if kind == torch.int8 else partial(product, x, weight)
        took = np.median([seconds(lambda multiply=multiply: multiply()[0, 0].item()) for _ in range(9)])
        rates[kind] = 2 * 4096 * 768 * 3072 / took
    print({str(kind): f"{rate / 1e12:.2f} T operations a second" for kind, rate in rates.items()}, flush=True)
    narrow = rates[device.eight_bits or device.dtype]
    return (LINEAR / 12 + ATTENTION) / rates[device.dtype] + LINEAR * 11 / 12 / narrow, []


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("contenders", nargs="*", default=[*OURS, *peers.PEERS])
    options, contenders = parser.parse_args(), {}
    keep_freed_memory()
    print(f"On {loaded().device}, {options.rounds} rounds", flush=True)
    with ExitStack() as stack:
        for name in options.contenders:
            if name in OURS:
                client = stack.enter_context(evermask.Client(stack.enter_context(server_process(*OURS[name]))[0]))
                push_modules(client)
                contenders[name] = lambda turn, client=client: time_ours(client, jpeg(turn))
            else:
                pool = stack.enter_context(peers.process(name))
                contenders[name] = lambda turn, pool=pool: pool.submit(peers.time_peer, jpeg(turn), CLICKS).result()
        results = interleave(contenders | {"Matrix products alone": products_alone}, options.rounds)
    table("A new picture", {name: [new for new, _ in own] for name, own in results.items()})
    table("A repeat click", {name: [t for _, clicks in results[name] for t in clicks] for name in contenders})


if __name__ == "__main__":
    main()
