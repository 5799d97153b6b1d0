"""Label Studio's ML backend, with a stand-in for its file server, and CVAT's interactor."""

import base64
import json
import runpy
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import yaml

from evermask import brush
from evermask_service.settings import Keys
from tests.drawing import tinted
from tests.service.studio import CONFIG, box, point
from tests.service.test_keys import ADMIN, USE

PICTURE, CVAT = tinted("red", 0), Path(__file__).parents[2] / "docker/cvat"


@pytest.fixture
def studio():
    """`asked` has every path that it was asked for. Each access token works once."""
    asked, tokens = [], []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            assert json.loads(self.rfile.read(int(self.headers["content-length"]))) == {"refresh": "a.b.c"}
            tokens.append(f"Bearer {len(asked)}")
            self.answer(200, b"<html>" if "other" in self.path else json.dumps({"access": str(len(asked))}).encode())

        def do_GET(self):
            asked.append(self.path)
            is_known = tokens and tokens.pop() == self.headers["authorization"]
            self.answer(302 if "presign" in self.path else 200 if is_known else 401, PICTURE)

        def answer(self, status, body):
            self.send_response(status)
            self.send_header("location", "/elsewhere")
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}", asked=asked)
        server.shutdown()


@pytest.fixture
def server(start, studio):
    server = start(keys=Keys((USE,), (ADMIN,)), label_studio_url=studio.url, label_studio_token="a.b.c")
    server.client._http.headers["authorization"] = f"Bearer {ADMIN}"
    return server


def predict(server, *regions, image="/data/upload/1/a.png", prefix="", config=CONFIG):
    body = {"tasks": [{"id": 7, "data": {"image": image}}], "label_config": config, "project": "1.1"}
    params = {"login": None, "context": {"result": regions} if regions else None}
    return server.http.post(f"/label-studio{prefix}/predict", json=body | {"params": params}, auth=("any", USE))


def decoded(reply):
    regions = reply.json()["results"][0]["result"]
    return [(one["value"]["brushlabels"], brush.decode(one["value"]["rle"], (120, 160)).tolist()) for one in regions]


def test_boxes_and_labels_make_objects_whose_masks_are_those_of_segment(server, client):
    regions = point(25, 25), box(10, 10, 40, 40), point(75, 50, "Tool"), point(100, 100, "Tool", is_positive=False)
    prompts = [{"box": [16, 12, 80, 60], "points": [[40, 30]]}, {"points": [[120, 60], [159, 119]], "labels": [1, 0]}]
    wanted = [mask.to_numpy().tolist() for mask in client.segment(PICTURE, objects=prompts).masks]
    assert decoded(predict(server, *regions)) == list(zip([["Polyp"], ["Tool"]], wanted, strict=True))
    turned = client.segment(PICTURE, box=[50, 30, 80, 70]).masks[0].to_numpy().tolist()
    assert decoded(predict(server, box(50, 25, 25, 25, rotation=90))) == [(["Polyp"], turned)]
    assert decoded(predict(server)) == []


def test_a_project_can_be_tied_to_a_module(server, client, module):
    assert server.http.post("/label-studio/modules/red/setup", auth=("any", USE)).status_code == 404
    client.push("red", module())
    assert server.http.post("/label-studio/modules/red/setup", auth=("any", USE)).json()["model_version"]
    wanted = client.segment(PICTURE, [[80, 60]], module="red").masks[0].to_numpy().tolist()
    assert decoded(predict(server, point(50, 50), prefix="/modules/red")) == [(["Polyp"], wanted)]
    assert decoded(predict(server, point(50, 50))) != [(["Polyp"], wanted)]


def test_pictures_come_only_from_the_configured_label_studio(server, studio):
    assert predict(server, point(50, 50), image=f"{server.url}/data/local-files/?d=a/b.png").status_code == 200
    assert "pre-signed" in predict(server, point(50, 50), image="s3://b/k").json()["detail"]
    for image in (f"{server.url}/a.png", "/api/users", "/data/upload/../../api", "/data/upload/%2e%2e/api"):
        assert "not kept by Label Studio" in predict(server, point(50, 50), image=image).json()["detail"]
    assert "over 4,096 characters" in predict(server, point(50, 50), image="s3://" + "a" * 70_000).json()["detail"]
    assert studio.asked == ["/data/local-files/?d=a/b.png", "/tasks/7/presign/?fileuri=czM6Ly9iL2s="]


def test_mistakes_in_the_set_up_are_named(server, start, studio):
    astray = start(label_studio_url=f"{studio.url}/other", label_studio_token="a.b.c")
    assert "not Label Studio's API" in predict(astray, point(50, 50)).json()["detail"]
    assert "BrushLabels" in predict(server, point(50, 50), config="<View/>").json()["detail"]
    assert "no label 'Other'" in predict(server, point(50, 50, "Other")).json()["detail"]
    assert "--label-studio-url" in predict(start(), point(50, 50)).json()["detail"]
    statuses = [server.http.get(path, auth=("any", USE)).status_code for path in ("/label-studio/health", "/modules")]
    assert [*statuses, server.http.get("/label-studio/health").status_code] == [200, 401, 401]


def as_cvat_reads(shape):
    *runs, left, top, right, bottom = shape["points"]
    mask = np.zeros((120, 160), bool)
    mask[top : bottom + 1, left : right + 1] = np.repeat(np.arange(len(runs)) % 2, runs).reshape(bottom - top + 1, -1)
    return mask


@pytest.mark.parametrize(
    ("sent", "meant"),
    [
        ({"pos_points": [[80, 60]], "neg_points": [[9, 9]], "obj_bbox": []}, ([[80, 60], [9, 9]], [1, 0], None)),
        ({"pos_points": [], "neg_points": [], "obj_bbox": [[10, 20], [90, 80]]}, (None, None, [10, 20, 90, 80])),
        ({"pos_points": [[160, 120]], "neg_points": [], "obj_bbox": None}, ([[159, 119]], None, None)),
    ],
)
def test_cvats_function_gives_the_mask_of_segment(server, client, module, monkeypatch, sent, meant):
    client.push("red", module())
    spec = yaml.safe_load((CVAT / "function.yaml").read_text())["spec"]
    file, name = spec["handler"].split(":")
    handler, context = runpy.run_path(CVAT / f"{file}.py")[name], SimpleNamespace(Response=dict)
    event = SimpleNamespace(body=sent | {"image": base64.b64encode(PICTURE).decode()})

    def ask(query):
        for name, value in {"EVERMASK_CVAT_URL": f"{server.url}/cvat?{query}", "EVERMASK_KEY": USE}.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        return (reply := handler(context, event))["status_code"], json.loads(reply["body"])

    wanted = client.segment(PICTURE, *meant[:2], box=meant[2], module="red").masks[0].to_numpy()
    [shape] = ask("module=red")[1]["shapes"]
    assert (shape["type"], as_cvat_reads(shape).tolist()) == ("mask", wanted.tolist())
    assert np.array_equal(ask("module=red&rows=true")[1]["mask"], wanted)
    assert ask("module=gone")[0] == 404
