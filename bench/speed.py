"""Evermask through HTTP, beside stock segment-anything and transformers called directly.

Each peer has its own process, so that it keeps its own allocator settings. They take turns on the same pictures.
"""

import argparse
import io
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack

import numpy as np
from PIL import Image

import evermask
from bench.live import server_process
from bench.measure import interleave, seconds, table
from bench.synthetic import random_domain, random_module_file, random_pixels
from evermask_registry.backbone import SAM_VIT_B
from evermask_worker.allocator import keep_freed_memory
from evermask_worker.device import choose_device
from evermask_worker.sam import checkpoint

POINTS = [[300, 200], [420, 380]]
CLICKS = 5


class Stock:
    def __init__(self):
        from segment_anything import SamPredictor

        self.predictor = SamPredictor(checkpoint.load(checkpoint.download()).to(choose_device().place))

    def picture(self, image):
        self.predictor.set_image(np.array(image))
        self.click()

    def click(self):
        self.predictor.predict(np.array(POINTS), np.ones(len(POINTS)), multimask_output=False)


class Transformers:
    """In the precision that Evermask chooses on this hardware."""

    def __init__(self):
        from transformers import SamModel, SamProcessor

        self.device = choose_device()
        self.processor = SamProcessor.from_pretrained(checkpoint.HUB_NAME)
        model = SamModel.from_pretrained(checkpoint.HUB_NAME, dtype=self.device.dtype)
        self.model = model.to(self.device.place).requires_grad_(False)

    def picture(self, image):
        self.inputs = self.processor(image, input_points=[[POINTS]], return_tensors="pt").to(self.device.place)
        self.embedding = self.model.get_image_embeddings(self.inputs.pixel_values.to(self.device.dtype))
        self.click()

    def click(self):
        points = self.inputs.input_points.to(self.device.dtype)
        logits = self.model(image_embeddings=self.embedding, input_points=points, multimask_output=False).pred_masks
        sizes = self.inputs.original_sizes, self.inputs.reshaped_input_sizes
        self.processor.post_process_masks(logits.float(), *sizes)[0].cpu()


PEERS = {
    "segment-anything, as installed": (Stock, False),
    "segment-anything, our allocator settings": (Stock, True),
    "transformers, our precision and allocator settings": (Transformers, True),
}
_peer = []


def start_peer(kind, tuned):
    if tuned:
        keep_freed_memory()
    _peer.append(kind())


def time_peer(file):
    [peer] = _peer
    new = seconds(lambda: peer.picture(Image.open(io.BytesIO(file)).convert("RGB")))
    return new, np.median([seconds(peer.click) for _ in range(CLICKS)])


def jpeg(seed, size=(1024, 768)):
    """Coloured squares with grain, so that the file is about as large as a photo's."""
    squares = Image.fromarray(random_pixels(seed)).resize(size)
    file = io.BytesIO()
    Image.blend(squares, Image.effect_noise(size, 30).convert("RGB"), 0.2).save(file, "JPEG", quality=90)
    return file.getvalue()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    with ExitStack() as stack:
        url, _ = stack.enter_context(server_process())
        client = stack.enter_context(evermask.Client(url))
        for seed, form in enumerate(("late", "paper")):
            client.push(form, random_module_file(SAM_VIT_B, form, seed, random_domain(768, seed)).to_bytes())

        def ours(file, module="auto", **prompt):
            def request():
                for mask in client.segment(file, module=module, **prompt or {"points": POINTS}).masks:
                    mask.to_numpy()

            return seconds(request), np.median([seconds(request) for _ in range(CLICKS)])

        contenders = {"Evermask through HTTP, routed": lambda turn: ours(jpeg(turn))}
        for name, peer in PEERS.items():
            pool = stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), start_peer, peer))
            contenders[name] = lambda turn, pool=pool: pool.submit(time_peer, jpeg(turn)).result()
        many = [{"points": [[30 * index, 20 * index]]} for index in range(32)]
        contenders |= {
            "Evermask, late module": lambda turn: ours(jpeg(100 + turn), "late"),
            "Evermask, paper module": lambda turn: ours(jpeg(200 + turn), "paper"),
            "Evermask, 32 objects": lambda turn: ours(jpeg(300 + turn), objects=many),
            "Evermask, 48 megapixels": lambda turn: ours(jpeg(400 + turn, (8000, 6000))),
        }
        print(f"On {client.ready().device}, {rounds} rounds")
        results = interleave(contenders, rounds)
    for index, title in enumerate(("A new picture", "A repeat click")):
        table(title, {name: [pair[index] for pair in pairs] for name, pairs in results.items()})


if __name__ == "__main__":
    main()
