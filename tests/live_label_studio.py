"""A real Label Studio on loopback. `make test-label-studio` installs one and runs this; `make test` does not."""

import io
import json
import os
import subprocess
import zipfile
from pathlib import Path

import httpx
import numpy as np
import pytest

import evermask
from bench.live import iou, server_process
from bench.rack import eventually, free_port
from evermask import masks
from evermask.datasets.dataset import find_dataset
from evermask.datasets.files import opened
from tests.drawing import STORED_AS, discs, exif, saved, zip_of
from tests.service.studio import CONFIG, box, point

BIN, TOKEN, KEY = Path(os.environ.get("LABEL_STUDIO", ".label-studio")) / "bin", "t" * 40, "k" * 32
DECODE = "import json, sys, label_studio_sdk.converter.brush as b; print(b.decode_rle(json.load(sys.stdin)).tolist())"


@pytest.fixture
def studio(tmp_path):
    off = ("ML_BLOCK_LOCAL_IP", "SSRF_PROTECTION_ENABLED", "COLLECT_ANALYTICS", "LATEST_VERSION_CHECK")
    variables = dict.fromkeys(off, "false") | {"SENTRY_DSN": "", "FRONTEND_SENTRY_DSN": "", "no_proxy": "127.0.0.1"}
    line = f"start -b --internal-host 127.0.0.1 -p {(port := free_port())} --enable-legacy-api-token"
    line += f" --data-dir {tmp_path} --username tests@example.com --password {KEY} --user-token {TOKEN}"
    with subprocess.Popen([BIN / "label-studio", *line.split()], env=os.environ | variables) as process:
        try:
            url, headers = f"http://127.0.0.1:{port}", {"authorization": f"Token {TOKEN}"}
            with httpx.Client(base_url=url, headers=headers, timeout=90, trust_env=False) as http:
                eventually(lambda: http.get("/health"), httpx.HTTPError)
                yield http
        finally:
            process.kill()


@pytest.mark.parametrize("token", ["legacy", "personal"])
def test_a_click_and_a_box_give_the_masks_of_segment_and_their_export_is_a_dataset(studio, token):
    def post(path, **options):
        return studio.post(path, **options).raise_for_status().json()

    file = saved(discs((300, 400)).transpose(STORED_AS[6]), "JPEG", exif=exif(6))
    project = post("/api/projects", json={"title": "Evermask", "label_config": CONFIG})["id"]
    post(f"/api/projects/{project}/import", files={"file": ("my photo (1).jpg", file)})
    if token == "personal":
        post("/api/jwt/settings", json={"api_tokens_enabled": True, "legacy_api_tokens_enabled": True})
    token = TOKEN if token == "legacy" else post("/api/token/")["token"]
    options = "--label-studio-url", studio.base_url, "--label-studio-token", token, "--use-key", KEY
    with server_process(*options) as (url, _), evermask.Client(url, key=KEY) as client:
        login = {"auth_method": "BASIC_AUTH", "basic_auth_user": "evermask", "basic_auth_pass": KEY}
        backend = post(
            "/api/ml/", json={"project": project, "url": f"{url}/label-studio", "is_interactive": True} | login
        )
        assert backend["state"] == "CO"
        regions, wanted = [], []
        for region, prompt in (
            (point(50, 25), {"points": [[150, 100]]}),
            (box(10, 55, 50, 40), {"box": [30, 220, 180, 380]}),
        ):
            asked = {"task": 1, "context": {"result": [region]}}
            regions += post(f"/api/ml/{backend['id']}/interactive-annotating", json=asked)["data"]["result"]
            rgba = subprocess.check_output(
                [BIN / "python", "-c", DECODE], input=str(regions[-1]["value"]["rle"]), text=True
            )
            wanted.append(client.segment(file, **prompt).masks[0].to_numpy())
            assert 10_000 < wanted[-1].sum() < 13_000
            assert np.array_equal(np.reshape(json.loads(rgba), (400, 300, 4))[..., 3] == 255, wanted[-1])
    post("/api/tasks/1/annotations", json={"result": regions})
    for kind, least in (("JSON", 1), ("BRUSH_TO_COCO", 0.95)):
        export = studio.get(f"/api/projects/{project}/export", params={"exportType": kind}).raise_for_status().content
        files = {"export.json": export}
        if kind != "JSON":
            with zipfile.ZipFile(io.BytesIO(export)) as archive:
                files = {name: archive.read(name) for name in archive.namelist()}
        with opened(io.BytesIO(zip_of(files | {"pictures/my photo (1).jpg": file}))) as listed:
            dataset = find_dataset(listed)
            found = dataset.load(dataset.items[0], lambda _: (300, 400)).objects
        assert all(iou(masks.from_rle(own, (400, 300)), mask) >= least for own, mask in zip(found, wanted, strict=True))
