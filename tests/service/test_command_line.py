import os
import subprocess
import sys

import numpy as np
import pytest
import torch
import typer
from PIL import Image
from safetensors.torch import load_file

import evermask
from bench.live import server_process
from evermask_service.cli.folders import pictures_in
from evermask_service.cli.main import app
from tests.drawing import tinted


def test_a_module_is_managed_and_used_on_a_running_server(run, server, module, tmp_path):
    (tmp_path / "m.safetensors").write_bytes(module(routed=False))
    assert "m@1 is active" in run("modules push m m.safetensors --examples red", url=server.url)
    assert "m@2 is active" in run("modules push m m.safetensors", url=server.url)
    assert "m@1 is active" in run("modules activate m 1", url=server.url)
    assert "none has 3 examples" in run("modules examples none red", url=server.url)
    assert run("modules list", url=server.url).splitlines()[1].split()[:5] == ["m", "1", "active", "late", "3"]
    run("modules pull m@2 --out pulled", url=server.url)
    assert (tmp_path / "pulled").read_bytes() == server.client.pull("m", 2)
    prompt = "--point 80,60 --point 9.5,9 --negative 1,2 --box 5,5,99,99"
    assert "from m@1" in run(f"segment red/0.PNG {prompt} --module m --out new/mask.png", url=server.url)
    points = [[80, 60], [9.5, 9], [1, 2]]
    wanted = server.client.segment(tmp_path / "red/0.PNG", points, [1, 1, 0], box=[5, 5, 99, 99], module="m")
    with Image.open(tmp_path / "new/mask.png") as written:
        assert np.array_equal(written, wanted.masks[0].to_numpy() * 255)
    run("modules delete m", url=server.url)
    assert "No modules" in run("modules list", url=server.url)


def test_commands_work_without_a_server_and_from_metas_pickled_checkpoint(run, module, tiny_checkpoint, tmp_path):
    torch.save(load_file(tiny_checkpoint), tmp_path / "sam.pth")
    (tmp_path / "m.safetensors").write_bytes(module(routed=False))
    run("modules push m m.safetensors --examples red --checkpoint sam.pth")
    assert "active" in run("modules list")
    assert "from m@1" in run("segment red/0.PNG --point 80,60 --out mask.png", checkpoint=tiny_checkpoint)


def test_modules_outlive_a_killed_server(module, tiny_checkpoint, tmp_path):
    for version in (1, 2):
        with server_process("--checkpoint", tiny_checkpoint, home=tmp_path) as (url, process):
            with evermask.Client(url) as client:
                assert client.push("m", module(seed=version)).active == version
                assert client.segment(tinted("red", 0), [[1, 1]], module="m@1").module.version == 1
            process.kill()


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("segment red/0.PNG --out m.png", "at least one --point"),
        ("segment red/0.PNG --point 1;2 --out m.png", "X,Y"),
        ("segment red/0.PNG --point 1,2 --out red/0.PNG", "other than the picture"),
        ("modules examples m .", "no pictures in"),
        ("modules import red", "not a SAMCL checkout"),
        ("modules pull absent", "no module named"),
        ("train m red --checkpoint red/0.PNG", "cannot be read as safetensors"),
        ("serve --port 0 --checkpoint red/0.PNG", "cannot be read as safetensors"),
    ],
)
def test_a_mistake_ends_in_advice(run, line, advice):
    assert advice in run(line, fails=True)


def test_a_stopped_server_is_reported_by_its_address(run, tiny_checkpoint):
    with server_process("--checkpoint", tiny_checkpoint) as (url, _):
        pass
    assert f"No answer from {url}" in run("modules list", fails=True, url=url)


def test_a_busy_port_is_reported_before_the_model_loads(run, server):
    output = run(f"serve --port {server.http.base_url.port}", fails=True)
    assert "address already in use" in output
    assert "Loading" not in output


def test_import_refuses_a_checkpoint_that_would_run_code(run, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "checkpoint/SAM1").mkdir(parents=True)
    torch.save(Payload(), tmp_path / "checkpoint/SAM1/Red.pth")
    (tmp_path / "data").mkdir()
    (tmp_path / "red").rename(tmp_path / "data/red")
    assert "plain weights" in run("modules import .", fails=True)
    assert not (tmp_path / "ran").exists()


def test_masks_test_sets_and_hidden_files_are_not_taken_as_examples(tmp_path):
    for name in (
        "train/Images/a.JPG",
        "train/Images/._a.JPG",
        "train/Images/notes.txt",
        "train/masks/a.png",
        "test/images/b.png",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert pictures_in(tmp_path) == pictures_in(tmp_path / "train/Images") == [tmp_path / "train/Images/a.JPG"]


def test_every_option_is_also_an_environment_variable():
    root = typer.main.get_command(app)
    commands = [
        *root.commands.values(),
        *(c for g in root.commands.values() for c in getattr(g, "commands", {}).values()),
    ]
    options = [p for command in commands for p in command.params if p.param_type_name == "option"]
    assert len(options) > 30
    for option in options:
        assert option.envvar == "EVERMASK_" + option.opts[0][2:].upper().replace("-", "_")


def test_the_client_and_its_commands_need_no_server_packages(server):
    code = f"""
import sys
sys.modules.update(dict.fromkeys("torch fastapi uvicorn cv2 safetensors".split()))
sys.argv[1:] = ["modules", "list", "--url", "{server.url}"]
from evermask_service.cli.main import main
main()
"""
    assert "No modules" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout


def test_help_loads_none_of_the_packages_that_are_slow_to_import():
    code = """
import sys
sys.modules.update(dict.fromkeys("torch fastapi pydantic numpy httpx PIL".split()))
sys.argv[1:] = ["--help"]
from evermask_service.cli.main import main
main()
"""
    assert "segment" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
