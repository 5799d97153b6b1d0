"""Evermask as a stranger gets it, in the new environments under $TRIAL. `make test-install` makes them."""

import os
import shutil
import subprocess
from pathlib import Path

import httpx
import numpy as np
import pytest
from PIL import Image

from bench import live
from bench.clips import scene, write_video
from bench.live import iou, server_process
from evermask_worker.sam import checkpoint
from evermask_worker.video.fused.models import locate

ROOT = Path(__file__).parents[1]
CLIENT = """
import asyncio, importlib.util, sys
import evermask, numpy

async def main():
    async with evermask.AsyncClient(sys.argv[1]) as client:
        numpy.save("mask.npy", (await client.segment("photo.png", [[125, 22]])).masks[0].to_numpy())

assert not importlib.util.find_spec("torch")
asyncio.run(main())
"""


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_it_serves_the_page_segments_and_tracks_with_weights_from_a_folder(monkeypatch):
    folder = Path(os.environ["TRIAL"])
    server, client = folder / "server/bin", folder / "client/bin"
    monkeypatch.chdir(folder)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    (weights := folder / "weights").mkdir()
    shutil.copy(checkpoint.download(), weights)
    for name, files in zip(("sam2.1-hiera-tiny", "dinov2-small"), locate(None), strict=True):
        shutil.copytree(files, weights / name)
    scene(0)[0].save("photo.png")
    write_video("clip.mp4", [scene(index)[0] for index in range(3)])
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(folder / "empty"))
    monkeypatch.setattr(live, "COMMAND", [server / "evermask"])
    with pytest.raises(RuntimeError, match=r"Without a network, .* --checkpoint"), server_process():
        pass
    with server_process("--checkpoint", weights, "--video-models", weights) as (address, _):
        with httpx.Client(base_url=address, trust_env=False) as http:
            assert "<title>Evermask" in http.get("/").text
            for file in (ROOT / "service/evermask_service/page").iterdir():
                assert http.get(f"/page/{file.name}").status_code == 200
        run(client / "python", "-c", CLIENT, address)
        run(client / "evermask", "track", "clip.mp4", "--point", "125,22", "--out", "masks", "--url", address)
    assert iou(np.load("mask.npy"), scene(0)[1] > 0) > 0.9
    with Image.open("masks/00002.png") as last:
        assert iou(np.asarray(last) > 0, scene(2)[1] > 0) > 0.8
