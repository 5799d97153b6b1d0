"""Requests drawn from openapi.yaml, valid and not, against a server that has something of every kind."""

import os
import subprocess
import sys
from pathlib import Path

from tests.drawing import labelled, zip_of
from tests.service.following import given, upload

CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_headers_conformance,response_schema_conformance,unsupported_method"
)


def test_no_request_gets_a_5xx_or_a_reply_that_openapi_yaml_does_not_describe(server, client, module, tmp_path):
    training, video = client.wait(client.train("red", zip_of(labelled("red", range(4))), epochs=1)), upload(client, 2)
    client.push("red", module())
    client.ready()
    spare, track = upload(client, 1), client.detach(video, [given(1, 0)])
    known = [
        ("include-name = 'DELETE /videos/{id}'", "id", spare.id),
        ("include-path-regex = '^/videos/'\nexclude-method = 'DELETE'", "id", video.id),
        ("include-path-regex = '^/tracks/'\nexclude-method = 'DELETE'", "id", track.id),
        ("include-path-regex = '^/trainings/'", "id", training.id),
        ("include-path-regex = '^/modules/'\nexclude-method = 'DELETE'", "name", "red"),
    ]
    config = (f"[[operations]]\n{where}\nparameters = {{ 'path.{name}' = '{id}' }}\n" for where, name, id in known)
    (tmp_path / "schemathesis.toml").write_text("".join(config))
    run = [Path(sys.executable).with_name("schemathesis"), "run", Path(__file__).parents[2] / "openapi.yaml"]
    options = ["--url", server.url, "--checks", CHECKS, "--seed", "0", "--max-examples", "10", "--no-shrink"]
    done = subprocess.run(
        [*run, *options, "--suppress-health-check", "all", "--phases", "examples,coverage,fuzzing"],
        cwd=tmp_path,
        env=os.environ | {"no_proxy": "127.0.0.1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
