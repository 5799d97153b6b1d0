import asyncio
import gc
import itertools
import threading
import weakref
from contextlib import closing
from types import SimpleNamespace

import pytest

from evermask.errors import TimedOut
from evermask_worker import scheduler as scheduling
from evermask_worker.scheduler import ALONE, Lane, Scheduler, Stage, at_once


@pytest.fixture
def scheduler(monkeypatch):
    """On a clock where every step takes one second."""
    monkeypatch.setattr(scheduling, "time", SimpleNamespace(monotonic=itertools.count().__next__))
    with closing(Scheduler(0.05)) as scheduler:
        yield scheduler


@pytest.fixture
def gate(scheduler):
    """Holds the device until it is set, so that work can queue up."""
    entered, gate = threading.Event(), threading.Event()
    scheduler.submit(Lane.UPKEEP, ALONE, at_once(lambda: entered.set() or gate.wait(30)))
    entered.wait(30)
    yield gate
    gate.set()


def steps(log, name, count):
    for _ in range(count):
        log.append(name)
        yield


def test_a_click_cuts_in_between_a_pictures_blocks(scheduler):
    log = []

    def picture():
        yield from steps(log, "block", 3)
        scheduler.submit(Lane.CLICK, ALONE, at_once(log.append, "click"))
        yield from steps(log, "block", 3)

    scheduler.submit(Lane.TRUNK, ALONE, picture()).result(30)
    assert log == ["block"] * 4 + ["click"] + ["block"] * 2


def test_busy_lanes_share_the_device_and_none_starves(scheduler, gate):
    log = []
    futures = [scheduler.submit(lane, ALONE, steps(log, lane, 200)) for lane in reversed(Lane)]
    gate.set()
    for future in futures:
        future.result(30)
    assert log[:3] == [Lane.CLICK, Lane.TAIL, Lane.TRUNK]
    assert [log[:205].count(lane) for lane in Lane] == pytest.approx([60, 40, 30, 30, 25, 20], abs=1)


def test_batches_take_alike_items_in_order_and_skip_callers_who_left(scheduler, gate):
    batches = []
    stage = Stage(lambda items: at_once(lambda: batches.append(items) or [-n for n in items]), 3, lambda n: n % 2)
    futures = [scheduler.submit(Lane.CLICK, stage, n) for n in range(8)]
    futures.pop(3).cancel()
    gate.set()
    assert [future.result(30) for future in futures] == [0, -1, -2, -4, -5, -6, -7]
    assert batches == [[0, 2, 4], [1, 5, 7], [6]]


def test_a_failure_reaches_its_caller_and_the_next_job_runs(scheduler):
    with pytest.raises(ZeroDivisionError):
        scheduler.submit(Lane.CLICK, ALONE, at_once(divmod, 1, 0)).result(30)
    assert scheduler.submit(Lane.CLICK, ALONE, at_once(divmod, 7, 2)).result(30) == (3, 1)


def test_work_that_timed_out_is_never_run(scheduler, gate):
    log = []
    with pytest.raises(TimedOut):
        asyncio.run(scheduler.run(Lane.CLICK, ALONE, at_once(log.append, "late")))
    gate.set()
    scheduler.submit(Lane.CLICK, ALONE, at_once(log.append, "next")).result(30)
    assert log == ["next"]


def test_a_finished_job_is_freed_without_the_garbage_collector(scheduler):
    work = at_once(int)
    watched = weakref.ref(work)
    gc.disable()
    try:
        scheduler.submit(Lane.CLICK, ALONE, work).result(30)
        del work
        scheduler.submit(Lane.CLICK, ALONE, at_once(int)).result(30)
        assert watched() is None
    finally:
        gc.enable()
