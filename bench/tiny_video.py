"""A tiny SAM 2.1 and DINOv2 of the real architectures, which follow the red disc of `bench.clips`."""

import numpy as np
import torch
from transformers import Dinov2Config, Dinov2Model, Sam2VideoConfig, Sam2VideoModel

SIDE, WIDTH = 64, 128


def write_models(folder):
    """A folder for --video-models."""
    config = Dinov2Config(hidden_size=24, num_hidden_layers=1, num_attention_heads=1, patch_size=2, image_size=36)
    dino = _randomised(Dinov2Model(config))
    dino.embeddings.position_embeddings /= 10
    dino.encoder.layer[0].layer_scale1.lambda1 /= 10
    dino.save_pretrained(folder / "dinov2-small")
    _drawn_to_red(random_sam2()).save_pretrained(folder / "sam2.1-hiera-tiny")
    return folder


def random_sam2():
    widths = [8, 12, 16, 20]
    backbone = {
        "model_type": "sam2_hiera_det_model",
        "hidden_size": 8,
        "embed_dim_per_stage": widths,
        "blocks_per_stage": [1, 1, 1, 1],
        "num_attention_heads_per_stage": [1, 1, 1, 1],
        "window_size_per_stage": [8, 4, 4, 2],
        "global_attention_blocks": [],
    }
    config = Sam2VideoConfig(
        image_size=SIDE,
        vision_config={
            "backbone_config": backbone,
            "backbone_channel_list": widths[::-1],
            "backbone_feature_sizes": [[SIDE // stride] * 2 for stride in (4, 8, 16)],
            "fpn_hidden_size": WIDTH,
        },
        prompt_encoder_config={"image_size": SIDE, "hidden_size": WIDTH},
        mask_decoder_config={"hidden_size": WIDTH, "mlp_dim": 16, "iou_head_hidden_dim": 16, "num_attention_heads": 1},
        memory_attention_hidden_size=WIDTH,
        memory_attention_num_layers=1,
        memory_attention_feed_forward_hidden_size=16,
        memory_attention_rope_feat_sizes=[SIDE // 16] * 2,
        memory_encoder_hidden_size=WIDTH,
        mask_downsampler_embed_dim=WIDTH,
        memory_fuser_embed_dim=WIDTH,
        memory_fuser_intermediate_dim=16,
        memory_fuser_num_layers=1,
    )
    return _randomised(Sam2VideoModel(config))


def _randomised(model):
    random = np.random.RandomState(0)  # its stream is frozen, so a stored fixture keeps its weights
    for name, tensor in sorted(model.eval().requires_grad_(False).state_dict().items()):
        values = torch.from_numpy(random.standard_normal(tensor.shape))
        tensor.copy_(values / 10 + name.endswith("weight") if tensor.ndim == 1 else values / tensor[0].numel() ** 0.5)
    return model


def _drawn_to_red(model):
    """Redness runs along the first channel, from the pixels to the logits. The rest only disturbs it a little."""
    backbone, decoder = model.vision_encoder.backbone, model.mask_decoder
    patches = backbone.patch_embed.projection
    patches.weight[0], patches.bias[0] = 0, -20
    patches.weight[0, :2, 3:, 3:] = torch.tensor([0.7, -0.7])[:, None, None]
    for layer in (model.vision_encoder.neck.convs[-1], decoder.conv_s0):
        layer.weight[0], layer.weight[0, 0] = 0, 1
    decoder.conv_s0.weight[1], decoder.conv_s0.bias[1] = 0, 10
    for head in decoder.output_hypernetworks_mlps:
        head.proj_out.weight /= 1000
        head.proj_out.bias.zero_()[:2] = torch.tensor([1, -0.5])
    decoder.pred_obj_score_head.proj_out.bias += 10
    decoder.iou_prediction_head.proj_out.bias += 5
    return model
