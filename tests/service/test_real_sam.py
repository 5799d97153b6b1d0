"""The real SAM behind `evermask serve`, with its default settings."""

import subprocess

import numpy as np
import pytest
import torch

import evermask
from bench.demo import demo
from bench.live import COMMAND, RELEASE, agreement, iou, pictures, release_cases, server_process
from bench.reels import sequence
from bench.synthetic import random_module_file
from evermask_registry.backbone import SAM_VIT_B
from evermask_registry.module_file import ModuleFile
from evermask_worker.device import choose_device
from evermask_worker.frames import SamPrompt
from evermask_worker.modules.aug_module import AugModule
from evermask_worker.pickles import convert_samcl
from evermask_worker.picture import decode
from evermask_worker.sam import checkpoint
from evermask_worker.sam.model import Model, Query
from evermask_worker.scheduler import finish
from tests.drawing import discs, saved, zip_of

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def url():
    with server_process() as (url, _):
        yield url


@pytest.fixture
def client(url):
    """Each test starts with no active module."""
    with evermask.Client(url) as client:
        yield client
        for module in client.modules().modules:
            client.delete(module.name)


def one_case_each():
    """`bench.accuracy` compares them all."""
    return {case["module"]: case for case in release_cases()}


def painted(image, colour):
    return (np.asarray(image) == colour).all(-1)


def test_a_tall_picture_gives_the_disc_that_each_prompt_marks(client):
    image = discs((300, 900))
    red, blue = painted(image, (210, 30, 30)), painted(image, (20, 40, 200))
    rough = np.roll(blue, 6, axis=1)
    prompts = [{"points": [[150, 225]]}, {"points": [[100, 675]]}, {"box": [85, 160, 215, 290]}, {"mask": rough}]
    for mask, disc in zip(client.segment(image, objects=prompts).masks, (red, blue, red, blue), strict=True):
        assert iou(mask.to_numpy(), disc) > 0.95


def test_a_48_megapixel_photo_gives_a_mask_of_its_size(client):
    image = discs((8000, 6000))
    [mask] = client.segment(saved(image, "JPEG"), [[4000, 1500]]).masks
    assert iou(mask.to_numpy(), painted(image, (210, 30, 30))) > 0.95


def test_a_real_photo_stored_turned_or_mirrored_gives_one_mask(client, data):
    files = sorted((data / "formats" / "exif").glob("*.jpg"))[::3]  # test_picture.py has all eight
    first, *others = (client.segment(file, [[1330, 700]]).masks[0].to_numpy() for file in files)
    assert (first.shape, len(others)) == ((1200, 1800), 2)
    assert min(iou(first, other) for other in others) > 0.95  # each file is compressed anew, and shows its own digit


def test_with_only_polyps_registered_photos_go_to_plain_sam(client, data):
    client.push("polyps", random_module_file(SAM_VIT_B, "paper").to_bytes(), pictures("polyps", "train")[:8])
    assert [client.encode(file).routing.reason for file in pictures("polyps", "train")[8:11]] == ["matched"] * 3
    assert [client.encode(file).module for file in pictures("photos", "train")[:4]] == [None] * 4


def test_the_imported_release_gives_the_authors_masks(client, url, data):
    imported = subprocess.run([*COMMAND, "modules", "import", RELEASE, "--url", url], capture_output=True, text=True)
    assert "kvasir has too few examples (5)" in imported.stderr
    listing = client.modules()
    assert [module.name for module in listing.modules] == ["camo", "cod", "isic", "istd", "kvasir"]
    assert listing.none_examples == 5
    assert all(module.automatic for module in listing.modules)  # camo and cod are neighbours, not twins
    ious = [agreement(client, case) for name, case in one_case_each().items() if name]
    assert len(ious) == 5
    assert np.mean(ious) >= 0.99
    assert min(ious) >= 0.97
    assert client.encode(pictures("polyps", "train")[0]).module.name == "kvasir"
    assert not client.push("tools", client.pull("kvasir"), pictures("polyps", "train")[:4]).automatic


@pytest.mark.slow
def test_the_demo_learns_what_plain_sam_gets_wrong(client, tmp_path):
    before, after = demo(client, tmp_path, pictures=6, epochs=3, shown=1)
    assert after > before + 0.15
    assert (tmp_path / "before-and-after.png").exists()
    assert sum(w.nbytes for w in ModuleFile.parse(client.pull("vessels"), SAM_VIT_B).weights.values()) < 0.2365 * 2**20


def test_in_float32_the_authors_logits_and_embeddings_match_to_rounding(data):
    model = Model(checkpoint.load(checkpoint.download()), choose_device("cpu", "float32"))
    for name, case in one_case_each().items():
        module = None
        if name:
            file = convert_samcl(RELEASE / "checkpoint" / "SAM1" / f"{name}.pth")
            module = AugModule.place(file.form, file.weights, torch.device("cpu"))
        prompt = SamPrompt.from_pixels((1024, 1024), case["points_1024"])
        [trunk] = finish(model.trunk([decode((RELEASE / case["image"]).read_bytes()).pixels]))
        [features] = finish(model.tail([Query(trunk.output, module, prompt)]))
        [found] = finish(model.decode([Query(features, module, prompt)]))
        np.testing.assert_allclose(trunk.embedding, case["embedding"], atol=1e-4)
        np.testing.assert_allclose(found.logits[0], case["logits"].reshape(256, 256), rtol=1e-3, atol=2e-3)


def test_a_real_object_is_followed_from_a_box_lost_at_a_cut_and_found_again(client, data):
    own, other = sequence("blackswan"), sequence("dog")
    shots = [own[0], own[3], other[0], own[40]]
    video = client.upload_video(zip_of({f"{index}.jpg": shot.file for index, shot in enumerate(shots)}))
    rows, columns = np.nonzero(own[0].truth)
    with client.track(
        video, [{"box": [columns.min(), rows.min(), columns.max(), rows.max()]}], engine="sam"
    ) as session:
        masks = [frame.objects[0].to_numpy() for frame in session]
    assert not masks[2].any()
    prompted, *tracked = (iou(masks[index], shots[index].truth) for index in (0, 1, 3))
    assert min(tracked) > prompted - 0.02 > 0.75
