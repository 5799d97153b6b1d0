"""A default server with ten modules and a full cache: its memory, and `/health` while it works."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

import evermask
from bench.live import server_process
from bench.measure import seconds
from bench.peers import POINTS
from bench.scale import spread
from bench.speed import jpeg
from bench.synthetic import random_domain, random_module_file
from evermask_registry.backbone import SAM_VIT_B
from evermask_registry.forms import FORMS

PICTURES = 90
CYCLES = 200


def gigabytes(process):
    """Now and at the peak, from Linux's own accounting, which misses no peak between samples."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return [int(re.search(rf"{name}:\s+(\d+)", status)[1]) * 1024 / 1e9 for name in ("VmRSS", "VmHWM")]


def memory(process):
    now, peak = gigabytes(process)
    return f"{now:.2f} GB resident, {peak:.2f} GB at the peak"


def module(seed):
    return random_module_file(SAM_VIT_B, list(FORMS)[seed % 3], seed, random_domain(768, seed)).to_bytes()


def main():
    began = time.perf_counter()
    with server_process() as (url, process), evermask.Client(url) as client, ThreadPoolExecutor(4) as callers:
        print(f"On {client.ready().device}. Ready in {time.perf_counter() - began:.1f} s, with {memory(process)}")
        for seed in range(10):
            client.push(f"m{seed}", module(seed))
        files = [jpeg(seed, (8000, 6000) if seed % 30 == 29 else (1024, 768)) for seed in range(PICTURES)]
        work = [callers.submit(client.segment, file, POINTS, module=f"m{i % 10}") for i, file in enumerate(files)]
        health = []
        with httpx.Client(base_url=url, trust_env=False) as http:
            while not all(request.done() for request in work):
                health.append(seconds(lambda: http.get("/health").raise_for_status()))
                time.sleep(0.05)
            ids = [request.result().image_id for request in work]
            dropped = http.post("/images", json={"image_id": ids[0]}).status_code == 404
        print(f"After {PICTURES} pictures from 4 callers (cache overflowed: {dropped}): {memory(process)}")
        print(f"{len(health)} calls of /health meanwhile: {spread(health)}", flush=True)
        for cycle in range(1, CYCLES + 1):
            client.push("passing", module(cycle))
            client.segment(files[-2], POINTS, module="passing")
            client.delete("passing")
            if cycle % 50 == 0:
                print(f"After {cycle} upload, use and delete cycles: {memory(process)}", flush=True)


if __name__ == "__main__":
    main()
