import numpy as np
import pytest
import torch

from bench.synthetic import TINY, random_module, random_pixels, random_sam
from evermask.errors import InvalidInput
from evermask_worker.sam import compiler, tiled
from evermask_worker.sam.onnx import provider_for
from evermask_worker.sam.runtimes import model_for
from evermask_worker.settings import WorkerSettings
from tests.model import oracle


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def started(**settings):
    return model_for(random_sam(**TINY), WorkerSettings(device="cpu", lazy=True, **settings))


def logits(model):
    return model.predict(random_pixels(), oracle.POINTS, random_module(model, "paper")).logits


@pytest.mark.slow
def test_a_model_answers_while_it_compiles_and_its_next_start_needs_no_compiler(needs, monkeypatch):
    needs("g++")
    compiling = compiler.use_compiled((first := started()).encoder, compile=True)
    eager = logits(first)
    assert compiling.is_alive()
    compiling.join()
    compiled = logits(first)
    assert 0 < np.linalg.norm(compiled - eager) < 0.03 * np.linalg.norm(eager)
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert np.array_equal(logits(started()), compiled)
    (compiler.folder_for(first.encoder) / "damaged.so").write_bytes(b"?")
    assert np.array_equal(logits(started()), eager)


@pytest.mark.parametrize(("program", "said"), [("no-such-compiler", "no g++"), ("false", "could not be compiled")])
def test_a_host_whose_compiler_is_missing_or_broken_serves_eagerly(monkeypatch, caplog, program, said):
    monkeypatch.setenv("CXX", program)
    caplog.set_level("INFO", "evermask")
    if thread := compiler.use_compiled((model := started()).encoder, compile=True):
        thread.join()
    assert said in caplog.text
    assert np.isfinite(logits(model)).all()


def test_the_rough_exponential_errs_by_less_than_bfloat16():
    x = -torch.logspace(-4, 4, 1000)
    assert (tiled._rough_exp(x) - x.exp()).abs().max() < 3e-4


def test_onnx_says_so_if_it_has_no_cuda(monkeypatch):
    monkeypatch.setattr(pytest.importorskip("onnxruntime"), "get_available_providers", lambda: ["CPUExecutionProvider"])
    with pytest.raises(InvalidInput, match="onnxruntime-gpu"):
        provider_for(torch.device("cuda"))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"runtime": "cuda-graphs"}, "CUDA"),
        ({"precision": "float8"}, "GPU"),
        ({"runtime": "onnx", "precision": "int8"}, "float32"),
    ],
)
def test_what_this_device_cannot_do_is_refused(settings, cause):
    with pytest.raises(InvalidInput, match=cause):
        started(**settings)


def test_a_picture_that_overflows_does_not_spoil_its_batch():
    x = torch.randn(2, 64, 64, TINY["width"], generator=torch.Generator().manual_seed(0))
    x[1, 0, 0, 0] = torch.inf
    assert started().encoder.block(1, x)[0].isfinite().all()


def test_a_cache_that_cannot_be_read_does_not_stop_the_server(monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr("pathlib.Path.rglob", refuse)
    assert np.isfinite(logits(started())).all()
