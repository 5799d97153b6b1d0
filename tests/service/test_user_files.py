"""Files as users have them, through every way in."""

import base64
import io
import json
import zipfile

import numpy as np
import pytest
from PIL import Image, ImageOps
from typer.testing import CliRunner

from evermask import masks
from evermask.datasets.objects import objects_in
from evermask.pictures import file_bytes
from evermask_service.cli.main import app
from evermask_worker.picture import decode, displayed
from tests.drawing import STORED_AS, discs, saved, spotted, write_all, zip_of


@pytest.fixture
def real_files(data):
    """Each with its size as displayed."""
    paths = sorted(path for path in (data / "formats").glob("*/*") if not path.name.startswith("LICENSE"))
    assert len(paths) > 30
    return {path: displayed(path.read_bytes())[1] for path in paths}


def command(server, *arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--url", server.url], catch_exceptions=False)
    assert result.exit_code == 0, result.output


def taken_in(server, dataset):
    """The labels that a training has stored, by their picture's file. It is cancelled, since steps are slow."""
    training, trainings = server.client.train("mine", dataset, epochs=1000), server.backend.trainings
    [job] = trainings.unfinished()
    found = {trainings.datasets.picture("mine", s): trainings.datasets.labels("mine", s) for s in job.samples}
    assert server.client.cancel(training).state == "cancelled"
    assert training.warnings == []
    return found


def test_each_real_file_is_decoded_as_a_viewer_shows_it(real_files):
    for path, size in real_files.items():
        with Image.open(path) as opened:
            shown = ImageOps.exif_transpose(opened)
        if shown.mode.startswith("I"):
            values = np.asarray(shown, float)
            shown = Image.fromarray(((values - values.min()) * 255 / np.ptp(values)).round().astype(np.uint8))
        wanted = Image.alpha_composite(Image.new("RGBA", shown.size, "white"), shown.convert("RGBA")).convert("RGB")
        assert size == wanted.size, path
        assert np.abs(np.asarray(displayed(path.read_bytes())[0], np.int16) - wanted).mean() < 2, path


def test_each_real_file_has_one_mask_through_http_the_client_and_the_command_line(server, real_files, tmp_path):
    for path, (width, height) in real_files.items():
        x, y = width * 0.51, height * 0.49
        text = "data:application/octet-stream;base64," + base64.encodebytes(path.read_bytes()).decode()
        body = {"image": text.replace("\n", "\r\n"), "points": [[x, y]], "box": [width, height, 0.5, 0.5]}
        rle = server.http.post("/segment", json=body).raise_for_status().json()["masks"][0]["rle"]
        assert rle["size"] == [height, width], path
        assert server.client.segment(path, [[x, y]], box=[0.5, 0.5, width, height]).masks[0].rle.counts == rle["counts"]
        out = tmp_path / "Größe 日本.PNG"
        command(server, "segment", path, "--point", f"{x},{y}", "--box", f"0.5,{height},{width},0.5", "--out", out)
        with Image.open(out) as written:
            assert masks.to_rle(np.asarray(written) > 0) == rle["counts"], path


def test_each_real_file_is_a_frame_and_a_training_picture_as_it_is_a_picture(server, real_files, tmp_path):
    files = {}
    for path, size in real_files.items():
        video = server.client.upload_video(zip_of({path.name: path.read_bytes()}))
        assert server.http.get(f"/videos/{video.id}/frames/0").content == server.client.preview(path), path
        name = f"{path.stem} {path.suffix[1:]} É"
        files[f"Images/{name}{path.suffix.upper()}"] = path.read_bytes()
        files[f"Masks/{name}.PNG"] = saved(Image.new("1", (size[0] // 2, size[1]), 1).crop((0, 0, *size)))
    found = taken_in(server, write_all(tmp_path / "Données", files))
    assert {file: labels.size for file, labels in found.items()} == {p.read_bytes(): s for p, s in real_files.items()}


def from_macos(files):
    """Names in UTF-8 that the zip does not declare, with accents apart, and a resource fork for each file."""
    forks = {f"__MACOSX/Set/._{index}.png": b"\0\5\26\7" for index in range(len(files))}
    archive = zip_of({f"Set/{name.replace('é', 'e~~')}": data for name, data in files.items()} | forks)
    return archive.replace(b"e~~", "e\u0301".encode())


def from_windows(files):
    """Backslashes, and names in the console's code page."""
    own = {name.replace("/", "\\").replace("é", "#"): data for name, data in files.items()}
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in (own | {"Thumbs.db": b"", "desktop.ini": b""}).items():
            archive.writestr(name, data)
    return file.getvalue().replace(b"Caf#", "Café".encode("cp437"))


@pytest.mark.parametrize("zipped", [from_macos, from_windows])
def test_a_zip_from_another_system_is_a_dataset_and_a_video(server, zipped):
    cases = {f"Café {number}.PNG": spotted("red", number) for number in (1, 2, 10, 11)}
    document = {"images": [{"id": name, "file_name": name.lower()} for name in cases]}
    document["annotations"] = [
        {"image_id": name, "segmentation": {"size": mask.shape, "counts": masks.to_rle(mask)}}
        for name, (_, mask) in cases.items()
    ]
    files = {f"Images/{name}": file for name, (file, _) in cases.items()}
    labels = {"Labels.JSON": json.dumps(document, ensure_ascii=False).encode("utf-8-sig")}
    client, found = server.client, taken_in(server, zipped(files | labels))
    assert {file: own.objects for file, own in found.items()} == {f: [masks.to_rle(m)] for f, m in cases.values()}
    with client.track(client.upload_video(zipped(files)), [{"points": [[80, 60]], "frame": 2}], window=1) as session:
        assert next(iter(session)).name.replace("e\u0301", "é") == "Café 10.PNG"


def test_a_malformed_exif_tag_does_not_keep_a_picture_or_a_mask_from_being_turned():
    # An orientation of 6, and a resolution that is text where a fraction belongs.
    tags = (
        b"II*\0\x08\0\0\0\x02\0" + b"\x12\x01\x03\0\x01\0\0\0\x06\0\0\0" + b"\x1a\x01\x02\0\x02\0\0\0x\0\0\0" + bytes(4)
    )
    picture, mask = discs((160, 120)), spotted("red", 0)[1]
    stored, stored_mask = (saved(one.transpose(STORED_AS[6]), exif=tags) for one in (picture, Image.fromarray(mask)))
    assert objects_in(stored_mask, (160, 120)) == [masks.to_rle(mask)]
    for file in (stored, file_bytes(Image.open(io.BytesIO(stored)))):
        assert np.array_equal(decode(file).pixels, decode(saved(picture)).pixels)
