import json
import signal
import subprocess

import pytest
from PIL import Image

from bench.live import COMMAND
from evermask.scores import continual
from tests.drawing import labelled, saved, spotted, write_all, zip_of


def domain(colour):
    return labelled(colour, range(5), "train/") | labelled(colour, [8, 9], "test/")


def test_a_folder_is_learned_without_a_server_and_its_scores_are_listed(run, tiny_checkpoint, tmp_path):
    write_all(tmp_path / "set", domain("red"))
    output = run("train red set --epochs 2", checkpoint=tiny_checkpoint)
    for line in ("Left out 2 pictures, because they are the test set", "Epoch 2: loss", "red@1 is "):
        assert line in output
    assert "points_before=" in run("modules list")
    assert run("datasets list").split()[-3:] == ["red", "5", "1"]
    assert "finished" in run("trainings list")
    run("datasets delete red")
    assert "No datasets" in run("datasets list")


def test_ctrl_c_cancels(server, tmp_path):
    (tmp_path / "set.zip").write_bytes(zip_of(domain("red")))
    arguments = ["train", "red", tmp_path / "set.zip", "--epochs", "1000", "--url", server.url]
    with subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.PIPE, text=True) as process:
        assert any("Epoch" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    assert [training.state for training in server.client.trainings()] == ["cancelled"]


def test_images_are_scored_as_the_server_segments_them(run, server, tmp_path):
    write_all(tmp_path / "set", domain("red"))
    output = run("evaluate images set --prompt box --out scores", url=server.url)
    wanted = []
    for picture, truth in (spotted("red", seed) for seed in (8, 9)):
        found = server.client.segment(picture, box=Image.fromarray(truth).getbbox()).masks[0].to_numpy()
        both = (found & truth).sum()
        wanted.append([both / (found | truth).sum(), 2 * both / (found.sum() + truth.sum()), (found != truth).mean()])
    report = json.loads((tmp_path / "scores/images.json").read_text())
    assert [report[name] for name in ("mIoU", "mF1", "MAE")] == pytest.approx(
        [sum(x) / 2 for x in zip(*wanted, strict=True)]
    )
    assert f"{report['mIoU']:.4f}" in output
    with Image.open(tmp_path / "scores/images.png") as sheet:
        assert len(sheet.getcolors(2**24)) > 100
    (tmp_path / "set/test/masks/9.png").write_bytes(saved(Image.new("L", (5, 5))))
    assert "test/masks/9.png: The labels are for 5×5" in run("evaluate images set", fails=True, url=server.url)


def test_domains_are_learned_in_turn_without_forgetting_and_a_rerun_resumes(run, start, tmp_path):
    server = start(precision="float32")
    for colour in ("green", "blue"):
        write_all(tmp_path / colour, domain(colour))
    first = run("evaluate continual green blue --epochs 3", url=server.url)
    saved_results = tmp_path / "evaluation/continual.json"
    results = json.loads(saved_results.read_text())
    plain, after_green, after_blue = results["rows"]
    assert plain[0] != after_green[0] == after_blue[0]
    saved_results.write_text(json.dumps(results | {"rows": results["rows"][:2]}))
    again = run("evaluate continual green blue --epochs 3", url=server.url)
    assert (again in first, len(server.client.trainings())) == (True, 2)
    assert (tmp_path / "evaluation/continual.png").exists()
    assert "has a module named blue" in run("evaluate continual blue --out other", fails=True, url=server.url)


def test_the_continual_measures_are_the_papers():
    found = continual([[0.9, 0.4, 0.1], [0.8, 0.7, 0.2], [0.6, 0.7, 0.5]])
    assert found == pytest.approx({"AA": 0.6, "FM": 0.1, "FT": 0.3})
