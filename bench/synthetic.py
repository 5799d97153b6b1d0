"""Seeded random SAMs and modules, for benchmarks and tests that need no download."""

import numpy as np
import torch

from evermask_registry.forms import FORMS
from evermask_registry.module_file import ModuleFile
from evermask_worker.modules.aug_module import AugModule
from evermask_worker.sam import checkpoint

TINY = {"width": 32, "heads": 2, "neck_width": 32, "decoder_mlp": 64}


def random_sam(seed=0, **sizes):
    """Stock SAM, by default of ViT-B's size. No weight is left at zero, where it would hide a mistake."""
    random = np.random.RandomState(seed)  # its stream is frozen, so a stored fixture keeps its backbone
    sam = checkpoint.build(**sizes).eval().requires_grad_(False)
    for name, tensor in sorted(sam.state_dict().items()):
        values = torch.from_numpy(random.standard_normal(tensor.shape))
        if tensor.ndim == 1:
            tensor.copy_(values / 10 + name.endswith("weight"))
        elif name.endswith("pos_embed"):
            tensor.copy_(values / 10)
        elif "embed" in name or "gaussian" in name:
            tensor.copy_(values / (28 if "patch" in name else 1))
        else:
            tensor.copy_(values / tensor[0].numel() ** 0.5)
    return sam


def random_module_file(backbone, form="late", seed=0, routing=None):
    random = np.random.RandomState(seed)
    shapes = sorted(FORMS[form].shapes(backbone).items())
    weights = {
        name: (random.standard_normal(shape) / shape[-1] ** 0.5 / 2).astype(np.float32) for name, shape in shapes
    }
    return ModuleFile(backbone.id, FORMS[form], weights, routing)


def random_module(model, form="late", seed=0):
    file = random_module_file(model.backbone, form, seed)
    return AugModule.place(file.form, file.weights, model.device.place)


def random_pixels(seed=0):
    """(1024, 1024, 3) in coloured squares, so that attention has something to tell apart."""
    squares = np.random.RandomState(seed).randint(0, 256, (26, 26, 3), np.uint8)
    return np.ascontiguousarray(squares.repeat(40, 0).repeat(40, 1)[:1024, :1024])


def random_domain(width, seed, count=300):
    """Routing embeddings in a cluster, about as tight as a real domain's and as close to its neighbours."""
    common = np.random.RandomState(0).standard_normal(width)
    random = np.random.RandomState(seed + 1)
    centre = common + 0.2 * random.standard_normal(width)
    return (centre + 0.15 * random.standard_normal((count, width))).astype(np.float16)
