"""Pictures made for tests."""

import io
import zipfile

import numpy as np
from PIL import ExifTags, Image, ImageDraw

# How a camera stores an upright scene under each EXIF orientation.
STORED_AS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def discs(size):
    """A red disc at (1/2, 1/4) and a blue one at (1/3, 3/4) of the size, with no symmetry between them."""
    image = Image.new("RGB", size, (200, 205, 190))
    draw = ImageDraw.Draw(image)
    draw.circle((size[0] / 2, size[1] / 4), min(size) / 5, (210, 30, 30))
    draw.circle((size[0] / 3, size[1] * 3 / 4), min(size) / 5, (20, 40, 200))
    return image


def tinted(colour, seed):
    """A picture of the domain `colour`, as a file. Even a random SAM tells colours apart."""
    base = np.array(Image.new("RGB", (8, 6), colour), int)
    squares = (base + np.random.default_rng(seed).integers(-25, 25, base.shape)).clip(0, 255).astype(np.uint8)
    return saved(Image.fromarray(squares).resize((160, 120), Image.Resampling.NEAREST))


def saved(image, format="PNG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def exif(orientation):
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = orientation
    return tags


def spotted(colour, seed):
    """A picture of the domain `colour` with a pale patch, as a file, and the patch's mask."""
    random = np.random.default_rng(seed)
    top, left = random.integers(5, 55), random.integers(5, 85)
    mask = np.zeros((120, 160), bool)
    mask[top : top + 60, left : left + 70] = True
    pixels = np.array(Image.open(io.BytesIO(tinted(colour, seed))))
    pixels[mask] = pixels[mask] // 3 + 160
    return saved(Image.fromarray(pixels)), mask


def labelled(colour, seeds, folder=""):
    """A dataset's files, by path."""
    files = {}
    for seed in seeds:
        picture, mask = spotted(colour, seed)
        files |= {f"{folder}images/{seed}.png": picture, f"{folder}masks/{seed}.png": saved(Image.fromarray(mask))}
    return files


def zip_of(files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return file.getvalue()


def write_all(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder
