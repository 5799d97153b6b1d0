import json
import re
import socket
import subprocess
from pathlib import Path

import httpx
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import evermask
from bench.clips import scene
from bench.live import server_process
from bench.rack import eventually
from evermask_service.app import App
from evermask_service.settings import Keys
from tests.drawing import saved
from tests.service.following import disc_of, given, upload

USE, ADMIN = "use-key-for-these-tests", "admin-key-for-these-tests"
PICTURE = saved(scene(0)[0])
ROOT = Path(__file__).parents[2]


@pytest.fixture
def server(start):
    return start(keys=Keys(("an-earlier-use-key", USE), (ADMIN,)))


def bearer(key):
    return {"authorization": f"Bearer {key}"}


def test_every_route_needs_the_scope_that_is_documented(server):
    needs = {}
    for pattern, verbs in App().openapi()["paths"].items():
        for verb in verbs:
            path = pattern.format(id="nothing", name="nothing", index=0)
            replies = [server.http.request(verb, path, headers=h) for h in ({}, bearer(USE), bearer(ADMIN))]
            refusals = tuple(reply.status_code for reply in replies if reply.status_code in (401, 403))
            needs.setdefault(refusals, set()).add(f"{verb.upper()} {pattern}")
    assert needs.keys() == {(), (401,), (401, 403)}
    assert needs[()] == {"GET /health", "GET /ready"}
    assert needs[401, 403] == {
        *("POST /modules", "DELETE /modules/{name}", "GET /modules/{name}/file", "POST /modules/{name}/examples"),
        *("PUT /modules/{name}/active", "PUT /modules/{name}/routing"),
        *("POST /trainings", "DELETE /trainings/{id}", "DELETE /datasets/{name}"),
    }


@pytest.mark.parametrize("value", [b"Bearer", b"Bearer \xff", b"Bearer " + USE[:-1].encode(), b"Basic " + USE.encode()])
def test_a_wrong_key_is_refused(server, value):
    reply = server.http.get("/modules", headers={"authorization": value})
    assert (reply.status_code, reply.headers["www-authenticate"]) == (401, "Bearer")


def test_the_client_and_the_command_line_send_their_key_over_http_and_the_websocket(server, run):
    for call in (server.client.modules, server.client.track):
        with pytest.raises(evermask.Unauthorized, match="needs a key"):
            call()
    with evermask.Client(server.url, key=USE + "\n") as client:
        with client.track(upload(client, 2), [given(1, 0)]) as session:
            assert [disc_of(frame, 1) for frame in session] == [1, 1]
        with pytest.raises(evermask.Forbidden, match="admin key"):
            client.delete("any")
    assert "160" in run("videos list", url=server.url, key=USE)
    assert "no training" in run("trainings follow nothing", fails=True, url=server.url, key=USE)


def test_a_server_needs_a_sound_key_to_listen_beyond_loopback(run):
    assert "EVERMASK_ADMIN_KEY" in run("serve --host 0.0.0.0 --port 0", fails=True)
    said = run("serve --port 0", fails=True, admin_key="hunter2")
    assert ("16 to 256" in said, "hunter2" in said) == (True, False)


@pytest.fixture
def behind_nginx(needs, tiny_checkpoint, tiny_video_models, tmp_path, monkeypatch):
    """The URL of a real server behind the documented proxy, and its log."""
    needs("nginx", "openssl")
    host = "127.0.0.2"  # the client trusts SSL_CERT_FILE only for what it does not take for this host
    make = f"req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=test -addext subjectAltName=IP:{host}"
    subprocess.run(["openssl", *make.split()], cwd=tmp_path, check=True, capture_output=True)
    for name, value in {
        "SSL_CERT_FILE": tmp_path / "cert",
        "no_proxy": host,
        "EVERMASK_USE_KEY": f"{USE} {USE}2",
    }.items():
        monkeypatch.setenv(name, str(value))
    with socket.create_server((host, 0)) as free:
        port = free.getsockname()[1]
    options = "--checkpoint", tiny_checkpoint, "--video-models", tiny_video_models, "--device", "cpu"
    with server_process(*options, log=tmp_path / "log") as (url, _):
        [location] = re.findall(r"```nginx\n(.*?)```", (ROOT / "docs/operations.md").read_text(), re.DOTALL)
        spools = " ".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        (tmp_path / "nginx.conf").write_text(
            f"daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {spools} server {{"
            f"listen {host}:{port} ssl; ssl_certificate cert; ssl_certificate_key key;"
            f"{location.replace('http://127.0.0.1:8000', url)} }} }}"
        )
        with subprocess.Popen(["nginx", "-p", tmp_path, "-c", "nginx.conf", "-e", "errors"]) as nginx:
            eventually(lambda: nginx.poll() is not None or (tmp_path / "pid").exists())
            yield f"https://{host}:{port}/evermask", tmp_path / "log"
            nginx.terminate()


def test_it_works_behind_a_tls_proxy_under_a_prefix_and_logs_json_with_no_key(behind_nginx):
    url, log = behind_nginx
    with evermask.Client(url, key=USE) as client:
        assert client.segment(PICTURE, [[80, 60]]).width == 160
        with client.track(upload(client, 2), [given(1, 0)]) as session:
            assert [disc_of(frame, 1) for frame in session] == [1, 1]
    reply = httpx.get(f"{url}/modules/{USE}?key={USE}", headers=bearer(USE) | {"x-request-id": "mine-1"})
    assert (reply.status_code, reply.headers["x-request-id"]) == (404, "mine-1")
    with pytest.raises(InvalidStatus, match="401"):
        connect(f"{url.replace('https', 'wss')}/track?key={USE}")
    eventually(lambda: '"status": 401' in log.read_text())
    lines = list(map(json.loads, log.read_text().splitlines()))
    assert [(line["route"], line["status"]) for line in lines if line.get("request_id") == "mine-1"] == [
        ("get_module", 404)
    ]
    assert not [line for line in lines if line["level"] != "INFO" or USE in str(line)]
