"""From the settings to a model on its runtime."""

from segment_anything.modeling import Sam

from evermask.errors import InvalidInput
from evermask_worker.device import choose_device
from evermask_worker.sam.compiler import use_compiled
from evermask_worker.sam.cuda_graphs import cuda_graphs
from evermask_worker.sam.kernels import Kernels
from evermask_worker.sam.model import Model
from evermask_worker.sam.onnx import onnx_graphs
from evermask_worker.settings import WorkerSettings


def model_for(sam: Sam, settings: WorkerSettings) -> Model:
    """`auto` compiles on a CPU. On CUDA it stays eager, because the other ways have never run on a GPU."""
    runtime, precision = settings.runtime, settings.precision
    if runtime == "onnx" and precision not in ("auto", "float32"):
        raise InvalidInput("--runtime onnx runs in float32. Leave out --precision.")
    model = Model(sam, choose_device(settings.device, "float32" if runtime == "onnx" else precision), Kernels())
    if runtime == "onnx":
        model.runtime = onnx_graphs(model)
    elif runtime == "cuda-graphs":
        model.runtime = cuda_graphs(model, settings.batch_size or model.device.batch_size)
    elif runtime == "auto" and model.device.place.type == "cpu":
        use_compiled(model.encoder, compile=not settings.lazy)
    return model
