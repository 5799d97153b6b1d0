import asyncio
import gc
import shutil
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import evermask
from bench.synthetic import TINY, random_module_file, random_sam
from evermask_registry.registry import SELECTORS_KEPT
from evermask_worker.modules import router
from evermask_worker.modules.selector import ModuleSelector
from tests.drawing import tinted

RED, BLUE, GREEN = (tinted(colour, 99) for colour in ("red", "blue", "green"))


def examples(colour, count=3):
    return [tinted(colour, seed) for seed in range(count)]


def ask(client, picture=RED, module="auto"):
    """Who answered, and the mask."""
    reply = client.segment(picture, [[80, 60]], module=module)
    return reply.module and f"{reply.module.name}@{reply.module.version}", reply.masks[0].rle.counts


def test_pictures_go_to_their_own_domain_and_strangers_to_plain_sam(client, module):
    plain = ask(client)
    client.push("red", module(seed=1, routed=False), examples("red"))
    assert ask(client) == ask(client, module="red") != plain
    stranger = client.encode(BLUE)
    assert (stranger.module, stranger.routing.reason) == (None, "unfamiliar")
    assert stranger.routing.distance > stranger.routing.radius
    assert client.encode(BLUE, module="nearest").routing.reason == "nearest"

    before = ask(client)
    client.push("blue", module("paper", 2, routed=False), examples("blue"))
    client.add_examples("none", examples("green"))
    assert ask(client) == before
    assert ask(client, BLUE)[0] == "blue@1"
    assert ask(client, module="none") == plain
    routing = client.encode(GREEN).routing
    assert (routing.reason, next(iter(routing.scores)), len(routing.scores)) == ("plain", "none", 3)
    assert client.encode(GREEN, module="nearest").module is not None


def test_new_weights_under_an_old_name_serve_next_and_can_be_rolled_back(client, module):
    client.push("m", module(seed=1, routed=False), examples("red"))
    first = ask(client)
    assert client.push("m", module(seed=2, routed=False)).active == 2
    second = ask(client)
    assert (first[0], second[0]) == ("m@1", "m@2")
    assert first[1] != second[1]
    assert ask(client, module="m@1") == first
    assert client.activate("m", 1).active == 1
    assert ask(client) == first
    with pytest.raises(evermask.NotFound, match="no version 3"):
        client.activate("m", 3)


def test_examples_are_rolled_back_with_their_version(client, module):
    client.push("m", module(routed=False), examples("red"))
    client.push("m", module(routed=False), examples("blue"))
    assert (ask(client)[0], ask(client, BLUE)[0]) == (None, "m@2")
    client.activate("m", 1)
    assert (ask(client)[0], ask(client, BLUE)[0]) == ("m@1", None)


def test_examples_can_be_added_and_replaced_and_too_few_draw_a_warning(client, module):
    assert "too few examples (3)" in client.push("m", module(routed=False), examples("red")).warnings[0]
    added = client.add_examples("m", iter(examples("red") + examples("blue", 12)))
    assert (added.examples, added.warnings) == (15, [])
    assert (ask(client)[0], ask(client, BLUE)[0]) == ("m@1", "m@1")
    assert client.add_examples("m", examples("blue"), replace=True).examples == 3
    assert ask(client)[0] is None


def test_a_retired_module_stops_serving_but_loses_nothing(client, module):
    client.push("m", module(routed=False), examples("red"))
    served, file = ask(client), client.pull("m")
    client.delete("m")
    assert ask(client)[0] is None
    assert client.modules().modules == []
    assert [(m.name, m.active) for m in client.modules(retired=True).modules] == [("m", None)]
    for call in (client.module, client.pull, client.delete, lambda name: ask(client, module=f"{name}@1")):
        with pytest.raises(evermask.NotFound, match="retired"):
            call("m")
    assert client.pull("m", 1) == file
    client.activate("m", 1)
    assert ask(client) == served
    client.delete("m")
    assert client.push("m", module(seed=5)).active == 2


