import hashlib
import random
import wave
from contextlib import closing

import av
import numpy as np
import pytest
from PIL import Image

from bench.clips import scene, write_video
from evermask.errors import InvalidInput, TooLarge
from evermask_worker.video import footage
from evermask_worker.video.footage import Footage, survey
from tests.drawing import saved, write_all, zip_of

IMAGES = [scene(index)[0] for index in range(45)]
KINDS = {
    "a.mp4": {"bf": "3"},
    "open.mp4": {"bf": "3", "x264-params": "open-gop=1"},
    "a.mkv": {},
    "a.webm": {"codec": "libvpx-vp9", "deadline": "realtime"},
    "a.avi": {"codec": "mpeg4", "bf": "2"},
    "b.avi": {"bf": "2"},
    "a.ts": {},
    "a.h264": {},
    "a.flv": {},
}


def digest(image):
    return hashlib.sha256(image.tobytes()).hexdigest()


def check_any_order(path, picks):
    found = survey(path)
    with av.open(path) as file:
        wanted = [digest(frame.to_image().rotate(frame.rotation, expand=True)) for frame in file.decode(video=0)]
    assert (len(found.contents.timestamps), found.damage) == (len(wanted), None)
    with closing(Footage(path, found.contents)) as frames:
        for index in picks(len(wanted)):
            assert digest(frames.image(index)) == wanted[index], index
    return found


@pytest.mark.parametrize("name", KINDS)
def test_frames_are_the_same_forward_backward_and_at_random(name, tmp_path, monkeypatch):
    monkeypatch.setattr(footage, "HELD_BYTES", 4 * 2 * 160 * 120)
    path = write_video(tmp_path / name, IMAGES, **KINDS[name])
    check_any_order(path, lambda n: [*range(n), *range(n)[::-1], *random.Random(0).sample(range(n), 20)])


@pytest.mark.parametrize(
    ("name", "frames", "size"),
    [
        ("cutie_example.mp4", 117, (640, 480)),
        ("moviepy_big_buck_bunny_0_30.webm", 720, (1280, 720)),
        ("moviepy_no_duration.webm", 74, (1280, 720)),
        ("streamio_awesome_movie.mov", 123, (640, 480)),
        ("streamio_file_with_data_streams.mp4", 309, None),
        ("streamio_ios9.mov", 14, (720, 1280)),
    ],
)
def test_real_containers_give_every_frame_upright(data, name, frames, size):
    found = check_any_order(data / "video/files" / name, lambda n: [n - 1, 0, n // 2, n // 2 - 1])
    assert (len(found.contents.timestamps), found.size) == (frames, size or found.size)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
def test_a_phones_video_is_turned_as_ffmpeg_displays_it(degrees, mirrored, tmp_path):
    upright = IMAGES[0]
    stored = (upright.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if mirrored else upright).rotate(-degrees, expand=True)
    path = write_video(tmp_path / "a.mov", [stored] * 2, turn=(degrees, mirrored), crf="5")
    found = survey(path)
    with closing(Footage(path, found.contents)) as frames:
        assert found.size == upright.size
        assert np.abs(np.asarray(frames.image(1), int) - np.asarray(upright)).mean() < 3


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_uneven_timestamps_that_start_late_are_kept(name, tmp_path):
    times = [5000, 5040, 5300, 5310, 6000, 6040]
    found = survey(write_video(tmp_path / name, IMAGES[:6], milliseconds=times))
    assert (found.contents.timestamps, found.damage) == (pytest.approx([time / 1000 for time in times]), None)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.webm", "a.avi", "a.flv"])
def test_a_file_that_is_cut_short_says_so_and_keeps_its_start(name, tmp_path):
    muxing = {"movflags": "faststart"} if name == "a.mp4" else None
    path = write_video(tmp_path / name, IMAGES, muxing=muxing, **KINDS[name])
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    found = survey(path)
    assert "cut short" in found.damage
    assert 5 < (count := len(found.contents.timestamps)) < 45
    with closing(Footage(path, found.contents)) as frames:
        assert frames.image(count - 1).size == (160, 120)


def test_what_is_no_video_is_refused(tmp_path):
    whole = write_video(tmp_path / "a.mp4", IMAGES).read_bytes()
    write_video(tmp_path / "private.ts", IMAGES)
    with wave.open(str(tmp_path / "sound.wav"), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(16000))
    for content in (
        b"",
        b"hello" * 1000,
        whole[: len(whole) // 2],
        saved(IMAGES[0], "JPEG"),
        (tmp_path / "sound.wav").read_bytes(),
        b"ffconcat version 1.0\nfile private.ts\n",
        b"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\nprivate.ts\n#EXT-X-ENDLIST\n",
    ):
        (tmp_path / "file").write_bytes(content)
        with pytest.raises(InvalidInput, match="not a video"):
            survey(tmp_path / "file")


def test_limits_on_frames_and_pixels(tmp_path, monkeypatch):
    path = write_video(tmp_path / "a.mp4", IMAGES)
    monkeypatch.setattr("evermask.limits.VIDEO_FRAMES", 44)
    with pytest.raises(TooLarge, match="over 44 frames"):
        survey(path)
    monkeypatch.setattr("evermask.limits.VIDEO_PIXELS", 160 * 100)
    with pytest.raises(TooLarge, match="160×120"):
        survey(path)


def test_a_folders_frames_go_by_number_and_what_else_is_there_is_passed_over(tmp_path):
    files = {f"clip/Frame{index}.PNG": saved(IMAGES[index]) for index in range(12)}
    files |= {"clip/.DS_Store": b"", "clip/._Frame1.PNG": b"", "clip/notes.json": b"{}", "clip/out/Frame1.png": b""}
    (tmp_path / "clip.zip").write_bytes(zip_of(files))
    for path in (write_all(tmp_path, files) / "clip", tmp_path / "clip.zip"):
        assert survey(path).contents.names == tuple(f"Frame{index}.PNG" for index in range(12))


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ({"a/1.png": b"junk"}, "a/1.png: The image is not"),
        ({"a/1.png": saved(Image.new("RGB", (9, 9)))}, "a/1.png is 9×9, but a/0.png is 160×120"),
        ({f"a/frames/{index}.png": b"" for index in range(3)}, "a/frames has far more"),
        ({"b/1.png": saved(IMAGES[1])}, "both a and b"),
        ({"a/0.jpg": saved(IMAGES[1])}, "name the same frame"),
    ],
)
def test_frames_that_make_no_one_video_are_named(extra, message, tmp_path):
    (tmp_path / "a.zip").write_bytes(zip_of({"a/0.png": saved(IMAGES[0]), **extra}))
    with pytest.raises(InvalidInput, match=message):
        survey(tmp_path / "a.zip")


def test_frames_named_by_their_seconds_are_in_order(tmp_path):
    names = ("0.0.png", "0.04.png", "0.2.png", "10.png")
    assert survey(write_all(tmp_path, dict.fromkeys(names, saved(IMAGES[0])))).contents.names == names


def test_one_repeated_timestamp_leaves_the_other_keyframes_of_use(tmp_path):
    times = [40 * (index - (index == 20)) for index in range(45)]
    path = write_video(tmp_path / "a.mkv", IMAGES, milliseconds=times, bf="0", sc_threshold="0")
    found = check_any_order(path, lambda n: range(n)[::-3])
    assert [index for index, _ in found.contents.keyframes] == [0, 10, 30, 40]
