"""Draw a domain that plain SAM gets wrong, learn it, and write a before-and-after picture."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from evermask.clicks import scoring_prompt
from evermask.scores import Scores
from evermask_service.cli.connection import connect
from evermask_service.cli.training import follow
from evermask_service.evaluation import drawing
from evermask_service.settings import Settings

SIDE = 384


def vessels(seed):
    """Branching vessels in blotchy tissue, and their mask. A click on one should select them all."""
    random = np.random.default_rng(seed)
    mask = Image.new("L", (SIDE, SIDE))
    draw = ImageDraw.Draw(mask)
    tips = [(random.uniform(0.2, 0.8, 2) * SIDE, random.uniform(0, 2 * np.pi), 9.0) for _ in range(3)]
    while tips:
        start, heading, width = tips.pop()
        end = start + 14 * np.array([np.cos(heading), np.sin(heading)])
        draw.line([*start, *end], 255, round(width))
        draw.circle(tuple(end), width / 2 - 1, 255)
        turns = (-0.6, 0.6) if random.random() < 0.09 else (random.normal(0, 0.25),)
        tips += [(end, heading + turn, width * 0.965) for turn in turns if width > 5]
    blotches = Image.fromarray(random.normal((205, 140, 135), 14, (9, 9, 3)).clip(0, 255).astype(np.uint8))
    tissue = np.asarray(blotches.resize(mask.size, Image.Resampling.BICUBIC))
    shadow = np.asarray(mask.filter(ImageFilter.GaussianBlur(2)))[..., None] / 255 * (18, 26, 22)
    picture = tissue - shadow + random.normal(0, 6, tissue.shape)
    return Image.fromarray(picture.clip(0, 255).astype(np.uint8)), mask


def write_vessels(folder, seeds):
    for seed in seeds:
        for kind, image in zip(("images", "masks"), vessels(seed), strict=True):
            (folder / kind).mkdir(parents=True, exist_ok=True)
            image.save(folder / kind / f"{seed}.png")


def demo(client, out, pictures=20, epochs=3, shown=4):
    write_vessels(out / "vessels" / "train", range(pictures))
    write_vessels(out / "vessels" / "test", range(pictures, pictures + shown))
    follow(client, client.train("vessels", out / "vessels" / "train", epochs=epochs))
    rows, means = {}, []
    for title, module in (("Before: plain SAM", "none"), ("After: routed automatically", "auto")):
        tiles, ious = [], []
        for seed in range(pictures, pictures + shown):
            file = (out / "vessels" / "test" / "images" / f"{seed}.png").read_bytes()
            truth = np.asarray(vessels(seed)[1]) > 0
            prompts = [scoring_prompt("points", truth, np.random.default_rng(seed))]
            found = client.segment(file, objects=prompts, module=module).masks[0].to_numpy()
            ious.append(Scores.of(found, truth).iou)
            tiles.append(drawing.tile(file, truth, found, prompts, f"IoU {ious[-1]:.2f}"))
        print(f"{title}. mIoU {np.mean(ious):.3f} on {shown} new pictures, with three clicks.")
        rows[title] = tiles
        means.append(np.mean(ious))
    drawing.sheet(rows).save(out / "before-and-after.png")
    print(f"Wrote {out / 'before-and-after.png'}.")
    return means


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home, connect(None, None, Settings(Path(home))) as client:
        demo(client, Path(sys.argv[1]))