def test_a_pulled_file_serves_and_routes_the_same_on_another_server(start, backbone):
    here, there = start().client, start().client
    here.push("m", replace(random_module_file(backbone), metrics={"miou": 0.5}).to_bytes(), examples("red"))
    assert there.push("m", here.pull("m")).versions[0].metrics == {"miou": 0.5}
    assert ask(there) == ask(here)
    assert there.pull("m") == here.pull("m")


def test_a_bad_upload_names_its_cause_and_changes_nothing(server, module, backbone):
    client, home = server.client, server.backend.settings.home
    client.push("m", module(routed=False), examples("red"))
    before, good = (ask(client), sorted(home.rglob("*"))), random_module_file(backbone)
    uploads = [
        ("m", replace(good, weights=good.weights | {"V.bias": np.full(32, np.nan, "f4")}).to_bytes(), [], "V.bias"),
        ("m", replace(good, weights=good.weights | {"U.bias": np.ones(7, "f4")}).to_bytes(), [], "U.bias"),
        ("m", replace(good, backbone="sam-vit-h").to_bytes(), [], "backbone"),
        ("m", module()[:-1], [], "truncated"),
        ("m", module(), [RED, b"text", RED[:99]], "(?s)example 1: .*example 2: "),
        ("new", module(routed=False), [], "no routing embeddings"),
        ("../up", module(), [], "lower-case letters"),
        ("m\n", module(), [], "lower-case letters"),
        ("none", module(), [], "Choose another"),
    ]
    for name, file, pictures, cause in uploads:
        with pytest.raises(evermask.InvalidInput, match=cause):
            client.push(name, file, pictures)
    assert (ask(client), sorted(home.rglob("*"))) == before


def test_serving_does_not_wait_for_an_upload(client, module, monkeypatch):
    client.push("m", module(routed=False), examples("red"))
    training, answered, train = threading.Event(), threading.Event(), ModuleSelector.train

    def endless(*arguments):
        training.set()
        while not answered.wait(0.001):
            yield
        return (yield from train(*arguments))

    monkeypatch.setattr(ModuleSelector, "train", endless)
    with ThreadPoolExecutor(1) as other:
        upload = other.submit(client.push, "other", module())
        try:
            assert training.wait(60)
            assert ask(client)[0] == "m@1"
            assert not upload.done()
        finally:
            answered.set()
    assert upload.result().active == 1


def test_modules_come_and_go_under_traffic_without_a_failure(client, module):
    client.push("m", module(routed=False), examples("red"))
    answers = {ask(client), ask(client, module="none")}
    file, over = client.pull("m"), threading.Event()

    def traffic():
        seen = set()
        while not over.is_set():
            seen.add(ask(client))
        return seen

    client.push("bystander", module(seed=3))
    with ThreadPoolExecutor(3) as callers:
        running = [callers.submit(traffic) for _ in range(3)]
        try:
            for _ in range(6):
                client.delete("m")
                client.push("m", file)
        finally:
            over.set()
    assert {mask for future in running for _, mask in future.result()} == {mask for _, mask in answers}


def test_a_request_that_waits_through_many_changes_is_still_routed(server, module, monkeypatch):
    client, worker = server.client, server.station.load().result()
    client.push("m", module(routed=False), examples("red"))
    waiting, changed, encode = threading.Event(), threading.Event(), worker._encode

    async def queued(*arguments):
        waiting.set()
        await asyncio.to_thread(changed.wait, 120)
        return await encode(*arguments)

    monkeypatch.setattr(worker, "_encode", queued)
    with ThreadPoolExecutor(1) as caller:
        answer = caller.submit(ask, client)
        assert waiting.wait(60)
        for seed in range(SELECTORS_KEPT + 2):
            client.push("other", module(seed=seed))
        changed.set()
    assert answer.result()[0] == "m@1"


def test_a_lost_selector_is_made_again_by_any_change(start, module, tmp_path):
    start(home=tmp_path).client.push("m", module(routed=False), examples("red"))
    shutil.rmtree(tmp_path / "registry" / "selectors")
    client = start(home=tmp_path).client
    with pytest.raises(evermask.StorageFailure, match="selectors"):
        ask(client)
    client.activate("m", 1)
    assert ask(client)[0] == "m@1"


