import io
import json
import zipfile

import numpy as np
import pytest
from PIL import Image

from evermask import limits, masks
from evermask.datasets.files import opened, zipped
from evermask.errors import InvalidInput, TooLarge
from tests.datasets.reading import read
from tests.drawing import labelled, saved, spotted, write_all, zip_of

CASES = [spotted("red", seed) for seed in range(2)]
LAYOUTS = [
    ("images/{}.png", "masks/{}.png"),
    ("Set/Images/Case{}.PNG", "Set/MASKS/case{}.Tif"),
    ("{}.jpg", "{}_mask.png"),
    ("segmentation data/seg_{}.jpg", "segmentation data/seg_{}_MASK.png"),
    ("images/{}.png", "images/{}-mask.png"),
    ("images/with_mask_{}.png", "labels/with_mask_{}.png"),
    ("train/{}.jpg", "train_masks/{}_mask.gif"),
    ("images/train/{}.jpg", "annotations/train/{}.png"),
    ("Task1-2_Training_Input/ISIC_{}.jpg", "Task1_Training_GroundTruth/ISIC_{}_segmentation.png"),
    ("img/image_{}.png", "gt/mask_{}.png"),
    ("case{}/image.png", "case{}/mask.png"),
    ("case{}/images/scan.png", "case{}/masks/scan.png"),
    ("JPEGImages/480p/clip{}/00000.jpg", "Annotations/480p/clip{}/00000.png"),
    ("set\\images\\{}.png", "set\\masks\\{}.png"),
    ("images/caf\u00e9 {}.png", "masks/CAFE\u0301 {}.png"),
    ("TrainImages/{}.png", "TrainMasks/{}.png"),
    ("images/{}.jpg", "masks/{}.jpg.png"),
    ("seg_{}/a.jpg", "seg_{}/a_mask.png"),
    ("id{}/images/id.png", "id{}/masks/5f1c.png"),
    ("images/a.{}.b.png", "masks/a.{}.b.png"),
]


@pytest.mark.parametrize(("picture", "mask"), LAYOUTS)
def test_each_picture_finds_its_own_mask(picture, mask):
    files = {"__MACOSX/images/._0.png": b"junk", "images/.hidden.png": b"", "Thumbs.db": b"", "notes.json": b"[]"}
    for number, (file, pixels) in enumerate(CASES):
        files |= {picture.format(number): file, mask.format(number): saved(Image.fromarray(pixels))}
    dataset, found = read(files)
    assert dataset.notes() == []
    np.testing.assert_array_equal(list(found.values()), [[pixels] for _, pixels in CASES])


def test_several_masks_of_one_picture_are_its_objects():
    first, second = (saved(Image.fromarray(pixels)) for _, pixels in CASES)
    _, found = read({"a (1).png": CASES[0][0], "a (1)_mask.png": first, "a (1)_mask_1.png": second})
    np.testing.assert_array_equal(found["a (1).png"], [pixels for _, pixels in CASES])


def test_every_unusable_file_is_named():
    files = labelled("red", range(7))
    files |= {"images/0.png": b"cut", "masks/1.png": b"cut", "masks/2.png": saved(Image.new("L", (9, 9)))}
    files |= {"masks/5.png": saved(Image.new("L", (160, 120)))}
    del files["masks/3.png"], files["images/4.png"]
    dataset, found = read(files)
    assert list(found) == ["images/6.png"]
    named = sorted(fault.split(":")[0] for fault in dataset.faults)
    assert named == ["images/0.png", "images/3.png", "masks/1.png", "masks/2.png", "masks/4.png"]
    assert "no object to prompt for: images/5.png" in dataset.notes()[-1]


def test_a_mask_that_fits_two_pictures_is_not_guessed():
    dataset, _ = read(labelled("red", range(2)) | {"images/1.jpg": CASES[0][0]})
    assert "masks/1.png: It could be the mask of images/1.jpg or images/1.png" in dataset.faults[0]


def test_masks_in_two_folders_are_not_taken_for_two_objects():
    files = labelled("red", [0, 1])
    dataset, found = read(files | {"gt_edge/1.png": files["masks/1.png"], "gt_object/1.png": files.pop("masks/1.png")})
    assert "images/1.png: It has masks in both gt_edge and gt_object" in dataset.faults[0]
    assert list(found) == ["images/0.png"]


def in_coco_files(*parts):
    documents = {f"instances_{part}2017.json": coco(SQUARE, name=f"{n}.png") for n, part in enumerate(parts)}
    documents["captions.json"] = coco(None)
    return {name: json.dumps(d) for name, d in documents.items()} | {f"images/{n}.png": CASES[0][0] for n in range(3)}


@pytest.mark.parametrize("folders", [("train/", "valid/", "test/"), ("A/TrainSet/", "B/Val/", "C/TestSet/"), None])
def test_the_test_set_is_kept_from_training_and_is_all_that_is_scored(folders):
    files = {} if folders else in_coco_files("train", "val", "test")
    for folder in folders or ():
        files |= labelled("red", [0], folder)
    (training, _), (testing, _) = read(files), read(files)
    assert training.faults == []
    training.keep_for_training()
    testing.keep_for_testing()
    assert ([item.part for item in training.items], [item.part for item in testing.items]) == (
        ["train", "val"],
        ["test"],
    )


