import re
from pathlib import Path

import pytest

from bench.clips import scene, write_video
from evermask_registry.backbone import SAM_VIT_B
from evermask_registry.module_file import ModuleFile
from tests.drawing import discs, labelled, write_all

ROOT = Path(__file__).parents[2]


def python_example(page):
    [code] = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    return code


@pytest.mark.parametrize("page", ["README.md", "docs/client.md"])
def test_the_client_examples_run(page, server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    discs((640, 480)).save("photo.jpg")
    names = {}
    exec(python_example(page).replace("http://127.0.0.1:8000", server.url), names)
    assert names["mask"].shape == (480, 640)


def test_the_training_example_runs(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_all(tmp_path / "dataset", labelled("red", range(4)))
    exec(python_example("docs/training.md").replace("http://127.0.0.1:8000", server.url), {})
    assert len(server.client.module("polyps").versions) == 1


def test_the_video_example_runs(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video("clip.mp4", [scene(index)[0] for index in range(4)])
    names = {}
    exec(python_example("docs/video.md").replace("http://127.0.0.1:8000", server.url), names)
    assert (names["ids"].shape, names["redone"]) == ((120, 160), [2, 3])


def test_the_documented_recipe_writes_a_valid_module(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(python_example("docs/modules.md"), {})
    assert ModuleFile.parse(Path("mine.safetensors").read_bytes(), SAM_VIT_B).form.name == "late"
