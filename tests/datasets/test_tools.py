"""The exports of Label Studio and CVAT."""

import io
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from evermask import brush, masks
from evermask.datasets.dataset import find_dataset
from evermask.datasets.files import opened
from evermask.errors import InvalidInput
from tests.drawing import spotted, zip_of

PICTURE, MASK = spotted("red", 0)
SQUARE = np.pad(np.ones((30, 40), bool), ((30, 60), (40, 80)))


def objects(files):
    with opened(io.BytesIO(zip_of(files))) as listed:
        dataset = find_dataset(listed)
        found = [dataset.load(item, lambda _: (160, 120)) for item in dataset.items]
        dataset.refuse_faults()
    return [masks.from_rle(counts, (120, 160)) for one in found for counts in one.objects]


@settings(derandomize=True, deadline=None)
@given(arrays(bool, array_shapes(min_dims=2, max_dims=2)), st.sampled_from([1, 150]))
def test_a_brush_mask_comes_back(mask, times):
    mask = mask.repeat(times, 0).repeat(min(times, 20), 1)
    assert np.array_equal(brush.decode(brush.encode(mask), mask.shape), mask)


def task(image, *values):
    regions = [{"id": str(n), "original_width": 160, "original_height": 120, "value": v} for n, v in enumerate(values)]
    return {"data": {"image": image}, "annotations": [{"result": regions}, {"result": [], "was_cancelled": True}]}


@pytest.mark.parametrize("image", ["/data/upload/3/0a1b2c3d-Case_1.png", "/data/local-files/?d=Case%20(1).png"])
def test_label_studios_json_has_brushes_and_polygons(image):
    values = {"rle": brush.encode(MASK)}, {"points": [[25, 25], [50, 25], [50, 50], [25, 50]]}, {"x": 1, "y": 1}
    found = objects({"project-3.json": json.dumps([task(image, *values)]), "Case (1).png": PICTURE})
    assert np.array_equal(found, [MASK, SQUARE])


def test_sizes_that_are_written_as_text_are_numbers():
    exported = task("a.png", {"rle": brush.encode(MASK)})
    exported["annotations"][0]["result"][0] |= {"original_width": "160", "original_height": None, "item_index": "0"}
    annotation = {"image_id": 1, "segmentation": {"size": ["120", "160"], "counts": masks.to_rle(MASK)}}
    for document in ([exported], {"images": [{"id": "1", "file_name": "a.png"}], "annotations": [annotation]}):
        assert np.array_equal(objects({"a.json": json.dumps(document), "a.png": PICTURE}), [MASK])


def cvat(shapes):
    image = f'<image id="0" name="a.png" width="160" height="120">{shapes}</image>'
    return {"annotations.xml": f"<annotations><version>1.1</version>{image}</annotations>", "images/a.png": PICTURE}


def test_cvats_xml_has_masks_polygons_and_ellipses():
    mask, polygon, ellipse = objects(
        cvat(
            '<mask rle="1, 3, 2" left="5" top="7" width="3" height="2"/><polygon points="40,30;80,30;80,60;40,60"/>'
            '<ellipse cx="80" cy="60" rx="40" ry="10" rotation="90"/><box xtl="1" ytl="1" xbr="9" ybr="9"/>'
        )
    )
    assert np.argwhere(mask).tolist() == [[7, 6], [7, 7], [8, 5]]
    assert np.array_equal(polygon, SQUARE)
    assert (ellipse.any(1).sum(), ellipse.any(0).sum()) == (80, 20)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (cvat('<mask rle="9" left="159" top="0" width="3" height="3"/>'), "outside the picture"),
        (cvat("<mask"), "not valid XML"),
        (cvat("") | {"annotations.xml": "<annotations><track/></annotations>"}, "CVAT for images"),
        ({"a.json": json.dumps([task("a.png", {"rle": brush.encode(MASK)[:30]})]), "a.png": PICTURE}, "cut short"),
        ({"a.json": json.dumps([task("a.png", {"rle": brush.encode(MASK[1:])})]), "a.png": PICTURE}, "160×120"),
    ],
)
def test_a_bad_export_names_its_cause(files, cause):
    with pytest.raises(InvalidInput, match=cause):
        objects(files)
