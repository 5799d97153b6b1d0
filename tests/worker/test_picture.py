import io
import struct
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from evermask.errors import InvalidInput, TooLarge
from evermask_worker.picture import decode
from tests.drawing import STORED_AS, discs, exif, saved

UPRIGHT = discs((96, 64))


def difference(first, second):
    a, b = decode(first), decode(second)
    assert a.size == b.size
    return np.abs(a.pixels.astype(int) - b.pixels).mean()


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("format", ["PNG", "TIFF", "WEBP", "JPEG", "AVIF"])
def test_every_format_is_turned_upright(format, orientation):
    options = {"quality": 100, "subsampling": "4:4:4"} if format in ("JPEG", "AVIF") else {"lossless": True}
    stored = saved(UPRIGHT.transpose(STORED_AS[orientation]), format, exif=exif(orientation), **options)
    assert difference(stored, saved(UPRIGHT)) < 1


def test_a_huge_sideways_jpeg_keeps_its_full_displayed_size():
    upright = discs((4200, 4300))
    stored = saved(upright.transpose(STORED_AS[6]), "JPEG", exif=exif(6), quality=95)
    assert decode(stored).size == (4200, 4300)
    assert difference(stored, saved(upright, "BMP")) < 1


def test_what_lies_under_transparent_pixels_does_not_count():
    clear, shown = UPRIGHT.copy(), Image.new("RGB", UPRIGHT.size, "white")
    clear.putalpha(0)
    assert difference(saved(clear), saved(shown)) == 0


@pytest.mark.parametrize("suffix", [".tiff", ".png"])
@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize(("low", "high"), [(0, 4095), (0, 65535), (29000, 31000)])
def test_sixteen_bit_pictures_equal_their_eight_bit_twins(suffix, channels, low, high):
    twin = np.array(ImageOps.autocontrast(UPRIGHT.convert("L" if channels == 1 else "RGB")))
    deep = np.round(low + twin / 255 * (high - low)).astype(np.uint16)
    if channels > 1:
        deep = cv2.cvtColor(deep, cv2.COLOR_RGB2BGR if channels == 3 else cv2.COLOR_RGB2BGRA)
    assert difference(cv2.imencode(suffix, deep)[1].tobytes(), saved(Image.fromarray(twin))) == 0


@pytest.mark.parametrize("missing", [np.nan, np.finfo(np.float32).min, -9999])
def test_missing_data_in_a_float_raster_does_not_blank_it(missing):
    twin = np.array(ImageOps.autocontrast(UPRIGHT.convert("L")))
    twin[0, 0] = 0
    heights = (twin / 100 - 1).astype(np.float32)
    heights[0, 0] = missing
    assert difference(saved(Image.fromarray(heights), "TIFF"), saved(Image.fromarray(twin))) == 0


@pytest.mark.parametrize("suffix", [".ppm", ".jp2"])
def test_twelve_bit_colour_is_not_black_in_rarer_formats(suffix):
    twin = np.array(ImageOps.autocontrast(UPRIGHT))
    deep = np.round(twin[..., ::-1] / 255 * 4095).astype(np.uint16)
    assert difference(cv2.imencode(suffix, deep)[1].tobytes(), saved(Image.fromarray(twin))) < 2


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_sixteen_bit_colour_tiff_is_turned_upright(orientation):
    twin, file = ImageOps.autocontrast(UPRIGHT), io.BytesIO()
    deep = np.array(twin.transpose(STORED_AS[orientation])).astype(np.uint16) * 16
    tifffile.imwrite(file, deep, photometric="rgb", extratags=[(274, "H", 1, orientation)])
    assert difference(file.getvalue(), saved(twin)) == 0


def test_a_tiff_with_its_bands_apart_is_read_or_refused_but_never_scrambled():
    shallow, deep, bands = io.BytesIO(), io.BytesIO(), np.array(UPRIGHT).transpose(2, 0, 1)
    for file, dtype in ((shallow, np.uint8), (deep, np.uint16)):
        tifffile.imwrite(file, bands.astype(dtype), photometric="rgb", planarconfig="separate")
    assert difference(shallow.getvalue(), saved(UPRIGHT)) == 0
    with pytest.raises(InvalidInput, match="interleaved"):
        decode(deep.getvalue())


def test_a_hot_pixel_does_not_darken_the_picture():
    twin = np.array(ImageOps.autocontrast(UPRIGHT.convert("L")))
    deep = twin.astype(np.uint16) * 16
    deep[5, 5], twin[5, 5] = 65535, 255
    assert difference(saved(Image.fromarray(deep), "TIFF"), saved(Image.fromarray(twin))) == 0


def test_real_files_in_uncommon_formats_all_open(data):
    files = [path for path in (data / "formats").glob("*/*") if not path.name.startswith("LICENSE")]
    assert len(files) > 30
    for path in files:
        assert decode(path.read_bytes()).pixels.shape == (1024, 1024, 3), path
    mixed = data / "formats" / "mixed"
    assert decode((mixed / "16bit.cropped.tif").read_bytes()).pixels.std() > 10
    assert difference((mixed / "hopper.bmp").read_bytes(), (mixed / "hopper.avif").read_bytes()) < 10


@pytest.mark.parametrize("size", [(20_000, 20_000), (12_000, 11_000), (1, 1_000_000)])
def test_a_small_file_that_would_decode_huge_is_refused(size):
    file = saved(UPRIGHT)
    header = b"IHDR" + struct.pack(">II", *size) + file[24:29]
    with pytest.raises(TooLarge, match="120 megapixels"):
        decode(file[:12] + header + struct.pack(">I", zlib.crc32(header)) + file[33:])


@pytest.mark.parametrize("format", ["JPEG", "PNG", "BMP", "WEBP"])
def test_half_a_file_is_refused_rather_than_filled_in(format):
    file = saved(UPRIGHT, format)
    with pytest.raises(InvalidInput, match="cut short"):
        decode(file[: len(file) * 3 // 4])


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::PIL.Image.DecompressionBombWarning")
@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.sampled_from(["JPEG", "PNG", "TIFF", "GIF", "WEBP"]), st.integers(0, 200), st.binary(min_size=1, max_size=4))
def test_a_damaged_file_gives_a_picture_or_a_clear_error(format, place, noise):
    file = saved(UPRIGHT, format)
    try:
        outcome = decode(file[:place] + noise + file[place + len(noise) :]).pixels.shape
    except (InvalidInput, TooLarge) as error:
        outcome = str(error)[:9]
    assert outcome in ((1024, 1024, 3), "The image")
