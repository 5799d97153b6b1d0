"""The three forms of AugModule, and the tensors that each one holds."""

from dataclasses import dataclass

from evermask_registry.backbone import TAIL_BLOCKS, Backbone

RANK = 10


@dataclass(frozen=True)
class Form:
    name: str
    prompts_tail: bool
    """The prompt enters blocks 7–11, so each click reruns them."""
    as_released: bool
    """The layout of the SAMCL authors' checkpoints, which departs from their paper. See docs/modules.md."""

    def shapes(self, backbone: Backbone) -> dict[str, tuple[int, ...]]:
        """The name and shape of every weight."""
        linears = {
            "A": (RANK, backbone.width),
            "P.linear": (RANK, RANK),
            "U": (backbone.width, RANK),
            "V": (backbone.neck_width, RANK),
        }
        norms = ["P.norm"]
        for block in TAIL_BLOCKS:
            linears[f"B.{block}"] = (backbone.width, RANK)
            if self.as_released:
                norms += [f"LN1.{block}", f"LN2.{block}"]
            else:
                linears[f"C.{block}"] = (RANK, RANK)
        layers: dict[str, tuple[int, ...]] = {**linears, **dict.fromkeys(norms, (RANK,))}
        return {
            f"{layer}.{part}": shape if part == "weight" else shape[:1]
            for layer, shape in layers.items()
            for part in ("weight", "bias")
        }


FORMS = {
    form.name: form
    for form in (
        Form("late", prompts_tail=False, as_released=False),
        Form("paper", prompts_tail=True, as_released=False),
        Form("released", prompts_tail=True, as_released=True),
    )
}
