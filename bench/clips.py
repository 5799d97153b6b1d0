"""Drawn videos, in which discs move over a patterned ground. Even a random SAM can follow them."""

from fractions import Fraction

import av
import numpy as np
from PIL import Image, ImageDraw

SIZE = 160, 120
COLOURS = {1: (220, 30, 30), 2: (20, 40, 220), 3: (240, 220, 20)}


def scene(index, shown=(1,)):
    """A frame, and each pixel's object."""
    squares = np.random.default_rng(0).integers(110, 150, (6, 8, 3), np.uint8)
    image, ids = Image.fromarray(squares).resize(SIZE, Image.Resampling.NEAREST), Image.new("L", SIZE)
    for id in shown:
        centre = 80 + 50 * np.sin(index / 8 + 2 * id), 38 * id - 16
        ImageDraw.Draw(image).circle(centre, 17, COLOURS[id])
        ImageDraw.Draw(ids).circle(centre, 17, id)
    return image, np.asarray(ids)


def write_video(path, images, *, codec="libx264", milliseconds=None, turn=None, muxing=None, **options):
    """`turn` is the display matrix's degrees counter-clockwise, and whether it mirrors."""
    with av.open(str(path), "w", options=muxing) as file:
        stream = None
        for index, image in enumerate(images):
            if stream is None:
                stream = file.add_stream(codec, 25, {"g": "10", **options})
                stream.cctx.width, stream.cctx.height = image.size
                if milliseconds:
                    stream.cctx.time_base = Fraction(1, 1000)
                if turn:
                    stream.set_display_rotation(*turn)
            frame = av.VideoFrame.from_image(image)
            frame.pts, frame.time_base = (
                (milliseconds[index], Fraction(1, 1000)) if milliseconds else (index, Fraction(1, 25))
            )
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path
