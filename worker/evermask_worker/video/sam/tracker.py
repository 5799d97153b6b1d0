"""One frame for all objects: find each, decide whether it is there, share out the pixels, and learn."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from evermask import masks
from evermask.tracking import Learning
from evermask_worker import resizing
from evermask_worker.frames import GRID, LOGITS
from evermask_worker.prompts import MASK_LOGIT
from evermask_worker.scheduler import Steps
from evermask_worker.video.engine import Outcome, confidence
from evermask_worker.video.learner import Learner, first_sample, labels
from evermask_worker.video.memory import widen
from evermask_worker.video.sam.view import THRESHOLD, View, enlarged
from evermask_worker.video.stored import Tensors

REACH = 6
"""Cells that an object is expected to move, at most, from one frame to the next."""
FAR = 0.15
"""What a patch counts for beyond that."""
CUT = 0.65
"""Two frames that are less alike may have a cut between them, and then the last place says nothing."""
STAYS, RETURNS = 0.65, 0.62
"""The likeness needed where the object just was, and anywhere else."""
MATCH = 0.51
"""What a return also needs of its cells' match, plus a fifth of its likeness. That tells one car from another."""
DISTINCT = 3
"""A return must also match the object better than the remembered background. This scales that margin."""
SURE = 1.06
"""Evidence is 1 where it just suffices. With this much a mask is learned from, and a return is followed."""
HOPELESS = 0.75
"""With less, the decoder is not asked."""
UNCONTESTED = 0.7
"""A mask that other objects leave less of is not learned from."""
CANDIDATES = 4


@dataclass
class Trail:
    learner: Learner
    cells: Tensor
    """Those of the object in the last frame."""
    scene: Tensor

    def observe(self, view: View, cover: Tensor | None) -> None:
        """Note where the object is, if that is known."""
        self.cells = torch.zeros_like(self.cells) if cover is None else labels(cover) >= 0.5
        self.scene = view.scene
        self.learner.unlearned += 1


@dataclass(frozen=True)
class _Claim:
    scores: Tensor
    evidence: float = 0
    stays: bool = False
    """Whether it is where the object just was."""
    logits: Tensor | None = None


class SamEngine:
    id: str | None = None

    def look(self, image: Image.Image, size: tuple[int, int], sam: View | None) -> View:
        assert sam
        return sam

    def pin(self, view: View, mask: masks.Pixels) -> Steps[Tensors]:
        cover = labels(torch.from_numpy(resizing.cover(mask, (GRID, GRID))).to(view.place))
        return {"cells": cover >= 0.5, "scene": view.scene} | (yield from first_sample(view, cover))

    def begin(self, pins: list[Tensors], settings: Learning) -> Trail:
        return Trail(Learner.begin(pins, settings), pins[0]["cells"], pins[0]["scene"])

    def advance(self, view: View, trails: list[Trail]) -> Steps[list[Outcome]]:
        claims, outcomes = [], []
        for trail in trails:
            claims.append((yield from _claim(view, trail)))
        for trail, claim, logits in zip(trails, claims, _share_out(claims), strict=True):
            if logits is None or claim.logits is None or logits.max() <= 0:
                trail.observe(view, None)
                outcomes.append(Outcome(None, confidence(claim.evidence, present=False)))
                continue
            cover, sure = _cover(logits), claim.evidence >= SURE
            trail.observe(view, cover if sure or claim.stays else None)
            if sure and cover.sum() >= UNCONTESTED * _cover(claim.logits).sum():
                trail.learner.learn(view, cover, claim.scores)
            outcomes.append(Outcome(logits.cpu().numpy(), confidence(claim.evidence, present=True)))
            yield
        return outcomes

    def save(self, trail: Trail) -> Tensors:
        return trail.learner.save() | {"cells": trail.cells, "scene": trail.scene}

    def restore(self, saved: Tensors, settings: Learning) -> Trail:
        return Trail(Learner.restore(saved, settings), saved["cells"], saved["scene"])


def _claim(view: View, trail: Trail) -> Steps[_Claim]:
    """Look where the object just was, and if it is not there, everywhere."""
    learner = trail.learner
    scores = learner.target(view.features)
    near = widen(trail.cells & (view.likeness(trail.scene) > CUT), REACH)
    claim = yield from _try(view, learner, scores, near)
    if claim.logits is None and claim.stays:
        claim = yield from _try(view, learner, scores, torch.zeros_like(near))
    return claim


def _try(view: View, learner: Learner, scores: Tensor, near: Tensor) -> Steps[_Claim]:
    region = _region(view, learner, scores, near)
    if not region.any():
        return _Claim(scores)
    stays = bool((region & near).any())
    evidence = learner.likeness(view, region) / STAYS if stays else _evidence_of_return(view, learner, region)
    if evidence < (HOPELESS if stays else 1):
        return _Claim(scores, evidence, stays)
    logits = yield from view.outline(torch.where(widen(region, 1), scores, scores.clamp(max=0)), region)
    if stays:
        cover = _cover(logits)
        evidence = max(evidence, learner.likeness(view, cover > cover.max() / 2) / STAYS)
    return _Claim(scores, evidence, stays, logits if evidence >= 1 else None)


def _evidence_of_return(view: View, learner: Learner, region: Tensor) -> float:
    likeness, (match, rival) = learner.likeness(view, region), learner.match(view, region)
    return min(likeness / RETURNS, (match + likeness / 5) / MATCH, 1 + DISTINCT * (match / max(rival, 1e-3) - 1))


def _region(view: View, learner: Learner, scores: Tensor, near: Tensor) -> Tensor:
    """The patches of high scores where the object was, or failing those, the likest one in the frame."""
    high = (scores > THRESHOLD).view(GRID, GRID).cpu().numpy().astype(np.uint8)
    count, numbers = cv2.connectedComponents(cv2.dilate(high, np.ones((3, 3), np.uint8)))
    patches, excess = (numbers * high).ravel(), (scores - THRESHOLD).clamp(min=0).cpu().numpy()
    mass, mass_near = np.bincount(patches, excess, count), np.bincount(patches, excess * near.cpu().numpy(), count)
    merit = mass_near + FAR * mass

    def cells(chosen: NDArray[np.intp]) -> Tensor:
        return torch.from_numpy(np.isin(patches, chosen) & (patches > 0)).to(view.place)

    if mass_near[merit.argmax()]:
        return cells(np.flatnonzero(mass_near > 0.1 * mass_near.max()))
    regions = [cells(np.array([patch])) for patch in np.argsort(-merit)[:CANDIDATES]]
    regions.append(cells(np.flatnonzero(mass_near)))
    return max(regions, key=lambda region: learner.likeness(view, region))


def _share_out(claims: list[_Claim]) -> list[Tensor | None]:
    """A pixel that several objects claim goes to the one of which SAM and its target model are together surest."""
    shares = [claim.logits for claim in claims]
    rivals = {index: logits for index, logits in enumerate(shares) if logits is not None}
    if len(rivals) > 1:
        bids = [
            own + 2 * MASK_LOGIT * enlarged(claims[index].scores) - 1e4 * (own <= 0) for index, own in rivals.items()
        ]
        best = torch.stack(bids).topk(2, dim=0)
        for rank, (index, own) in enumerate(rivals.items()):
            margin = bids[rank] - torch.where(best.indices[0] == rank, best.values[1] - 1e-3, best.values[0])
            shares[index] = torch.where(own > 0, own.minimum(margin), own)
    return shares


def _cover(logits: Tensor) -> Tensor:
    return F.avg_pool2d((logits > 0).float()[None], LOGITS // GRID).flatten()
