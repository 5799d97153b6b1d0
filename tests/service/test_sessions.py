import socket as sockets
from concurrent.futures import ThreadPoolExecutor

import pytest

import evermask
from bench.clips import scene
from bench.live import server_process
from bench.rack import eventually
from tests.drawing import saved
from tests.service.following import both_engines, disc_of, discs, given, socket, stored, upload

PROMPTS = [given(1, 2), given(2, 2)]


def unbroken(client, frames):
    with client.track(upload(client, frames, lambda _: (1, 2)), PROMPTS) as session:
        return stored(session)


def test_a_slow_client_pauses_the_tracker(server, client):
    prompt = {"points": [[80, 60]]}
    with socket(server) as say:
        track = say({"type": "start", "video": upload(client, 9).id, "prompts": [prompt], "credit": 2})["track"]["id"]
        assert [say()["frame"], say()["frame"]] == [0, 1]
        with pytest.raises(TimeoutError):
            say(wait=1.5)
        assert client.track_info(track).left == 7
        assert say({"type": "credit", "frames": 1})["frame"] == 2


def test_a_dropped_connection_and_a_later_visit_give_each_frame_once_and_the_same(server, client):
    frames = []
    with client.track(upload(client, 9, lambda _: (1, 2)), PROMPTS, window=1) as session:
        for frame in session:
            frames.append(frame)
            if len(frames) == 2:
                session._socket.socket.shutdown(sockets.SHUT_RDWR)
            if len(frames) == 4:
                break
    eventually(lambda: not server.station.sessions.open)
    assert client.track_info(session.track).state == "paused"
    with client.follow(session.track, after=frames[-1].sequence) as later:
        assert stored([*frames, *later]) == unbroken(client, 9)


@both_engines
def test_a_killed_server_goes_on_from_its_checkpoint(tiny_checkpoint, video_models, engine, tmp_path):
    def serving(*options):
        weights = "--checkpoint", tiny_checkpoint, "--video-models", video_models
        return server_process(*weights, "--device", "cpu", *options, home=tmp_path)

    with ThreadPoolExecutor(1) as pool, serving() as (url, process), evermask.Client(url) as client:
        video = upload(client, 7, lambda _: (1, 2))
        with client.track(video, PROMPTS, window=1, engine=engine) as session:
            frames = [frame for _, frame in zip(range(3), session, strict=False)]
            detached = client.detach(video, PROMPTS, engine=engine)
            process.kill()
            process.wait()
            rest = pool.submit(list, session)
            with serving("--port", url.rpartition(":")[2]):
                frames += rest.result()
                eventually(lambda: client.track_info(detached).state == "finished")
                assert stored(frames) == stored(client.masks(detached))
                assert [(disc_of(frame, 1), disc_of(frame, 2)) for frame in frames] == [(1, 2)] * 7


def test_an_abandoned_session_loses_its_working_state_and_nothing_that_the_user_made(start):
    server = start(lazy=False, session_hours=0.0002)
    client, home = server.client, server.backend.settings.home
    with client.track(upload(client, 6, lambda _: (1, 2)), PROMPTS, window=1) as session, client.track() as live:
        frames = [frame for _, frame in zip(range(2), session, strict=False)]
        live.prompt(**given(1, live.push(scene(0)[0])))
        list(live)
    eventually(lambda: [track.state for track in client.tracks()] == ["expired"] * 2)
    eventually(lambda: not [*home.glob("tracks/*/learners/*"), *home.glob("tracks/*/live/*")])
    with client.follow(session.track, after=frames[-1].sequence) as later:
        assert stored([*frames, *later]) == unbroken(client, 6)
    with client.follow(live.track) as later:
        assert later.push(scene(1)[0]) == 1
        assert [disc_of(frame, 1) for frame in later][-1] == 1


def test_a_second_process_on_the_home_cannot_run_an_open_track_but_can_read_it(start):
    first = start()
    second = start(home=first.backend.settings.home, lapse=0.5).client
    with first.client.track(upload(first.client, 2), [given(1, 0)]) as session:
        list(session)
        with pytest.raises(evermask.Conflict, match="Another process"):
            second.follow(session.track)
        assert discs(second, session.track, 1) == [1, 1]


