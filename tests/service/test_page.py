"""The web page in a real Chromium."""

import base64
import io
import json
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from bench.browser import chromium, on_screen
from bench.clips import scene, write_video
from evermask_service.settings import Keys
from evermask_worker.cache import Cache
from tests.drawing import STORED_AS, exif, saved, tinted
from tests.service.test_keys import ADMIN, USE

SIZE, MARKUP = (160, 120), "<img src=x onerror=alert(1)>"
expect.set_options(timeout=90_000)


@pytest.fixture(scope="module")
def browser(needs):
    needs("chromium")
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, server):
    """It may ask no other host, and none of its own code may fail."""
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        page, faults = context.new_page(), []
        context.set_default_timeout(90_000)
        page.on("pageerror", lambda error: error.name != "Error" and faults.append(error))
        page.on("request", lambda request: server.url not in request.url and faults.append(request.url))
        page.goto(server.url)
        yield page
    assert not faults


def give(page, input, files):
    page.set_input_files(input, [{"name": name, "mimeType": "", "buffer": data} for name, data in files.items()])


def show(page, **files):
    give(page, "#picture-files", files)
    expect(page.locator("#picture-empty")).to_be_hidden()


def click(page, point, stage="#picture-stage", **options):
    page.mouse.click(*on_screen(page, stage, point, SIZE), **options)


def downloaded(page, press):
    with page.expect_download() as download:
        press.click()
    return Path(download.value.path()).read_bytes()


def exported(page):
    found = json.loads(downloaded(page, page.locator("#export-coco")))["annotations"]
    return [one["segmentation"]["counts"] for one in found]


def painted(page, stage):
    rgba = page.evaluate(f"document.querySelector('{stage}').toDataURL()")
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(rgba.partition(",")[2]))))


def test_clicks_boxes_objects_and_undo_give_the_servers_masks(page, client):
    def wanted(*points, **prompt):
        return client.segment(tinted("red", 0), *points, **prompt).masks[0]

    show(page, **{MARKUP: tinted("red", 0)})
    expect(page.locator("#picture-name")).to_contain_text(MARKUP)
    bare = painted(page, "#picture-stage")
    click(page, (80, 60))
    mask = wanted([[80, 60]])
    png = Image.open(io.BytesIO(downloaded(page, page.locator("#export-png"))))
    assert (np.asarray(png.convert("L")) == 255 * mask.to_numpy()).all()
    tinted_share = (painted(page, "#picture-stage") != bare).any(-1).sum() / bare[..., 3].astype(bool).sum()
    assert tinted_share >= 0.9 * mask.area / (160 * 120) > 0
    click(page, (20, 30), button="right")
    page.keyboard.press("n")
    page.mouse.move(*on_screen(page, "#picture-stage", (99.5, 89.5), SIZE))
    page.mouse.down()
    page.mouse.move(*on_screen(page, "#picture-stage", (9.5, 19.5), SIZE), steps=3)
    page.mouse.up()
    both = wanted([[80, 60], [20, 30]], [1, 0]), wanted(box=[10, 20, 100, 90])
    assert exported(page) == [one.rle.counts for one in both]
    for _ in range(3):
        page.keyboard.press("Control+z")
    assert exported(page) == [mask.rle.counts]


@pytest.mark.parametrize(("orientation", "format"), [(6, "JPEG"), (5, "WEBP"), (8, "TIFF")])
def test_a_click_on_a_zoomed_rotated_picture_lands_on_its_pixel(page, orientation, format):
    upright = Image.new("RGB", (300, 500))
    upright.paste("white", (200, 120, 203, 123))
    show(page, turned=saved(upright.transpose(STORED_AS[orientation]), format, exif=exif(orientation)))
    expect(page.locator("#answered")).to_have_text("Plain SAM")
    page.mouse.move(*on_screen(page, "#picture-stage", (190, 130), upright.size))
    with page.expect_response("**/segment") as reply:
        page.mouse.wheel(0, -1200)
        corner = page.locator("#picture-stage").bounding_box()
        page.wait_for_timeout(300)
        rows, columns = np.nonzero(painted(page, "#picture-stage")[..., 1] > 128)
        assert np.ptp(rows) > 20
        page.mouse.click(corner["x"] + columns.mean(), corner["y"] + rows.mean())
    assert (reply.value.json()["width"], reply.value.json()["height"]) == (300, 500)
    assert reply.value.request.post_data_json["points"] == [[201, 121]]


