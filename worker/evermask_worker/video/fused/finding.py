"""Where to look for one object: where it was, or wherever the target model sees it."""

from dataclasses import dataclass, replace
from operator import attrgetter

import cv2
import numpy as np
import torch
from torch import Tensor

from evermask_worker.scheduler import Steps
from evermask_worker.video.engine import Box
from evermask_worker.video.fused import windows
from evermask_worker.video.fused.claims import NEARBY, RETURNS, STAYS, Claim, check, identify, propose, returned
from evermask_worker.video.fused.trail import Trail
from evermask_worker.video.fused.view import CLOSE, View

PROMISING, HOPELESS = 0.85, 0.68
"""With less evidence, SAM 2.1 is not asked about a sighting, and it gets no closer look."""
SURE = 0.8
"""A mask whose predicted IoU is lower is checked, whatever the interval."""
WIDE = 2
"""The margin of a second look, when the object has left its window."""
FAINT, CLEAR = 0.1, 0.25
"""The scores from which a survey's best patch gets a close look, and from which its next best do too."""
CANDIDATES = 3


@dataclass(frozen=True)
class Sighting:
    """What the target model alone takes for the object."""

    window: Box
    cells: Tensor
    evidence: float


def follow(view: View, trail: Trail) -> Steps[Claim | None]:
    """Look where the object just was."""
    tries = [] if trail.lost else (yield from propose(view, trail, windows.around(trail.box, view.size)))
    tries = tries or (yield from propose(view, trail, windows.around(trail.box, view.size, WIDE), shrink=True))
    if not tries:
        return None
    claim = tries[-1]
    stays = not trail.lost and windows.overlap(claim.box, trail.box)
    if stays and claim.iou >= SURE and not trail.learner.is_due:
        return replace(claim, evidence=1 + claim.iou / 2)
    return (yield from check(view, trail, claim, STAYS if stays else NEARBY))


def after_cut(view: View, trail: Trail) -> Steps[Claim | None]:
    """Only the light may have changed. So the last place comes first, but what is there counts as a return."""
    return (yield from _verified(view, trail, (yield from _close_in(view, trail, trail.box))))


def search(view: View, trail: Trail, others: list[Claim]) -> Steps[Claim | None]:
    """Look for it wherever the others are not."""
    tile = windows.survey(trail.box, view.size, trail.lost)
    survey = yield from view.survey(tile)
    scores = trail.learner.target(survey.features).view(survey.shapes[0])
    for other in others:
        scores = scores * (windows.moved(other.logits, other.window, tile, survey.shapes[0]) <= 0)
    sightings = []
    for cells in _patches(scores)[: CANDIDATES if scores.max() > CLEAR else 1]:
        sightings += yield from _close_in(view, trail, windows.bounds(cells.cpu().numpy(), tile))
    return (yield from _verified(view, trail, sightings))


def _close_in(view: View, trail: Trail, box: Box) -> Steps[list[Sighting]]:
    """Look at a box closely, and once more if the object turns out to be badly framed."""
    sightings, window = [], windows.around(box, view.size)
    for _ in range(2):
        patches = yield from view.close_up(window)
        scores = trail.learner.target(patches.features).view(CLOSE, CLOSE)
        if not (found := _patches(scores)):
            break
        cells = found[0] & (scores > scores[found[0]].max() / 2)
        sightings.append(Sighting(window, cells, RETURNS.evidence(*identify(trail, patches, cells.flatten()))))
        better = windows.reframed(window, windows.bounds(cells.cpu().numpy(), window), view.size, shrink=True)
        if better is None or sightings[-1].evidence < HOPELESS:
            break
        window = better
    return sightings


def _verified(view: View, trail: Trail, sightings: list[Sighting]) -> Steps[Claim | None]:
    """The best sighting's mask, checked as a return."""
    best = max(sightings, key=attrgetter("evidence"), default=None)
    if best is None or best.evidence < PROMISING:
        return None
    tries = yield from propose(view, trail, best.window, best.cells, shrink=True)
    return (yield from returned(view, trail, tries))


def _patches(scores: Tensor) -> list[Tensor]:
    """The connected cells of high scores, the strongest first."""
    excess = (scores - max(FAINT, 0.4 * float(scores.max()))).cpu().numpy()
    count, numbers = cv2.connectedComponents((excess > 0).astype(np.uint8))
    order = np.argsort(-np.bincount(numbers.ravel(), excess.ravel(), count)[1:], kind="stable")[:CANDIDATES] + 1
    return [torch.from_numpy(numbers == number).to(scores.device) for number in order]
