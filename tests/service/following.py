"""What the tests of tracking share."""

import json
from contextlib import contextmanager

import pytest
from websockets.sync.client import connect

from bench.clips import scene
from bench.live import iou
from tests.drawing import saved, zip_of

both_engines = pytest.mark.parametrize("engine", ["sam", pytest.param("fused", marks=pytest.mark.real)])


def upload(client, frames, shown=lambda index: (1,)):
    return client.upload_video(zip_of({f"{i}.png": saved(scene(i, shown(i))[0]) for i in range(frames)}))


def given(object, frame, disc=None):
    """A prompt with the true mask of a disc."""
    disc = disc or object
    return {"object": object, "frame": frame, "mask": scene(frame, (disc,))[1] > 0}


def disc_of(frame, object):
    """Which disc an object's mask is. 0 if it is empty, and None if the frame has no such object."""
    for found in frame.objects:
        if found.object == object:
            assert found.present == found.to_numpy().any() == (found.confidence >= 0.5)
            discs = [d for d in (1, 2, 3) if iou(found.to_numpy(), scene(frame.frame, (d,))[1] > 0) > 0.75]
            return discs[0] if found.present else 0
    return None


def discs(client, track, object):
    return [disc_of(frame, object) for frame in client.masks(track)]


def stored(frames):
    return sorted((frame.frame, frame.objects) for frame in frames)


@contextmanager
def socket(server, **options):
    """Gives `say`, which sends any messages that it is given and then returns the next one from the server."""
    with connect(server.url.replace("http", "ws") + "/track", proxy=None, **options) as connection:

        def say(*messages, wait=60):
            for message in messages:
                connection.send(message if isinstance(message, str | bytes) else json.dumps(message))
            return json.loads(connection.recv(wait))

        yield say
