"""SAM's weights: fetching them, reading either naming, and telling one set from another."""

import hashlib
import logging
import re
from functools import partial
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from segment_anything import modeling
from torch import Tensor, nn

from evermask.errors import InvalidInput, Unavailable
from evermask_registry.backbone import DEPTH, Backbone
from evermask_worker.frames import GRID, SIDE

HUB_NAME = "facebook/sam-vit-base"
HUB_FILE = "model.safetensors"

# Hugging Face's names to Meta's, applied in order.
RENAMES = [
    (r"^vision_encoder\.layers", "image_encoder.blocks"),
    (r"^vision_encoder", "image_encoder"),
    (r"patch_embed\.projection", "patch_embed.proj"),
    (r"neck\.conv1", "neck.0"),
    (r"neck\.layer_norm1", "neck.1"),
    (r"neck\.conv2", "neck.2"),
    (r"neck\.layer_norm2", "neck.3"),
    (r"mask_embed\.conv1", "mask_downscaling.0"),
    (r"mask_embed\.layer_norm1", "mask_downscaling.1"),
    (r"mask_embed\.conv2", "mask_downscaling.3"),
    (r"mask_embed\.layer_norm2", "mask_downscaling.4"),
    (r"mask_embed\.conv3", "mask_downscaling.6"),
    (r"\.point_embed\.", ".point_embeddings."),
    (r".*shared_.*positional_embedding", "prompt_encoder.pe_layer.positional_encoding_gaussian_matrix"),
    (r"upscale_conv1", "output_upscaling.0"),
    (r"upscale_layer_norm", "output_upscaling.1"),
    (r"upscale_conv2", "output_upscaling.3"),
    (r"layer_norm", "norm"),
    (r"(_head|_mlps\.\d)\.layers\.0", r"\1.layers.1"),
    (r"proj_in", "layers.0"),
    (r"proj_out", "layers.2"),
]


def download(
    name: str = HUB_NAME,
    file: str = HUB_FILE,
    advice: str = f"copy its {HUB_FILE} to this host and give the path as --checkpoint",
) -> Path:
    """By default, the original SAM ViT-B. Only the first call uses the network, and shows progress on a terminal."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(name, file), str):
        return Path(cached)
    logging.getLogger("evermask").info("Downloading %s of %s, once", file, name)
    try:
        return Path(hf_hub_download(name, file))
    except Exception as error:  # the hub raises its own errors, its HTTP library's and the system's
        raise Unavailable(f"Could not download {name} ({error}). Without a network, {advice}.") from error


def build(width: int = 768, heads: int = 12, neck_width: int = 256, decoder_mlp: int = 2048) -> modeling.Sam:
    """Stock SAM with untrained weights. The default sizes are ViT-B's."""
    return modeling.Sam(
        modeling.ImageEncoderViT(
            img_size=SIDE,
            embed_dim=width,
            depth=DEPTH,
            num_heads=heads,
            out_chans=neck_width,
            norm_layer=partial(nn.LayerNorm, eps=1e-6),
            use_rel_pos=True,
            window_size=14,
            global_attn_indexes=(2, 5, 8, 11),
        ),
        modeling.PromptEncoder(neck_width, (GRID, GRID), (SIDE, SIDE), mask_in_chans=16),
        modeling.MaskDecoder(
            transformer_dim=neck_width,
            transformer=modeling.TwoWayTransformer(2, neck_width, num_heads=8, mlp_dim=decoder_mlp),
        ),
    )


def load(path: Path) -> modeling.Sam:
    """Stock SAM in float32, from a safetensors file (or a folder with one) in either naming."""
    path = path / HUB_FILE if path.is_dir() else path
    try:
        weights = {name: tensor.to(torch.float32, copy=True) for name, tensor in load_file(path).items()}
    except (OSError, SafetensorError) as error:
        raise InvalidInput(f"The checkpoint {path} cannot be read as safetensors: {error}") from error
    if "vision_encoder.pos_embed" in weights:
        weights = {_meta_name(name): tensor for name, tensor in weights.items()}
    if f"image_encoder.blocks.{DEPTH}.norm1.weight" in weights:
        raise InvalidInput(f"The checkpoint {path} has more than {DEPTH} blocks. Use SAM ViT-B, not L or H.")
    try:
        width = weights["image_encoder.pos_embed"].shape[-1]
        heads = width // weights["image_encoder.blocks.0.attn.rel_pos_h"].shape[-1]
        decoder_mlp, neck_width = weights["mask_decoder.transformer.layers.0.mlp.lin1.weight"].shape
        with torch.device("meta"):  # drawing first weights would take a second
            sam = build(width, heads, neck_width, decoder_mlp)
        sam.load_state_dict(weights, strict=True, assign=True)
    except (KeyError, RuntimeError) as error:
        raise InvalidInput(f"The checkpoint {path} is not SAM ViT-B. Missing or wrong: {error}") from error
    return sam.eval().requires_grad_(False)


def identify(sam: modeling.Sam) -> Backbone:
    """The same for the same float32 values, whichever file they came from."""
    weights: dict[str, Tensor] = sam.state_dict()
    digest = hashlib.sha256()
    for name in sorted(weights):
        digest.update(weights[name].contiguous().numpy().data)
    neck_width, width = weights["image_encoder.neck.0.weight"].shape[:2]
    return Backbone(f"sam-vit-b:{digest.hexdigest()[:12]}", width, neck_width)


def _meta_name(name: str) -> str:
    for pattern, replacement in RENAMES:
        name = re.sub(pattern, replacement, name)
    return name
