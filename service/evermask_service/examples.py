"""The examples in openapi.yaml. Tests send the requests to a server, and check the replies against their schemas."""

from typing import Any

IMAGE_REQUEST = {
    "image": (
        "iVBORw0KGgoAAAANSUhEUgAAABAAAAAMAQAAAABDnAAsAAAAE0lEQVR42mNggAH+D0wMDMgIDgAZzgEKREBzNAAAAABJRU5ErkJggg=="
    )
}
SEGMENT_REQUEST = {**IMAGE_REQUEST, "points": [[7, 5], [1, 1]], "labels": [1, 0], "module": "auto"}
IMAGE_REPLY = {
    "image_id": "13327b4f1b8dc6b6ce5caf783132c5a566284092c3052ac3dc3ec1f4f767a37c",
    "width": 16,
    "height": 12,
    "module": {"name": "polyps", "version": 1},
    "routing": {
        "reason": "matched",
        "detail": "The picture is like the examples of polyps.",
        "scores": {"polyps": 0.97, "none": 0.03},
        "distance": 0.01,
        "radius": 0.04,
    },
    "timings_ms": {"total": 1800, "input": 10, "trunk": 990, "route": 2, "tail": 798},
}
SEGMENT_REPLY = {
    **IMAGE_REPLY,
    "masks": [
        {
            "object": 0,
            "score": 0.98,
            "box": [4, 3, 12, 9],
            "area": 48,
            "rle": {"size": [12, 16], "counts": "c1660000000000000]1"},
        }
    ],
}
MODULE = {
    "name": "polyps",
    "active": 1,
    "retired": False,
    "automatic": True,
    "versions": [{"version": 1, "form": "late", "created": "2027-01-04T09:30:00Z", "examples": 20, "metrics": {}}],
    "warnings": [],
}
MODULE_LIST = {"modules": [MODULE], "none_examples": 30}
EXAMPLES_REPLY = {"name": "polyps", "examples": 45, "warnings": []}
TRAINING = {
    "id": "20270104-093000125000-5f1c",
    "name": "polyps",
    "state": "training",
    "detail": "Epoch 2 of 3.",
    "done": 410,
    "total": 840,
    "epoch": 1,
    "epochs": 3,
    "loss": 1.1,
    "losses": [1.6],
    "seconds_left": 900,
    "version": None,
    "activated": False,
    "metrics": {},
    "warnings": [],
}
TRAINING_LIST = {"trainings": [TRAINING]}
DATASET_LIST = {"datasets": [{"name": "polyps", "pictures": 300, "held_out": 20}]}


def reply(example: object, status: int = 200) -> dict[int | str, dict[str, Any]]:
    return {status: {"content": {"application/json": {"example": example}}}}
