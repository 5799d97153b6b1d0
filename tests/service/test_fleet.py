"""Fronts and workers on a real Redis, while all is well."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load

import evermask
from bench.clips import scene
from bench.rack import eventually, free_port, frozen
from tests.drawing import labelled, saved, tinted, zip_of
from tests.service.following import disc_of, given, upload
from tests.service.test_load import CLICK, metric, post


def test_a_fleet_does_all_that_one_server_does_and_gives_the_same_answers(racks, any_home, client, module):
    rack = racks(home=any_home)
    rack.worker(), rack.worker()
    large = saved(Image.fromarray(np.random.default_rng(0).integers(0, 256, (1100, 1200, 3), np.uint8)))
    with evermask.Client(rack.front(), patience=0) as fleet:
        answers = []
        for own in (client, fleet):
            own.push("red", module(routed=False), [tinted("red", seed) for seed in range(3)])
            replies = [own.segment(file, CLICK, multimask=True) for file in (tinted("red", 1), large)]
            answers.append([(reply.module, reply.width, len(reply.masks)) for reply in replies])
            with pytest.raises(evermask.InvalidInput, match="outside the 160×120"):
                own.segment(tinted("red", 1), [[900, 9]])
        assert answers[0] == answers[1]
        assert fleet.pull("red") == client.pull("red")
        assert fleet.wait(fleet.train("blue", zip_of(labelled("blue", range(4))), epochs=1)).version == 1
        with fleet.track(video := upload(fleet, 3), [given(1, 0)], engine="sam") as session:
            assert [disc_of(frame, 1) for frame in session] == [1] * 3
        with fleet.track(engine="sam") as live:
            live.prompt(**given(1, live.push(scene(0)[0])))
            live.push(scene(1)[0])
            assert [disc_of(frame, 1) for frame in live][-1] == 1
        fleet.delete_video(video)
        assert [track.id for track in fleet.tracks()] == [live.track.id]


def test_a_front_never_imports_torch(rack):
    rack.worker()
    code = f"""
import sys, evermask
from evermask_service import backend, cli, server, settings
import evermask_service.cli.main
from tests.drawing import labelled, tinted, zip_of
own = settings.Settings(home={str(rack.home)!r}, redis={rack.redis_url!r}, port=0)
with server.running(backend.Backend(own)) as url, evermask.Client(url) as client:
    client.segment(tinted("red", 0), [[1, 1]])
    client.upload_video(zip_of({{"0.png": tinted("red", 0)}}))
    client.train("red", zip_of(labelled("red", range(4))))
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)


def test_repeat_clicks_go_to_the_worker_that_holds_the_picture_through_any_front(rack):
    for _ in range(3):
        rack.worker()
    with evermask.Client(rack.front()) as first, httpx.Client(base_url=rack.front(), trust_env=False) as second:
        for seed in range(3):
            id = first.segment(tinted("red", seed), CLICK).image_id
            for _ in range(4):
                assert "trunk" not in first.segment(tinted("red", seed), CLICK).timings_ms
                assert second.post("/segment", json={"image_id": id, "points": CLICK}).status_code == 200


def test_a_change_is_live_at_once_through_its_front_and_within_a_second_through_another(racks, any_home, module):
    rack = racks(home=any_home)
    rack.worker(), rack.worker()
    with evermask.Client(rack.front()) as first, evermask.Client(rack.front()) as second:
        for version in range(1, 4):
            first.push("red", module(seed=version))
            changed = time.monotonic()
            assert {first.segment(tinted("red", n), CLICK, module="red").module.version for n in (0, 1)} == {version}
            time.sleep(max(0, changed + 1 - time.monotonic()))
            assert {second.segment(tinted("red", n), CLICK, module="red").module.version for n in (2, 3)} == {version}
            assert second.module("red").active == version


def test_eight_workers_that_publish_at_once_lose_no_update(racks, any_home, module):
    rack = racks("--lapse", 20, home=any_home)
    for _ in range(8):
        rack.worker()
    with evermask.Client(rack.front()) as client, ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda seed: client.push("red", module(seed=seed)), range(16)))
        files = [client.pull("red", number) for number in range(1, 17)]
        assert {load(file)["A.bias"][0] for file in files} == {load(module(seed=n))["A.bias"][0] for n in range(16)}
        assert len(client.module("red").versions) == 16


def test_without_a_worker_or_without_redis_the_front_says_so_and_then_recovers(racks):
    rack = racks("--timeout", 2, "--lapse", 1)
    with httpx.Client(base_url=rack.front(), trust_env=False, timeout=30) as http:
        for reply, status in ((http.get("/ready"), 503), (post(http, 0), 504)):
            assert (reply.status_code, "`evermask worker`" in reply.json()["detail"]) == (status, True)
        rack.kill_redis()
        eventually(lambda: "Redis" in http.get("/ready").json()["detail"])
        assert ((reply := post(http, 0)).status_code, "retry-after" in reply.headers) == (503, True)
        rack.restart_redis()
        rack.worker("--timeout", 60)
        eventually(lambda: post(http, 0).status_code == 200)


def test_a_full_fleet_refuses_and_the_work_of_callers_who_left_is_withdrawn(racks):
    rack = racks("--lapse", 60)
    worker = rack.worker("--metrics-port", port := free_port())
    with httpx.Client(base_url=rack.front("--queue", 3), trust_env=False) as http, ThreadPoolExecutor() as pool:
        with frozen(worker):
            leaving = [pool.submit(post, http, seed, timeout=3) for seed in range(3)]
            eventually(lambda: metric(http, "picture_cache_total") == 3)
            assert post(http, 3).status_code == 429
            assert all(isinstance(one.exception(), httpx.ReadTimeout) for one in leaving)
            eventually(lambda: not any(map(rack.redis.xlen, rack.redis.keys("*:stream:*"))))
        assert post(http, 4, timeout=60).status_code == 200
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as own:
        assert 1 <= metric(own, "batch_size_count", lane="trunk") <= 3  # a read under way may have taken two


def test_sigterm_drains_a_worker(rack):
    worker = rack.worker()
    with httpx.Client(base_url=rack.front(), trust_env=False, timeout=20) as http, ThreadPoolExecutor() as pool:
        replies = [pool.submit(post, http, seed) for seed in range(2)]
        [stream] = rack.redis.keys("*:stream:shared")
        eventually(lambda: rack.redis.xinfo_groups(stream)[0]["entries-read"] == 2)
        worker.terminate()
        assert [reply.result().status_code for reply in replies] == [200] * 2
    worker.join(30)
    assert (worker.exitcode, rack.roster()) == (0, [])


def test_any_front_reports_a_track_as_its_worker_sees_it(rack):
    for _ in range(3):
        rack.worker()
    with evermask.Client(rack.front()) as client, evermask.Client(rack.front()) as other:
        for _ in range(3):
            with client.track(engine="sam") as live:
                rack.redis.delete(*rack.redis.keys("*:home:*"))
                assert other.track_info(live.track).state == "running"
