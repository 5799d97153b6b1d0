import base64
import threading

import numpy as np
import pytest

import evermask
from evermask import limits
from evermask_worker.sam import checkpoint
from tests.drawing import discs, saved

PICTURE = saved(discs((300, 900)))
GOOD = {"image": base64.b64encode(PICTURE).decode(), "points": [[150, 225]]}


def check(reply, status, advice):
    assert (reply.status_code, reply.headers["content-type"]) == (status, "application/problem+json"), reply.text
    assert reply.json()["status"] == status
    assert advice in reply.json()["detail"]


@pytest.mark.parametrize(
    ("changes", "status", "advice"),
    [
        ({"points": [[300, 5]]}, 422, "outside the 300×900 image"),
        ({"points": [[5, -1]]}, 422, "outside the 300×900 image"),
        ({"points": [150, 225]}, 422, "[[x, y], …]"),
        ({"points": [["NaN", 1]]}, 422, "finite"),
        ({"points": []}, 422, "Give points, a box or a mask"),
        ({"points": [[1, 1]] * 257}, 422, "at most 256"),
        ({"labels": [1, 0]}, 422, "1 points and 2 labels"),
        ({"labels": [2]}, 422, "0 or 1"),
        ({"box": [0, 0, 900, 300]}, 422, "outside the 300×900 image"),
        ({"box": [5, 5, 5, 90]}, 422, "covers nothing"),
        ({"box": [1, 2, 3]}, 422, "[x0, y0, x1, y1]"),
        ({"mask": {"size": [300, 900], "counts": [270000]}}, 422, "must be [900, 300]"),
        ({"mask": {"size": [900, 300], "counts": [5, 5]}}, 422, "add up"),
        ({"mask": {"size": [900, 300], "counts": "~é"}}, 422, "compressed text"),
        ({"points": None, "mask": {"size": [900, 300], "counts": [270000]}}, 422, "mask is empty"),
        ({"objects": [{"box": [1, 1, 9, 9]}]}, 422, "not both"),
        ({"points": None, "objects": [{"box": [1, 1, 9, 9]}, {}]}, 422, "for object 1"),
        ({"points": None, "objects": [{"points": [[1, 1]]}, {"points": [[400, 1]]}]}, 422, "Object 1: The point"),
        ({"point": [1, 1]}, 422, "point: There is no such field"),
        ({"format": "jpeg"}, 422, "'rle', 'png' or 'polygon'"),
        ({"module": "absent"}, 404, "no module named 'absent'"),
        ({"module": "Polyps"}, 422, "lower case"),
        ({"module": "nearest"}, 404, "No module is in automatic routing"),
        ({"image": None}, 422, "either image or image_id"),
        ({"image_id": "abc"}, 422, "either image or image_id"),
        ({"image": None, "image_id": "abc"}, 404, "Send the image again"),
        ({"image": "é"}, 422, "not standard base64"),
        ({"image": "photo.jpg"}, 422, "not its name"),
        ({"image": ""}, 422, "Send one of JPEG, PNG"),
        ({"image": base64.b64encode(PICTURE[:900]).decode()}, 422, "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_says_what_to_change_and_costs_no_inference(server, changes, status, advice):
    runs = server.blocks_run()
    check(server.http.post("/segment", json=GOOD | changes), status, advice)
    assert not runs


def test_a_malformed_body_says_what_to_change(server):
    post = server.http.post
    check(post("/segment", content="{"), 422, "not valid JSON")
    check(post("/segment", content="[" * 100_000), 422, "not valid JSON")
    check(post("/segment", json=[]), 422, "dictionary")
    check(post("/segment", content=PICTURE, headers={"content-type": "image/png"}), 415, "multipart/form-data")
    check(post("/segment", data={'{"points": 1}': ""}), 415, "application/json")
    check(post("/segment", files={"image": PICTURE}, data={"points": "1,2"}), 422, "points is not valid JSON")
    check(post("/segment", files={"image": PICTURE}, data={"points": ["[[1,2]]"] * 2}), 422, "given twice")
    check(post("/segment", content="x", headers={"content-type": "multipart/form-data"}), 400, "boundary")
    check(server.http.get("/segment"), 405, "/openapi.json")
    check(server.http.get("/nowhere"), 404, "/openapi.json")


def test_a_slip_in_a_module_request_is_not_passed_over(server, module):
    post, upload = server.http.post, {"file": module()}
    check(post("/modules", data={"name": "m"}, files=upload | {"example": PICTURE}), 422, "no field example")
    check(post("/modules", data={"name": "m", "examples": "a.jpg"}, files=upload), 422, "not its name")
    check(post("/modules/none/examples", data={"replce": "true"}, files={"examples": PICTURE}), 422, "replce")
    check(server.http.put("/modules/m/active", data={"version": 1}), 422, "application/json")
    assert server.client.modules().modules == []


def test_the_client_explains_what_it_cannot_send(client):
    with pytest.raises(evermask.InvalidInput, match="uint8"):
        client.encode(np.zeros((9, 9, 3)))
    with pytest.raises(evermask.InvalidInput, match=r"shape \(3, 900, 300\)"):
        client.segment(PICTURE, mask=np.ones((3, 900, 300)))
    with pytest.raises(evermask.InvalidInput, match="list of pictures"):
        client.add_examples("none", "folder")


def test_a_body_past_its_limit_is_refused_whether_or_not_it_states_its_length(server, monkeypatch):
    check(server.http.post("/segment", json={"points": [0] * (limits.JSON_VALUES + 2)}), 413, "2,000,000 values")
    monkeypatch.setattr(limits, "TEXT_BYTES", limits.MIB)
    monkeypatch.setattr(limits, "MODULE_REQUEST_BYTES", limits.MIB)
    check(server.http.post("/segment", content=b" " * (limits.MIB + 1)), 413, "over 1 MiB")
    check(server.http.post("/segment", content=iter([b" " * limits.MIB] * 2)), 413, "over 1 MiB")
    with pytest.raises(evermask.TooLarge, match="over 1 MiB"):
        server.client.push("big", bytes(2 * limits.MIB))


def test_another_sites_page_cannot_drive_a_loopback_server(server):
    check(server.http.post("/segment", json=GOOD, headers={"origin": "https://example.com"}), 403, "other sites")
    check(server.http.get("/modules", headers={"host": "example.com:8000"}), 403, "localhost")
    for headers in ({"origin": server.url}, {"host": "localhost:8000"}, {"host": "[::1]"}):
        assert server.http.get("/modules", headers=headers).status_code == 200


def test_a_hung_worker_fails_readiness_and_times_requests_out(start):
    server, cure = start(timeout=2), threading.Event()
    server.before_blocks(lambda *_: cure.wait(60))
    assert server.client.ready().status == "ready"
    for _ in range(2):
        check(server.http.post("/segment", json=GOOD), 504, "within 2 s")
    check(server.http.get("/ready"), 503, "stuck")
    assert server.http.get("/health").json() == {"status": "ok"}
    cure.set()
    server.station.scheduler.timeout = 60
    assert server.http.post("/segment", json=GOOD).status_code == 200
    assert server.client.ready().status == "ready"


def test_a_loading_server_is_alive_but_not_ready(start, monkeypatch):
    loaded, load = threading.Event(), checkpoint.load
    monkeypatch.setattr(checkpoint, "load", lambda path: loaded.wait(60) and load(path))
    server = start(timeout=0.2)
    check(server.http.get("/ready"), 503, "loading")
    check(server.http.post("/segment", json=GOOD), 503, "loading")
    assert server.http.get("/health").status_code == 200
    loaded.set()
    server.station.load().result(60)
    assert server.client.ready().device.startswith("cpu")
