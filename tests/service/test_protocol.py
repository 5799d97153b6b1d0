import json
from pathlib import Path

import jsonschema
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

import evermask
from evermask.tracking import message_schemas
from tests.service.following import given, socket, upload

ROOT = Path(__file__).parents[2]
SCHEMA = json.loads((ROOT / "track.schema.json").read_text())
POINT = {"points": [[5, 5]]}


def test_the_schema_file_is_current_and_the_manual_has_every_message():
    assert message_schemas() == SCHEMA, "run `make openapi`"
    manual = (ROOT / "docs/websocket.md").read_text()
    for side in ("ClientMessage", "ServerMessage"):
        assert all(f"| `{type}` |" in manual for type in SCHEMA["$defs"][side]["discriminator"]["mapping"])


def test_a_bad_message_is_refused_with_its_cause_and_the_track_goes_on(server, client):
    refusals = [
        ("{", "not valid JSON"),
        ("[]", 'a "type"'),
        ({"type": "promt"}, "promt"),
        ({"type": "prompt"}, "Give points, a box or a mask"),
        ({"type": "prompt", "object": 0, **POINT}, "object"),
        ({"type": "prompt", "frame": 2, **POINT}, "0 to 1"),
        ({"type": "prompt", "points": [[160, 5]]}, "160×120"),
        ({"type": "prompt", "mask": {"size": [160, 120], "counts": [19200]}}, "[120, 160]"),
        ({"type": "prompt", "mask": {"size": [120, 160], "counts": [19200]}}, "is empty"),
        ({"type": "prompt", "mask": {"size": [120, 160], "counts": [1, 2]}}, "add up"),
        ({"type": "prompt", "point": [5, 5]}, "no such field"),
        ({"type": "prompt", "labels": [0], **POINT}, "Negative points alone"),
        ({"type": "end", "object": 4, "frame": 0}, "no object 4"),
        ({"type": "remove", "object": 4}, "no object 4"),
        ({"type": "credit", "frames": -1}, "frames"),
        ({"type": "start"}, "has its track"),
        (b"a frame", "uploaded video"),
    ]
    with socket(server) as say:
        heard = [say({"type": "start", "video": upload(client, 2).id}), say()]
        for message, cause in refusals:
            heard.append(say(message))
            assert (heard[-1]["about"], cause in heard[-1]["problem"]["detail"]) == ("message", True), heard[-1]
        heard += [say({"type": "prompt", **POINT}), say(), say(), say()]
    assert [message["type"] for message in heard[-4:]] == ["accepted", "frame", "frame", "idle"]
    for message in heard:
        jsonschema.validate(message, SCHEMA)


def test_a_bad_start_closes_the_connection_and_stores_nothing(server, client):
    start = {"type": "start", "video": upload(client, 2).id}
    for message, cause in [
        ({"type": "credit", "frames": 1}, "Begin with"),
        ({"type": "start", "video": "../registry"}, "no video"),
        ({"type": "resume", "track": ".."}, "no track"),
        ({"type": "start", "stride": 2}, "need an uploaded video"),
        ({"type": "start", "prompts": [POINT]}, "push a frame"),
        (start | {"module": "nothing"}, "no module named"),
        (start | {"engine": "other"}, "engine"),
        (start | {"start": 2}, "has 2 frames"),
        (start | {"learning": {"rcl": -1}}, "learning.rcl"),
        (start | {"prompts": [POINT, {"box": [0, 0, 999, 9]}]}, "reaches outside"),
    ]:
        with socket(server) as say:
            assert cause in say(message)["problem"]["detail"]
            with pytest.raises(ConnectionClosed):
                say()
    assert client.tracks() == []


def test_another_sites_page_cannot_open_the_websocket(server):
    with pytest.raises(InvalidStatus, match="403"), socket(server, origin="http://example.com"):
        pass


def test_limits_on_objects_connections_and_uploads(server, client, monkeypatch):
    video = upload(client, 1)
    for name, value in {"TRACK_OBJECTS": 1, "CONNECTIONS": 1, "VIDEO_BYTES": 1000}.items():
        monkeypatch.setattr(f"evermask.limits.{name}", value)
    with client.track(video, [given(1, 0)]) as session:
        with pytest.raises(evermask.TooLarge, match="at most 1 objects"):
            session.prompt(**given(2, 0))
        with pytest.raises(evermask.Unavailable, match="1 tracking connections"):
            client.track(video)
    assert server.http.post("/tracks", json={"prompts": [0] * 2_100_000}).status_code == 413
    assert server.http.post("/videos", content=iter([bytes(600)] * 2)).status_code == 413
    assert [path.name for path in server.backend.settings.home.glob("videos/*")] == [video.id]
