"""Where a tracked frame's time goes, and its time through each interface, with the real SAM."""

import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from functools import wraps

import torch

import evermask
from bench.live import COMMAND, needs_data, server_process
from bench.measure import seconds
from bench.reels import DAVIS, sequence
from bench.scale import spread
from bench.tracking import model
from evermask.tracking import Learning
from evermask_worker.frames import GRID
from evermask_worker.picture import decode
from evermask_worker.resizing import cover
from evermask_worker.scheduler import finish
from evermask_worker.video import tracker
from evermask_worker.video.engine import View
from evermask_worker.video.learner import Learner, Pin

NAME, FRAMES = "horsejump-high", 12


def stages():
    """The memory is filled first, so that learning costs all that it ever will."""
    shots, times = sequence(NAME)[:FRAMES], defaultdict(list)

    def timed(name, function):
        @wraps(function)
        def run(*arguments):
            began, result = time.perf_counter(), function(*arguments)
            times[name].append(time.perf_counter() - began)
            return result

        return run

    def look(file):
        return finish(View.of(model(), None, *finish(model().trunk([decode(file).pixels]))))

    view = look(shots[0].file)
    pin = finish(Pin.of(view, torch.from_numpy(cover(shots[0].truth, (GRID, GRID))).to(view.place)))
    learners = {"LWL-RCL": Learner.begin([pin], Learning()), "LWL": Learner.begin([pin], Learning(rcl=0))}
    for name, learner in learners.items():
        for _ in range(learner.settings.memory):
            learner.memory.add(pin.sample)
        learner.learn = timed(f"Learning, {name}", learner.learn)
    for shot in shots[1:]:
        view = timed("Encoder", look)(shot.file)
        for name, learner in learners.items():
            timed(f"An object, {name}", finish)(tracker.advance(view, [learner]))
    medians = {name: statistics.median(values) for name, values in times.items()}
    frame = medians["Encoder"] + medians["An object, LWL-RCL"]
    for name, median in medians.items():
        print(f"{name}: {median * 1000:.1f} ms, {median / frame:.1%} of a frame", flush=True)


def interfaces(folder):
    shots = sequence(NAME)[:FRAMES]
    boxes = [{"object": id, "box": [40 + 130 * id, 60, 160 + 130 * id, 400]} for id in (2, 3, 4)]
    first = {"mask": shots[0].truth}

    def pace(session):
        arrivals = [time.perf_counter() for _ in session]
        return f"{(arrivals[-1] - arrivals[1]) / (len(arrivals) - 2):.2f} s a frame"

    def pushed(live):
        for shot in shots[1:]:
            live.push(shot.file)
            yield from live

    with server_process() as (url, _), evermask.Client(url) as client:
        new = [seconds(client.segment, shot.file, [[400, 200]]) for shot in shots[:5]]
        print(f"A new picture, for scale: {statistics.median(new):.2f} s")
        video = client.upload_video(DAVIS / "JPEGImages" / NAME)
        for title, prompts in (("One object", [first]), ("Four objects", [first, *boxes])):
            with client.track(video, prompts, stop=FRAMES) as session:
                print(f"{title}: {pace(session)}", flush=True)
        with client.track() as live:
            live.prompt(frame=live.push(shots[0].file), **first)
            list(live)
            print(f"Live, one object: {pace(pushed(live))}")
        mask = DAVIS / "Annotations" / NAME / "00000.png"
        line = ["track", DAVIS / "JPEGImages" / NAME, "--mask", mask, "--stop", str(FRAMES), "--out", folder]
        took = seconds(lambda: subprocess.run([*COMMAND, *line, "--url", url], check=True, capture_output=True))
        print(f"evermask track --url, start-up and upload included: {took / FRAMES:.2f} s a frame")
        track, clicks = client.detach(video, [first], stop=FRAMES), []
        while client.track_info(track).left:
            clicks.append(seconds(client.segment, shots[0].file, [[400, 200]]))
            time.sleep(0.2)
        print(f"{len(clicks)} repeat clicks beside a detached track: {spread(clicks)}")


if __name__ == "__main__":
    needs_data()
    print(f"On {model().device}", flush=True)
    stages()
    with tempfile.TemporaryDirectory() as temporary:
        interfaces(temporary)