def test_a_failure_is_reported_and_the_track_can_be_tried_again(server, client):
    video = upload(client, 3)
    file = server.backend.settings.home / "videos" / video.id / "file"
    file.rename(aside := file.with_name("aside"))
    with client.track(video, [given(1, 0)]) as session, pytest.raises(evermask.EvermaskError, match="is missing"):
        list(session)
    assert client.track_info(session.track).state == "failed"
    aside.rename(file)
    with client.follow(session.track) as again:
        assert [disc_of(frame, 1) for frame in again] == [1] * 3


@both_engines
def test_live_frames_give_the_masks_of_the_same_video_uploaded(client):
    with client.track(window=4) as live:
        assert [live.push(scene(index)[0], index / 4) for index in range(2)] == [0, 1]
        assert [(frame.frame, frame.timestamp, frame.objects) for frame in live] == [(0, 0, []), (1, 0.25, [])]
        live.prompt(**given(1, 0))
        live._socket.socket.shutdown(sockets.SHUT_RDWR)
        for index in range(2, 5):
            live.push(scene(index)[0])
        with pytest.raises(evermask.InvalidInput, match="earlier ones are 160×120"):
            live.push(scene(0)[0].resize((9, 9)))
        with pytest.raises(evermask.InvalidInput, match="has not been pushed"):
            live.prompt(**given(1, 5))
        frames = list(live)
    with client.track(upload(client, 5), [given(1, 0)]) as session:
        assert stored(frames) == stored(session)


def test_a_live_source_that_outruns_the_tracker_gets_the_newest_frame_and_fills_no_disk(server, client, monkeypatch):
    monkeypatch.setattr("evermask.limits.LIVE_KEPT", 3)
    with client.track(newest=True, window=1) as live:
        live.prompt(**given(1, live.push(scene(0)[0])))
        list(live)
        for index in range(1, 12):
            live.push(scene(index)[0])
        frames = list(live)
        assert len(frames) <= 2
        assert (frames[-1].frame, disc_of(frames[-1], 1)) == (11, 1)
        assert len(list(server.backend.settings.home.glob("tracks/*/live/*"))) == 3
        with pytest.raises(evermask.InvalidInput, match="no longer kept"):
            live.prompt(**given(1, 8))
        live.push(scene(12)[0])
        list(live)
        live.prompt(**given(1, 10))
        assert [frame.frame for frame in live] == [10, 12]
        assert [disc_of(frame, 1) for frame in client.masks(live.track, 10)] == [1, 1, 1]
    with socket(server) as say:
        say({"type": "start", "newest": True, "credit": 0})
        say()
        for _ in range(6):
            say(saved(scene(0)[0]))
    assert len(list(server.backend.settings.home.glob("tracks/*/live/*"))) == 6


def test_a_live_source_that_reads_no_replies_is_refused_and_a_repeated_frame_is_passed_over(server, monkeypatch):
    monkeypatch.setattr("evermask.limits.LIVE_BACKLOG", 2)
    picture = saved(scene(0)[0])
    with socket(server) as say:
        assert [say({"type": "start", "credit": 0})["type"], say()["type"]] == ["opened", "idle"]
        assert [say({"type": "next", "frame": index}, picture)["frames"] for index in (0, 0, 1)] == [1, 1, 2]
        assert "The next frame is 2, not 7" in say({"type": "next", "frame": 7}, picture)["problem"]["detail"]
        assert "frames are waiting" in say(picture)["problem"]["detail"]


def test_detached_tracks_wait_their_turn_and_get_it_when_another_is_paused_or_done(client):
    video = upload(client, 200)
    long = [client.detach(video, [given(1, 0)]) for _ in range(2)]
    short = [client.detach(video, [given(1, 0)], stop=2) for _ in range(3)]
    eventually(lambda: client.track_info(long[1]).sequence > 1)
    assert [client.track_info(track).sequence for track in short] == [0] * 3
    with client.follow(long[0], window=1) as session:
        session.detach(False)
        eventually(lambda: all(client.track_info(track).state == "finished" for track in short))
    assert client.track_info(long[1]).left
