"""Clips made from labelled stills: a camera that pans, rolls and zooms while the light changes."""

import io

import numpy as np
from PIL import Image, ImageEnhance

from bench.live import DATA
from bench.reels import Shot


def stills(domain, split):
    folder = DATA / "images" / domain / split
    for path in sorted((folder / "images").iterdir()):
        [mask] = (folder / "masks").glob(f"{path.stem}.*")
        yield Image.open(path).convert("RGB"), Image.open(mask).convert("L")


def clip(picture, mask, frames):
    shots, centre = [], np.array(picture.size) / 2
    for time in np.linspace(0, 1, frames):
        angle, zoom, shift = 0.7 * time, 1 + 0.4 * time, 0.15 * centre * np.sin(4 * time + np.array([0, np.pi]))
        turn = np.array([[np.cos(angle), np.sin(angle) + 0.2 * time], [-np.sin(angle), np.cos(angle)]]) / zoom
        matrix = np.c_[turn, centre + shift - turn @ centre].ravel()
        shown, truth = (
            image.transform(image.size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)
            for image in (picture, mask)
        )
        ImageEnhance.Brightness(shown).enhance(1 - 0.3 * time).save(file := io.BytesIO(), "JPEG", quality=90)
        shots.append(Shot(file.getvalue(), np.asarray(truth) > 127, time > 0))
    return shots
