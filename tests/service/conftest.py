import itertools
import os
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import httpx
import pytest

import evermask
from bench.live import COMMAND
from bench.rack import Rack
from bench.synthetic import random_domain, random_module_file
from evermask_service.backend import Backend
from evermask_service.server import running
from evermask_service.settings import Settings
from tests.drawing import tinted


@dataclass
class Server:
    """A real uvicorn with the tiny SAM, on a thread of this process so that tests can look inside."""

    url: str
    backend: Backend
    client: evermask.Client
    http: httpx.Client

    @property
    def station(self):
        return self.backend.workers.station

    @property
    def encoder(self):
        return self.station.load().result().model.encoder

    def before_blocks(self, notice):
        """From now on, `notice` gets the index and the input of each transformer block that is about to run."""
        encoder, block = self.encoder, self.encoder.block

        def noticed(index, x, terms=()):
            notice(index, x)
            return block(index, x, terms)

        encoder.block = noticed

    def blocks_run(self):
        """A list that gains the batch size of each block."""
        runs = []
        self.before_blocks(lambda _, x: runs.append(len(x)))
        return runs


@pytest.fixture
def engine():
    """What tracks are started with."""
    return "sam"


@pytest.fixture
def video_models(engine, request):
    return request.getfixturevalue("quick_video_models" if engine == "fused" else "tiny_video_models")


@pytest.fixture
def start(tiny_checkpoint, video_models, engine, tmp_path):
    homes = (tmp_path / f"home{number}" for number in itertools.count())
    with ExitStack() as stack:

        def start(**changes):
            usual = {"home": next(homes), "port": 0, "checkpoint": tiny_checkpoint, "device": "cpu", "lazy": True}
            backend = Backend(Settings(**usual | {"video_models": video_models, "runtime": "eager"} | changes))
            url = stack.enter_context(running(backend))
            http = stack.enter_context(httpx.Client(base_url=url, trust_env=False, timeout=60))
            client = stack.enter_context(evermask.Client(url, patience=0))
            client.track, client.detach = (partial(call, engine=engine) for call in (client.track, client.detach))
            return Server(url, backend, client, http)

        yield start


@pytest.fixture
def server(start):
    return start()


@pytest.fixture
def racks(needs, tiny_checkpoint, tiny_video_models, tmp_path):
    """Makes a fleet with no fronts or workers yet. None of its processes may log a traceback."""
    needs("redis-server")
    weights = "--checkpoint", tiny_checkpoint, "--video-models", tiny_video_models, "--device", "cpu"
    with ExitStack() as stack:
        yield lambda *options, **home: stack.enter_context(Rack(tmp_path, *weights, *options, **home))
    assert not [log.read_text() for log in tmp_path.glob("*.log") if "Traceback" in log.read_text()]


@pytest.fixture
def rack(racks):
    return racks()


@pytest.fixture
def client(server):
    return server.client


@pytest.fixture
def module(backbone):
    """Makes module files. They carry routing embeddings unless `routed` is off."""

    def module(form="late", seed=0, routed=True):
        routing = random_domain(backbone.width, seed, 20) if routed else None
        return random_module_file(backbone, form, seed, routing).to_bytes()

    return module


@pytest.fixture
def run(engine, tmp_path):
    """Runs the real command in a folder of its own, and gives what it printed."""
    (tmp_path / "red").mkdir()
    for seed in range(3):
        (tmp_path / "red" / f"{seed}.PNG").write_bytes(tinted("red", seed))

    def run(line, fails=False, **variables):
        variables = {"home": tmp_path / "home", "engine": engine} | variables
        environment = os.environ | {f"EVERMASK_{name.upper()}": str(value) for name, value in variables.items()}
        done = subprocess.run(
            [*COMMAND, *line.split()], cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300
        )
        assert bool(done.returncode) == fails, done.stderr
        assert "Traceback" not in done.stderr
        return done.stdout + done.stderr

    return run
