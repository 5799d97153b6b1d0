"""Training the tiny SAM through a real server. Its scores mean nothing, but its loss must fall like any other's."""

import threading
import time

import httpx
import numpy as np
import pytest
import torch
from PIL import Image

import evermask
from bench.live import server_process
from evermask_registry.folder import Folder
from evermask_registry.module_file import ModuleFile
from evermask_registry.trainings import Trainings
from tests.drawing import labelled, saved, spotted, tinted, zip_of

RED = zip_of(labelled("red", range(6)))


@pytest.fixture
def server(start):
    """In float32, so that the gate decides alike on every processor."""
    return start(precision="float32")


def learn(client, name="red", dataset=RED, **options):
    return client.wait(client.train(name, dataset, **{"epochs": 1} | options))


def until(client, training, reached):
    deadline = time.monotonic() + 120
    while not reached(training := client.training(training)):
        assert not training.has_ended, training.detail
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return training


def stored(server, pattern):
    return sorted(server.backend.settings.home.glob(pattern))


def resident_weights(server):
    model = server.station.load().result().model
    parts = model.encoder.stock, model.decoder.stock, model.decoder.prompts
    return [tensor.clone() for part in parts for tensor in part.state_dict().values()]


def test_a_domain_is_learned_while_sam_and_an_earlier_module_stay_bit_identical(start, module, backbone):
    server = start(cache_mb=0, precision="float32")
    client = server.client
    client.push("blue", module(routed=False), [tinted("blue", seed) for seed in range(6)])

    def earlier_answers():
        replies = [client.segment(tinted("blue", 9), [[80, 60]], module=choice) for choice in ("auto", "none")]
        return [(reply.module, reply.masks) for reply in replies]

    answers, weights, seen = earlier_answers(), resident_weights(server), []
    training = client.wait(client.train("red", zip_of(labelled("red", range(8))), epochs=4), seen.append)
    assert training.losses[-1] < 0.97 * training.losses[0]
    assert (training.activated, training.version, training.metrics["routed"]) == (True, 1, 1)
    assert training.metrics["points"] > training.metrics["points_before"]
    assert any(report.state == "training" and report.loss and report.seconds_left for report in seen)
    assert client.module("red").versions[0].metrics == training.metrics
    assert client.segment(spotted("red", 50)[0], [[80, 60]]).module.name == "red"
    assert answers[0][0].name == "blue"
    assert earlier_answers() == answers
    assert all(map(torch.equal, weights, resident_weights(server)))
    file = ModuleFile.parse(client.pull("red"), backbone)
    assert (file.form.name, len(file.routing) + training.metrics["held_out"]) == ("late", 8)


def test_the_trunk_runs_once_a_picture_and_training_again_adds_to_the_dataset(server, client):
    trunks = []
    server.before_blocks(lambda index, _: index == 0 and trunks.append(1))

    def sides():
        return {sample.file: sample.held_out for sample in server.backend.trainings.datasets.manifest("red").samples}

    learn(client, epochs=2)
    first = sides()
    again = learn(client, dataset=zip_of(labelled("red", range(4, 10))), form="paper")
    assert len(trunks) == len(sides()) == client.datasets()[0].pictures == 10
    assert first.items() <= sides().items()
    assert again.metrics["held_out"] == sum(sides().values()) > sum(first.values())
    assert [version.form for version in client.module("red").versions] == ["late", "paper"]
    client.delete("red")
    assert learn(client, dataset=zip_of(labelled("red", range(8))), replace=True, epochs=3).activated
    assert len(sides()) == len(stored(server, "datasets/red/features/*")) == 8
    assert len(stored(server, "datasets/red/uploads/*")) == 1
    client.delete_dataset("red")
    assert (client.datasets(), stored(server, "datasets/*/*/*"), len(client.module("red").versions)) == ([], [], 3)


def test_a_version_that_is_no_better_is_stored_but_serves_only_once_it_is_activated(client):
    """The held-out mask is the reverse of what is taught."""
    files = labelled("red", range(4), "train/") | labelled("red", [7], "val/")
    files["val/masks/7.png"] = saved(Image.fromarray(~spotted("red", 7)[1]))
    training = learn(client, dataset=zip_of(files), epochs=4)
    assert (training.activated, client.module("red").active) == (False, None)
    assert "evermask modules activate red 1" in training.detail
    picture = spotted("red", 1)[0]
    assert client.segment(picture, [[9, 9]]).module is None
    assert client.segment(picture, [[9, 9]], module="red@1").module.version == 1
    with pytest.raises(evermask.NotFound, match="red@VERSION"):
        client.segment(picture, [[9, 9]], module="red")
    client.activate("red", 1)
    assert client.segment(picture, [[9, 9]]).module.name == "red"


def test_a_replacement_that_is_held_back_leaves_the_stored_dataset(client):
    learn(client)
    files = labelled("red", range(10, 14), "train/") | labelled("blue", [7], "val/")
    assert "was not replaced" in learn(client, dataset=zip_of(files), replace=True).detail
    assert client.datasets()[0].pictures == 6


def test_a_trained_twin_is_judged_and_served_by_name(client, module):
    client.push("first", module(routed=False), [spotted("red", seed)[0] for seed in range(20, 28)])
    training = learn(client, epochs=3)
    assert (training.activated, client.module("red").automatic) == (True, False)
    assert "evermask modules routing red auto" in training.warnings[-1]
    assert client.encode(spotted("red", 0)[0]).module.name == "first"


