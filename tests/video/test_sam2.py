"""Our arrangement of SAM 2.1's parts, against transformers' own session."""

import pytest
import torch
import torch.nn.functional as F
from transformers import Sam2VideoInferenceSession

from bench.sam2_peer import thrifty
from bench.tiny_video import SIDE, random_sam2
from evermask_worker.device import choose_device
from evermask_worker.scheduler import finish
from evermask_worker.video.fused.sam2 import Sam2

FRAMES = torch.randn(5, 1, 3, SIDE, SIDE, generator=torch.Generator().manual_seed(0))
MASK = F.pad(torch.ones(20, 30), (10, SIDE - 40, 20, SIDE - 40))


@pytest.fixture
def stock():
    model = random_sam2()
    model.mask_decoder.pred_obj_score_head.proj_out.bias += 10
    return model


def session_logits(model):
    session = Sam2VideoInferenceSession(dtype=torch.float32)
    session.add_mask_inputs(session.obj_id_to_idx(1), 0, MASK[None, None])
    session.obj_with_new_inputs = [1]
    return torch.stack([model(session, frame=frame).pred_masks[0, 0] for frame in FRAMES][1:])


def test_the_parts_give_the_logits_of_a_session(stock):
    wanted, sam2, found = session_logits(stock), Sam2(stock, choose_device("cpu", "float32")), []
    first = finish(sam2.encode(FRAMES[0]))
    memories, pointers = [sam2.memorise(first, MASK)], [sam2.decode(first, mask=MASK).pointer]
    for frame in FRAMES[1:]:
        encoding = finish(sam2.encode(frame))
        mask = sam2.decode(finish(sam2.recall(encoding, torch.stack(memories), torch.stack(pointers))))
        memories.insert(
            1, sam2.memorise(encoding, F.interpolate(mask.logits[None, None], SIDE, mode="bilinear")[0, 0].sigmoid())
        )
        pointers.insert(1, mask.pointer)
        found.append(mask.logits)
    assert (torch.stack(found) - wanted).abs().max() < 3e-3  # a session rounds its memories to bfloat16


def test_the_benchmarks_shortcuts_do_not_change_the_peers_logits(stock, tmp_path):
    wanted = session_logits(stock)
    for _ in ("encoded", "read back"):
        assert (session_logits(thrifty(stock, tmp_path)) - wanted).abs().max() < 1e-3 * wanted.std()
