import pytest
import torch
from safetensors.torch import load_file, save_file

from bench.synthetic import TINY, random_sam
from evermask.errors import InvalidInput
from evermask_registry.backbone import SAM_VIT_B
from evermask_worker.device import choose_device
from evermask_worker.sam import checkpoint


@pytest.mark.real
def test_both_namings_give_the_same_backbone(tmp_path):
    from_hub = checkpoint.load(checkpoint.download())
    save_file(from_hub.state_dict(), tmp_path / "meta.safetensors")
    assert checkpoint.identify(from_hub) == SAM_VIT_B
    assert checkpoint.identify(checkpoint.load(tmp_path / "meta.safetensors")) == SAM_VIT_B


def test_a_folder_stands_for_the_checkpoint_in_it(tiny_checkpoint, backbone, tmp_path):
    (tmp_path / "model.safetensors").symlink_to(tiny_checkpoint)
    assert checkpoint.identify(checkpoint.load(tmp_path)) == backbone


def test_a_fine_tuned_sam_is_another_backbone(backbone):
    sam = random_sam(**TINY)
    sam.mask_decoder.iou_token.weight[0, 0] += 0.001
    assert checkpoint.identify(sam).id != backbone.id


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda weights: weights.pop("mask_decoder.iou_token.weight"), "iou_token"),
        (lambda weights: weights.clear(), "not SAM ViT-B"),
        (lambda weights: weights.update({"image_encoder.blocks.12.norm1.weight": torch.ones(1)}), "not L or H"),
    ],
)
def test_a_wrong_checkpoint_is_refused_with_the_cause(tiny_checkpoint, tmp_path, damage, cause):
    weights = load_file(tiny_checkpoint)
    damage(weights)
    save_file(weights, tmp_path / "wrong.safetensors")
    with pytest.raises(InvalidInput, match=cause):
        checkpoint.load(tmp_path / "wrong.safetensors")


@pytest.mark.parametrize(
    ("flags", "dtype", "flash"),
    [([], torch.float32, False), (["avx512_bf16"], torch.bfloat16, False), (["amx_bf16"], torch.bfloat16, True)],
)
def test_precision_follows_the_processor(monkeypatch, flags, dtype, flash):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict.fromkeys(flags, True))
    device = choose_device("cpu")
    assert (device.dtype, device.flash_attention) == (dtype, flash)


def test_asking_for_a_missing_gpu_fails_instead_of_using_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(InvalidInput, match="no CUDA device"):
        choose_device("cuda")
