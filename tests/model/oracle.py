"""Stock SAM, with a module hooked in the slow and literal way. It shares no forward code with the product."""

import numpy as np
import torch
import torch.nn.functional as F
from segment_anything.modeling.image_encoder import window_partition

from evermask_worker.frames import SamPrompt

POINTS = SamPrompt.from_pixels((1024, 1024), [(300.5, 700), (15, 1023), (640, 90)])
MIXED = SamPrompt.from_pixels((1024, 1024), [(300, 700), (500, 200)], [1, 0], (100, 400, 620, 900))
BOX = SamPrompt.from_pixels((1024, 1024), [], box=(100, 400, 620, 900))
CROWD = SamPrompt.from_pixels((1024, 1024), [(40 * n, 1000 - 30 * n) for n in range(20)])
MASK = SamPrompt.from_pixels((1024, 1024), [(9, 9)], mask=np.tri(256, dtype=np.float32) * 16 - 8)


def predict(sam, pixels, prompt, module=None):
    """Logits (4, 256, 256), scores (4,) and the routing embedding."""
    return [part.cpu().numpy() for part in forward(sam, pixels, prompt, module)]


def forward(sam, pixels, prompt, module):
    encoder, hooks, seen = sam.image_encoder, [], {}
    hooks.append(encoder.blocks[6].register_forward_hook(lambda _, __, out: seen.update(mean=out.mean((0, 1, 2)))))
    if module:
        hooks += _hook_module(encoder, module, prompt, sam.device)
    embedding = encoder(sam.preprocess(torch.from_numpy(pixels).to(sam.device).permute(2, 0, 1)[None]))
    for hook in hooks:
        hook.remove()
    points, labels, box, mask = (
        None if part is None else torch.from_numpy(part).to(sam.device)[None]
        for part in (prompt.points, prompt.labels, prompt.box, prompt.mask)
    )
    clicks = (points, labels) if len(prompt.points) else None
    sparse, dense = sam.prompt_encoder(clicks, box, None if mask is None else mask[None])
    logits, scores = sam.mask_decoder.predict_masks(embedding, sam.prompt_encoder.get_dense_pe(), sparse, dense)
    return logits[0], scores[0], seen["mean"]


def _hook_module(encoder, module, prompt, device):
    form, w = module.form.name, module.weights

    def linear(name, x):
        return x @ w[f"{name}.weight"].T + w[f"{name}.bias"]

    def norm(name, x):
        return F.layer_norm(x, (10,), w[f"{name}.weight"], w[f"{name}.bias"])

    p = norm("P.norm", linear("P.linear", _heat(prompt, form).to(device))).relu()
    p_neck = p.transpose(0, 1) if form == "released" else p

    def beside_attention(index):
        def hook(_, inputs, out):
            h = inputs[0]  # in windows, for a windowed block
            if form == "released":
                shrunk = F.interpolate(p.permute(2, 0, 1)[None], h.shape[1:3]).permute(0, 2, 3, 1)
                return out + linear(f"B.{index}", norm(f"LN1.{index}", linear("A", h)) + norm(f"LN2.{index}", shrunk))
            low = linear("A", h)
            if form == "paper":
                low = low + (window_partition(p[None], 14)[0] if h.shape[1] == 14 else p)
            return out + linear(f"B.{index}", linear(f"C.{index}", low))

        return hook

    return [
        *(encoder.blocks[index].attn.register_forward_hook(beside_attention(index)) for index in range(7, 12)),
        encoder.neck.register_forward_pre_hook(lambda _, x: x[0] + linear("U", p_neck).permute(2, 0, 1)),
        encoder.neck.register_forward_hook(lambda _, __, out: out + linear("V", p_neck).permute(2, 0, 1)),
    ]


def _heat(prompt, form):
    positive, negative, box = torch.zeros(3, 64, 64)
    for (x, y), label in zip(prompt.points, prompt.labels, strict=True):
        (positive if label or form == "released" else negative)[int(y) // 16, int(x) // 16] = 255
    if prompt.box is not None and form != "released":
        left, top, right, bottom = (int(value) // 16 for value in prompt.box.flatten())
        box[top : bottom + 1, left : right + 1] = 14
    channels = torch.stack([*[positive] * 8, positive + negative, positive + box])[:, None]
    taps = torch.tensor([4, 13, 30, 51, 60, 51, 30, 13, 4]) / 256
    return F.conv2d(F.pad(channels, (4,) * 4, "reflect"), taps.outer(taps)[None, None])[:, 0].permute(1, 2, 0)
