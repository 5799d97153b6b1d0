"""DAVIS's semi-supervised task: each object is given where it first appears, and scored on the annotated frames."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from evermask.client import Client
from evermask.datasets.files import File, frames_in
from evermask.datasets.objects import Numbering, check_size
from evermask.errors import InvalidInput
from evermask.masks import Pixels
from evermask.scores import region_and_boundary
from evermask_service.exports import write_png
from evermask_service.first_masks import frame_indices, prompt, read, stem


@dataclass(frozen=True)
class Sequence:
    name: str
    frames: Path
    annotations: Path


@dataclass(frozen=True)
class Case:
    """One object's means, from 0 to 100."""

    video: str
    object: int
    j: float
    f: float


def find_sequences(root: Path) -> list[Sequence]:
    """Those with annotations. Of several resolutions, DAVIS's 480p is the one that is scored."""
    frames, annotations = (_below(root, name) for name in ("JPEGImages", "Annotations"))
    names = sorted(path.name for path in annotations.iterdir() if path.is_dir() and path.name[0] != ".")
    if not names:
        raise InvalidInput(f"{annotations} has no folders. Give each video's masks a folder of their own.")
    sequences = [Sequence(name, frames / name, annotations / name) for name in names]
    for sequence in sequences:
        if not sequence.frames.is_dir():
            raise InvalidInput(f"There is no folder {sequence.frames} for the masks in {sequence.annotations}.")
        known = frame_indices(sequence.frames)
        with frames_in(sequence.annotations) as files:
            if strays := [file.path for file in files if stem(file) not in known]:
                raise InvalidInput(f"The mask {sequence.annotations / strays[0]} is named after no frame.")
    return sequences


def track(client: Client, sequence: Sequence, out: Path, options: dict[str, Any]) -> None:
    indices = frame_indices(sequence.frames)
    prompts: dict[int, dict[str, Any]] = {}
    for file, objects in _annotations(sequence):
        last = indices[stem(file)]
        prompts |= {id: prompt(id, last, mask) for id, mask in objects.items() if id not in prompts}
    if not prompts:
        raise InvalidInput(f"The masks in {sequence.annotations} mark no object.")
    print(f"Tracking {sequence.name}: {last + 1} frames…", file=sys.stderr)
    (out / sequence.name).mkdir(parents=True, exist_ok=True)
    video = client.upload_video(sequence.frames)
    try:
        with client.track(video, prompts.values(), direction="forward", stop=last + 1, **options) as session:
            for frame in session:
                write_png(frame, out / sequence.name)
    finally:
        client.delete_video(video)


def score(sequence: Sequence, masks: Path) -> list[Case]:
    """As vos-benchmark does: the first and last annotations are left out, and an object counts once either has it."""
    scores: dict[int, list[tuple[float, float]]] = defaultdict(list)
    real: set[int] = set()
    numbering = Numbering()
    with frames_in(masks / sequence.name) as files, frames_in(sequence.annotations) as annotated:
        predictions, ends = {stem(file): file for file in files}, (annotated[0].path, annotated[-1].path)
        for file, truths in _annotations(sequence):
            if file.path in ends:
                continue
            if (own := predictions.get(stem(file))) is None and (truths or scores):
                raise InvalidInput(f"{masks / sequence.name} has no mask for {file.path}.")
            found = read(numbering, own.path, own.read()) if own else {}
            real |= truths.keys()
            for id in {*scores, *truths, *found}:
                scores[id].append(_both(found.get(id), truths.get(id)))
    return [Case(sequence.name, id, *(100 * np.mean(scores[id], 0)).tolist()) for id in sorted(real)]


def summary(cases: list[Case]) -> dict[str, float]:
    if not cases:
        raise InvalidInput("Nothing can be scored: no object is annotated between a video's first and last masks.")
    j, f = fmean(case.j for case in cases), fmean(case.f for case in cases)
    return {"J&F": (j + f) / 2, "J": j, "F": f}


def _both(found: Pixels | None, truth: Pixels | None) -> tuple[float, float]:
    if found is None or truth is None:
        return (1, 1) if found is truth else (0, 0)
    check_size(truth.shape[::-1], found.shape[::-1])
    return region_and_boundary(found, truth)


def _annotations(sequence: Sequence) -> Iterator[tuple[File, dict[int, Pixels]]]:
    numbering = Numbering()
    with frames_in(sequence.annotations) as files:
        for file in files:
            yield file, read(numbering, sequence.annotations / file.path, file.read())


def _below(root: Path, name: str) -> Path:
    folder = next((path for path in root.iterdir() if path.is_dir() and path.name.lower() == name.lower()), None)
    if folder is None:
        raise InvalidInput(f"{root} has no folder {name}. Give a set with JPEGImages/VIDEO and Annotations/VIDEO.")
    return folder / "480p" if (folder / "480p").is_dir() else folder