def test_real_davis_frames_know_their_video_and_void_is_no_object(data):
    with opened(data / "video" / "davis16") as files:
        chosen = {str(file.path): file.read() for file in files if file.path.stem == "00003"}
    dataset, found = read(chosen)
    assert len({item.sequence for item in dataset.items}) == len(found) == 10
    assert {len(objects) for objects in found.values()} == {1}
    _, several = read(data / "video" / "multi_object")
    assert [len(objects) for path, objects in several.items() if "tennis" in path] == [2, 2]


def test_a_folder_of_links_is_zipped_whole(tmp_path):
    write_all(tmp_path / "real", labelled("red", [10, 2]))
    (tmp_path / "set").mkdir()
    for name, target in {"images": "real/images", "masks": "real/masks", "again": "set"}.items():
        (tmp_path / "set" / name).symlink_to(tmp_path / target)
    (tmp_path / "real/images/gone.png").symlink_to(tmp_path / "nowhere")
    with zipped(tmp_path / "set") as file:
        dataset, found = read(file)
    assert list(found) == ["images/2.png", "images/10.png"]
    assert dataset.faults[0].startswith("images/gone.png")


def test_a_zip_that_unpacks_past_the_limit_is_refused_unread(monkeypatch):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.png", bytes(2**21))
    monkeypatch.setattr(limits, "DATASET_BYTES", 2**20)
    with pytest.raises(TooLarge):
        read(file)


def coco(*segmentations, name="0.png", **image):
    annotations = [{"id": 1, "image_id": 7, "segmentation": shape} for shape in segmentations]
    return {"images": [{"id": 7, "file_name": name, "width": 160, "height": 120, **image}], "annotations": annotations}


SQUARE = [[10, 20, 50, 20, 50, 60, 10, 60]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_coco_polygons_and_both_kinds_of_rle_are_objects(encoding):
    file, pixels = CASES[0]
    runs = {"size": [120, 160], "counts": [120, 240, 120 * 157]}
    document = coco(SQUARE, {"size": [120, 160], "counts": masks.to_rle(pixels)}, runs, [], [[1, 2, 3, 4]])
    square, columns = np.zeros((2, 120, 160), bool)
    square[20:60, 10:50] = columns[:, 1:3] = True
    _, found = read({"images/0.png": file, "labels.json": json.dumps(document).encode(encoding)})
    np.testing.assert_array_equal(found["images/0.png"], [square, pixels, columns])


@pytest.mark.parametrize(
    "name", ["a b.png", "A B.PNG", "C:\\export\\a b.png", "/data/upload/3/a%20b.png", "../a b.png"]
)
def test_coco_finds_a_picture_however_the_export_names_it(name):
    files = {"train2017/a b.png": CASES[0][0], "val2017/a b.png": CASES[1][0]}
    _, found = read(files | {"annotations/instances_val2017.json": json.dumps(coco(SQUARE, name=name))})
    assert list(found) == ["val2017/a b.png"]


def test_a_missing_picture_does_not_give_its_labels_to_a_namesake_in_another_set():
    document = json.dumps(coco(SQUARE))
    dataset, _ = read({"train/0.png": CASES[0][0], "train/a.json": document, "test/a.json": document})
    assert "0.png in test/a.json: The picture is missing" in dataset.faults[0]


def test_a_zip_from_macos_keeps_its_accents():
    data = zip_of({"cafe__.png": CASES[0][0], "a.json": json.dumps(coco(SQUARE, name="caf\u00e9.png"))})
    assert len(read(io.BytesIO(data.replace(b"cafe__", "cafe\u0301".encode())))[1]) == 1


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (coco(SQUARE, width=80), "80×120 pixels"),
        (coco([[0.1, 0.1, 0.9, 0.1, 0.9, 0.9]]), "between 0 and 1"),
        (coco([[0, 0, 1e12, 0, 5, 5]]), "far outside"),
        (coco([[0, 0, float("nan"), 0, 5, 5]]), "far outside"),
        (coco([[1, 2, 3]]), "neither polygons"),
        (coco("text"), "neither polygons"),
        (coco({"size": [120, 160], "counts": [5, 5]}), "add up"),
        (coco({"size": [120, 160], "counts": None}), "add up"),
    ],
)
def test_a_bad_annotation_names_its_picture_and_cause(document, cause):
    dataset, found = read({"0.png": CASES[0][0], "a.json": json.dumps(document)})
    [fault] = dataset.faults
    assert (fault.startswith("0.png in a.json: "), cause in fault, found) == (True, True, {})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (json.dumps(coco([])), "not only boxes"),
        (json.dumps(coco(SQUARE))[:-9], "a.json: It is not valid JSON"),
        (json.dumps(coco(SQUARE, name="other.png")), "other.png in a.json: The picture is not in the dataset"),
        ("{}", "0.png: No mask has its name"),
    ],
    ids=["boxes", "cut", "missing", "unlabelled"],
)
def test_a_dataset_with_no_usable_label_says_why(text, cause):
    with pytest.raises(InvalidInput, match=cause):
        read({"0.png": CASES[0][0], "a.json": text})
