"""A tracked frame's time through each interface, with the real models, and where it goes.

python -m bench.frame_time [fused | sam]
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from functools import wraps

import numpy as np

import evermask
from bench import fused
from bench.live import COMMAND, needs_data, server_process
from bench.measure import seconds
from bench.reels import DAVIS, sequence
from bench.scale import spread
from bench.tracking import model
from evermask.tracking import Learning
from evermask_worker.device import choose_device
from evermask_worker.picture import decode, displayed
from evermask_worker.scheduler import finish
from evermask_worker.video.memory import Sample
from evermask_worker.video.sam.tracker import SamEngine
from evermask_worker.video.sam.view import View

NAME, FRAMES = "horsejump-high", 12


def stages(name):
    """The memory is filled first, so that learning costs all that it ever will."""
    shots, times = sequence(NAME)[:FRAMES], defaultdict(list)

    def timed(name, function):
        @wraps(function)
        def run(*arguments):
            began, result = time.perf_counter(), function(*arguments)
            times[name].append(time.perf_counter() - began)
            return result

        return run

    engine = SamEngine() if name == "sam" else fused.engine()

    def look(file):
        sam = finish(View.of(model(), None, *finish(model().trunk([decode(file).pixels])))) if name == "sam" else None
        return sam or engine.look(*displayed(file))

    pin = finish(engine.pin(look(shots[0].file), shots[0].truth))
    trail = engine.begin([pin], Learning())
    for _ in range(trail.learner.settings.memory):
        trail.learner.memory.add(Sample.of(pin))
    trail.learner.learn = timed("Learning", trail.learner.learn)
    for shot in shots[1:]:
        timed("An object", finish)(engine.advance(timed("The frame", look)(shot.file), [trail]))
    medians = {name: statistics.median(values) for name, values in times.items()}
    frame = medians["The frame"] + medians["An object"]
    for stage, median in medians.items():
        print(f"{stage}: {median * 1000:.1f} ms, {median / frame:.1%} of a frame", flush=True)


def interfaces(engine, folder):
    shots = sequence(NAME)[:FRAMES]
    boxes = [{"object": id, "box": [40 + 130 * id, 60, 160 + 130 * id, 400]} for id in (2, 3, 4)]
    first = {"mask": shots[0].truth}

    def pace(session):
        arrivals = [time.perf_counter() for _ in session]
        return spread(np.diff(arrivals[1:]))

    def pushed(live):
        for shot in shots[1:]:
            live.push(shot.file)
            yield from live

    with server_process() as (url, _), evermask.Client(url) as client:
        new = [seconds(client.segment, shot.file, [[400, 200]]) for shot in shots[:5]]
        print(f"A new picture, for scale: {statistics.median(new):.2f} s")
        video = client.upload_video(DAVIS / "JPEGImages" / NAME)
        for title, prompts in (("One object", [first]), ("Four objects", [first, *boxes])):
            with client.track(video, prompts, stop=FRAMES, engine=engine) as session:
                print(f"{title}: {pace(session)}", flush=True)
        with client.track(engine=engine) as live:
            live.prompt(frame=live.push(shots[0].file), **first)
            list(live)
            print(f"Live, one object: {pace(pushed(live))}")
        mask = DAVIS / "Annotations" / NAME / "00000.png"
        line = ["track", DAVIS / "JPEGImages" / NAME, "--mask", mask, "--stop", str(FRAMES), "--out", folder]
        took = seconds(
            lambda: subprocess.run([*COMMAND, *line, "--url", url, "--engine", engine], check=True, capture_output=True)
        )
        print(f"evermask track --url, start-up and upload included: {took / FRAMES:.2f} s a frame")
        track, clicks = client.detach(video, [first], stop=FRAMES, engine=engine), []
        while client.track_info(track).left:
            clicks.append(seconds(client.segment, shots[0].file, [[400, 200]]))
            time.sleep(0.2)
        print(f"{len(clicks)} repeat clicks beside a detached track: {spread(clicks)}")


if __name__ == "__main__":
    needs_data()
    print(f"On {choose_device()}", flush=True)
    stages(asked := sys.argv[1] if sys.argv[1:] else "fused")
    with tempfile.TemporaryDirectory() as temporary:
        interfaces(asked, temporary)
