"""The websocket's messages in any order, against a model of what the server must have stored."""

from contextlib import ExitStack

import jsonschema
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test
from websockets.exceptions import ConnectionClosed

from bench.clips import scene
from evermask import masks
from tests.drawing import saved
from tests.service.following import socket, upload
from tests.service.test_protocol import SCHEMA

FRAMES = 3
VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)
objects, frames = st.integers(1, 2), st.integers(0, FRAMES)
MARKS = [{"mask": {"size": [120, 160], "counts": masks.to_rle(scene(0, shown)[1] > 0)}} for shown in ((1,), (2,), ())]
JUNK = ["", "[]", '{"type": null}', '{"type": "start"}', '{"type": "resume", "track": ""}', b"", b"no picture"]


class Conversation(RuleBasedStateMachine):
    def __init__(self, server, video):
        super().__init__()
        self.server, self.video, self.open = server, video, ExitStack()
        self.track, self.sequence, self.edits, self.objects = None, 0, 0, set()

    def connect(self, greeting):
        self.open.close()
        self.say, self.credit, self.idle = self.open.enter_context(socket(self.server)), 0, None
        return self.hear(greeting)

    def hear(self, *messages):
        message = self.say(*messages)
        VALIDATOR.validate(message)
        if message["type"] == "frame":
            assert (self.credit > 0, message["sequence"] > self.sequence) == (True, True)
            self.credit, self.sequence = self.credit - 1, message["sequence"]
        self.idle = {"idle": message, "frame": None}.get(message["type"], self.idle)
        assert message["type"] != "error" or message["problem"]["status"] < 500, message
        return message

    def is_accepted(self, *messages):
        answer = self.hear(*messages)
        while answer["type"] in ("frame", "idle"):
            answer = self.hear()
        assert answer["type"] == "accepted" or answer["about"] == "message", answer
        return answer["type"] == "accepted"

    def edit(self, **message):
        self.edits += (is_accepted := self.is_accepted(message))
        return is_accepted

    @initialize(
        options=st.sampled_from([{}, {"newest": True}, *({"direction": d} for d in ("both", "forward", "backward"))]),
        early=st.sampled_from([{"type": "credit", "frames": 1}, {"type": "next"}, {"type": "detach"}, b"frame"]),
    )
    def start(self, options, early):
        assert self.connect(early)["about"] == "track"
        with pytest.raises(ConnectionClosed):
            self.say()
        self.is_live = "direction" not in options
        video, self.frames = (None, 0) if self.is_live else (self.video.id, FRAMES)
        self.track = self.connect({"type": "start", "video": video, "engine": "sam", "credit": 0, **options})["track"][
            "id"
        ]

    @rule()
    def resume(self):
        track = self.connect({"type": "resume", "track": self.track, "after": self.sequence, "credit": 0})["track"]
        assert (track["edits"], track["frames"], set(track["objects"])) == (self.edits, self.frames, self.objects)

    @rule(object=objects, frame=frames, mark=st.sampled_from(MARKS))
    def prompt(self, object, frame, mark):
        is_valid = frame < self.frames and (mark is not MARKS[-1] or object in self.objects)
        assert self.edit(type="prompt", object=object, frame=frame, **mark) == is_valid
        self.objects |= {object} if is_valid else set()

    @rule(object=objects, frame=frames)
    def end(self, object, frame):
        assert self.edit(type="end", object=object, frame=frame) <= (object in self.objects)

    @rule(object=objects)
    def remove(self, object):
        assert self.edit(type="remove", object=object) == (object in self.objects)
        self.objects.discard(object)

    @rule(detached=st.booleans())
    def detach(self, detached):
        assert self.edit(type="detach", detached=detached)

    @rule(frames=st.integers(0, 3))
    def give_credit(self, frames):
        self.credit += frames
        assert not self.is_accepted({"type": "credit", "frames": frames}, "{")

    @rule(index=st.none() | frames)
    def push(self, index):
        index_is_next = index in (None, self.frames)
        is_valid = self.is_live and (index_is_next or index < self.frames)
        assert self.is_accepted({"type": "next", "frame": index}, saved(scene(self.frames, (1, 2))[0])) == is_valid
        self.frames += is_valid and index_is_next

    @rule(junk=st.sampled_from(JUNK))
    def send_junk(self, junk):
        assert not self.is_accepted(junk)

    def teardown(self):
        """Given credit, it gets to the end."""
        with self.open:
            if self.track:
                self.give_credit(1000)
                while self.idle != {"type": "idle", "edits": self.edits, "frames": self.frames}:
                    assert self.hear()["type"] != "error"
                stored = self.server.client.masks(self.track)
                assert {found.object for frame in stored for found in frame.objects} <= self.objects
                assert self.server.client.track_info(self.track).left == 0


def test_messages_in_any_order_are_each_answered_and_the_track_ends(server, client, caplog):
    video = upload(client, FRAMES)
    bounds = settings(derandomize=True, deadline=None, max_examples=12, stateful_step_count=20)
    run_state_machine_as_test(lambda: Conversation(server, video), settings=bounds)
    assert not [record for record in caplog.records if record.levelname == "ERROR"]
