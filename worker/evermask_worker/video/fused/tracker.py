"""One frame for all objects: find each, share out the pixels, and remember the masks that can be trusted."""

from dataclasses import replace
from operator import attrgetter

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from evermask import masks
from evermask_worker import resizing
from evermask_worker.scheduler import Steps
from evermask_worker.video.engine import Box, Outcome, confidence
from evermask_worker.video.fused import claims, finding, windows
from evermask_worker.video.fused.claims import Claim
from evermask_worker.video.fused.dino import Patches
from evermask_worker.video.fused.models import Models
from evermask_worker.video.fused.trail import PATIENCE, Trail
from evermask_worker.video.fused.view import View
from evermask_worker.video.learner import BACKGROUND, first_sample, labels
from evermask_worker.video.memory import widen
from evermask_worker.video.stored import Tensors

CUT = 0.93
"""Frames whose colours are less alike may have a cut between them."""
TRUSTED = 0.5
"""The predicted IoU from which a mask is remembered."""
FAMILIAR = 0.55
"""A mask of a lower identity may be shown, but the target model does not learn it."""
UNCONTESTED = 0.7
"""A mask that other objects leave less of is not learned from."""
SURVEY_EVERY = 16
"""Of so many updates, one also learns the rest of the frame, where look-alikes may be."""


class FusedEngine:
    begin, save, restore = staticmethod(Trail.begin), staticmethod(Trail.save), staticmethod(Trail.restore)

    def __init__(self, models: Models) -> None:
        self.models = models
        self.id: str | None = models.id

    def look(self, image: Image.Image, size: tuple[int, int], sam: object = None) -> View:
        return View(self.models, image, size)

    def pin(self, view: View, mask: masks.Pixels) -> Steps[Tensors]:
        sam2, whole = view.models.sam2, (0, 0, *view.size)
        box = windows.bounds(mask, whole) if mask.any() else whole
        left, top, right, bottom = window = windows.around(box, view.size)
        shares = torch.from_numpy(resizing.cover(mask[top:bottom, left:right], (sam2.side, sam2.side))).to(view.place)
        encoding, shown = (yield from view.encoding(window)), (labels(shares) >= 0.5).view_as(shares).float()
        memory, pointer = sam2.memorise(encoding, shown), sam2.decode(encoding, mask=shares).pointer
        seen = yield from _with_survey(view, window, (yield from view.close_up(window)), shown, box)
        own = {"memories": memory[None], "pointers": pointer[None], "colours": view.colours, "box": torch.tensor(box)}
        return own | (yield from first_sample(*seen))

    def advance(self, view: View, trails: list[Trail]) -> Steps[list[Outcome]]:
        """Objects that stayed come first, so that a lost one is not found in their place."""
        found: list[Claim | None] = [None] * len(trails)
        for index, trail in enumerate(trails):
            trail.learner.unlearned += 1
            if trail.lost < PATIENCE:
                is_cut = view.colours @ trail.colours < CUT
                found[index] = yield from (finding.after_cut if is_cut else finding.follow)(view, trail)
        _drop_duplicates(found)
        wanted = [index for index, claim in enumerate(found) if not _holds([claim], claims.RETURNS.identity)]
        for _ in range(2):  # where two find the same thing, the loser looks once more
            others = _holds(found, claims.RETURNS.identity)
            for index in wanted:
                before, claim = found[index], (yield from finding.search(view, trails[index], others))
                found[index] = max(_holds([before, claim]), key=attrgetter("identity"), default=claim or before)
            wanted = _drop_duplicates(found)
        outcomes = []
        for trail, claim in zip(trails, found, strict=True):
            outcomes.append((yield from _conclude(view, trail, claim, _holds(found))))
        return outcomes


def _holds(found: list[Claim | None], identity: float = 0) -> list[Claim]:
    return [claim for claim in found if claim and claim.evidence >= 1 and claim.identity >= identity]


def _drop_duplicates(found: list[Claim | None]) -> list[int]:
    """Of objects that have settled on one thing, the likest keeps it. Gives the indices of the others."""
    kept, dropped = list[Claim](), []
    standing = [(index, claim) for index, own in enumerate(found) for claim in _holds([own])]
    for index, claim in sorted(standing, key=lambda pair: -pair[1].identity):
        if any(windows.overlap(claim.box, other.box) and claim.duplicates(other) for other in kept):
            found[index] = None
            dropped.append(index)
        else:
            kept.append(claim)
    return dropped


def _conclude(view: View, trail: Trail, claim: Claim | None, standing: list[Claim]) -> Steps[Outcome]:
    if claim is None or claim.evidence < 1 or (logits := _share(claim, standing)).max() <= 0:
        trail.lost += 1
        return Outcome(None, confidence(claim.evidence if claim else 0, present=False))
    trail.box = claim.box if trail.lost else windows.eased(claim.box, trail.box, view.size)
    trail.lost, trail.colours = 0, view.colours
    if claim.iou >= TRUSTED and (logits > 0).sum() >= UNCONTESTED * (claim.logits > 0).sum():
        yield from _learn(view, trail, replace(claim, logits=logits))
    return Outcome(logits.cpu().numpy(), confidence(claim.evidence, present=True), claim.window)


def _share(claim: Claim, standing: list[Claim]) -> Tensor:
    """A pixel that several objects claim goes to the one with the highest logit."""
    logits, side = claim.logits, len(claim.logits)
    for other in standing:
        if other is not claim and windows.overlap(claim.box, other.box):
            rival = windows.moved(other.logits, other.window, claim.window, (side, side))
            logits = logits.minimum(claim.logits - rival.clamp(min=0))
    return logits


def _learn(view: View, trail: Trail, claim: Claim) -> Steps[None]:
    sam2, learner = view.models.sam2, trail.learner
    mask = F.interpolate(claim.logits[None, None], sam2.side, mode="bilinear")[0, 0].sigmoid()
    trail.remember(sam2.memorise(claim.encoding, mask), claim.pointer)
    yield
    if claim.patches and learner.is_due and claim.identity >= FAMILIAR:
        patches, cover = claim.patches, _fringed(claims.cover(claim.logits))
        if (learner.memory.added + 1) % SURVEY_EVERY == 0:
            patches, cover = yield from _with_survey(view, claim.window, patches, (claim.logits > 0).float(), claim.box)
        learner.learn(patches, cover, learner.target(patches.features))


def _with_survey(view: View, window: Box, close: Patches, mask: Tensor, box: Box) -> Steps[tuple[Patches, Tensor]]:
    """The cells of a window and of the frame around it, and how far the window's mask covers each."""
    tile = windows.survey(box, view.size)
    survey = yield from view.survey(tile)
    rows, columns = survey.shapes[0]
    far = F.avg_pool2d(windows.moved(mask, window, tile, (8 * rows, 8 * columns))[None], 8)
    return close + survey, torch.cat([_fringed(claims.cover(mask)), _fringed(far[0])])


def _fringed(cover: Tensor) -> Tensor:
    """DINOv2's cells beside an object show it too, so they must not be remembered as background."""
    return labels(cover).maximum(BACKGROUND * widen(cover > 0, 1, (len(cover), cover.shape[1])))
