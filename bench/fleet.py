"""What Redis adds to a click, how throughput grows with workers, and what overload does.

python -m bench.fleet [click] [scale] [overload] [costs]
"""

import asyncio
import io
import os
import statistics
import sys
import tempfile
import time
from collections import Counter
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import httpx
import numpy as np
from PIL import Image
from safetensors.torch import save_file

import evermask
from bench.live import server_process
from bench.measure import interleave, seconds
from bench.rack import Rack
from bench.synthetic import TINY, random_sam
from evermask.schemas import Routing
from evermask_worker.device import choose_device
from evermask_worker.modules.route import Route
from evermask_worker.scheduler import ALONE, Lane, at_once
from evermask_worker.station import Station

SLEEP = 0.1


class Sleeper:
    """In place of decoding and the model, it holds the device for SLEEP seconds. All else is the real worker."""

    batch_size, model = 1, SimpleNamespace(device="asleep", backbone=SimpleNamespace(id="none"))

    def __init__(self, station):
        self.scheduler = station.scheduler

    def held(self, _):
        return SimpleNamespace(size=(64, 48))

    async def segment(self, *_):
        await self.scheduler.run(Lane.TRUNK, ALONE, at_once(time.sleep, SLEEP))
        return Route(Routing(reason="requested", detail="")), [
            SimpleNamespace(logits=np.eye(8, dtype="f")[None], scores=np.ones(1))
        ]


def sleep_instead():
    Station._load = lambda station: Sleeper(station)


def photo(size):
    noise = np.random.default_rng(0).integers(0, 256, (size[1] // 8, size[0] // 8, 3), np.uint8)
    Image.fromarray(noise).resize(size).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


class Load:
    """Posts new pictures on bare sockets: a real client would take most of the cores that the fleet needs."""

    def __init__(self, url, file):
        request = httpx.Request("POST", f"{url}/segment", files={"image": file + b"#" * 9}, data={"points": "[[9, 9]]"})
        head = b"".join(b"%b: %b\r\n" % header for header in request.headers.raw)
        self.parts = (b"POST /segment HTTP/1.1\r\n" + head + b"\r\n" + request.read()).split(b"#" * 9)
        self.port, self.numbers, self.idle, self.replies = request.url.port, count(time.time_ns() % 10**8), [], []

    async def post(self):
        began = time.perf_counter()
        reader, writer = self.idle.pop() if self.idle else await asyncio.open_connection("127.0.0.1", self.port)
        writer.write((b"%09d" % next(self.numbers)).join(self.parts))
        head = await reader.readuntil(b"\r\n\r\n")
        await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
        self.idle.append((reader, writer))
        self.replies.append((int(head[9:12]), began, time.perf_counter()))

    async def saturate(self, callers, duration):
        """Answers a second, with each caller sending its next as soon as it can."""

        async def call():
            while time.perf_counter() < end:
                await self.post()

        end = time.perf_counter() + 2 + duration
        await asyncio.gather(*(call() for _ in range(callers)))
        assert {status for status, *_ in self.replies} == {200}
        return sum(end - duration < ended <= end for *_, ended in self.replies) / duration

    async def offer(self, rate, duration):
        """At a steady rate, however slow the answers are."""
        began = time.perf_counter()
        async with asyncio.TaskGroup() as posts:
            for number in range(int(rate * duration)):
                await asyncio.sleep(began + number / rate - time.perf_counter())
                posts.create_task(self.post())


def resident_mb(process):
    return int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * 4096 / 1e6


def busy_seconds(pid):
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13])) / 100


def click(folder):
    os.environ |= {"OMP_NUM_THREADS": "1", "EVERMASK_RUNTIME": "eager"}  # as the rack's workers have
    save_file(random_sam(**TINY).state_dict(), checkpoint := folder / "tiny.safetensors")
    file = photo((1024, 768))
    with Rack(folder, "--checkpoint", checkpoint) as rack, server_process("--checkpoint", checkpoint) as (alone, _):
        rack.worker()
        clients = {"Embedded": evermask.Client(alone), "Through Redis": evermask.Client(rack.front())}
        clicks = {name: lambda _, c=one: seconds(c.segment, file, [[500, 400]]) for name, one in clients.items()}
        for name, times in interleave(clicks, 1000).items():
            print(f"{name}: {1000 * np.median(times):.2f} ms, 99th percentile {1000 * np.quantile(times, 0.99):.2f}")


def scale(folder):
    with Rack(folder) as rack:
        url, workers = rack.front(), []
        for size in (1, 2, 4, 8, 16, 32):
            workers += [rack.worker(prepare=sleep_instead) for _ in range(size - len(workers))]
            time.sleep(2.5)  # until the front has seen them
            rate = asyncio.run(Load(url, photo((64, 48))).saturate(4 * size, 10))
            print(f"{size} workers: {rate:.1f} a second, {rate * SLEEP / size:.1%} of linear", flush=True)


def overload(folder):
    with Rack(folder) as rack:
        worker = rack.worker(prepare=sleep_instead)
        for queue, times in ((32, 0.9), (32, 2), (32, 10), (2, 0.9), (2, 10)):
            front, memory = rack.fronts[url := rack.front("--queue", queue)], []

            async def offer(load, front=front, memory=memory, times=times):
                offering = asyncio.create_task(load.offer(times / SLEEP, 21))
                for _ in range(4):
                    await asyncio.sleep(5)
                    redis = rack.redis.info("memory")["used_memory"] / 1e6
                    memory.append(f"{resident_mb(front):.0f}/{resident_mb(worker):.0f}/{redis:.0f}")
                await offering

            asyncio.run(offer(load := Load(url, photo((1024, 768)))))
            late = [reply for reply in load.replies if reply[1] > load.replies[0][1] + 10]
            for status in Counter(status for status, *_ in late):
                took = [1000 * (ended - began) for own, began, ended in late if own == status]
                spread = f"{statistics.median(took):.0f} ms, at worst {max(took):.0f}"
                print(f"--queue {queue}, {times}× capacity: {len(took)} of status {status} in {spread}")
            print("  MB in the front/worker/Redis, every 5 s:", *memory, flush=True)


def costs(folder):
    """Processor time for each new picture, beside the model's."""
    with Rack(folder) as rack:
        workers, url, file = [rack.worker(prepare=sleep_instead) for _ in range(16)], rack.front(), photo((1024, 768))
        pids = {"front": [rack.fronts[url].pid], "Redis": [rack.redis.info()["process_id"]]}
        pids["workers"] = [worker.pid for worker in workers]
        before, load = {name: sum(map(busy_seconds, own)) for name, own in pids.items()}, Load(url, file)
        asyncio.run(load.saturate(64, 15))
        for name, own in pids.items():
            each = (sum(map(busy_seconds, own)) - before[name]) / len(load.replies)
            print(f"{name}: {1000 * each:.2f} ms for a file of {len(file) / 1000:.0f} kB")


if __name__ == "__main__":
    print(f"On {choose_device()}", flush=True)
    parts = {part.__name__: part for part in (click, scale, overload, costs)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as temporary:
            parts[name](Path(temporary))
