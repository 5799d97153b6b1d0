import json

import av
import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco
from vos_benchmark.benchmark import VideoEvaluator

from bench.clips import scene, write_video
from bench.live import iou
from evermask.datasets.objects import Numbering
from evermask_service.exports import palette
from tests.drawing import saved, write_all

BOTH = (1, 2)


def davis_png(ids):
    image = Image.fromarray(ids)
    image.putpalette(palette().tobytes())
    return saved(image)


def test_a_rotated_video_gives_upright_pngs_lines_and_an_overlay_with_no_server(run, tmp_path, tiny_checkpoint):
    sideways = [scene(index, BOTH)[0].rotate(90, expand=True) for index in range(4)]
    write_video(tmp_path / "phone.mov", sideways, turn=(-90, False), milliseconds=[0, 40, 200, 240])
    (tmp_path / "00001.png").write_bytes(davis_png(scene(1, BOTH)[1] * 3))
    run("track phone.mov --mask 00001.png --out out --jsonl --overlay", checkpoint=tiny_checkpoint)
    lines = list(map(json.loads, (tmp_path / "out/masks.jsonl").read_text().splitlines()))
    with av.open(tmp_path / "out/overlay.mp4") as overlay:
        shown = [(frame.time, frame.to_ndarray(format="rgb24")) for frame in overlay.decode(video=0)]
    assert [line["timestamp"] for line in lines] == [time for time, _ in shown] == [0, 0.04, 0.2, 0.24]
    for index, (line, (_, pixels)) in enumerate(zip(lines, shown, strict=True)):
        with Image.open(tmp_path / f"out/{index:05d}.png") as image:
            ids = np.asarray(image)
            assert image.getpalette()[:15] == [0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0, 0, 0, 128]
        for found, disc in zip(line["objects"], BOTH, strict=True):
            assert iou(ids == 3 * disc, scene(index, BOTH)[1] == disc) > 0.75
            assert coco.area(found["rle"]) == (ids == found["object"]).sum()
        assert pixels[ids == 3, 1].mean() > 90  # the red disc, tinted olive
    assert not list(tmp_path.glob("home/*/*"))


def test_a_folders_masks_are_named_after_its_frames_and_may_add_objects_later(run, server, tmp_path):
    write_all(tmp_path, {f"clip/f{index}.png": saved(scene(index, BOTH)[0]) for index in (8, 9, 10)})
    write_all(tmp_path, {"given/F8.png": davis_png(scene(8)[1]), "given/f9.png": davis_png(scene(9, (2,))[1])})
    run("track clip --mask given --direction forward --out out", url=server.url)
    ids = {path.name: np.unique(Image.open(path)).tolist() for path in (tmp_path / "out").iterdir()}
    assert ids == {"f8.png": [0, 1], "f9.png": [0, 1, 2], "f10.png": [0, 1, 2]}
    for line, cause in (
        ("--point 5,5 --out clip", "another folder"),
        ("--mask given --out given", "another folder"),
        ("--mask clip/f8.png --out out", "among the frames"),
        ("--out out", "Give either --mask"),
        ("--point 500,5 --out out", "160×120"),
    ):
        assert cause in run(f"track clip {line}", fails=True, url=server.url)
    assert server.client.videos() == []


def test_a_detached_track_is_listed_and_followed(run, server, tmp_path):
    write_video(tmp_path / "a.mp4", [scene(index)[0] for index in range(5)])
    assert "--url" in run("track a.mp4 --box 5,5,60,60 --detach", fails=True)
    id = run("track a.mp4 --box 5,5,60,60 --stride 2 --detach", url=server.url).split()[0]
    run(f"tracks follow {id} --out out", url=server.url)
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["00000.png", "00002.png", "00004.png"]
    assert "finished" in run("tracks list", url=server.url)
    [video] = server.client.videos()
    assert "a.mp4" in run("videos list", url=server.url)
    run(f"videos delete {video.id}", url=server.url)
    assert server.client.tracks() == []


def test_a_file_that_is_cut_short_fails_the_command_and_its_masks_stand(run, server, tmp_path):
    path = write_video(tmp_path / "a.mkv", [scene(index)[0] for index in range(40)], g="1")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 8])
    output = run("track a.mkv --point 5,5 --out out", fails=True, url=server.url)
    assert f"cut short or damaged: only {len(list((tmp_path / 'out').iterdir()))} frames" in output


def test_a_sparsely_annotated_set_scores_as_vos_benchmark_scores_it(run, server, tmp_path):
    shown = [(1,), (1,), (1,), BOTH, BOTH, (2,), BOTH, BOTH]
    files = {f"JPEGImages/a/{i:05d}.jpg": saved(scene(i, own)[0], "JPEG") for i, own in enumerate(shown)}
    files |= {f"Annotations/a/{i:05d}.png": davis_png(scene(i, shown[i])[1]) for i in (0, 2, 3, 5, 6, 7)}
    write_all(tmp_path / "set", files)
    output = run("evaluate video set --out scores", url=server.url)
    report = json.loads((tmp_path / "scores/video.json").read_text())
    _, j, f = VideoEvaluator(tmp_path / "set/Annotations", tmp_path / "scores/masks")("a")
    assert [(case["j"], case["f"]) for case in report["cases"]] == [pytest.approx((j[id], f[id])) for id in BOTH]
    assert 60 < report["J&F"] < 100
    assert f"{report['J&F']:.1f}" in output
    assert f"{report['J&F']:.1f}" in run("evaluate video set --masks scores/masks --out again")


@pytest.mark.parametrize(
    ("mode", "values", "ids"),
    [
        ("P", (3, 7), [3, 7]),
        ("L", (3, 7), [3, 7]),
        ("L", (1, 2), [1, 2]),
        ("RGB", (3, 7), [1, 2]),
        ("P", (2, 255), [2]),
        ("L", (255, 255), [1]),
    ],
)
def test_a_masks_own_ids_are_kept_and_others_hold_from_frame_to_frame(mode, values, ids):
    def file(shown):
        image = Image.fromarray(np.array([0, *values], np.uint8)[scene(0, shown)[1]])
        if mode != "L":
            image.putpalette(palette().tobytes())
        return saved(image.convert(mode))

    numbering = Numbering()
    both = numbering.objects_in(file(BOTH))
    assert list(both) == ids
    for disc in BOTH[: len(ids)]:
        [(id, alone)] = numbering.objects_in(file((disc,))).items()
        assert (both[id] >= alone).all()