def test_clicks_are_answered_during_training_and_cancelling_leaves_nothing(server, client):
    training = client.train("red", RED, epochs=1000)
    queued = client.train("blue", zip_of(labelled("blue", range(4))), epochs=1)
    until(client, training, lambda now: now.state == "training" and now.done)
    assert client.segment(tinted("blue", 0), [[5, 5]]).masks
    assert client.training(queued).state == "queued"
    assert client.cancel(training).state == client.cancel(training).state == "cancelled"
    with pytest.raises(evermask.TrainingFailed, match="cancelled"):
        client.wait(training)
    client.wait(queued)
    assert [module.name for module in client.modules().modules] == [d.name for d in client.datasets()] == ["blue"]
    assert not [path for path in stored(server, "datasets/red/**/*") if path.is_file()]
    assert not stored(server, "trainings/*/checkpoint*")
    with pytest.raises(evermask.Conflict):
        client.cancel(queued)


def test_a_killed_server_resumes_from_the_last_epoch_to_the_same_weights(tiny_checkpoint, tmp_path, backbone):
    options, dataset = ("--checkpoint", tiny_checkpoint, "--device", "cpu"), zip_of(labelled("red", range(4)))
    with server_process(*options, home=tmp_path) as (url, process), evermask.Client(url) as client:
        unbroken = learn(client, "unbroken", dataset, epochs=4)
        training = client.train("red", dataset, epochs=4)
        until(client, training, lambda now: now.epoch >= 2)
        process.kill()
    assert [job.id for job in Trainings(Folder(tmp_path)).unfinished()] == [training.id]
    with server_process(*options, home=tmp_path) as (url, _), evermask.Client(url) as client:
        seen = []
        assert client.wait(training, seen.append).losses == unbroken.losses
        assert min(report.epoch for report in seen) >= 2
        first, second = (ModuleFile.parse(client.pull(name, 1), backbone).weights for name in ("unbroken", "red"))
        np.testing.assert_equal(first, second)


def test_waiting_outlasts_a_restart(start, tiny_checkpoint, tmp_path):
    with (
        server_process("--checkpoint", tiny_checkpoint, home=tmp_path) as (url, process),
        evermask.Client(url) as client,
    ):
        restart = threading.Timer(1, start, kwargs={"home": tmp_path, "port": httpx.URL(url).port, "lazy": False})

        def kill_once(_):
            if process.poll() is None:
                process.kill()
                process.wait()
                restart.start()

        assert client.wait(client.train("red", RED, epochs=1), kill_once).version == 1
        restart.join()


@pytest.mark.parametrize("lost", [["end.json"], ["end.json", "manifest.json"]], ids=["the record", "the dataset"])
def test_a_crash_after_publishing_does_not_publish_twice(start, server, client, lost):
    """The store is put back to how a crash would have left it."""
    dataset = zip_of(labelled("red", range(4)))
    training = learn(client, dataset=dataset)
    for name in lost:
        stored(server, f"*/*/{name}")[0].unlink()
    after = start(home=server.backend.settings.home).client
    resumed = learn(after, dataset=dataset)
    assert (resumed.id, resumed.metrics) == (training.id, training.metrics)
    assert (len(after.module("red").versions), after.datasets()[0].pictures) == (1, 4)


def test_a_failed_training_says_why_and_the_next_one_runs(server, client):
    learn(client, dataset=zip_of(labelled("red", range(4))))
    stored(server, "datasets/red/uploads/*/*.json")[0].write_text("{")
    with pytest.raises(evermask.TrainingFailed, match=r"datasets/red/uploads/.* is damaged"):
        learn(client, dataset=zip_of(labelled("red", [9])))
    assert learn(client, dataset=zip_of(labelled("red", range(4)))).version == 2


def test_a_dataset_with_unusable_files_is_refused_whole_unless_they_are_skipped(server, client):
    dataset = zip_of(labelled("red", range(6)) | {"images/4.png": b"", "masks/5.png": b""})
    with pytest.raises(evermask.InvalidInput, match=r"(?s)images/4.png: .*masks/5.png: "):
        client.train("red", dataset)
    assert (client.trainings(), stored(server, "datasets/red/uploads/*")) == ([], [])
    training = client.train("red", dataset, skip_unusable=True, epochs=1000)
    assert [warning.split(":")[0] for warning in training.warnings] == ["Skipped images/4.png", "Skipped masks/5.png"]
    client.cancel(training)


@pytest.mark.parametrize(
    ("fields", "dataset", "cause"),
    [
        ({"name": "none"}, RED, "own meaning"),
        ({"name": "../x"}, RED, "lower-case"),
        ({"epochs": 0}, RED, "epochs"),
        ({"form": "released"}, RED, "'late' or 'paper'"),
        ({"epoch": 3}, RED, "no field epoch"),
        ({}, RED[:-40], "not a zip"),
        ({}, zip_of({}), "no picture with a label"),
        ({}, zip_of(labelled("red", range(3))), "at least 4"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_names_its_cause(server, fields, dataset, cause):
    reply = server.http.post("/trainings", data={"name": "red"} | fields, files={"dataset": dataset})
    assert (reply.status_code, cause in reply.json()["detail"]) == (422, True)


@pytest.mark.parametrize("path", ["/trainings/nothing", "/trainings/%2e%2e", "/datasets/nothing", "/datasets/%2e%2e"])
def test_what_is_not_there_cannot_be_deleted(server, path):
    assert server.http.delete(path).status_code == 404
