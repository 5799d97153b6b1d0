"""A real fleet on loopback, whose parts can be killed: Redis, an S3 server, fronts and workers."""

import json
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from itertools import count

import httpx
import redis

FORKS = multiprocessing.get_context("forkserver")
"""Processes are forked from one that has imported torch, which spares each of them several seconds."""
FORKS.set_forkserver_preload(["evermask_service.server", "evermask_worker.worker", "evermask_worker.training.run"])


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def eventually(condition, *passing):
    """Errors of the kinds `passing` count as not yet."""
    deadline = time.monotonic() + 120
    while True:
        with suppress(*passing):
            if result := condition():
                return result
        assert time.monotonic() < deadline
        time.sleep(0.05)


@contextmanager
def s3_server(folder):
    """SeaweedFS, with the bucket `evermask`. Gives the variables that lead to it."""
    key = {"accessKey": "evermask", "secretKey": "only-for-tests"}
    who = {"identities": [{"name": "tests", "credentials": [key], "actions": ["Admin", "Read", "Write", "List"]}]}
    (folder / "s3.json").write_text(json.dumps(who))
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    options = ports | {"ip": "127.0.0.1", "ip.bind": "127.0.0.1", "dir": folder, "s3.config": folder / "s3.json"}
    options |= {"master.telemetry": "false", "s3.port.iceberg": 0, "master.volumeSizeLimitMB": 256, "volume.max": 16}
    options |= {"master.raftHashicorp": "true", "master.electionTimeout": "1s", "volume.minFreeSpace": "100MiB"}
    line = ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
    with (folder / "log").open("w") as log, subprocess.Popen(line, cwd=folder, stdout=log, stderr=log) as process:
        try:
            with httpx.Client(base_url=f"http://127.0.0.1:{ports['filer.port']}", trust_env=False) as filer:
                eventually(lambda: filer.put("/buckets/evermask/ready", content=b"!").is_success, httpx.HTTPError)
            eventually(lambda: not socket.create_connection(("127.0.0.1", ports["s3.port"])).close(), OSError)
            yield {
                "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
                "AWS_ACCESS_KEY_ID": key["accessKey"],
                "AWS_SECRET_ACCESS_KEY": key["secretKey"],
                "AWS_ALLOW_HTTP": "true",
                "NO_PROXY": "127.0.0.1",
            }
        finally:
            process.kill()


class Rack(ExitStack):
    """`options` are given to every front and worker."""

    def __init__(self, folder, *options, home=None):
        super().__init__()
        self.folder, self.port, self.home = folder, free_port(), home or folder / "home"
        self.redis_url = f"redis://127.0.0.1:{self.port}"
        self.options = "--redis", self.redis_url, "--home", self.home, *options
        self.redis = self.enter_context(redis.Redis(port=self.port, host="127.0.0.1", retry=None))
        self.fronts, self._numbers, self._redis = {}, count(), None
        self.callback(self.kill_redis)
        self.restart_redis()

    def restart_redis(self):
        """It comes back empty."""
        self.kill_redis()
        line = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", "", "--dir", self.folder]
        self._redis = subprocess.Popen(line, stdout=subprocess.DEVNULL)
        eventually(self.redis.ping, redis.RedisError)

    def kill_redis(self):
        if self._redis:
            self._redis.kill()
            self._redis.wait()

    def front(self, *options, url=None):
        """Its URL, once it answers."""
        url = url or f"http://127.0.0.1:{free_port()}"
        self.fronts[url] = self._run(["serve", "--port", url.rpartition(":")[2], *self.options, *options], None)
        eventually(lambda: httpx.get(f"{url}/health", trust_env=False).is_success, httpx.HTTPError)
        return url

    def worker(self, *options, prepare=None):
        """Its process, once it has joined. `prepare` is called there first."""
        process = self._run(["worker", *self.options, *options], prepare)
        eventually(lambda: " serves the home" in process.log.read_text() or not process.is_alive())
        assert process.is_alive(), process.log.read_text()
        process.id = process.log.read_text().partition("The worker ")[2].split()[0]
        eventually(lambda: any(process.id.encode() in member for member in self.roster()), redis.RedisError)
        return process

    def roster(self):
        return [member for key in self.redis.keys("*:roster") for member in self.redis.zrange(key, 0, -1)]

    def logs(self):
        return "".join(log.read_text() for log in self.folder.glob("*.log"))

    def _run(self, arguments, prepare):
        (log := self.folder / f"{arguments[0]}-{next(self._numbers)}.log").touch()
        process = FORKS.Process(target=_command, args=(list(map(str, arguments)), dict(os.environ), log, prepare))
        process.start()
        process.log = log
        self.callback(kill, process)
        return process


def kill(process):
    process.kill()
    process.join()


@contextmanager
def frozen(process):
    os.kill(process.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(process.pid, signal.SIGCONT)


def _command(arguments, environment, log, prepare):
    import torch

    from evermask_service.cli.main import main

    os.environ.clear()
    os.environ.update(environment)
    with log.open("a") as file:
        os.dup2(file.fileno(), 2)
    torch.set_num_threads(1)
    if prepare:
        prepare()
    sys.argv[1:] = arguments
    main()
