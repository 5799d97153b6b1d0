"""A mask that SAM 2.1 proposes for an object, and the target model's verdict on it."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch.nn.functional as F
from torch import Tensor

from evermask_worker.scheduler import Steps
from evermask_worker.video.engine import Box
from evermask_worker.video.fused import windows
from evermask_worker.video.fused.dino import COLOUR, Patches
from evermask_worker.video.fused.sam2 import Encoding
from evermask_worker.video.fused.trail import Trail
from evermask_worker.video.fused.view import CLOSE, View
from evermask_worker.video.learner import labels


class Bar(NamedTuple):
    """What a mask must pass to be taken for the object."""

    identity: float
    distance: float
    """From the object, as a share of that from the remembered background. It tells where all looks alike."""

    def evidence(self, identity: float, distance: float) -> float:
        """1 where it just suffices."""
        return min(identity / self.identity, self.distance / distance)


STAYS, NEARBY, RETURNS = Bar(0.4, 1.5), Bar(0.45, 0.9), Bar(0.6, 0.7)
"""Where the object just was, close to there, and anywhere else or after a cut."""
AGREES = 0.5
"""The IoU from which two masks are of one thing."""


@dataclass(frozen=True)
class Claim:
    window: Box
    encoding: Encoding
    logits: Tensor
    pointer: Tensor
    iou: float
    """As SAM 2.1 predicts it."""
    box: Box
    patches: Patches | None = None
    """Of the window, if the mask was checked."""
    identity: float = 1
    evidence: float = 0

    def duplicates(self, other: Self) -> bool:
        """Whether both are masks of the same thing."""
        theirs = windows.moved(other.logits, other.window, self.window, (len(self.logits),) * 2) > 0
        own, whole = (float((one.logits > 0).sum()) * windows.area(one.window) for one in (self, other))
        shared = float((theirs & (self.logits > 0)).sum()) * windows.area(self.window)
        return shared > AGREES * (own + whole - shared)


def propose(
    view: View, trail: Trail, window: Box | None, cells: Tensor | None = None, *, shrink: bool = False
) -> Steps[list[Claim]]:
    """SAM 2.1's mask in a window, and then in better ones for as long as they frame it badly.

    `cells` are the target model's. If SAM 2.1 sees something else or nothing, it is prompted with their box.
    """
    tries: list[Claim] = []
    while window and len(tries) < 3 and (claim := (yield from _ask(view, trail, window, None if tries else cells))):
        tries.append(claim)
        window = windows.reframed(window, claim.box, view.size, shrink=shrink)
    return tries


def returned(view: View, trail: Trail, tries: list[Claim]) -> Steps[Claim | None]:
    """The last that passes as a return."""
    claim = None
    while tries and not (claim and claim.evidence >= 1):
        claim = yield from check(view, trail, tries.pop(), RETURNS)
    return claim


def check(view: View, trail: Trail, claim: Claim, bar: Bar) -> Steps[Claim]:
    patches = yield from view.close_up(claim.window)
    identity, distance = identify(trail, patches, labels(cover(claim.logits)) >= 0.5)
    return replace(claim, patches=patches, identity=identity, evidence=bar.evidence(identity, distance))


def cover(logits: Tensor) -> Tensor:
    return F.adaptive_avg_pool2d((logits > 0).float()[None], CLOSE)[0]


def _ask(view: View, trail: Trail, window: Box, cells: Tensor | None) -> Steps[Claim | None]:
    sam2, encoding = view.models.sam2, (yield from view.encoding(window))
    recalled = yield from sam2.recall(encoding, trail.memories, trail.pointers)
    mask = sam2.decode(recalled)
    if cells is not None and (mask.presence <= 0 or _iou(cover(mask.logits) > 0.5, cells) < AGREES):
        box = windows.bounds(cells.cpu().numpy(), (0, 0, sam2.side, sam2.side))
        mask = sam2.decode(recalled, box=mask.logits.new_tensor(box))
    shown = (mask.logits > 0).cpu().numpy()
    if mask.presence <= 0 or not shown.any():
        return None
    return Claim(window, encoding, mask.logits, mask.pointer, mask.iou, windows.bounds(shown, window))


def identify(trail: Trail, patches: Patches, cells: Tensor) -> tuple[float, float]:
    """How like the object these cells are, and their distance from it over their distance from its background."""
    match, rival = (product - COLOUR for product in trail.learner.match(patches, cells))
    identity = 0.75 * match + 0.25 * trail.learner.likeness(patches, cells)
    return identity, max(1 - match, 1e-3) / max(1 - rival, 1e-3)


def _iou(one: Tensor, other: Tensor) -> float:
    return float((one & other).sum() / (one | other).sum())
