import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.synthetic import random_domain
from evermask_registry.datasets import Sample
from evermask_worker.modules import domain
from evermask_worker.picture import decode
from evermask_worker.training.material import thumbnail
from evermask_worker.training.split import near_duplicates, split


def samples(count, **fields):
    return [Sample(file="", upload="", picture=f"{n * 7919 % 1009}", labels="", **fields) for n in range(count)]


def unrelated(count):
    return domain.directions(np.random.default_rng(0).standard_normal((count, 256)))


def test_copies_and_frames_of_one_video_are_grouped():
    embeddings, pictures = random_domain(128, 0, 8), samples(8)
    embeddings[1] = embeddings[0] + 0.01
    pictures[5:] = samples(3, sequence="clip")
    groups = near_duplicates(pictures, embeddings, unrelated(8))
    assert sorted(np.flatnonzero(groups == n).tolist() for n in set(groups)) == [[0, 1], [2], [3], [4], [5, 6, 7]]


def test_real_frames_are_grouped_by_their_look_and_real_photos_are_not(data):
    videos = [sorted((data / "video/davis16/JPEGImages" / name).iterdir())[10:16] for name in ("blackswan", "dog")]
    paths = [*videos[0], *videos[1], *sorted((data / "images/photos/train/images").iterdir())[:10]]
    thumbnails = np.array([thumbnail(decode(path.read_bytes()).pixels) for path in paths])
    groups = near_duplicates(samples(22), random_domain(128, 0, 22), thumbnails)
    assert (len(set(groups[:6])), len(set(groups[6:12])), len(set(groups))) == (1, 1, 12)


def test_a_single_video_still_leaves_something_to_hold_out():
    frames = samples(30, sequence="clip")
    sides = [s.held_out for s in split(frames, near_duplicates(frames, random_domain(128, 0, 30), unrelated(30)), {})]
    assert 0 < sum(sides) <= 15


def test_a_stray_picture_among_videos_is_not_left_to_judge_alone():
    groups = np.arange(801) // 80
    assert sum(sample.held_out for sample in split(samples(801), groups, {})) == 81


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.integers(0, 12), min_size=4, max_size=60), st.integers(0, 60), st.sets(st.integers(0, 60)))
def test_groups_stay_on_one_side_and_earlier_pictures_keep_theirs(numbers, cut, validation):
    groups = np.array([13, 14, *numbers])
    pictures = [sample.but(held_out=n in validation or None) for n, sample in enumerate(samples(len(groups)))]
    earlier = split(pictures[: cut + 2], groups[: cut + 2], {})
    later = split(pictures, groups, {sample.picture: sample.held_out for sample in earlier})
    assert later[: cut + 2] == earlier
    assert {sample.held_out for sample in later} == {True, False}
    assert len({(number, sample.held_out) for number, sample in zip(groups, later, strict=True)}) == len(set(groups))
