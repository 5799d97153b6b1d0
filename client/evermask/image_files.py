"""Opening a picture, a frame or a mask: the formats, the limits and the EXIF rotation that they share."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from evermask import limits
from evermask.errors import EvermaskError, InvalidInput, TooLarge

# Listed, because Pillow would otherwise hand some files to Ghostscript.
FORMATS = ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF", "BMP", "GIF", "JPEG2000", "PPM"]
TURNS: dict[object, Image.Transpose] = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@contextmanager
def opened_image(file: bytes, noun: str, most_pixels: int, formats: list[str]) -> Iterator[ImageFile.ImageFile]:
    """Only its header has been read. Whatever fails while it is open is put down to the file."""
    if len(file) > limits.PICTURE_BYTES:
        raise TooLarge(f"The {noun} file is over {limits.PICTURE_BYTES // limits.MIB} MiB. Compress or shrink it.")
    advice = (
        f"The limit is {most_pixels // 10**6} megapixels, and {limits.PICTURE_SIDE} pixels a side. "
        "Shrink it, or cut it into tiles."
    )
    try:
        with Image.open(io.BytesIO(file), formats=formats) as image:
            if image.width * image.height > most_pixels or max(image.size) > limits.PICTURE_SIDE:
                raise TooLarge(f"The {noun} is {image.width}×{image.height}. {advice}")
            yield image
    except EvermaskError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise TooLarge(f"The {noun} has too many pixels. {advice}") from error
    except UnidentifiedImageError as error:
        raise InvalidInput(
            f"The {noun} is not a grey or colour picture in a supported format. Send one of {', '.join(formats)}."
        ) from error
    except Exception as error:  # each of Pillow's decoders has its own ways to fail on a broken file
        raise InvalidInput(f"The {noun} is damaged or cut short ({error}). Save it again.") from error


def upright(image: Image.Image) -> Image.Image:
    """As it is displayed. `ImageOps.exif_transpose` also rewrites the other tags, and fails if one is malformed."""
    image.load()  # this turns a TIFF upright, and clears its tag
    return turned(image, orientation(image))


def orientation(image: Image.Image) -> object:
    return image.getexif().get(ExifTags.Base.Orientation)


def turned(image: Image.Image, orientation: object) -> Image.Image:
    return image.transpose(TURNS[orientation]) if orientation in TURNS else image
