"""The video peer: SAM 2.1 tiny as transformers runs it, at 1024 pixels. Its masks are stored once.

python -m bench.sam2_peer CACHE_FOLDER [davis] [drift] [SEQUENCE …]
"""

import copy
import hashlib
import io
import json
import os
import pickle
import sys
from functools import cache, partial
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import torch
from PIL import Image
from transformers import Sam2VideoModel, Sam2VideoProcessor
from transformers.models.sam2_video.modeling_sam2_video import apply_rotary_pos_emb_2d

from bench.live import needs_data
from bench.reels import NAMES, OPENING, PARTS
from bench.trials import last_scored
from evermask import masks
from evermask_worker.allocator import keep_freed_memory
from evermask_worker.device import choose_device

HUB_NAME = "facebook/sam2.1-hiera-tiny"


@cache
def load(dtype):
    keep_freed_memory()
    model = Sam2VideoModel.from_pretrained(HUB_NAME, dtype=dtype).to(choose_device().place)
    return model, Sam2VideoProcessor.from_pretrained(HUB_NAME)


class Peer:
    """One streaming session, begun with a mask for each object."""

    def __init__(self, model, processor, file, objects):
        self.model, self.processor = model, processor
        self.session = processor.init_video_session(inference_device=model.device, dtype=model.dtype)
        ids = list(range(len(objects)))
        processor.add_inputs_to_inference_session(self.session, 0, ids, input_masks=list(objects))
        self(file)

    @torch.inference_mode()
    def __call__(self, file):
        inputs = self.processor(images=Image.open(io.BytesIO(file)).convert("RGB"), return_tensors="pt")
        logits = self.model(inference_session=self.session, frame=inputs.pixel_values[0]).pred_masks
        return self.processor.post_process_masks([logits.float()], inputs.original_sizes)[0][:, 0].cpu().numpy()


def thrifty(model, folder):
    """The same sums in less time, for storing masks and never for timing.

    A frame is encoded once, however many reels show it. Memories are mixed before they are widened to values.
    """
    encode = model.get_image_features

    def features(pixels, **_):
        path = folder / f"{hashlib.sha256(pixels.float().cpu().numpy().tobytes()).hexdigest()}.pt"
        if not path.exists():
            found, draft = encode(pixels), path.with_suffix(f".{os.getpid()}")
            torch.save([found.fpn_hidden_states, found.fpn_position_encoding[-1:]], draft)
            draft.rename(path)
        levels, places = torch.load(path)
        return SimpleNamespace(fpn_hidden_states=levels, fpn_position_encoding=places)

    def attend(own, query, key, value, position_embeddings, num_k_exclude_rope):
        q, k = apply_rotary_pos_emb_2d(
            own.q_proj(query), own.k_proj(key), *position_embeddings, num_k_exclude_rope, True
        )
        mixed = [(some @ k[0, 0].T).softmax(-1) @ value[0, 0] for some in (q[0, 0] * own.scaling).split(256)]
        return own.o_proj(own.v_proj(torch.cat(mixed)))[None, None], None

    model = copy.deepcopy(model)
    model.get_image_features = features
    for layer in model.memory_attention.layers:
        layer.cross_attn_image.forward = partial(attend, layer.cross_attn_image)
    return model


def stored_masks(folder, part, name):
    """Those from the second frame to the last that is scored, or None if they are not stored yet."""
    path = folder / f"{part}-{name}.json"
    return [masks.from_rle(*one) for one in json.loads(path.read_text())] if path.exists() else None


def store(folder, part, name):
    """A sequence and its reel share their opening, so the session is kept at its end."""
    shots, (model, processor) = PARTS[part](name), load(choose_device().dtype)
    peer = Peer(thrifty(model, folder), processor, shots[0].file, [shots[0].truth])

    def follow(some):
        return [(masks.to_rle(mask), mask.shape) for shot in some for mask in peer(shot.file)]

    if not (kept := folder / f"opening-{name}.pickle").exists():
        kept.write_bytes(pickle.dumps((follow(shots[1:OPENING]), peer.session)))
    opening, peer.session = pickle.loads(kept.read_bytes())
    (folder / f"{part}-{name}.json").write_text(json.dumps(opening + follow(shots[OPENING : last_scored(shots) + 1])))


def main(folder, parts, names):
    folder.mkdir(parents=True, exist_ok=True)
    for part, name in product(parts, names):
        if stored_masks(folder, part, name) is None:
            store(folder, part, name)
        print(part, name, flush=True)


if __name__ == "__main__":
    needs_data()
    main(Path(sys.argv[1]), *([one for one in sys.argv if one in known] or known for known in (PARTS, NAMES)))
