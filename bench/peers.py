"""Other ways to run SAM ViT-B. Each lives in a process of its own, so that it keeps its own threads and allocator."""

import io
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from segment_anything import SamPredictor
from segment_anything.utils.onnx import SamOnnxModel
from segment_anything.utils.transforms import ResizeLongestSide

from bench.measure import seconds
from evermask_worker.allocator import keep_freed_memory
from evermask_worker.device import choose_device
from evermask_worker.sam import checkpoint

POINTS = [[300, 200], [420, 380]]
EXPORTS = Path("runs/exports")


def stock():
    return checkpoint.load(checkpoint.download())


class Stock:
    def __init__(self):
        self.predictor = SamPredictor(stock().to(choose_device().place))

    def picture(self, image):
        self.predictor.set_image(np.array(image))
        self.click()

    def click(self):
        self.predictor.predict(np.array(POINTS), np.ones(len(POINTS)), multimask_output=False)


class Fast(Stock):
    """segment-anything-fast, which needs CUDA."""

    def __init__(self):
        import segment_anything_fast as fast

        torch.save(stock().state_dict(), weights := EXPORTS / "sam.pth")
        self.predictor = fast.SamPredictor(fast.sam_model_fast_registry["vit_b"](checkpoint=weights).cuda())


class Transformers:
    """In 16 bits where the hardware has them."""

    def __init__(self, compiled):
        from transformers import SamModel, SamProcessor

        self.device = choose_device()
        self.processor = SamProcessor.from_pretrained(checkpoint.HUB_NAME)
        model = SamModel.from_pretrained(checkpoint.HUB_NAME, dtype=self.device.dtype)
        self.model = model.to(self.device.place).requires_grad_(False)
        for layer in self.model.vision_encoder.layers if compiled else ():
            layer.compile(dynamic=False)

    def picture(self, image):
        self.inputs = self.processor(image, input_points=[[POINTS]], return_tensors="pt").to(self.device.place)
        self.embedding = self.model.get_image_embeddings(self.inputs.pixel_values.to(self.device.dtype))
        self.click()

    def click(self):
        points = self.inputs.input_points.to(self.device.dtype)
        logits = self.model(image_embeddings=self.embedding, input_points=points, multimask_output=False).pred_masks
        sizes = self.inputs.original_sizes, self.inputs.reshaped_input_sizes
        self.processor.post_process_masks(logits.float(), *sizes)[0].cpu()


class Exported:
    """Stock SAM's encoder, and its own wrapper of the decoder, as ONNX."""

    def __init__(self, runtime):
        self.sam, self.resize = stock(), ResizeLongestSide(1024)
        wrapper = SamOnnxModel(self.sam, return_single_mask=True)
        wrapper.mask_postprocessing = lambda logits, _: logits  # its own is traced for one size of picture
        example = torch.zeros(1, 256, 64, 64), *map(torch.from_numpy, self._prompt((768, 1024))), None
        self.encoder = runtime(_export("encoder", self.sam.image_encoder, (torch.zeros(1, 3, 1024, 1024),)))
        self.decoder = runtime(_export("decoder", wrapper, example))

    def picture(self, image):
        pixels = torch.from_numpy(self.resize.apply_image(np.array(image))).permute(2, 0, 1)[None]
        self.sizes = pixels.shape[2:], image.size[::-1]
        [self.embedding] = self.encoder([self.sam.preprocess(pixels).contiguous().numpy()])
        self.click()

    def click(self):
        logits = self.decoder([self.embedding, *self._prompt(self.sizes[1])])[0]
        self.sam.postprocess_masks(torch.from_numpy(logits), *self.sizes).gt(0)

    def _prompt(self, size):
        points = np.r_[self.resize.apply_coords(np.array(POINTS), size), [[0, 0]]]
        return [np.array(part, np.float32) for part in ([points], [[1, 1, -1]], np.zeros((1, 1, 256, 256)), [0])]


def _export(name, model, example):
    if not (path := EXPORTS / f"{name}.onnx").exists():
        EXPORTS.mkdir(parents=True, exist_ok=True)
        torch.onnx.export(model.eval(), example, path, external_data=False, verbose=False)
    return path


def onnx_runtime(path):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or it would slow the next contender
    providers = ["CUDAExecutionProvider"] * torch.cuda.is_available() + ["CPUExecutionProvider"]
    session = onnxruntime.InferenceSession(path, options, providers)
    return lambda inputs: session.run(None, {one.name: x for one, x in zip(session.get_inputs(), inputs, strict=True)})


def open_vino(path):
    """It chooses bfloat16 by itself where the processor has it."""
    import openvino

    request = openvino.compile_model(path, "CPU", {"PERFORMANCE_HINT": "LATENCY"}).create_infer_request()
    return lambda inputs: request.infer(inputs).to_tuple()


PEERS = {
    "segment-anything": Stock,
    "transformers": partial(Transformers, False),
    "transformers, compiled": partial(Transformers, True),
    "ONNX Runtime": partial(Exported, onnx_runtime),
    "OpenVINO": partial(Exported, open_vino),
} | ({"segment-anything-fast": Fast} if torch.cuda.is_available() else {})
_peer = []


def process(name):
    """Every peer gets our allocator settings, which only help it."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start, (name,))


def _start(name):
    keep_freed_memory()
    torch.set_grad_enabled(False)
    _peer.append(PEERS[name]())


def time_peer(file, clicks):
    """A new picture's time, and then each click's."""
    [peer] = _peer
    new = seconds(lambda: peer.picture(Image.open(io.BytesIO(file)).convert("RGB")))
    return new, [seconds(peer.click) for _ in range(clicks)]