def test_two_hundred_upload_use_and_delete_cycles_hold_no_more_memory(start, module, monkeypatch, request):
    monkeypatch.setattr(router, "CACHE_BYTES", 100_000)
    client, held = start(cache_mb=2).client, []
    request.addfinalizer(tracemalloc.stop)
    for cycle in range(200):
        client.push("m", module(seed=cycle))
        assert ask(client, module="nearest")[0] == f"m@{cycle + 1}"
        client.delete("m")
        if cycle == 19:
            tracemalloc.start()
        if cycle in (39, 199):
            gc.collect()
            tensors = sum(item.nbytes for item in gc.get_objects() if type(item) is torch.Tensor)
            held.append(tensors + tracemalloc.get_traced_memory()[0])
    assert (held[1] - held[0]) / 160 < len(module()) / 4  # a version's record stays, but not its weights


def test_servers_on_one_home_see_each_others_changes_and_lose_none(start, module, tmp_path):
    clients = [start(home=tmp_path / "one").client for _ in range(2)]
    with ThreadPoolExecutor(2) as writers:
        list(writers.map(lambda n: clients[n % 2].push(f"m{n}", module(seed=n)), range(6)))
    for client in clients:
        assert len(client.modules().modules) == 6
    clients[0].push("red", module(routed=False), examples("red"))
    assert ask(clients[1])[0] == "red@1"


def test_a_second_module_for_the_same_pictures_is_served_by_name_until_the_user_says_otherwise(client, module):
    client.push("first", module(routed=False), [tinted("red", seed) for seed in range(8)])
    second = client.push("second", module(seed=1, routed=False), [tinted("red", seed) for seed in range(8, 16)])
    assert not second.automatic
    assert "cannot be told from those of first" in second.warnings[0]
    assert not client.push("second", module(seed=2, routed=False)).automatic
    assert (ask(client)[0], client.segment(RED, [[1, 1]], module="second").module.version) == ("first@1", 2)
    assert client.set_automatic("second", True).warnings != second.warnings
    assert client.encode(RED).routing.scores.keys() == {"first", "second"}
    client.set_automatic("first", False)
    assert client.activate("second", 1).automatic
    assert ask(client)[0] == "second@1"


def test_a_module_whose_examples_become_anothers_kind_leaves_routing_until_it_is_rolled_back(client, module):
    for name, colour, first in (("red", "red", 0), ("other", "blue", 0), ("other", "red", 8)):
        info = client.push(name, module(routed=False), [tinted(colour, first + seed) for seed in range(8)])
    assert (info.automatic, ask(client)[0]) == (False, "red@1")
    assert client.activate("other", 1).automatic


def test_a_home_is_not_served_with_another_sam(start, module, tmp_path):
    start(home=tmp_path / "one").client.push("m", module())
    save_file(random_sam(1, **TINY).state_dict(), tmp_path / "other.safetensors")
    with pytest.raises(evermask.InvalidInput, match="another --home"):
        ask(start(home=tmp_path / "one", checkpoint=tmp_path / "other.safetensors").client)


def test_a_home_stored_in_format_1_still_opens_and_serves(start, tmp_path):
    stored = Path(__file__).parents[1] / "stored" / "format-1"
    client = start(home=shutil.copytree(stored, tmp_path / "old"), precision="float32").client
    listing = client.modules(retired=True)
    found = {m.name: (m.active, [version.form for version in m.versions]) for m in listing.modules}
    assert found == {"blue": (None, ["released"]), "red": (1, ["late", "paper"])}
    assert [(m.retired, m.automatic) for m in listing.modules] == [(True, True), (False, True)]
    assert listing.none_examples == 3
    assert (ask(client)[0], client.encode(GREEN).routing.reason) == ("red@1", "plain")
    client.activate("blue", 1)
    for choice, area in {"red@1": 4125, "red@2": 4062, "blue@1": 3768}.items():
        reply = client.segment(RED, [[80, 60], [9, 9]], [1, 0], box=[40, 30, 120, 90], module=choice)
        assert reply.masks[0].area == pytest.approx(area, abs=5)
