"""The AugModule (SAMCL, section 4.1): a rank-10 branch beside each tail block, and the prompt as a heat map."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from evermask_registry.forms import RANK, Form
from evermask_worker.frames import GRID, SamPrompt, cells

BLUR = np.array([4, 13, 30, 51, 60, 51, 30, 13, 4], np.float32) / 256
POINT_HEAT = 255
BOX_HEAT = 14  # the peak of one blurred point
NEGATIVE_CHANNEL, BOX_CHANNEL = 8, 9


@dataclass(frozen=True, eq=False)
class AugModule:
    """A domain's float32 weights, named as in `Form.shapes`."""

    form: Form
    weights: Mapping[str, Tensor]

    @classmethod
    def place(cls, form: Form, weights: Mapping[str, NDArray[np.float32]], device: torch.device) -> Self:
        return cls(form, {name: torch.from_numpy(array).to(device) for name, array in weights.items()})

    @property
    def nbytes(self) -> int:
        return sum(tensor.nbytes for tensor in self.weights.values())

    def adapter(self, prompt: SamPrompt | None) -> "Adapter":
        return Adapter(self, prompt)

    def linear(self, name: str, x: Tensor) -> Tensor:
        return F.linear(x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def norm(self, name: str, x: Tensor) -> Tensor:
        return F.layer_norm(x, (RANK,), self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])


class Adapter:
    """An AugModule with one object's prompt: all that the forward pass is told about a domain.

    A late module's tail does not depend on the prompt, and is run without one.
    """

    def __init__(self, module: AugModule, prompt: SamPrompt | None) -> None:
        self.module = module
        self.form = module.form
        if prompt is not None:
            heat = torch.from_numpy(heat_map(prompt, self.form)).to(module.weights["A.weight"].device)
            self.p = module.norm("P.norm", module.linear("P.linear", heat)).relu()

    def terms(self, block: int, window: int) -> list[Tensor]:
        """What `branch` takes. Every form is one sum with other terms, so that one compiled graph serves them all."""
        module, weights = self.module, self.module.weights
        if self.form.as_released:
            p = self.p
            if window:  # each window sees the whole of P, shrunk to its size
                read = torch.arange(GRID, device=p.device) % window * GRID // window
                p = p[read][:, read]
            gains = weights[f"LN1.{block}.weight"]
            mixer, offset = gains.new_zeros(RANK, RANK), weights[f"LN1.{block}.bias"] + module.norm(f"LN2.{block}", p)
        else:
            mixer, gains = weights[f"C.{block}.weight"], weights["A.bias"].new_zeros(RANK)
            offset = module.linear(f"C.{block}", self.p) if self.form.prompts_tail else weights[f"C.{block}.bias"]
        down, up = ([weights[f"{name}.{part}"] for part in ("weight", "bias")] for name in ("A", f"B.{block}"))
        return [*down, mixer, gains, offset.expand(GRID, GRID, RANK), *up]

    def before_neck(self, narrow: Tensor) -> Tensor:
        """`U P`, taken through the neck's first layer, whose weight is `narrow`."""
        weights = self.module.weights
        return F.linear(self._p_at_neck(), narrow @ weights["U.weight"], narrow @ weights["U.bias"])

    def after_neck(self) -> Tensor:
        """`V P`."""
        return self.module.linear("V", self._p_at_neck())

    def _p_at_neck(self) -> Tensor:
        return self.p.transpose(0, 1) if self.form.as_released else self.p


def branch(h: Tensor, *terms: Tensor) -> Tensor:
    """Equation 3's `B C (A h + P)`, for the (batch, GRID, GRID, width) input `h` of a block's attention.

    `offset` is all that does not depend on `h`. The released form has a norm, with its `gains`, in place of `C`.
    """
    down, down_bias, mixer, gains, offset, up, up_bias = terms
    low = h.flatten(1, 2) @ down.mT + down_bias[:, None]
    low = low @ mixer.mT + F.layer_norm(low, (RANK,)) * gains[:, None] + offset.flatten(1, 2)
    return (low @ up.mT + up_bias[:, None]).view(h.shape)


def idle_terms(width: int, *leading: int) -> list[Tensor]:
    """Those of a branch that adds nothing, for a batch of one."""
    shapes = (RANK, width), (RANK,), (RANK, RANK), (RANK,), (GRID, GRID, RANK), (width, RANK), (width,)
    return [torch.zeros(1, *leading, *shape) for shape in shapes]


def heat_map(prompt: SamPrompt, form: Form) -> NDArray[np.float32]:
    """The input of the Prompt Augmentation (section 4.1.2): (GRID, GRID, RANK), rows first.

    Positive points heat all ten channels, as in the paper. Negative points and the box each add to one
    channel, where a linear layer can tell them apart. The released form knows neither: it ignores labels and boxes.
    """
    heat = np.zeros((GRID, GRID, RANK), np.float32)
    columns, rows = cells(prompt.points).T
    positive = (prompt.labels == 1) | form.as_released
    heat[rows[positive], columns[positive]] = POINT_HEAT
    if not form.as_released:
        heat[rows[~positive], columns[~positive], NEGATIVE_CHANNEL] += POINT_HEAT
        if prompt.box is not None:
            (left, top), (right, bottom) = cells(prompt.box)
            heat[top : bottom + 1, left : right + 1, BOX_CHANNEL] += BOX_HEAT
    for _ in ("rows", "columns"):
        padded = np.pad(heat, ((len(BLUR) // 2,) * 2, (0, 0), (0, 0)), mode="reflect")
        heat = np.stack([weight * padded[at : at + GRID] for at, weight in enumerate(BLUR)]).sum(0).swapaxes(0, 1)
    return heat
