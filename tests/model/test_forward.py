from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from bench.synthetic import TINY, random_module, random_pixels, random_sam
from evermask_worker.device import choose_device
from evermask_worker.sam.cuda_graphs import bucketed, cuda_graphs
from evermask_worker.sam.graphs import Graphs
from evermask_worker.sam.model import Model, Query
from evermask_worker.sam.runtimes import model_for
from evermask_worker.scheduler import finish
from evermask_worker.settings import WorkerSettings
from tests.model import oracle

FORMS = [None, "late", "paper", "released"]
PIXELS = random_pixels()


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(("cpu", TINY), id="cpu"),
        pytest.param(("cuda", {}), id="cuda", marks=pytest.mark.gpu),
    ],
)
def host(request):
    """Tiny on the CPU, and ViT-B's real size on a GPU."""
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield request.param


@pytest.fixture(scope="module")
def stock(host):
    return random_sam(**host[1]).to(host[0])


@pytest.fixture(scope="module")
def eager(host):
    return build(host, "float32")


@pytest.fixture(scope="module", params=["eager", "onnx"])
def model(request, host, eager, tmp_path_factory):
    if request.param == "eager":
        return eager
    pytest.importorskip("onnxscript")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("NVIDIA_TF32_OVERRIDE", "0")
        return model_for(random_sam(**host[1]), WorkerSettings(device=host[0], runtime="onnx"))


def build(host, precision, **changes):
    return Model(random_sam(**host[1]), replace(choose_device(host[0], precision), **changes))


def error(found, wanted):
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)


@pytest.mark.parametrize("flash", [False, True])
def test_either_attention_kernel_gives_stock_sams_answer(host, stock, flash):
    model = build(host, "float32", flash_attention=flash)
    logits, scores, embedding = oracle.predict(stock, PIXELS, oracle.POINTS)
    found = model.predict(PIXELS, oracle.POINTS)
    assert error(found.logits, logits) < 1e-4
    assert error(found.scores, scores) < 1e-4
    assert error(finish(model.trunk([PIXELS]))[0].embedding, embedding) < 1e-5


@pytest.mark.parametrize(
    "prompt", [oracle.MIXED, oracle.BOX, oracle.MASK, oracle.CROWD], ids=["mixed", "box", "mask", "crowd"]
)
def test_every_kind_of_prompt_gives_stock_sams_answer(model, stock, prompt):
    assert error(model.predict(PIXELS, prompt).logits, oracle.predict(stock, PIXELS, prompt)[0]) < 1e-4


@pytest.mark.parametrize("form", FORMS[1:])
@pytest.mark.parametrize("prompt", [oracle.POINTS, oracle.MIXED], ids=["points", "mixed"])
def test_each_form_follows_its_equations(model, stock, form, prompt):
    module = random_module(model, form)
    found = model.predict(PIXELS, prompt, module).logits
    assert error(found, oracle.predict(stock, PIXELS, prompt, module)[0]) < 1e-4
    assert error(found, model.predict(PIXELS, prompt).logits) > 0.05


def test_one_batch_mixes_pictures_and_modules(model):
    pictures = [random_pixels(seed) for seed in range(4)]
    modules = [form and random_module(model, form, seed) for seed, form in enumerate(FORMS)]
    prompts = [oracle.POINTS, oracle.MIXED] * 2
    trunks = [trunk.output for trunk in finish(model.trunk(pictures))]
    tails = finish(model.tail(list(map(Query, trunks, modules, prompts))))
    together = finish(model.decode(list(map(Query, tails, modules, prompts))))
    for found, alone in zip(together, map(model.predict, pictures, prompts, modules), strict=True):
        assert error(found.logits, alone.logits) < 1e-4


def test_a_module_leaves_no_trace_on_sam_or_on_the_cached_trunk(model):
    [trunk] = finish(model.trunk([PIXELS]))
    [before] = finish(model.tail([Query(trunk.output)]))
    for form in FORMS[1:]:
        finish(model.tail([Query(trunk.output, random_module(model, form), oracle.POINTS)]))
    assert torch.equal(finish(model.tail([Query(trunk.output)]))[0], before)


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
@pytest.mark.parametrize("flash", [False, True])
def test_reduced_precision_stays_close_to_float32(host, eager, precision, flash):
    module = random_module(eager, "paper")
    found = build(host, precision, flash_attention=flash).predict(PIXELS, oracle.POINTS, module)
    assert 0 < error(found.logits, eager.predict(PIXELS, oracle.POINTS, module).logits) < 0.05


def test_eight_bits_stay_close_to_float32(host, eager):
    """Each is tried on a CPU too: float8 slowly, and int8 with the float32 that a processor without bfloat16 has."""
    module = random_module(eager, "paper")
    wanted = eager.predict(PIXELS, oracle.POINTS, module).logits
    kinds = {torch.float8_e4m3fn: "bfloat16"}
    if host[0] == "cpu" and torch.cpu.get_capabilities().get("avx512_vnni"):
        kinds[torch.int8] = "float32"
    for kind, precision in kinds.items():
        found = build(host, precision, eight_bits=kind).predict(PIXELS, oracle.POINTS, module).logits
        assert 1e-3 < error(found, wanted) < (0.03 if kind == torch.int8 else 0.15)


def test_graphs_for_a_few_batch_sizes_serve_any_batch(host, eager):
    """A CPU can capture no CUDA graph, so there the functions are only traced, and must not break into pieces."""
    model = build(host, "float32", flash_attention=True)

    def traced(function, inputs):
        return partial(
            torch.compile(function, backend="eager", fullgraph=True) if len(inputs[0]) == 1 else function, *inputs
        )

    model.runtime = Graphs(model.encoder, partial(bucketed, traced, 4)) if host[0] == "cpu" else cuda_graphs(model, 4)
    for forms in (["paper", None, "late"], [None]):
        pictures = [random_pixels(seed) for seed in range(len(forms))]
        modules, prompts = [form and random_module(model, form) for form in forms], [oracle.POINTS] * len(forms)
        trunks = finish(model.trunk(list(map(model.upload, pictures)) if model.copies else pictures))
        tails = finish(
            model.tail([Query(trunk.output, *rest) for trunk, *rest in zip(trunks, modules, prompts, strict=True)])
        )
        together = finish(model.decode(list(map(Query, tails, modules, prompts))))
        for found, alone in zip(together, map(eager.predict, pictures, prompts, modules), strict=True):
            assert error(found.logits, alone.logits) < 1e-3


@pytest.mark.gpu
def test_cuda_is_chosen_and_never_holds_a_full_attention_matrix():
    model = Model(random_sam(), choose_device())
    assert model.device.place.type == "cuda"
    assert model.device.dtype != torch.float32
    model.warm_up()
    torch.cuda.reset_peak_memory_stats()
    resident = torch.cuda.memory_allocated()
    model.predict(PIXELS, oracle.POINTS)
    assert torch.cuda.max_memory_allocated() - resident < 12 * 4096**2 * 2
