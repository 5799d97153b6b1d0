"""The files in docker/, with no Docker engine: their own validators, and their commands outside a container."""

import json
import os
import subprocess
import sys
from pathlib import Path

import httpx
import kubernetes_validate
import pytest
import yaml

import evermask
from bench.live import COMMAND
from bench.rack import eventually, free_port
from tests.drawing import tinted
from tests.service.test_load import metric

DOCKER, KEY = Path(__file__).parents[2] / "docker", "k" * 32


def output(*line):
    return subprocess.check_output(line, env=os.environ | {"EVERMASK_ADMIN_KEY": KEY}, text=True)


@pytest.fixture
def compose(needs):
    needs("docker-compose")
    services = json.loads(output("docker-compose", "-f", DOCKER / "compose.yaml", "config", "--format", "json"))
    return [(own["command"], own["environment"]) for own in map(services["services"].get, ("worker", "front"))]


@pytest.fixture
def kubernetes(needs):
    needs("kubectl")
    resources = list(yaml.safe_load_all(output("kubectl", "kustomize", DOCKER / "kubernetes")))
    for resource in resources:
        kubernetes_validate.validate(resource, kubernetes_validate.latest_version(), strict=True)
    [settings] = (one["data"] for one in resources if one["kind"] == "ConfigMap")
    pods = (one["spec"]["template"]["spec"] for one in resources if one["kind"] == "Deployment")
    arguments = {pod["containers"][0]["name"]: pod["containers"][0]["args"] for pod in pods}
    return [(arguments[name], settings | {"EVERMASK_ADMIN_KEY": KEY}) for name in ("worker", "front")]


def test_hadolint_finds_nothing():
    assert not output(Path(sys.executable).with_name("hadolint"), DOCKER / "Dockerfile")


@pytest.mark.parametrize("platform", ["compose", "kubernetes"])
def test_the_commands_make_a_fleet_that_reports_its_queue(platform, request, rack, tiny_checkpoint):
    here = {"HOME": rack.home, "REDIS": rack.redis_url, "PORT": (port := free_port()), "CHECKPOINT": tiny_checkpoint}
    for arguments, variables in request.getfixturevalue(platform):
        assert "EVERMASK_REDIS" in variables
        environment = os.environ | variables | {f"EVERMASK_{name}": str(value) for name, value in here.items()}
        line = [*COMMAND, *(word.replace("9100", str(free_port())) for word in arguments)]
        rack.callback(rack.enter_context(subprocess.Popen(line, env=environment)).terminate)
    with evermask.Client(url := f"http://127.0.0.1:{port}", key=KEY) as client:
        eventually(client.ready, evermask.Unavailable)
        assert client.segment(tinted("red", 0), [[9, 9]]).masks
    with httpx.Client(base_url=url, headers={"authorization": f"Bearer {KEY}"}, trust_env=False) as http:
        assert metric(http, "workers") == 1
        assert 'evermask_queue_depth{lane="fleet"}' in http.get("/metrics").text
