import numpy as np
import pytest

import evermask
from bench.clips import scene, write_video
from bench.live import iou
from bench.rack import eventually
from tests.drawing import saved, tinted, zip_of
from tests.service.following import both_engines, disc_of, discs, given, stored, upload


def test_objects_seeded_in_the_middle_go_both_ways_on_one_pass_of_the_encoder(server, client):
    video, blocks = upload(client, 7, lambda _: (1, 2)), server.blocks_run()
    with client.track(video, [given(1, 3), given(9, 3, disc=2)]) as session:
        frames = list(session)
    assert [(frame.frame, frame.left) for frame in frames] == [(3, 6), (4, 5), (5, 4), (6, 3), (2, 2), (1, 1), (0, 0)]
    assert [(disc_of(frame, 1), disc_of(frame, 9)) for frame in frames] == [(1, 2)] * 7
    assert (frames[0].to_numpy() == np.array([0, 1, 9])[scene(3, (1, 2))[1]]).all()
    assert len(blocks) == 7 * 12
    assert stored(client.masks(session.track)) == stored(frames)
    assert client.track_info(session.track).state == "finished"


@both_engines
def test_objects_are_added_ended_and_removed_while_the_first_carries_on(client):
    with client.track(upload(client, 8, lambda _: (1, 2)), [given(1, 0)], window=2, direction="forward") as session:
        next(iter(session))
        session.prompt(**given(2, 3))
        session.end(2, 6)
        list(session)
        assert discs(client, session.track, 1) == [1] * 8
        assert discs(client, session.track, 2) == [None] * 3 + [2] * 3 + [None] * 2
        session.remove(2)
        session.prompt(**given(2, 6))
        assert [frame.frame for frame in session] == [6, 7]
        assert discs(client, session.track, 2) == [None] * 6 + [2] * 2


def test_frames_that_had_come_before_an_end_do_not_show_the_object(client):
    with client.track(upload(client, 4), [given(1, 0)]) as session:
        eventually(lambda: client.track_info(session.track).state == "finished")
        with pytest.raises(evermask.InvalidInput, match="first prompt"):
            session.end(1, 0)
        session.end(1, 2)
        assert [disc_of(frame, 1) for frame in session] == [1, 1, None, None]


@both_engines
def test_a_correction_stays_and_is_followed_to_the_next_one(client):
    with client.track(upload(client, 9, lambda _: (1, 2)), [given(1, 0), given(1, 7)]) as session:
        list(session)
        before = stored(client.masks(session.track))
        session.prompt(1, 3, mask=np.zeros((120, 160)))
        session.prompt(1, 3, mask=scene(3, (1, 2))[1] > 0)
        assert {frame.frame for frame in session} == {3, 4, 5, 6}
    after = list(client.masks(session.track))
    assert stored(after[:3] + after[7:]) == before[:3] + before[7:]
    assert (after[3].to_numpy() == (scene(3, (1, 2))[1] > 0)).all()
    assert all(iou(frame.to_numpy() > 0, scene(frame.frame, (1, 2))[1] > 0) > 0.7 for frame in after[4:7])
    assert [edit.frame for edit in client.edits(session.track)] == [0, 7, 3, 3]


@both_engines
def test_a_correction_to_another_thing_is_followed_though_the_first_prompt_says_otherwise(client):
    with client.track(upload(client, 6, lambda _: (1, 2)), [given(1, 0), given(1, 2, disc=2)]) as session:
        list(session)
    assert discs(client, session.track, 1) == [1, 1, 2, 2, 2, 2]


@both_engines
def test_objects_never_overlap_whether_tracked_together_or_apart(client):
    with client.track(upload(client, 4), [given(1, 0), given(2, 0, disc=1)]) as session:
        frames = list(session)
        session.prompt(**given(3, 2, disc=1))
        frames += session
    assert disc_of(frames[4], 3) == 1
    for frame in frames:
        assert sum(found.to_numpy().astype(int) for found in frame.objects).max() == 1


@both_engines
def test_an_object_that_is_away_is_empty_teaches_nothing_and_is_found_elsewhere(client):
    def track(away):
        places = [0, 1, *[None] * away, 24, 25]
        images = [scene(0, (2,))[0] if place is None else scene(place, (1, 2))[0] for place in places]
        video = client.upload_video(zip_of({f"{index}.png": saved(image) for index, image in enumerate(images)}))
        with client.track(video, [given(1, 0)], learning={"memory": 3}) as session:
            return [frame.objects[0] for frame in session]

    short, long = track(1), track(5)
    assert [found.present for found in long] == [True] * 2 + [False] * 5 + [True] * 2
    assert iou(long[-2].to_numpy(), scene(24)[1] > 0) > 0.75
    assert long[-2:] == short[-2:]


@both_engines
def test_points_and_a_box_start_from_what_segment_gives_and_a_module_is_kept(client, module):
    client.push("red", module(routed=False), [tinted("red", seed) for seed in range(3)])
    client.push("other", module("paper", 1))
    picture = tinted("red", 9)
    video = client.upload_video(zip_of({"0.png": tinted("blue", 0), "1.png": picture, "2.png": picture}))
    for choice, name, prompt in (("auto", "red", {"points": [[80, 60]]}), ("other", "other", {"box": [9, 9, 90, 90]})):
        wanted = client.segment(picture, **prompt, module=name).masks[0]
        with client.track(video, [{"frame": 1, **prompt}], module=choice, window=1) as session:
            assert next(iter(session)).objects[0].rle == wanted.rle
            client.delete(name)
            assert len(list(session)) == 2
        assert client.track_info(session.track).module.name == name


