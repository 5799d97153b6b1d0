"""Prompts as callers send them, checked and moved to SAM's frame."""

import numpy as np
from PIL import Image

from evermask import masks
from evermask.errors import InvalidInput
from evermask.schemas import Prompt, Rle, SegmentRequest
from evermask_worker.frames import LOGITS, SamPrompt

MASK_LOGIT = 8
"""The certainty given to an earlier mask. Of 2, 4, 8 and 16, this one refined best."""


def sam_prompts(request: SegmentRequest, size: tuple[int, int]) -> list[SamPrompt]:
    prompts = []
    for index, prompt in enumerate(request.prompts):
        try:
            prompts.append(sam_prompt(prompt, size))
        except InvalidInput as error:
            raise InvalidInput(f"Object {index}: {error}" if request.objects else str(error)) from error
    return prompts


def sam_prompt(prompt: Prompt, size: tuple[int, int]) -> SamPrompt:
    box, logits = prompt.box, None
    if prompt.mask:
        check_mask_size(prompt.mask, size)
        mask = Image.fromarray(masks.from_rle(prompt.mask.counts, prompt.mask.size)).convert("L")
        covered = np.asarray(mask.resize((LOGITS, LOGITS), Image.Resampling.BOX)) / 255
        logits = ((2 * covered - 1) * MASK_LOGIT).astype(np.float32)
        if not (prompt.points or box):  # SAM was not trained on a mask alone, and mostly loses the object
            box = mask.getbbox()
            if box is None:
                raise InvalidInput("The mask is empty. Add a point or a box.")
    return SamPrompt.from_pixels(size, prompt.points or [], prompt.labels, box, logits)


def check_mask_size(mask: Rle, size: tuple[int, int]) -> None:
    if mask.size != size[::-1]:
        raise InvalidInput(
            f"The mask's size is {list(mask.size)}. For this image it must be "
            f"{list(size[::-1])}: the height, then the width."
        )
