"""Seeded damage to datasets and module files. Each is read, or refused with one of our own errors."""

import copy
import io
import json
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from bench.synthetic import random_domain, random_module_file
from evermask import brush, masks
from evermask.datasets.dataset import find_dataset
from evermask.datasets.files import opened
from evermask.errors import InvalidInput, TooLarge
from evermask_registry.backbone import Backbone
from evermask_registry.module_file import ModuleFile
from evermask_worker.picture import displayed
from tests.drawing import saved, zip_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::PIL.Image.DecompressionBombWarning")
bounded = settings(derandomize=True, deadline=None, max_examples=200)

MASK = np.pad(np.ones((4, 6), bool), ((2, 6), (3, 7)))
PICTURE = saved(Image.new("RGB", (16, 12), "red"))
REGION = {"id": "r", "original_width": 16, "original_height": 12, "item_index": 0}
DOCUMENTS = {
    "coco": {
        "images": [{"id": 1, "file_name": "a.png", "width": 16, "height": 12}],
        "annotations": [
            {"image_id": 1, "segmentation": [[2, 2, 9, 2, 9, 9]]},
            {"image_id": 1, "segmentation": {"size": [12, 16], "counts": masks.to_rle(MASK)}},
            {"image_id": 1, "segmentation": {"size": [12, 16], "counts": [100, 2, 90]}},
        ],
    },
    "label studio": [
        {
            "data": {"image": "/data/upload/1/0a1b2c3d-a.png"},
            "annotations": [
                {
                    "result": [
                        REGION | {"value": {"rle": brush.encode(MASK)}},
                        REGION | {"id": "s", "value": {"points": [[10, 10], [90, 10], [90, 90]]}},
                    ]
                }
            ],
        }
    ],
}
CVAT = (
    '<annotations><image name="a.png" width="16" height="12"><polygon points="2,2;9,2;9,9"/>'
    '<mask rle="1, 3, 2" left="5" top="7" width="3" height="2"/><ellipse cx="8" cy="6" rx="4" ry="2" rotation="9"/>'
    "</image></annotations>"
)
ODD = [-1, 0, 255, 2**31, 2**64, 10**400, 0.5, 1e308, float("nan"), float("inf"), "", "/", "a.png", "\ud800", "0\0"]
NAME_PARTS = [*"/\\._a1éİ", "mask", "images", "train", ".png", ".json"]
values = st.recursive(
    st.sampled_from([None, True, *ODD]) | st.integers(-9, 300) | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(st.sampled_from(["size", "counts", "rle"]), inner),
    max_leaves=6,
)


def read(archive):
    """The usable pictures' objects. Each must fit its picture."""
    try:
        with opened(io.BytesIO(archive)) as files:
            dataset = find_dataset(files)
            loaded = [dataset.load(item, lambda file: displayed(file)[1]) for item in dataset.items]
    except (InvalidInput, TooLarge):
        return []
    "".join(dataset.notes()).encode()  # they go into a stored record
    objects = [masks.from_rle(counts, one.size[::-1]) for one in loaded if one for counts in one.objects]
    assert all(mask.any() for mask in objects)
    return objects


def places(node):
    for key in node if isinstance(node, dict) else range(min(len(node), 8)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


def altered(document, data):
    document = copy.deepcopy(document)
    spots = list(places(document))
    node, key = spots[data.draw(st.integers(0, len(spots) - 1))]
    if data.draw(st.integers(0, 5)):
        node[key] = data.draw(values)
    else:
        del node[key]
    return document


def damaged(file, data):
    at, noise = data.draw(st.integers(0, len(file))), data.draw(st.binary(min_size=1, max_size=4))
    return file[:at] + noise + file[at + data.draw(st.sampled_from([len(noise), 0, 9])) :]


def test_the_undamaged_documents_are_read():
    files = [{"a.json": json.dumps(document)} for document in DOCUMENTS.values()] + [{"annotations.xml": CVAT}]
    assert [len(read(zip_of(own | {"a.png": PICTURE}))) for own in files] == [3, 2, 3]


@pytest.mark.parametrize("kind", DOCUMENTS)
@bounded
@given(data=st.data())
def test_json_with_any_value_anywhere(kind, data):
    read(zip_of({"a.json": json.dumps(altered(DOCUMENTS[kind], data)), "a.png": PICTURE}))


@bounded
@given(st.data())
def test_xml_with_any_attribute_value(data):
    parts = CVAT.split('"')
    parts[2 * data.draw(st.integers(0, len(parts) // 2 - 1)) + 1] = ascii(data.draw(values)).strip("[]'")
    read(zip_of({"annotations.xml": '"'.join(parts), "a.png": PICTURE}))


@bounded
@given(st.sampled_from(["PNG", "TIFF", "GIF", "BMP"]), st.sampled_from(["1", "L", "P", "RGB"]), st.data())
def test_a_damaged_mask_file(format, mode, data):
    mask = damaged(saved(Image.fromarray(MASK).convert(mode), format), data)
    read(zip_of({"a.png": PICTURE, "a_mask.png": mask}))


@bounded
@given(st.sampled_from([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA]), st.data())
def test_a_damaged_zip(method, data):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in {"é.png": PICTURE, "é_mask.png": saved(Image.fromarray(MASK))}.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    read(damaged(file.getvalue(), data))


@bounded
@given(st.lists(st.lists(st.sampled_from(NAME_PARTS), min_size=1)))
def test_any_file_names(names):
    read(zip_of({"".join(name) + ".png": PICTURE for name in names}))


SMALL = Backbone("small", 16, 8)
MODULE = random_module_file(SMALL, routing=random_domain(16, 0, 3)).to_bytes()


@bounded
@given(st.data())
def test_a_module_with_any_value_in_its_header(data):
    end = 8 + int.from_bytes(MODULE[:8], "little")
    header = json.dumps(altered(json.loads(MODULE[8:end]), data)).encode()
    try:
        module = ModuleFile.parse(len(header).to_bytes(8, "little") + header + MODULE[end:], SMALL)
    except InvalidInput:
        return
    assert {name: array.shape for name, array in module.weights.items()} == module.form.shapes(SMALL)
