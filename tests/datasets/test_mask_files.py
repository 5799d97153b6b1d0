import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image, ImageFilter

from evermask import masks
from evermask.datasets.objects import objects_in
from evermask.errors import InvalidInput
from tests.drawing import STORED_AS, exif, saved

ROWS, COLUMNS = np.mgrid[:90, :120]
FIRST, SECOND = np.hypot(ROWS - 30, COLUMNS - 30) < 20, np.hypot(ROWS - 60, COLUMNS - 90) < 25
BOTH, IDS = FIRST | SECOND, (FIRST + 2 * SECOND).astype(np.uint8)
WHITE = Image.fromarray(BOTH).convert("L")
SOFT = WHITE.filter(ImageFilter.GaussianBlur(2))


def objects(file):
    return [masks.from_rle(counts, (90, 120)) for counts in objects_in(file, (120, 90))]


def palette(indices, colours):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(np.array(colours, np.uint8).tobytes())
    return image


def coloured(colours):
    return Image.fromarray(np.array(colours, np.uint8)[IDS])


ONE_OBJECT = {
    "0 and 1": saved(Image.fromarray(BOTH.astype(np.uint8))),
    "0 and 255": saved(WHITE),
    "one bit": saved(Image.fromarray(BOTH)),
    "16 bits": saved(Image.fromarray(BOTH.astype(np.uint16) * 65535)),
    "floats": saved(Image.fromarray(np.asarray(SOFT, np.float32) / 255), "TIFF"),
    "RGB": saved(WHITE.convert("RGB")),
    "JPEG": saved(WHITE, "JPEG", quality=60),
    "soft JPEG in RGB": saved(SOFT.convert("RGB"), "JPEG"),
    "soft PNG": saved(SOFT),
    "soft palette": saved(SOFT.convert("RGB").quantize(32)),
    "JPEG saved again as PNG": saved(Image.open(io.BytesIO(saved(WHITE, "JPEG")))),
    "GIF": saved(WHITE, "GIF"),
    "lossy WebP": saved(WHITE, "WEBP"),
    "white first in the palette": saved(palette(~BOTH, [[255] * 3, [0] * 3])),
    "palette of 0 and 255": saved(palette(BOTH * 255, [[0] * 3] * 255 + [[200, 0, 0]])),
    "dark red": saved(coloured([[0, 0, 0], [128, 0, 0], [128, 0, 0]])),
    "red JPEG": saved(coloured([[0, 0, 0], [255, 0, 0], [255, 0, 0]]), "JPEG", quality=95, subsampling=0),
    "soft red": saved(Image.merge("RGB", [SOFT, *[Image.new("L", SOFT.size)] * 2])),
    "black on transparent": saved(Image.merge("LA", [Image.new("L", SOFT.size), SOFT])),
    "white under transparent": saved(Image.merge("LA", [Image.new("L", SOFT.size, 255), WHITE])),
    "red on white": saved(coloured([[255, 255, 255], [255, 0, 0], [255, 0, 0]])),
    "viridis": saved(coloured([[68, 1, 84], [253, 231, 36], [253, 231, 36]])),
    "a faint overlay": saved(coloured([[0, 0, 0, 0], [0, 90, 255, 100], [0, 90, 255, 100]])),
    "transparent in the palette": saved(palette(~BOTH, [[0, 0, 0], [255, 0, 255]]), transparency=1),
    "1 on 2": saved(Image.fromarray(2 - BOTH.astype(np.uint8))),
    "turned by EXIF": saved(WHITE.transpose(STORED_AS[6]), exif=exif(6)),
}
VOID = np.where(ROWS > 87, 255, IDS).astype(np.uint8)
DAVIS_COLOURS = [[0, 0, 0], [128, 0, 0], [0, 128, 0], *[[224, 224, 192]] * 253]
TWO_OBJECTS = {
    "palette": saved(palette(IDS, DAVIS_COLOURS)),
    "palette with void": saved(palette(VOID, DAVIS_COLOURS)),
    "black last in the palette": saved(palette((IDS + 2) % 3, [[9, 0, 90], [90, 0, 9], [0, 0, 0]])),
    "grey ids": saved(Image.fromarray(IDS)),
    "grey ids with void": saved(Image.fromarray(VOID)),
    "grey levels": saved(Image.fromarray(np.array([0, 128, 255], np.uint8)[IDS])),
    "16-bit ids": saved(Image.fromarray(IDS.astype(np.uint16) * 1000)),
    "colours": saved(coloured([[0, 0, 0], [0, 0, 200], [250, 50, 83]])),
    "colours on transparent": saved(coloured([[9, 9, 9, 0], [0, 0, 200, 255], [250, 50, 83, 255]])),
}


@pytest.mark.parametrize("name", ONE_OBJECT)
def test_a_mask_is_one_object_however_it_is_saved(name):
    [found] = objects(ONE_OBJECT[name])
    assert (found ^ BOTH).sum() < 0.02 * BOTH.sum()


@pytest.mark.parametrize("name", TWO_OBJECTS)
def test_instances_are_kept_apart(name):
    np.testing.assert_array_equal(sorted(objects(TWO_OBJECTS[name]), key=np.sum), [FIRST, SECOND])


@pytest.mark.parametrize("mode", ["RGB", "P"])
def test_soft_edged_colours_are_one_object_each(mode):
    soft = coloured([[0, 0, 0], [0, 0, 90], [250, 0, 0]]).filter(ImageFilter.GaussianBlur(0.8))
    found = sorted(objects(saved(soft.quantize(32) if mode == "P" else soft)), key=np.sum)
    assert np.shape(found) == (2, 90, 120)
    assert (found != np.array([FIRST, SECOND])).sum() < 0.1 * BOTH.sum()


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "RGBA"])
def test_a_black_mask_has_no_object(mode):
    assert objects(saved(Image.new(mode, (120, 90)))) == []


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (saved(WHITE.resize((60, 45))), "60×45 pixels, but the picture has 120×90"),
        (saved(WHITE.transpose(STORED_AS[6])), "EXIF"),
        (saved(WHITE)[:150], "damaged"),
        (saved(Image.fromarray(IDS), "JPEG"), "Save it as PNG"),
    ],
    ids=["size", "sideways", "cut", "ids in JPEG"],
)
def test_an_unusable_mask_gives_its_cause(file, cause):
    with pytest.raises(InvalidInput, match=cause):
        objects(file)


def test_real_masks_in_jpeg_or_with_soft_edges_are_one_object(data):
    paths = [path for folder in data.glob("images/*/train/masks") for path in sorted(folder.iterdir())[:16]]
    paths += [path for path in data.glob("samcl_release/data/*/test/masks/*") if path.suffix != ".json"]
    assert len(paths) > 100
    for path in paths:
        with Image.open(path) as image:
            wanted = np.asarray(image.convert("L")) >= 128
        [found] = [masks.from_rle(counts, wanted.shape) for counts in objects_in(path.read_bytes(), image.size)]
        assert (found ^ wanted).sum() <= 0.01 * wanted.sum(), path


@settings(derandomize=True, deadline=None, max_examples=100)
@given(arrays(np.uint8, array_shapes(min_dims=2, max_dims=2), elements=st.integers(0, 4)))
def test_ids_give_the_same_rle_as_each_mask_alone(ids):
    assert masks.ids_to_rle(ids) == [masks.to_rle(ids == value) for value in np.unique(ids) if value]
