"""Shared by every test. It must load on a bare GPU host, so it imports no web package."""

import json
import os
import shutil

import pytest
import torch
from safetensors.torch import save_file

from bench.live import DATA
from bench.synthetic import TINY, random_sam
from evermask_worker.sam.checkpoint import identify


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session", autouse=True)
def _no_settings_from_the_environment():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("EVERMASK_")]:
            patch.delenv(name)
        patch.setenv("EVERMASK_LAPSE", "3")
        patch.setenv("EVERMASK_RUNTIME", "eager")  # or every server would begin to compile
        yield


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs the public data sets in ../shared/data")
    return DATA


@pytest.fixture(scope="session")
def needs():
    def needs(*programs):
        if not all(map(shutil.which, programs)):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {' and '.join(programs)}")

    return needs


@pytest.fixture(scope="session")
def s3(needs, tmp_path_factory):
    from bench.rack import s3_server

    needs("weed")
    with s3_server(tmp_path_factory.mktemp("s3")) as variables, pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in variables.items():
            patch.setenv(name, value)
        yield "s3://evermask"


@pytest.fixture
def bucket(s3):
    return f"{s3}/{os.urandom(4).hex()}"


@pytest.fixture(params=["folder", "bucket"])
def any_home(request, tmp_path):
    return request.getfixturevalue("bucket") if request.param == "bucket" else tmp_path / "home"


@pytest.fixture(scope="session")
def tiny_checkpoint(tmp_path_factory):
    path = tmp_path_factory.mktemp("sam") / "tiny.safetensors"
    save_file(random_sam(**TINY).state_dict(), path)
    return path


@pytest.fixture(scope="session")
def tiny_video_models(tmp_path_factory):
    from bench.tiny_video import write_models

    return write_models(tmp_path_factory.mktemp("video-models"))


@pytest.fixture(scope="session")
def quick_video_models(tmp_path_factory):
    """The real weights, set up for smaller pictures. A random SAM 2.1 cannot tell one disc from another."""
    from evermask_worker.video.fused.models import locate

    folder, (sam2, dino) = tmp_path_factory.mktemp("video-models"), locate(None)
    (folder / "dinov2-small").symlink_to(dino)
    (own := folder / "sam2.1-hiera-tiny").mkdir()
    (own / "model.safetensors").symlink_to(sam2 / "model.safetensors")
    (own / "config.json").write_text(json.dumps(json.loads((sam2 / "config.json").read_text()) | {"image_size": 320}))
    return folder


@pytest.fixture(scope="session")
def backbone():
    return identify(random_sam(**TINY))