def test_the_papers_settings_reach_the_learner(client):
    video = upload(client, 4)

    def masks(**learning):
        with client.track(video, [given(1, 0)], learning=learning) as session:
            return tuple(frame.objects[0].rle.counts for frame in session)

    changes = [{}, {"rcl": 1e5}, {"steps": 50, "rcl": 0}, {"interval": 2}, {"memory": 2}]
    assert len({masks(**change) for change in changes}) == len(changes)


def test_a_detached_track_covers_its_range_and_is_read_or_followed_later(server, client, tmp_path, monkeypatch):
    times = [700 + 40 * index + index**2 for index in range(12)]
    path = write_video(tmp_path / "a.mkv", [scene(index)[0] for index in range(12)], milliseconds=times)
    video = client.upload_video(path)
    track = client.detach(video, [given(1, 4)], start=1, stop=10, stride=3)
    eventually(lambda: client.track_info(track).state == "finished")
    monkeypatch.setattr("evermask_registry.standing.PAGE_FRAMES", 2)
    frames = list(client.masks(track))
    assert [(f.frame, f.timestamp, disc_of(f, 1)) for f in frames] == [(i, times[i] / 1000, 1) for i in (1, 4, 7)]
    assert list(client.masks(track, 2, 7)) == frames[1:2]
    assert server.http.get(f"/videos/{video.id}/masks?start=5").json()["frames"] == [frames[2].model_dump(mode="json")]
    with client.follow(track) as session:
        assert stored(session) == stored(frames)


def test_a_video_that_is_cut_short_gives_its_masks_and_then_says_so(client, tmp_path):
    path = write_video(tmp_path / "a.mkv", [scene(index)[0] for index in range(40)], g="1")
    video, frames = client.upload_video(path.read_bytes()[: path.stat().st_size // 7]), []
    with client.track(video, [given(1, 0)]) as session, pytest.raises(evermask.InvalidInput, match="cut short"):
        frames.extend(session)
    assert [disc_of(frame, 1) for frame in frames] == [1] * video.frames == discs(client, session.track, 1)
    assert client.track_info(session.track).state == "failed"


def test_a_video_is_listed_and_deleting_it_stops_its_tracks_and_leaves_nothing(server, client, tmp_path):
    path = write_video(tmp_path / "a.mp4", [scene(index)[0] for index in range(30)])
    video = server.http.post("/videos", files={"file": ("clip é.mp4", path.read_bytes())}).json()
    assert [(v.name, v.width, v.height, v.frames) for v in client.videos()] == [("clip é.mp4", 160, 120, 30)]
    with pytest.raises(evermask.InvalidInput, match="not a video"):
        client.upload_video(b"no video")
    client.detach(video["id"], [given(1, 0)])
    with client.track(video["id"], [given(1, 0)]) as session:
        next(iter(session))
        client.delete_video(video["id"])
        with pytest.raises(evermask.NotFound, match="deleted"):
            list(session)
    assert client.videos() == client.tracks() == list(server.backend.settings.home.glob("*/*")) == []


def test_clicks_are_answered_while_a_video_is_tracked(client):
    picture = saved(scene(0)[0])
    client.encode(picture)
    track = client.detach(upload(client, 60), [given(1, 0)])
    eventually(lambda: client.track_info(track).sequence)
    for _ in range(5):
        client.segment(picture, [[5, 5]])
    assert client.edit(track, {"type": "detach", "detached": False}).left > 45
    assert client.track_info(track).state == "paused"


def test_a_seed_on_40_of_80_a_correction_at_50_and_a_second_object_at_56(client):
    video = upload(client, 80, lambda index: (1, 2, 3) if index >= 56 else (1, 3))
    with client.track(video, [given(1, 40)], window=1, stride=2) as session:
        for frame in session:
            if frame.frame == 54 and client.track_info(session.track).edits == 1:
                session.prompt(1, 50, mask=scene(50, (1, 3))[1] > 0)
                session.prompt(**given(2, 56))
    for frame in client.masks(session.track):
        assert iou(frame.to_numpy() == 1, scene(frame.frame, (1, 3) if frame.frame >= 50 else (1,))[1] > 0) > 0.7
        assert frame.frame < 56 or disc_of(frame, 2) == 2
    assert [frame.frame for frame in client.masks(session.track)] == list(range(0, 80, 2))


def test_real_containers_are_tracked_to_their_last_frame(client, data):
    for path in sorted((data / "video/files").iterdir()):
        video = client.upload_video(path)
        mask = np.zeros((video.height, video.width), bool)
        mask[100:300, 100:300] = True
        with client.track(video, [{"frame": video.frames - 1, "mask": mask}], start=video.frames - 2) as session:
            last, before = session
        assert (last.frame, before.frame) == (video.frames - 1, video.frames - 2)
        assert last.timestamp > before.timestamp
        assert (last.to_numpy() == mask).all()