@pytest.mark.parametrize("event", ["drop", "paste"])
def test_a_dropped_or_pasted_picture_shows_its_module_and_plain_sam_beside_it(page, client, module, event):
    client.push("red", module(routed=False), [tinted("red", seed) for seed in range(3)])
    script = """([event, bytes]) => {
      const data = new DataTransfer();
      data.items.add(new File([new Uint8Array(bytes)], "image.png"));
      const Kind = event === "drop" ? DragEvent : ClipboardEvent;
      document.body.dispatchEvent(new Kind(event, { bubbles: true, dataTransfer: data, clipboardData: data }));
    }"""
    page.evaluate(script, [event, list(tinted("red", 1))])
    expect(page.locator("#answered")).to_have_text("red v1")
    expect(page.locator("#why")).to_have_text(client.encode(tinted("red", 1)).routing.detail)
    page.keyboard.press("c")
    with page.expect_response(lambda reply: re.search('points.*"none"', reply.request.post_data or "")):
        click(page, (80, 60), "#plain-stage")
    expect(page.locator("#picture-caption")).to_have_text("red v1")
    assert (painted(page, "#plain-stage") != painted(page, "#picture-stage")).any()


def test_a_bad_file_is_named_and_a_picture_that_the_server_dropped_is_sent_again(page, server):
    show(page, **{"notes.txt": b"text", "good.png": tinted("red", 0)})
    expect(page.locator("#toast")).to_contain_text("notes.txt: The image is not")
    expect(page.locator("#answered")).to_have_text("Plain SAM")
    server.station.load().result()._cache = Cache(2**24)
    click(page, (80, 60))
    assert len(exported(page)) == 1


def test_kept_masks_survive_a_reload_and_teach_a_module_that_gets_the_next_picture(page, client):
    page.fill("#domain", "reds")
    show(page, **{f"{seed}.png": tinted("red", seed) for seed in range(4)})
    for count in range(1, 5):
        expect(page.locator("#picture-name")).to_contain_text(f"{count} of 4")
        expect(page.locator("#picture-empty")).to_be_hidden()
        click(page, (80, 60))
        expect(page.locator("#keep")).to_be_enabled()
        page.keyboard.press("Enter")
        expect(page.locator("#kept li")).to_have_count(count)
    page.reload()
    expect(page.locator("#kept li")).to_have_count(4)
    with zipfile.ZipFile(io.BytesIO(downloaded(page, page.locator("#export-kept")))) as archive:
        assert {archive.read(name) for name in archive.namelist()} > {tinted("red", seed) for seed in range(4)}
    page.click("#train")
    expect(page.locator("#loss text")).to_contain_text("Loss")
    page.reload()
    expect(page.locator("#training-detail")).to_contain_text("reds@1 is")
    if not client.trainings()[0].activated:  # a random SAM passes the gate only by chance
        page.click("#overrule")
        expect(page.locator("#overrule")).to_be_hidden()
    show(page, next=tinted("red", 2) + b"another file")
    expect(page.locator("#answered")).to_have_text("reds v1")


