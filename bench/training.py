"""A training step beside the same on stock segment-anything; then clicks and memory on a server that is training."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import evermask
from bench.demo import vessels, write_vessels
from bench.footprint import memory
from bench.live import server_process
from bench.measure import interleave, seconds, table
from bench.peers import POINTS
from bench.speed import jpeg
from evermask_registry.backbone import TAIL_BLOCKS
from evermask_registry.forms import FORMS
from evermask_worker.allocator import keep_freed_memory
from evermask_worker.device import choose_device
from evermask_worker.frames import SIDE
from evermask_worker.modules.aug_module import AugModule
from evermask_worker.sam import checkpoint, tiled
from evermask_worker.sam.model import Model
from evermask_worker.scheduler import finish
from evermask_worker.training.material import Target
from evermask_worker.training.step import backpropagate, loss
from evermask_worker.training.trainer import Trainer, first_weights


def stock_gradient(sam, module, trunk, lessons):
    """A late module on stock SAM's layers. Like ours, it starts from the trunk's output and runs the tail once."""
    encoder, adapter, x = sam.image_encoder, module.adapter(None), trunk.float()[None]
    for index in TAIL_BLOCKS:
        block = encoder.blocks[index]
        with block.attn.register_forward_hook(lambda _, h, out, i=index: out + adapter.branch(i, h[0], 0)):
            x = block(x)
    losses = []
    for prompt, target in lessons:
        p = module.adapter(prompt).p
        embedding = encoder.neck((x + module.linear("U", p)).permute(0, 3, 1, 2)) + module.linear("V", p).permute(
            2, 0, 1
        )
        points, labels, box = (
            None if part is None else torch.from_numpy(part).to(sam.device)[None]
            for part in (prompt.points, prompt.labels, prompt.box)
        )
        sparse, dense = sam.prompt_encoder((points, labels), box, None)
        logits, scores = sam.mask_decoder(embedding, sam.prompt_encoder.get_dense_pe(), sparse, dense, False)
        losses.append(loss(logits[0, 0], scores[0, 0], target.to(sam.device)))
    torch.stack(losses).mean().backward()


def step(rounds):
    device, path = choose_device(), checkpoint.download()
    model, sam = Model(checkpoint.load(path), device), checkpoint.load(path).to(device.place)
    picture, mask = vessels(0)
    [trunk] = finish(model.trunk([np.array(picture.resize((SIDE, SIDE), Image.Resampling.BILINEAR))]))
    form, random = FORMS["late"], np.random.default_rng(0)
    module = AugModule.place(form, first_weights(form, model.backbone), device.place)
    ours, theirs = (finish(Trainer.begin(model, module, 100, [trunk])) for _ in range(2))
    lessons = ours.lessons([Target(np.array(mask) / np.float32(255))] * ours.prompts, random)
    adam = torch.optim.AdamW(theirs.module.weights.values())

    def our_step(draws):
        usual, tiled.DRAWS = tiled.DRAWS, draws
        finish(ours.step(trunk.output, lessons))
        tiled.DRAWS = usual

    def stock_step():
        adam.zero_grad()
        stock_gradient(sam, theirs.module, trunk.output, lessons)
        adam.step()

    print(f"On {device}")
    contenders = {
        "Evermask": lambda _: np.mean([seconds(our_step, tiled.DRAWS) for _ in range(8)]),  # one refresh of SOAP
        "Evermask, visiting every query": lambda _: seconds(our_step, 4096),
        "segment-anything, float32": lambda _: seconds(stock_step),
    }
    table("A training step", interleave(contenders, rounds))
    finish(backpropagate(model, ours.module, trunk.output, lessons))
    weights = list(ours.module.weights.values())
    found = torch.cat([weight.grad.flatten() for weight in weights])
    for weight in weights:
        weight.grad = None
    stock_gradient(sam, ours.module, trunk.output, lessons)
    wanted = torch.cat([weight.grad.flatten() for weight in weights])
    print(f"Cosine of our gradient with stock SAM's: {torch.cosine_similarity(found, wanted, 0):.4f}")
    print(f"A module's weights: {ours.module.nbytes:,} bytes", flush=True)


def clicks_while_training():
    with server_process() as (url, process), evermask.Client(url) as client, tempfile.TemporaryDirectory() as folder:
        file, random, times = jpeg(0), np.random.default_rng(0), []
        client.encode(file)
        write_vessels(Path(folder), range(12))
        training = client.train("vessels", folder, epochs=2)
        while not client.training(training).has_ended:
            times.append(seconds(client.segment, file, POINTS))
            time.sleep(random.uniform(0, 0.5))
        client.wait(training)
        median, high, worst = np.percentile(times, (50, 95, 100)) * 1000
        print(f"{len(times)} repeat clicks through a whole training: median {median:.0f} ms, ", end="")
        print(f"95th percentile {high:.0f} ms, worst {worst:.0f} ms. {memory(process)}", flush=True)


def memory_by_size(counts):
    for count in counts:
        with (
            server_process() as (url, process),
            evermask.Client(url) as client,
            tempfile.TemporaryDirectory() as folder,
        ):
            write_vessels(Path(folder), range(count))
            took = seconds(lambda f=folder, c=client: c.wait(c.train("vessels", f, epochs=1)))
            print(f"One epoch on {count} pictures, in {took:.0f} s: {memory(process)}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--pictures", type=int, nargs="*", default=[10, 100], help="dataset sizes to compare memory at")
    options = parser.parse_args()
    keep_freed_memory()
    step(options.rounds)
    clicks_while_training()
    memory_by_size(options.pictures)
