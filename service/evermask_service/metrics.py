"""What `GET /metrics` reports. No label takes a caller's text, so none can grow without bound."""

from functools import partial

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from evermask_worker.scheduler import Lane, Scheduler

SECONDS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 4, 8, 16, 32, 64, 128)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        counter = partial(Counter, namespace="evermask", registry=registry)
        gauge = partial(Gauge, namespace="evermask", registry=registry)
        histogram = partial(Histogram, namespace="evermask", registry=registry)
        self.requests = histogram("request_seconds", "HTTP requests.", ["route", "status"], buckets=SECONDS)
        self.stages = histogram("stage_seconds", "Stages of requests about pictures.", ["stage"], buckets=SECONDS)
        self.pictures = counter("picture_cache", "Requests by whether their picture was held.", ["result"])
        self.routes = counter("routed", "Requests by the module that answered, and why.", ["module", "reason"])
        self.batches = histogram("batch_size", "Jobs in a batch.", ["lane"], buckets=(1, 2, 4, 8, 16, 32, 64))
        self.depth = gauge("queue_depth", "Jobs that wait or are being worked on.", ["lane"])
        self.workers = gauge("workers", "Workers that this process can use.")

    def watch(self, scheduler: Scheduler) -> None:
        self.workers.set(1)
        scheduler.on_batch = lambda lane, size: self.batches.labels(lane.value).observe(size)
        for lane in Lane:
            self.depth.labels(lane.value).set_function(partial(scheduler.depth, lane))
