"""The identity of the SAM that modules and routing examples are made for."""

from dataclasses import dataclass

DEPTH = 12
TRUNK_BLOCKS = range(7)
TAIL_BLOCKS = range(7, DEPTH)


@dataclass(frozen=True)
class Backbone:
    """`id` hashes the weights: a fine-tuned SAM has the original's shapes, but its modules would not fit."""

    id: str
    width: int
    neck_width: int


SAM_VIT_B = Backbone("sam-vit-b:e3464e33d423", width=768, neck_width=256)
