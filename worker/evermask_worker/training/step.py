"""The gradient of SAMCL's loss for one picture, from its trunk's output. SAM's own weights take none."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from evermask_worker.frames import SamPrompt
from evermask_worker.modules.aug_module import AugModule
from evermask_worker.sam.model import Model
from evermask_worker.scheduler import Steps

DICE_WEIGHT = 10
FOCAL_ALPHA = 0.25
SCALE = 1024
"""The loss is multiplied by this on its way back. Otherwise a token's gradient would vanish in float16."""

Lesson = tuple[SamPrompt, Tensor]
"""A prompt, and the (height, width) share of each pixel that its object covers."""


def at_size(logits: Tensor, shape: tuple[int, ...]) -> Tensor:
    return F.interpolate(logits[None, None], shape, mode="bilinear")[0, 0]


def loss(logits: Tensor, score: Tensor, target: Tensor) -> Tensor:
    """Focal + 10·dice + the squared error of the IoU head, at the target's resolution."""
    logits = at_size(logits, target.shape)
    chance = logits.sigmoid()
    weight = torch.lerp(target.new_tensor(1 - FOCAL_ALPHA), target.new_tensor(FOCAL_ALPHA), target)
    entropy = F.binary_cross_entropy_with_logits(logits, target, reduction="none")
    focal = (weight * (chance - target).square() * entropy).mean()
    dice = 1 - (2 * (chance * target).sum() + 1) / (chance.sum() + target.sum() + 1)
    found = logits > 0
    overlap = (found * target).sum()
    iou = overlap / (found.sum() + target.sum() - overlap)
    return focal + DICE_WEIGHT * dice + (score - iou).square()


def backpropagate(model: Model, module: AugModule, trunk: Tensor, lessons: Sequence[Lesson]) -> Steps[float]:
    """Set the `grad` of the module's weights, and return the mean loss.

    The graph is cut after each layer, so that the backward pass can pause there too. All lessons share one pass
    through the tail, so a form whose prompt enters the tail takes only one.
    """
    encoder, place = model.encoder, model.device.place
    for weight in module.weights.values():
        weight.grad = None
    x, cuts = trunk.to(place).float()[None], []
    for layer in encoder.tail_layers(encoder.terms([module.adapter(lessons[0][0])])):
        output = layer(x)
        x = output.detach().requires_grad_()
        cuts.append((output, x))
        yield
    total = 0.0
    for prompt, target in lessons:
        logits, scores = model.decoder([encoder.neck(x[0], module.adapter(prompt))], [prompt])
        share = loss(logits[0, 0], scores[0, 0], target.to(place)) / len(lessons)
        (SCALE * share).backward()
        total += share.item()
        yield
    while cuts:
        output, x = cuts.pop()
        output.backward(x.grad, retain_graph=True)  # the blocks share the graph of P
        yield
    for weight in module.weights.values():
        if weight.grad is not None:
            weight.grad /= SCALE
    return total
