"""The drift benchmark: seeded reels spliced from ten DAVIS sequences, with cuts, absences and changed returns."""

import io
import zlib
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from bench.live import DATA

DAVIS = DATA / "video" / "davis16"
LOOK_ALIKES = {
    "blackswan": "kite-surf",
    "bmx-trees": "motocross-jump",
    "breakdance": "kite-surf",
    "car-shadow": "drift-straight",
    "dog": "horsejump-high",
    "drift-straight": "car-shadow",
    "horsejump-high": "dog",
    "kite-surf": "breakdance",
    "motocross-jump": "scooter-black",
    "scooter-black": "bmx-trees",
}
NAMES = list(LOOK_ALIKES)
TUNING, UNSEEN = NAMES[:5], NAMES[5:]
GROUPS = {"Tuning five": TUNING, "Other five": UNSEEN, "All ten": NAMES}
OPENING = 16
"""A reel begins with this many frames of its sequence."""


@dataclass(frozen=True)
class Shot:
    """One frame."""

    file: bytes
    truth: np.ndarray | None
    """None where the object is away."""
    scored: bool = False


def sequence(name):
    """Every frame. As in DAVIS, all but the first and the last are scored."""
    paths = sorted((DAVIS / "JPEGImages" / name).iterdir())
    truths = (np.asarray(Image.open(DAVIS / "Annotations" / name / f"{path.stem}.png").convert("L")) for path in paths)
    return [
        Shot(path.read_bytes(), truth > 127, 0 < index < len(paths) - 1)
        for index, (path, truth) in enumerate(zip(paths, truths, strict=True))
    ]


def reel(name):
    """98 frames. The first and middle frame of each chunk with the object are scored, but for the given one."""
    random, own = np.random.default_rng(zlib.crc32(name.encode())), sequence(name)
    alike = LOOK_ALIKES[name]
    others = random.permutation([other for other in NAMES if other not in (name, alike)])

    def away(other, count):
        paths = sorted((DAVIS / "JPEGImages" / other).iterdir())
        return [Shot(path.read_bytes(), None) for path in paths[random.integers(len(paths) - count) :][:count]]

    def back(change, count=6):
        shots = own[random.integers(OPENING, len(own) - count) :][:count]
        return _scored(change(shots, random), 0, count // 2)

    changes = random.permutation([_flipped, _rescaled, _recoloured])
    return [
        *_scored(own[:OPENING], 8),
        *away(others[0], 12),
        *away(alike, 12),
        *away(others[1], 12),
        *back(changes[0]),
        *away(alike, 6),
        *back(changes[1]),
        *back(changes[2]),
        *away(others[2], 10),
        *_scored(own[-12:], 0, 6),
    ]


def short_reel(name):
    """30 frames of a reel: all that are scored, a third of those without the object, and a quarter of the opening."""
    return [
        shot
        for index, shot in enumerate(reel(name))
        if shot.scored or (index % 4 == 0 if index < OPENING else shot.truth is None and index % 3 == 1)
    ]


PARTS = {"davis": sequence, "drift": reel}


def _scored(shots, *indices):
    return [Shot(shot.file, shot.truth, index in indices) for index, shot in enumerate(shots)]


def _flipped(shots, _):
    return [_changed(shot, ImageOps.mirror, ImageOps.mirror) for shot in shots]


def _rescaled(shots, random):
    """About the object's centre. What a smaller picture leaves bare is black."""
    scale, centre = random.choice([0.65, 1.4]), np.argwhere(shots[len(shots) // 2].truth).mean(0)[::-1]
    x, y = centre * (1 - 1 / scale)

    def move(image):
        matrix = 1 / scale, 0, x, 0, 1 / scale, y
        return image.transform(image.size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)

    return [_changed(shot, move, move) for shot in shots]


def _recoloured(shots, random):
    """Another camera's white balance, saturation and exposure."""
    gains, saturation, gamma = random.uniform(0.75, 1.25, 3), random.choice([0.5, 1.5]), random.choice([0.7, 1.4])
    table = (255 * gains[:, None] * np.linspace(0, 1, 256) ** gamma).clip(0, 255).astype(int).ravel().tolist()
    return [_changed(shot, lambda image: ImageEnhance.Color(image).enhance(saturation).point(table)) for shot in shots]


def _changed(shot, change, move=lambda mask: mask):
    file = io.BytesIO()
    change(Image.open(io.BytesIO(shot.file))).save(file, "JPEG", quality=95)
    return Shot(file.getvalue(), np.asarray(move(Image.fromarray(shot.truth).convert("L"))) > 127)
