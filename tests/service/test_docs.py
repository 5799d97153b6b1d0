import os
import re
import subprocess
from pathlib import Path

import pytest
from PIL import Image

from bench.clips import scene, write_video
from bench.live import COMMAND
from evermask_registry.backbone import SAM_VIT_B
from evermask_registry.module_file import ModuleFile
from tests.drawing import discs, labelled, write_all

ROOT = Path(__file__).parents[2]


def examples(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert found
    return "".join(found)


def python_example(page):
    return examples(page, "python")


def test_the_readmes_shell_examples_run(server, needs, tmp_path):
    """Installing and serving are left to `make test-install`. Of make's lines, the targets must be there."""
    needs("bash", "curl", "make")
    discs((640, 480)).save(tmp_path / "photo.jpg")
    write_video(tmp_path / "clip.mp4", [discs((640, 480))] * 2)
    write_all(tmp_path / "path/to/dataset", labelled("red", range(4)))
    (tmp_path / ".curlrc").write_text("fail\n")
    (tmp_path / ".venv").symlink_to(Path(COMMAND[0]).parents[1])
    settings = {"EVERMASK_URL": server.url, "EVERMASK_ENGINE": "sam", "EVERMASK_EPOCHS": "1", "no_proxy": "127.0.0.1"}
    settings |= {"CURL_HOME": str(tmp_path), "PATH": f"{tmp_path}/.venv/bin:{os.environ['PATH']}"}
    for line in examples("README.md", "sh").replace("http://127.0.0.1:8000", server.url).splitlines():
        if line.startswith("make "):
            line = f"make --dry-run --directory {ROOT} {line.removeprefix('make ')}"
        elif re.match(r"\S*(pip install|evermask serve)", line):
            continue
        done = subprocess.run(["bash", "-ec", line], cwd=tmp_path, env=os.environ | settings, capture_output=True)
        assert done.returncode == 0, (line, done.stderr)
    for name in ("mask.png", "masks/00001.png"):
        with Image.open(tmp_path / name) as written:
            assert written.size == (640, 480)
    assert len(server.client.module("polyps").versions) == 1


def test_links_in_the_manual_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall("^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", own).replace(" ", "-") for own in headings], (
                    page.name,
                    anchor,
                )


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
