"""Which files are pictures, which are masks, and which belong together. Only their paths are read."""

import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import takewhile
from pathlib import PurePosixPath

from evermask.datasets.files import File, folded
from evermask.pictures import SUFFIX

MASK = "masks?|labels?|annotations?|annos?|ann|gts?|ground[ _-]?truths?|segs?|segmentations?(?: ?class| ?object)?"
PICTURE = "(?:jpeg)?images?|imgs?|pictures?|photos?|frames?|inputs?|originals?"
ROLE_WORD = re.compile(f"(?<![a-z])(?:(?P<mask>{MASK})|{PICTURE})(?![a-z])")
MASK_SUFFIX = re.compile(rf"[ _.-](?:{MASK})(?:[ _-]?\d+)?$")
PARTS = {"train": "train(?:ing)?", "val": "val|valid|validation", "test": "test(?:ing)?"}


@dataclass(frozen=True)
class Name:
    """A path, less its case, its extension and the words that say "picture" or "mask"."""

    folders: tuple[str, ...]
    stem: str


def part_of(path: PurePosixPath) -> str | None:
    """`train`, `val` or `test`, if the innermost folder that says so does. DAVIS's sequences are not asked."""
    folders = _spelled(path).parent.parts
    for folder in reversed(folders[: folders.index("jpegimages")] if "jpegimages" in folders else folders):
        for part, word in PARTS.items():
            if re.search(f"(?<![a-z])(?:{word})(?![a-z])", folder):
                return part
    return None


def sequence_of(path: PurePosixPath) -> str | None:
    """In the DAVIS layout, the video that a frame was cut from."""
    folders = _spelled(path).parent.parts
    return folders[-1] if "jpegimages" in folders[:-1] else None


def pair(files: list[File]) -> tuple[dict[File, list[File]], dict[File, str]]:
    """Each picture's masks, if any, and what is wrong with each file that cannot be paired."""
    paths = {file: _spelled(file.path) for file in files}
    mask_paths = _masks_among(set(paths.values()), by_folder=True)
    if len(mask_paths) == len(set(paths.values())):  # as in seg_train/ and seg_test/
        mask_paths = _masks_among(mask_paths, by_folder=False)
    pairs: dict[File, list[File]] = {file: [] for file in files if paths[file] not in mask_paths}
    by_name, by_stem, by_folders = defaultdict(list), defaultdict(list), defaultdict(list)
    for picture in pairs:
        name = _name(paths[picture], paths[picture].stem)
        by_name[name].append(picture)
        by_stem[name.stem, part_of(picture.path)].append(picture)
        by_folders[name.folders].append(picture)
    names = {mask: _mask_name(paths[mask], by_name) for mask in files if paths[mask] in mask_paths}
    taken = {picture for name in names.values() for picture in by_name.get(name, [])}
    faults = {}
    for mask, name in names.items():
        found = by_name.get(name) or [p for p in by_stem.get((name.stem, part_of(mask.path)), []) if p not in taken]
        if not found and name.folders and len(by_folders[name.folders]) == 1:  # a folder for each picture
            found = by_folders[name.folders]
        found = [picture for picture in found if picture.path.stem == mask.path.stem] or found
        if len(found) == 1:
            pairs[found[0]].append(mask)
        else:
            either = " or ".join(str(picture.path) for picture in found[:2])
            faults[mask] = f"It could be the mask of {either}. Rename one." if found else "No picture has its name."
    for picture, masks in pairs.items():  # Pascal VOC has each mask twice: by class and by object
        masks = [mask for mask in masks if re.search("segmentation ?object/", str(paths[mask]))] or masks
        if len(folders := sorted({str(mask.path.parent) for mask in masks})) > 1:
            faults[picture] = f"It has masks in both {folders[0]} and {folders[1]}. Keep one of these folders."
        pairs[picture] = masks
    pairs = {picture: masks for picture, masks in pairs.items() if picture not in faults}
    return pairs, faults


def _masks_among(paths: set[PurePosixPath], *, by_folder: bool) -> set[PurePosixPath]:
    """The innermost folder with a role decides, and else the name. `face_mask.jpg` beside `face.jpg` is a mask."""
    stems = {path.with_suffix("") for path in paths}
    levels = zip(*(path.parent.parts for path in paths), strict=False)
    shared = len(list(takewhile(lambda level: len(set(level)) == 1, levels)))  # these say nothing of any one file
    masks, owners = set(), set()
    for path in paths:
        folders = list(ROLE_WORD.finditer("/".join(path.parent.parts[shared:]))) * by_folder
        owner = path.parent / MASK_SUFFIX.sub("", path.stem)
        if not (folders and folders[-1]["mask"]) and owner != path.with_suffix("") and owner in stems:
            masks.add(path)
            owners.add(owner)
        elif any(word["mask"] for word in folders[-1:] or ROLE_WORD.finditer(path.stem)):
            masks.add(path)
    return {path for path in masks if path.with_suffix("") not in owners}


def _mask_name(path: PurePosixPath, pictures: dict[Name, list[File]]) -> Name:
    """A number after the suffix counts a picture's masks (`a_mask_2`), unless it is the picture's (`a_image_2`)."""
    whole = _name(path, path.stem)
    return whole if whole in pictures else _name(path, SUFFIX.sub("", MASK_SUFFIX.sub("", path.stem)))


def _name(path: PurePosixPath, stem: str) -> Name:
    def bare(text: str) -> str:
        return " ".join(re.findall(r"[^\s_.-]+", ROLE_WORD.sub("", text)))

    return Name(tuple(filter(None, (bare(folder).replace(" ", "") for folder in path.parent.parts))), bare(stem))


def _spelled(path: PurePosixPath) -> PurePosixPath:
    """Folded, with a space between the words of a folder such as TrainImages."""
    return folded(PurePosixPath(re.sub("(?<=[a-z])(?=[A-Z])", " ", str(path.parent)), path.name))


def in_jpeg_images(path: PurePosixPath) -> bool:
    """DAVIS and Pascal VOC keep labelled and unlabelled pictures there together."""
    return "jpegimages" in folded(path).parts
