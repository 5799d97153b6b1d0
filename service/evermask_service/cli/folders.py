"""Finding pictures and checkpoints in users' folders."""

from pathlib import Path

from evermask.errors import InvalidInput

PLAIN_DATASET = "coco"
IMPORTED_EXAMPLES = 100
"""Taken from each of a SAMCL checkout's datasets, which hold thousands when complete."""


def pictures_in(folder: Path) -> list[Path]:
    """The pictures in a folder. In a dataset, its training images: not its masks, nor its test set."""
    from evermask.pictures import SUFFIX

    found = {}
    for path in sorted(folder.rglob("*")):
        parts = [part.lower() for part in path.relative_to(folder).parts]
        if SUFFIX.fullmatch(path.suffix) and path.is_file() and not any(part[0] == "." for part in parts):
            found[path] = parts[:-1]
    pictures = [path for path, parents in found.items() if "images" in parents]
    pictures = [path for path in pictures if "train" in found[path]] or pictures
    pictures = pictures or [path for path, parents in found.items() if not parents]
    if not pictures:
        raise InvalidInput(f"There are no pictures in {folder}, nor in a folder named images below it.")
    return pictures


def spread(pictures: list[Path], count: int) -> list[Path]:
    """At most `count` of them, evenly spaced."""
    return pictures if len(pictures) <= count else [pictures[i * len(pictures) // count] for i in range(count)]


def samcl_checkout(root: Path) -> tuple[dict[str, Path], dict[str, list[Path]]]:
    """The checkpoints by module name, and the examples of each and of `none`."""
    files = sorted((root / "checkpoint" / "SAM1").glob("*.pth"))
    checkpoints = {path.stem.lower(): path for path in files if path.stem.lower() != "module_selector"}
    if not checkpoints:
        raise InvalidInput(f"{root} is not a SAMCL checkout: it has no modules in checkpoint/SAM1.")
    datasets = {path.name.lower(): path for path in root.glob("data/*") if path.is_dir()}
    if missing := checkpoints.keys() - datasets.keys():
        raise InvalidInput(f"{root / 'data'} has no folder of pictures to route by for {', '.join(sorted(missing))}.")
    folders = {name: datasets[name] for name in checkpoints}
    if PLAIN_DATASET in datasets.keys() - checkpoints.keys():
        folders["none"] = datasets[PLAIN_DATASET]
    return checkpoints, {name: spread(pictures_in(path), IMPORTED_EXAMPLES) for name, path in folders.items()}
