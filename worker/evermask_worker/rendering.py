"""SAM's logits to masks of the picture's size, in the format that was asked for."""

from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from numpy.typing import NDArray

from evermask import masks
from evermask.schemas import Mask, MaskFormat, Rle, SegmentRequest
from evermask_worker.resizing import enlarge

if TYPE_CHECKING:
    from evermask_worker.sam.model import Candidates


def render(results: "list[Candidates]", request: SegmentRequest, size: tuple[int, int]) -> list[Mask]:
    return [
        _mask(index, result.logits[choice], result.scores[choice], size, request.format)
        for index, result in enumerate(results)
        for choice in (1 + np.argsort(-result.scores[1:]) if request.multimask else [0])
    ]


def _mask(index: int, logits: NDArray[np.float32], score: float, size: tuple[int, int], format: MaskFormat) -> Mask:
    width, height = size
    pixels = enlarge(logits, size)
    top, left, rows, across = cv2.boundingRect(pixels.T.view(np.uint8))  # transposed, it needs no copy
    box = (left, top, left + across, top + rows)
    mask = Mask(object=index, score=np.clip(score, 0, 1), box=box, area=int(np.count_nonzero(pixels)))
    if format == "rle":
        mask.rle = Rle(size=(height, width), counts=masks.to_rle(pixels))
    elif format == "png":
        mask.png = masks.to_png(pixels)
    else:
        mask.polygon = polygons(pixels)
    return mask


def polygons(mask: masks.Pixels) -> list[list[int]]:
    """Outlines that fill back to exactly `mask`.

    COCO's polygons have no holes, so each hole joins its outline by a cut of no width.
    """
    # OpenCV follows pixel centres. At twice the size, those round to the pixels' corners.
    doubled = cv2.resize(mask.astype(np.uint8, order="C"), None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
    contours, tree = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        return []
    rings = [_corners(contour[:, 0]) for contour in contours]
    cuts: dict[int, list[tuple[int, NDArray[np.int32]]]] = {i: [] for i, link in enumerate(tree[0]) if link[3] < 0}
    for hole, (*_, parent) in zip(rings, tree[0], strict=True):
        if parent >= 0:
            nearest = int(np.abs(rings[parent] - hole[0]).sum(1).argmin())
            cuts[parent].append((nearest, np.concatenate([rings[parent][[nearest]], hole, hole[:1]])))
    parts = []
    for outline, holes in cuts.items():
        ring = rings[outline]
        if holes:
            places = np.concatenate([np.full(len(detour), place) for place, detour in holes])
            ring = np.insert(ring, places, np.concatenate([detour for _, detour in holes]), axis=0)
        parts.append(ring.flatten().tolist())
    return parts


def _corners(contour: NDArray[Any]) -> NDArray[np.int32]:
    corners: NDArray[np.int32] = (contour + 1) // 2
    return corners.compress((corners != np.roll(corners, 1, axis=0)).any(1), axis=0)
