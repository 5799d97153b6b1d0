"""The weights of SAM 2.1 and DINOv2: fetching them, and loading them for a device."""

import hashlib
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import transformers
from transformers import Dinov2Model, Sam2VideoModel

from evermask.errors import Unavailable
from evermask_worker.device import Device
from evermask_worker.sam.checkpoint import download
from evermask_worker.video.fused.dino import Dino
from evermask_worker.video.fused.sam2 import STRIDE, Sam2

SAM2, DINO = "facebook/sam2.1-hiera-tiny", "facebook/dinov2-small"
SIDE = 576
"""Of SAM 2.1's look at one object. docs/benchmarks.md compares others."""


def locate(folder: Path | None) -> tuple[Path, Path]:
    """Each model's folder: in Hugging Face's cache, or in `folder` under the name that it has there."""
    return _files(SAM2, folder), _files(DINO, folder)


@dataclass(frozen=True)
class Models:
    sam2: Sam2
    dino: Dino
    device: Device
    id: str
    """What one set of weights has stored means nothing to another."""

    @classmethod
    def load(cls, folders: tuple[Path, Path], device: Device, side: int = SIDE) -> Self:
        logging.getLogger("evermask").info("Loading SAM 2.1 and DINOv2")
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        sam2, dino = _read(Sam2VideoModel, folders[0], side), _read(Dinov2Model, folders[1])
        id = f"sam2.1+dinov2:{_digest(folders[0])}{_digest(folders[1])}@{sam2.image_size}"
        return cls(Sam2(sam2, device), Dino(dino, device), device, id)


def _files(name: str, folder: Path | None) -> Path:
    own = name.partition("/")[2]
    advice = f"copy its config.json and model.safetensors to FOLDER/{own} and give --video-models FOLDER"
    if folder is None:
        return [download(name, file, advice) for file in ("config.json", "model.safetensors")][-1].parent
    if not all((folder / own / file).is_file() for file in ("config.json", "model.safetensors")):
        raise Unavailable(f"{folder} lacks the model {name}. To add it, {advice}.")
    return folder / own


def _digest(folder: Path) -> str:
    """Of the file, because the tensors' names and order in memory change with transformers' releases."""
    with (folder / "model.safetensors").open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:6]


def _read(kind: Any, folder: Path, side: int | None = None) -> Any:
    """With `side`, SAM 2.1 is set up for pictures of that size, unless it was made for smaller ones."""
    try:
        config = kind.config_class.from_pretrained(folder)
        if side:
            config.image_size = config.prompt_encoder_config.image_size = min(side, config.image_size)
            config.memory_attention_rope_feat_sizes = [config.image_size // STRIDE] * 2
        model, report = kind.from_pretrained(
            folder, config=config, dtype="float32", use_safetensors=True, output_loading_info=True
        )
    except Exception as error:  # transformers passes on its readers' errors
        raise Unavailable(f"The model in {folder} cannot be read ({error}). Copy it again.") from error
    if report["missing_keys"]:  # it would fill them in at random
        raise Unavailable(f"The model in {folder} is not a {kind.__name__}: it lacks {min(report['missing_keys'])}.")
    return model.requires_grad_(False)
