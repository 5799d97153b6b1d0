"""One frame for all objects: find each, decide whether it is there, share out the pixels, and learn."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from evermask_worker.frames import GRID, LOGITS
from evermask_worker.scheduler import Steps
from evermask_worker.video.engine import MASK_LOGIT, THRESHOLD, View, enlarged
from evermask_worker.video.learner import Learner
from evermask_worker.video.memory import widen

REACH = 6
"""Cells that an object is expected to move, at most, from one frame to the next."""
FAR = 0.15
"""What a patch counts for beyond that."""
CUT = 0.08
"""A greater cosine distance between two frames' means is a cut. After one, the last place says nothing."""
STAYS, RETURNS = 0.5, 0.68
"""The likeness needed where the object just was, and anywhere else."""
TRUSTED = 0.6
"""And to be learned from."""
HOPELESS = 0.15
"""A patch that falls this far short is not worth the decoder's time."""
CANDIDATES = 4


@dataclass(frozen=True)
class Outcome:
    logits: NDArray[np.float32] | None
    """(LOGITS, LOGITS), or None if the object is absent."""
    confidence: float


@dataclass
class _Claim:
    scores: Tensor
    likeness: float = 0
    needed: float = RETURNS
    logits: Tensor | None = None


def advance(view: View, learners: list[Learner]) -> Steps[list[Outcome]]:
    claims = []
    for learner in learners:
        claims.append((yield from _claim(view, learner)))
    _share_out(claims)
    outcomes = []
    for learner, claim in zip(learners, claims, strict=True):
        cover = torch.zeros_like(claim.scores) if claim.logits is None else _cover(claim.logits)
        present = bool(cover.any())
        learner.observe(view, cover, claim.scores, trusted=present and claim.likeness >= TRUSTED)
        confidence = float(np.interp(claim.likeness, (0, claim.needed, 1), (0, 0.5, 1)))
        logits = claim.logits.cpu().numpy() if present and claim.logits is not None else None
        outcomes.append(Outcome(logits, confidence if present else min(confidence, 0.49)))
        yield
    return outcomes


def _claim(view: View, learner: Learner) -> Steps[_Claim]:
    claim = _Claim(learner.target(view.features))
    near = widen(learner.cells & (view.scene @ learner.scene > 1 - CUT), REACH)
    region = _region(view, learner, claim.scores, near)
    if region.any():
        claim.needed = STAYS if (region & near).any() else RETURNS
        claim.likeness = learner.likeness(view, region)
        if claim.likeness > claim.needed - HOPELESS:
            logits = yield from view.outline(
                torch.where(widen(region, 1), claim.scores, claim.scores.clamp(max=0)), region
            )
            cover = _cover(logits)
            claim.likeness = learner.likeness(view, cover > cover.max() / 2)
            claim.logits = logits if claim.likeness >= claim.needed else None
    return claim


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
    regions += [cells(np.flatnonzero(mass_near))]
    return max(regions, key=lambda region: learner.likeness(view, region))


def _share_out(claims: list[_Claim]) -> None:
    """A pixel that several objects claim goes to the one of which SAM and its target model are together surest."""
    rivals = [(claim, claim.logits) for claim in claims if claim.logits is not None]
    if len(rivals) > 1:
        bids = torch.stack(
            [(own + 2 * MASK_LOGIT * enlarged(c.scores)).masked_fill(own <= 0, -1e4) for c, own in rivals]
        )
        best = bids.topk(2, dim=0)
        for index, (claim, own) in enumerate(rivals):
            margin = bids[index] - torch.where(best.indices[0] == index, best.values[1], best.values[0])
            claim.logits = torch.where(own > 0, own.minimum(margin), own)


def _cover(logits: Tensor) -> Tensor:
    return F.avg_pool2d((logits > 0).float()[None], LOGITS // GRID).flatten()