def test_a_video_is_tracked_scrubbed_corrected_reopened_and_downloaded(page, client, tmp_path):
    write_video(tmp_path / "clip.mp4", [scene(index)[0] for index in range(6)])
    page.click("nav >> text=Video")
    give(page, "#video-file", {MARKUP: (tmp_path / "clip.mp4").read_bytes()})
    expect(page.locator("#video-caption")).to_have_text("Frame 0 of 0–5")
    expect(page.locator("#videos")).to_have_text(MARKUP)
    page.select_option("#engine", "sam")
    click(page, (80, 60), "#video-stage")
    expect(page.locator("#track-state")).to_contain_text("5 frames are left")
    page.click("#run")
    expect(page.locator("#track-state")).to_have_text("Every frame is tracked.")
    expect(page.locator("#video-caption")).to_contain_text("Frame 5")
    page.fill("#scrub", "3")
    expect(page.locator("#video-caption")).to_contain_text("Frame 3")
    click(page, (30, 40), "#video-stage")
    expect(page.locator("#track-state")).to_contain_text("2 frames are left")
    page.reload()
    expect(page.locator("#track-state")).to_contain_text("2 frames are left")
    page.fill("#scrub", "5")
    expect(page.locator("#video-caption")).to_contain_text("Frame 5")
    page.click("#away")
    expect(page.locator("#video-objects")).to_contain_text("Away")
    page.click("#run")
    expect(page.locator("#track-state")).to_have_text("Every frame is tracked.")
    page.click("#video-add")
    click(page, (30, 40), "#video-stage", button="right")
    expect(page.locator("#toast")).to_contain_text("Negative points alone")
    expect(page.locator("#track-state")).to_have_text("Every frame is tracked.")
    assert (painted(page, "#timeline") == (0xE5, 0x48, 0x4D, 255)).all(-1).any()
    [track] = client.tracks()
    assert [(edit.frame, edit.points) for edit in client.edits(track)] == [(0, [(80, 60)]), (3, [(30, 40)]), (5, None)]
    with zipfile.ZipFile(io.BytesIO(downloaded(page, page.locator("#download")))) as archive:
        files = [np.asarray(Image.open(archive.open(f"{index:05d}.png"))) for index in range(6)]
    assert np.array_equal(files, [frame.to_numpy() for frame in client.masks(track)])


def test_modules_are_uploaded_rolled_back_promoted_and_downloaded(page, client, module):
    page.click("nav >> text=Modules")
    expect(page.locator("#module-list")).to_contain_text("No modules yet")
    for file, outcome in ((module(), "v1"), (module(seed=1), "v2"), (b"text", "safetensors")):
        page.fill("[name=name]", "red")
        give(page, "[name=file]", {"red.safetensors": file})
        page.click("#upload button")
        expect(page.locator("#module-list" if len(outcome) == 2 else "#toast")).to_contain_text(outcome)
    for action, version in (("Roll back", 1), ("Promote", 2)):
        page.click(f"text={action}")
        expect(page.locator("tr", has_text="Active")).to_contain_text(f"v{version}")
        assert client.module("red").active == version
    assert downloaded(page, page.locator("tr", has_text="v1").get_by_text("Download")) == client.pull("red", 1)


class TestWithKeys:
    @pytest.fixture
    def server(self, start):
        return start(keys=Keys((USE,), (ADMIN,)))

    def test_the_page_asks_for_a_key_and_then_for_an_admin_key(self, page, module, tmp_path):
        def enter(reason, key):
            expect(page.locator("dialog[open]")).to_contain_text(reason)
            page.fill("#key", key)
            page.keyboard.press("Enter")

        enter("needs a key", "a-wrong-key")
        enter("does not know", USE)
        write_video(tmp_path / "clip.mp4", [scene(index)[0] for index in range(2)])
        page.click("nav >> text=Video")
        page.set_input_files("#video-file", tmp_path / "clip.mp4")
        expect(page.locator("#video-caption")).to_contain_text("Frame 0")
        page.select_option("#engine", "sam")
        click(page, (80, 60), "#video-stage")
        expect(page.locator("#track-state")).to_contain_text("left")
        page.click("nav >> text=Modules")
        page.fill("[name=name]", "red")
        give(page, "[name=file]", {"red.safetensors": module()})
        page.click("#upload button")
        enter("admin key", ADMIN)
        expect(page.locator("#module-list")).to_contain_text("v1")
