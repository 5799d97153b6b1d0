import base64
import io
import json
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import evermask
from tests.drawing import STORED_AS, discs, exif, saved, tinted

PICTURE = saved(discs((160, 120)))
CLICK = [[80, 30]]


def pixels(reply, index=0):
    mask = reply.masks[index].to_numpy()
    assert 0 < mask.mean() < 1, "a blank mask would prove nothing"
    return mask


def same(first, second):
    return np.array_equal(pixels(first), pixels(second))


def test_json_multipart_and_the_id_give_one_answer(server):
    prompt = {"points": [[80, 30], [5.5, 9]], "labels": [1, 0], "box": [40, 5, 120, 60]}
    as_text = {name: json.dumps(value) for name, value in prompt.items()}
    first = server.http.post("/segment", json={"image": base64.b64encode(PICTURE).decode(), **prompt}).json()
    others = [
        server.http.post("/segment", files={"image": PICTURE}, data=as_text),
        server.http.post("/segment", json={"image_id": first["image_id"], **prompt}),
        server.http.post("/segment", data={"image_id": first["image_id"], **as_text}),
        server.http.post(
            "/segment", json={"image": "data:image/png;base64," + base64.encodebytes(PICTURE).decode(), **prompt}
        ),
    ]
    assert [reply.json()["masks"] for reply in others] == [first["masks"]] * 4
    assert first.keys() == {"image_id", "width", "height", "module", "routing", "timings_ms", "masks"}
    assert first["masks"][0].keys() == {"object", "score", "box", "area", "rle"}
    assert (first["width"], first["height"], first["module"]) == (160, 120, None)
    assert first["routing"]["reason"] == "no_modules"
    assert first["timings_ms"].keys() == {"total", "input", "trunk", "route", "tail", "decoder", "masks"}


@pytest.mark.parametrize("format", ["rle", "png", "polygon"])
def test_every_format_holds_the_same_mask_with_its_box_and_area(client, format):
    reply = client.segment(PICTURE, CLICK, format=format)
    [mask] = reply.masks
    assert getattr(mask, format)
    assert same(reply, client.segment(PICTURE, CLICK))
    assert (mask.box, mask.area) == (Image.fromarray(pixels(reply)).getbbox(), pixels(reply).sum())


def test_multimask_gives_three_candidates_an_object_best_first(client):
    reply = client.segment(PICTURE, objects=[{"points": CLICK}, evermask.Prompt(box=(1, 2, 50, 60))], multimask=True)
    assert [mask.object for mask in reply.masks] == [0, 0, 0, 1, 1, 1]
    assert len({mask.rle.counts for mask in reply.masks}) == 6
    for candidates in (reply.masks[:3], reply.masks[3:]):
        assert sorted(candidates, key=lambda mask: -mask.score) == candidates


def test_an_earlier_mask_counts_in_any_of_its_shapes(client):
    first = client.segment(PICTURE, CLICK)
    refined = client.segment(PICTURE, CLICK, mask=first.masks[0])
    assert not same(refined, first)
    for mask in (pixels(first), pixels(first)[None] * 9.0 - 4, Image.fromarray(pixels(first))):
        assert same(refined, client.segment(PICTURE, CLICK, mask=mask))
    assert same(refined, client.segment(PICTURE, objects=[{"points": np.array(CLICK), "mask": first.masks[0].rle}]))


def test_a_box_may_have_swapped_corners_or_poke_out_a_little(client):
    assert same(client.segment(PICTURE, box=[161.5, 60, 40, -1]), client.segment(PICTURE, box=[40, 0, 160, 60]))


def test_the_client_takes_paths_bytes_images_and_arrays(client, tmp_path):
    sideways = tmp_path / "sideways.png"
    sideways.write_bytes(saved(discs((160, 120)).transpose(STORED_AS[6]), exif=exif(6)))
    with Image.open(sideways) as opened:
        for source in (sideways, str(sideways), io.BytesIO(PICTURE), opened, np.array(discs((160, 120)))):
            assert same(client.segment(source, CLICK), client.segment(PICTURE, CLICK))


@pytest.mark.parametrize("orientation", range(2, 9))
def test_each_exif_orientation_gives_the_same_mask_as_displayed(client, orientation):
    stored = saved(discs((160, 120)).transpose(STORED_AS[orientation]), exif=exif(orientation))
    assert same(client.segment(stored, CLICK), client.segment(PICTURE, CLICK))


