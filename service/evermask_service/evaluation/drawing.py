"""Contact sheets, and the plot of an accuracy matrix."""

import io
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from evermask.masks import Pixels
from evermask.schemas import Prompt

TILE, CAPTION, GAP = 256, 36, 8
# From Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
MISSED, WRONG, RIGHT = COLOURS[:3]


def tile(file: bytes, truth: Pixels, found: Pixels, prompts: Sequence[Prompt], caption: str) -> Image.Image:
    """The picture, tinted where the mask is right, wrong or missing, with its prompts. It is upright RGB already."""
    height, width = truth.shape
    scale = TILE / max(width, height)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    image = Image.new("RGB", (TILE, TILE + CAPTION), "white")
    image.paste(Image.open(io.BytesIO(file)).resize(size, reducing_gap=2))
    for colour, pixels in ((RIGHT, truth & found), (WRONG, found & ~truth), (MISSED, truth & ~found)):
        cover = Image.fromarray(pixels).convert("L").resize(size, Image.Resampling.BOX)
        image.paste(ImageColor.getrgb(colour), (0, 0, *size), cover.point(lambda value: value * 0.6))
    draw = ImageDraw.Draw(image)
    for prompt in prompts:
        for index, (x, y) in enumerate(prompt.points or []):
            on = prompt.labels is None or prompt.labels[index]
            draw.circle((x * scale, y * scale), 3, "white" if on else "black", "black" if on else "white")
        if prompt.box:
            draw.rectangle([side * scale for side in prompt.box], outline="white")
    draw.text((0, TILE + 2), caption, "black", _font(12))
    return image


def sheet(rows: Mapping[str, Sequence[Image.Image]]) -> Image.Image:
    rows = {title: tiles for title, tiles in rows.items() if tiles}
    across, down = TILE + GAP, TILE + CAPTION + 30
    image = Image.new("RGB", (GAP + across * max(map(len, rows.values())), down * len(rows) + 26), "white")
    draw = ImageDraw.Draw(image)
    for row, (title, tiles) in enumerate(rows.items()):
        draw.text((GAP, row * down + 6), title, "black", _font(16))
        for column, picture in enumerate(tiles):
            image.paste(picture, (GAP + column * across, row * down + 30))
    for index, (colour, meaning) in enumerate(((RIGHT, "right"), (WRONG, "wrong"), (MISSED, "missed"))):
        draw.text((GAP + 60 * index, image.height - 22), meaning, colour, _font(14))
    return image


def plot(stages: Sequence[str], domains: Sequence[str], matrix: Sequence[Sequence[float]]) -> Image.Image:
    """Each domain's mIoU after each stage. It is drawn at twice its size, because Pillow's lines are jagged."""
    xs, top, bottom = range(200, 200 + 260 * len(stages), 260), 100, 900
    image = Image.new("RGB", (xs[-1] + 420, max(1000, top + 44 * len(domains))), "white")
    draw, font = ImageDraw.Draw(image), _font(28)
    draw.text((xs[0], 30), "mIoU on each domain, as they are learned in turn", "black", font)
    for level in np.linspace(0, 1, 6):
        y = bottom + level * (top - bottom)
        draw.line((xs[0], y, xs[-1], y), "#dddddd", 2)
        draw.text((xs[0] - 30, y), f"{level:.1f}", "black", font, "rm")
    for x, stage in zip(xs, stages, strict=True):
        draw.text((x, bottom + 30), stage[:17], "black", font, "mt")
    for index, name in enumerate(domains):
        colour = COLOURS[index % len(COLOURS)]
        points = [(x, bottom + row[index] * (top - bottom)) for x, row in zip(xs, matrix, strict=True)]
        draw.line(points, colour, 5)
        for point in points:
            draw.circle(point, 9, colour)
        draw.text((xs[-1] + 50, top + 44 * index), f"{matrix[-1][index]:.3f}  {name[:17]}", colour, font, "lm")
    return image.reduce(2)


def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
