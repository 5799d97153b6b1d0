"""The resident SAM as LWL's two pretrained parts: its encoder gives the features X, and its decoder is D."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from evermask_worker.device import finite
from evermask_worker.frames import GRID, LOGITS, SIDE, SamPrompt
from evermask_worker.modules.aug_module import AugModule
from evermask_worker.prompts import MASK_LOGIT
from evermask_worker.sam.model import Model, Query, Trunk
from evermask_worker.scheduler import Steps
from evermask_worker.video.memory import widen

NO_PROMPT = SamPrompt(np.zeros((0, 2), np.float32), np.zeros(0, np.int64))
THRESHOLD = 0.4
"""A cell that scores more is taken for the object."""
SHARPNESS = 10
POINTS = 7
PREFERENCE = 30
"""How strongly SAM's four masks are weighted by their IoU with the target model's."""
LAST_RESORT = 0.6
"""The target model's own mask competes at this share of its IoU. It wins where SAM sees no object."""
REFINEMENTS = 1


@dataclass(frozen=True)
class View:
    """One frame after the encoder. All objects share it. Cells are in rows, flattened to (GRID², …)."""

    model: Model
    module: AugModule | None
    trunk: Tensor
    tail: Tensor
    features: Tensor
    """Block 6's output and the image embedding, each standardised over the frame and of length 1, and a constant."""
    scene: Tensor
    """(64, width): block 6's output in 8×8 tiles, as unit vectors."""

    @classmethod
    def of(cls, model: Model, module: AugModule | None, trunk: Trunk) -> Steps[Self]:
        [tail] = yield from model.tail([Query(trunk.output, module, NO_PROMPT)])
        return cls.assemble(model, module, trunk.output, tail)

    @classmethod
    def assemble(cls, model: Model, module: AugModule | None, trunk: Tensor, tail: Tensor) -> Self:
        trunk, embedding = trunk.float(), model.encoder.neck(tail, module.adapter(NO_PROMPT)) if module else tail
        features = finite(F.pad(torch.cat([_standard(trunk), _standard(embedding)], 1), (0, 1), value=0.5))
        tiles = features[:, : trunk.shape[-1]].view(8, GRID // 8, 8, GRID // 8, -1).mean((1, 3))
        return cls(model, module, trunk, tail, features, F.normalize(tiles.flatten(0, 1), dim=1))

    @property
    def place(self) -> torch.device:
        return self.model.device.place

    @property
    def matched(self) -> int:
        return self.trunk.shape[-1]

    def around(self, cells: Tensor) -> Tensor:
        return widen(cells, 2)

    def likeness(self, scene: Tensor) -> Tensor:
        """The mean cosine between each tile and another frame's most similar one. Motion barely lowers it."""
        return (self.scene @ scene.T).amax(1).mean()

    def signature(self, cells: Tensor) -> Tensor:
        """The direction in which some cells' mean differs from the frame's. Zero for no cells."""
        weights = cells.float() - cells.float().mean().clamp(max=0.9)  # it must differ even if they fill the frame
        return F.normalize(weights @ self.trunk.flatten(0, 1), dim=0)

    def answer(self, prompt: SamPrompt) -> Steps[NDArray[np.float32]]:
        """The logits that `/segment` gives."""
        embedding = yield from self._embedding(prompt)
        return self.model.decoder([embedding], [prompt])[0][0, 0].cpu().numpy()

    def outline(self, scores: Tensor, region: Tensor) -> Steps[Tensor]:
        """D: (LOGITS, LOGITS) logits, from the target model's scores and the cells that it takes for the object."""
        chances = ((enlarged(scores) - THRESHOLD) * SHARPNESS).sigmoid()
        points, coarse = _spread_points(scores, region), (2 * chances - 1) * MASK_LOGIT
        labels, logits = np.ones(len(points), np.int64), coarse
        embedding = yield from self._embedding(SamPrompt(points, labels))
        for _ in range(1 + REFINEMENTS):
            masks = self.model.decoder([embedding], [SamPrompt(points, labels, None, logits.cpu().numpy())])[0]
            candidates = torch.cat([masks[0].clamp(-MASK_LOGIT, MASK_LOGIT), coarse[None]])
            found = (candidates > 0).float()
            ious = found.minimum(chances).sum((1, 2)) / found.maximum(chances).sum((1, 2))
            ious[-1] *= LAST_RESORT
            logits = torch.einsum("c,chw->hw", (PREFERENCE * ious).softmax(0), candidates)
            yield
        return logits

    def _embedding(self, prompt: SamPrompt) -> Steps[Tensor]:
        module, tail = self.module, self.tail
        if module and module.form.prompts_tail:
            [tail] = yield from self.model.tail([Query(self.trunk, module, prompt)])
        return self.model.encoder.neck(tail, module.adapter(prompt)) if module else tail


def enlarged(cells: Tensor) -> Tensor:
    return F.interpolate(cells.view(1, 1, GRID, GRID), LOGITS, mode="bilinear")[0, 0]


def _standard(grid: Tensor) -> Tensor:
    centred = grid.flatten(0, 1) - grid.mean((0, 1))
    return F.normalize(centred * (centred.square().mean(0) + 1e-8).rsqrt(), dim=1)


def _spread_points(scores: Tensor, region: Tensor) -> NDArray[np.float32]:
    """Sure cells, far from each other and from the edge, so that SAM takes the whole object and not one part."""
    sure = torch.where(region, scores.clamp(max=1), 0)
    sure = sure + F.avg_pool2d(sure.view(1, GRID, GRID), 3, 1, 1).flatten()
    cells = (region & (sure >= sure[region].median())).nonzero()[:, 0]
    places, merits = torch.stack([cells % GRID, cells // GRID], 1).cpu().numpy(), sure[cells].cpu().numpy()
    chosen, gaps = [places[merits.argmax()]], np.full(len(places), np.inf)
    while len(chosen) < POINTS and (gaps := np.minimum(gaps, np.hypot(*(places - chosen[-1]).T))).max() > 1.5:
        chosen.append(places[(gaps * merits).argmax()])
    return np.array([(place + 0.5) * SIDE / GRID for place in chosen], np.float32)
