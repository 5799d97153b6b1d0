"""A fleet whose parts are killed, frozen and restarted."""

import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import product

import pytest

import evermask
from bench.rack import eventually, frozen, kill
from evermask_registry.home import open_home
from evermask_registry.leases import latest
from evermask_registry.tracks import Step, Tracks
from evermask_registry.trainings import Trainings
from evermask_service.fleet.worker import TRIES
from evermask_worker.scheduler import at_once
from evermask_worker.training.trainer import Trainer
from evermask_worker.worker import Worker
from tests.drawing import labelled, tinted, zip_of
from tests.service.following import disc_of, discs, given, stored, upload

POISON = [[1, 1]]
PROMPTS = [{"points": [[80, 60]]}, {"box": [9, 9, 99, 99]}, {"objects": [{"points": [[9, 9]]}, {"points": [[99, 9]]}]}]


def die_of_poison():
    segment = Worker.segment

    def poisoned(self, id, picture, choice, prompts, timings):
        if prompts[0].points.max() < 10:
            os.kill(os.getpid(), signal.SIGKILL)
        return segment(self, id, picture, choice, prompts, timings)

    Worker.segment = poisoned


def test_five_thousand_requests_get_the_right_mask_or_a_clear_error_while_parts_fail(rack, module):
    workers, urls = [rack.worker() for _ in range(3)], [rack.front(), rack.front()]
    pictures = [tinted(colour, seed) for colour in ("red", "blue") for seed in range(3)]
    cases = list(product(pictures, PROMPTS, ("auto", "none", "red")))
    with evermask.Client(urls[0]) as client:
        client.push("red", module(routed=False), pictures[:3])
        right = [client.segment(picture, **prompt, module=choice).masks for picture, prompt, choice in cases]
    assert len({str(masks) for masks in right}) > len(cases) / 2
    answered, is_over = [], False

    def call(number):
        """Most callers have the client's defaults. The last tries nothing again."""
        draws = random.Random(number)
        with evermask.Client(urls[number % 2], **{"patience": 0} if number == 6 else {}) as client:
            while not is_over:
                picture, prompt, choice = cases[index := draws.randrange(len(cases))]
                if number < 6 and draws.random() < 0.01:
                    picture += draws.randbytes(8)  # another file, with the same pixels
                with suppress(*[evermask.Unavailable] * (number == 6)):
                    assert client.segment(picture, **prompt, module=choice).masks == right[index]
                    answered.append(number)

    def traffic(requests=450):
        wanted = len(answered) + requests
        eventually(lambda: len(answered) > wanted or any(caller.done() for caller in callers))
        for caller in callers:
            assert not caller.done(), caller.result()

    with ThreadPoolExecutor(7) as pool:
        callers = [pool.submit(call, number) for number in range(7)]
        try:
            for url in urls:
                traffic()
                kill(workers.pop(0))
                workers.append(rack.worker())
                traffic()
                with frozen(workers[0]):
                    time.sleep(4)
                    traffic()
                traffic()
                kill(rack.fronts[url])
                rack.front(url=url)
                traffic()
                rack.restart_redis()
                traffic()
        finally:
            is_over = True
        for caller in callers:
            caller.result()
    assert len(answered) >= 5000
    eventually(lambda: not any(map(rack.redis.xlen, rack.redis.keys("*:stream:shared"))))


def test_a_request_that_kills_workers_is_given_up_and_the_rest_of_the_fleet_serves_on(racks):
    rack = racks("--lapse", 1.5)
    workers = [rack.worker(prepare=die_of_poison) for _ in range(TRIES + 1)]
    with evermask.Client(rack.front()) as client:
        with pytest.raises(evermask.EvermaskError, match="workers in a row stopped"):
            client.segment(tinted("red", 0), POISON)
        assert sum(worker.is_alive() for worker in workers) == 1
        assert client.segment(tinted("red", 0), [[80, 60]]).masks


@pytest.mark.parametrize("fault", ["redis", "freeze"])
def test_a_training_and_a_detached_track_finish_and_publish_once(racks, any_home, fault):
    rack, home = racks(home=any_home), open_home(any_home)
    first = rack.worker()
    with evermask.Client(rack.front()) as client:
        video = upload(client, 12)
        training = client.train("red", zip_of(labelled("red", range(4))), epochs=2)
        eventually(lambda: client.training(training).state == "encoding")
        track = client.detach(video, [given(1, 0)], engine="sam")
        eventually(lambda: client.track_info(track).sequence > 1)
        if fault == "redis":
            rack.restart_redis()
        else:
            with frozen(first):
                assert not client.training(training).has_ended
                second = rack.worker()
                eventually(lambda: latest(Trainings(home).claims("red"))[1].holder == second.id)
                eventually(lambda: Tracks(home).get(track.id).holder() == second.id)
        assert client.wait(training).version == 1
        eventually(lambda: client.track_info(track).state == "finished")
        first.terminate()
        first.join()
        assert len(client.module("red").versions) == 1
        assert discs(client, track, 1) == [1] * 12
        assert client.track_info(track).sequence == 12


def test_a_session_gives_each_frame_once_while_its_workers_and_its_front_are_killed(racks, any_home):
    rack = racks(home=any_home)
    workers, url = {one.id: one for one in (rack.worker() for _ in range(3))}, rack.front()
    with evermask.Client(url) as client:
        video, frames = upload(client, 14), []
        with client.track(video, [given(1, 0)], engine="sam", window=2) as session:
            for frame in session:
                frames.append(frame)
                if len(frames) in (3, 10):
                    kill(workers[Tracks(open_home(any_home)).get(session.track.id).holder()])
                if len(frames) == 7:
                    kill(rack.fronts[url])
                    rack.front(url=url)
        assert [(frame.frame, disc_of(frame, 1)) for frame in frames] == [(index, 1) for index in range(14)]
        assert stored(frames) == stored(client.masks(session.track))


def test_a_frame_is_sent_once_though_a_worker_died_between_its_step_and_its_mask(start):
    home = (first := start()).backend.settings.home
    with first.client.track(upload(first.client, 4), [given(1, 0)], window=1) as session:
        next(iter(session))
    eventually(lambda: not first.station.sessions.open)
    done = first.client.track_info(session.track).sequence
    Tracks(open_home(home)).get(session.track.id)._append("steps", done + 1, Step(frame=done))
    first.client.edit(session.track, {"type": "detach"})
    eventually(lambda: first.client.track_info(session.track).state == "finished")
    with first.client.follow(session.track) as again:
        assert [frame.frame for frame in again] == [0, 1, 2, 3]


def hang_in_training():
    Trainer.learn = lambda *_: at_once(time.sleep, 600)


def test_a_worker_whose_device_hangs_exits_and_the_try_is_counted(racks):
    rack = racks("--timeout", 5)
    worker = rack.worker(prepare=hang_in_training)
    with evermask.Client(rack.front()) as client:
        client.train("red", zip_of(labelled("red", range(4))))
    worker.join(120)
    assert (worker.exitcode, latest(Trainings(open_home(rack.home)).claims("red"))[1].tries) == (1, 1)
