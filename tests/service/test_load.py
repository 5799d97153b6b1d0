"""A server with more to do than it can: admission, callers who leave, shutting down, and what it reports."""

import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

import evermask
from bench.live import server_process
from bench.rack import eventually
from evermask_service.logs import Json
from evermask_worker.scheduler import Lane
from tests.drawing import tinted

CLICK = [[80, 60]]


def post(http, seed, **options):
    return http.post("/segment", files={"image": tinted("red", seed)}, data={"points": str(CLICK)}, **options)


def hold_up(server):
    """The encoder stops in its first block until the event is set."""
    go = threading.Event()
    server.before_blocks(lambda *_: go.wait(60))
    return go


def metric(http, name, **labels):
    samples = (s for family in text_string_to_metric_families(http.get("/metrics").text) for s in family.samples)
    return sum(s.value for s in samples if s.name == f"evermask_{name}" and labels.items() <= s.labels.items())


def test_a_full_queue_refuses_new_pictures_admits_clicks_and_the_client_waits_its_turn(start):
    server = start(queue=2)
    server.client.encode(tinted("red", 9))
    go = hold_up(server)
    with ThreadPoolExecutor() as pool:
        admitted = [pool.submit(post, server.http, seed) for seed in (0, 1)]
        eventually(lambda: metric(server.http, "queue_depth", lane="trunk") == 2)
        refused = post(server.http, 2)
        assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
        with evermask.Client(server.url, timeout=0.5) as hasty, pytest.raises(evermask.Busy, match="2 new pictures"):
            hasty.segment(tinted("red", 2), CLICK)
        admitted.append(pool.submit(post, server.http, 9))
        before = metric(server.http, "request_seconds_count", status="429")
        patient = pool.submit(server.client.segment, tinted("red", 2), CLICK)
        eventually(lambda: metric(server.http, "request_seconds_count", status="429") > before)
        go.set()
        assert [reply.result().status_code for reply in admitted] == [200] * 3
        assert len(patient.result().masks) == 1
    assert server.backend.requests.taken == server.backend.new_pictures.taken == 0


def test_no_work_is_done_for_callers_who_left_unless_another_waits_for_it(server):
    go, blocks = hold_up(server), server.blocks_run()
    with ThreadPoolExecutor() as pool:
        staying = pool.submit(post, server.http, 0)
        eventually(lambda: server.station.scheduler.depth(Lane.TRUNK))
        for seed in (0, 1, 2):
            with pytest.raises(httpx.ReadTimeout):
                post(server.http, seed, timeout=0.5)
        eventually(lambda: metric(server.http, "request_seconds_count", status="499") == 3)
        eventually(lambda: server.station.scheduler.depth(Lane.TRUNK) == 1)
        go.set()
        assert staying.result().status_code == 200
    assert len(blocks) == 12
    assert post(server.http, 1).status_code == 200


def test_an_upload_that_stands_still_gives_its_place_back(start, monkeypatch):
    monkeypatch.setattr("evermask.limits.REQUESTS", 1)
    server = start(timeout=1)
    with socket.create_connection(("127.0.0.1", server.http.base_url.port), 60) as stalled:
        stalled.sendall(b"POST /segment HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{")
        assert stalled.recv(12).endswith(b"504")
        assert server.http.post("/segment", json={}).status_code == 422


def test_sigterm_lets_the_requests_in_hand_finish(tiny_checkpoint):
    with server_process("--checkpoint", tiny_checkpoint, "--device", "cpu") as (url, process):
        with httpx.Client(base_url=url, trust_env=False, timeout=60) as http, ThreadPoolExecutor(6) as pool:
            replies = [pool.submit(post, http, seed) for seed in range(6)]
            eventually(lambda: metric(http, "picture_cache_total") == 6)
            process.terminate()
            assert not all(reply.done() for reply in replies)
            assert [reply.result().status_code for reply in replies] == [200] * 6
        process.wait(30)


def test_metrics_count_stages_batches_the_cache_and_routing(server, client, module):
    client.push("red", module(routed=False), [tinted("red", seed) for seed in range(3)])
    for colour in ("red", "red", "blue"):
        client.segment(tinted(colour, 1), CLICK)
    http = server.http
    assert [metric(http, "picture_cache_total", result=result) for result in ("hit", "miss")] == [1, 2]
    assert [metric(http, "stage_seconds_count", stage=stage) for stage in ("trunk", "decoder")] == [2, 3]
    assert metric(http, "batch_size_sum", lane="trunk") == metric(http, "routed_total", module="red") == 2
    assert metric(http, "routed_total", module="none", reason="unfamiliar") == 1


def test_an_unexpected_failure_is_a_problem_whose_id_finds_its_traceback(server, monkeypatch, caplog):
    monkeypatch.setattr(server.backend.registry, "latest", lambda: 1 / 0)
    caplog.handler.setFormatter(Json())
    reply = server.http.get("/modules")
    assert (reply.status_code, "log has the cause" in reply.json()["detail"]) == (500, True)
    line = json.loads(caplog.text.splitlines()[0])
    assert (line["request_id"], "ZeroDivisionError" in line["traceback"]) == (reply.headers["x-request-id"], True)
