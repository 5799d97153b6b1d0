"""Many modules of 300 embeddings each: routing and the swap at 1,000, and an upload under traffic at 100."""

import asyncio
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np

import evermask
from bench.live import server_process
from bench.measure import seconds
from bench.peers import POINTS
from bench.speed import jpeg
from bench.synthetic import random_domain, random_module_file
from evermask_registry.backbone import SAM_VIT_B
from evermask_registry.folder import Folder
from evermask_registry.registry import Registry
from evermask_worker.allocator import keep_freed_memory
from evermask_worker.device import choose_device
from evermask_worker.modules.domain import gap
from evermask_worker.modules.router import Router
from evermask_worker.modules.selector import ModuleSelector
from evermask_worker.scheduler import Scheduler, finish


def fill(home, count):
    """Register modules in one snapshot, sparing the selector all the trainings between."""
    registry = Registry(Folder(home))
    snapshot = registry.latest().but(backbone=SAM_VIT_B.id)
    for seed in range(count):
        weights = registry.add_weights(random_module_file(SAM_VIT_B, seed=seed))
        embeddings = random_domain(768, seed)
        examples = registry.add_examples(embeddings, gap(embeddings))
        snapshot = snapshot.with_version(f"m{seed}", "late", weights, examples, {})
    began = time.perf_counter()
    domains = [registry.embeddings(examples) for examples in snapshot.domains.values()]
    registry.commit(snapshot, finish(ModuleSelector.train(domains, choose_device().place)).to_bytes())
    print(f"{count} modules: the selector trained in {time.perf_counter() - began:.1f} s")
    return registry


def spread(times):
    median, high, worst = np.percentile(times, (50, 99, 100)) * 1000
    return f"median {median:.2f} ms, 99th percentile {high:.2f} ms, worst {worst:.2f} ms"


async def route_and_swap(registry):
    with closing(Scheduler(None)) as scheduler:
        router = Router(registry, scheduler, SAM_VIT_B, choose_device())
        unseen = [random_domain(768, seed, 301)[-1].astype(np.float32) for seed in range(1000)]
        cold, warm, right = [], [], 0
        for seed, embedding in enumerate(unseen):
            for times in (cold, warm):
                began = time.perf_counter()
                route = await router.route(registry.latest(), embedding, fall_back=True)
                if route.version:
                    await router.module(route.version)
                times.append(time.perf_counter() - began)
            right += route.name == f"m{seed}"
    print(f"Routing and the swap, module in memory: {spread(warm)}")
    print(f"Routing and the swap, module and examples read from the folder: {spread(cold)}")
    print(f"Unseen embeddings routed rightly: {right} of {len(unseen)}")


def upload_under_traffic(home):
    with server_process(home=home) as (url, _), evermask.Client(url) as client, ThreadPoolExecutor(1) as other:
        picture = jpeg(0)

        def upload(seed):
            client.push(f"m{seed}", random_module_file(SAM_VIT_B, "late", seed, random_domain(768, seed)).to_bytes())
            assert client.module(f"m{seed}").active == 1

        def click():
            return seconds(client.segment, picture, POINTS)

        click()
        print(f"Clicks alone: {spread([click() for _ in range(100)])}")
        print(f"An upload to an idle server is live in {seconds(upload, 100):.1f} s")
        uploading, clicks = other.submit(seconds, upload, 101), []
        while not uploading.done():
            clicks.append(click())
        print(f"An upload beside back-to-back clicks is live in {uploading.result():.1f} s")
        print(f"Those {len(clicks)} clicks: {spread(clicks)}")


def main():
    keep_freed_memory()
    print(f"On {choose_device()}")
    with tempfile.TemporaryDirectory() as home:
        asyncio.run(route_and_swap(fill(Path(home), 1000)))
    with tempfile.TemporaryDirectory() as home:
        fill(Path(home), 100)
        upload_under_traffic(home)


if __name__ == "__main__":
    main()