@pytest.mark.parametrize("mode", ["RGBA", "L", "LA", "P", "CMYK", "1"])
def test_each_colour_mode_gives_the_mask_of_its_rgb_twin(client, mode):
    image = discs((160, 120)).convert(mode)
    assert same(client.segment(saved(image, "TIFF"), CLICK), client.segment(saved(image.convert("RGB")), CLICK))


def test_a_sixteen_bit_tiff_gives_the_mask_of_its_eight_bit_twin(client):
    twin = np.array(discs((160, 120)).convert("L"))
    twin[0, :2] = 0, 255
    deep = Image.fromarray(np.round(twin / 255 * 4095).astype(np.uint16))
    assert same(client.segment(saved(deep, "TIFF"), CLICK), client.segment(twin, CLICK))


def test_a_reused_file_name_does_not_bring_back_an_old_mask(client, tmp_path):
    replies = []
    for content in (PICTURE, tinted("red", 0), PICTURE):
        (tmp_path / "frame.png").write_bytes(content)
        replies.append(client.segment(tmp_path / "frame.png", CLICK))
    assert same(replies[0], replies[2])
    assert not same(replies[0], replies[1])


@pytest.mark.parametrize("form", [None, "late", "paper"])
def test_objects_on_a_cached_picture_equal_their_uncached_answers(start, module, form):
    cached, uncached = start(), start(cache_mb=0)
    for server in (cached, uncached) if form else ():
        server.client.push(form, module(form))
    prompts = [{"points": [[20 * n, 15 * n]] * n} for n in range(1, 5)] + [{"box": [9, 9, 99, 99]}]
    alone = [uncached.client.segment(PICTURE, module=form or "none", **prompt) for prompt in prompts]
    for count in (3, 1, 5):
        reply = cached.client.segment(PICTURE, objects=prompts[:count], module=form or "none")
        assert len(reply.masks) == count
        assert all(np.array_equal(pixels(reply, index), pixels(alone[index])) for index in range(count))


@pytest.mark.parametrize(("form", "blocks"), [(None, 0), ("late", 0), ("paper", 5), ("released", 5)])
def test_a_click_reruns_only_the_blocks_that_its_prompt_enters(server, module, form, blocks):
    if form:
        server.client.push(form, module(form))
    choice, runs = "nearest" if form else "auto", server.blocks_run()
    server.client.encode(PICTURE, module=choice)
    assert len(runs) == 12 - blocks
    runs.clear()
    server.client.segment(PICTURE, CLICK, module=choice)
    server.http.post(
        "/segment", files={"image": PICTURE}, data={"box": "[1,1,9,9]", "module": choice}
    ).raise_for_status()
    assert len(runs) == 2 * blocks


def test_callers_who_send_one_picture_at_once_share_the_work(server):
    runs = server.blocks_run()
    with ThreadPoolExecutor(6) as callers:
        list(callers.map(lambda x: server.client.segment(PICTURE, [[x, 9]]), range(6)))
    assert len(runs) == 12


def test_a_dropped_picture_is_asked_for_again_and_the_client_sends_it(start):
    server = start(cache_mb=2)
    first = server.client.segment(PICTURE, CLICK)
    for seed in range(3):
        server.client.encode(tinted("red", seed))
    refused = server.http.post("/segment", json={"image_id": first.image_id, "points": CLICK})
    assert refused.status_code == 404
    assert "Send the image again" in refused.json()["detail"]
    assert same(server.client.segment(PICTURE, CLICK), first)


@pytest.mark.parametrize("batch_size", [None, 4])
def test_sixteen_clients_with_mixed_pictures_and_modules_get_the_serial_answers(start, module, batch_size):
    serial, busy = start(precision="float32"), start(precision="float32", batch_size=batch_size)
    for server in (serial, busy):
        for seed, form in enumerate(("late", "paper", "released")):
            server.client.push(form, module(form, seed))
    choices = ["none", "late", "paper", "released"]
    jobs = [(tinted("grey", n // 4), [[n, 50]] * (1 + n % 3), choices[n % 4]) for n in range(24)]
    random.Random(0).shuffle(jobs)
    batches = busy.blocks_run()

    def ask(server, job):
        with evermask.Client(server.url) as client:
            return pixels(client.segment(job[0], job[1], module=job[2]))

    with ThreadPoolExecutor(16) as callers:
        answers = list(callers.map(ask, [busy] * len(jobs), jobs))
    wrong = max((answer != ask(serial, job)).mean() for answer, job in zip(answers, jobs, strict=True))
    assert wrong <= (0.001 if batch_size else 0)  # a batch may sum in another order
    assert (max(batches) > 1) == bool(batch_size)
