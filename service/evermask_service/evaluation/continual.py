"""Learning domains in turn, and scoring all of them after each: the accuracy matrix of SAMCL's section 3."""

import re
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from evermask.client import Client
from evermask.datasets.dataset import find_dataset
from evermask.datasets.files import opened
from evermask.errors import Conflict, InvalidInput
from evermask.schemas import AUTO, NONE
from evermask.scores import continual
from evermask_registry.folder import Folder
from evermask_registry.records import Document
from evermask_registry.snapshot import check_name
from evermask_service.evaluation import drawing
from evermask_service.evaluation.images import evaluate

FILE = "continual.json"
MEASURES = {"mIoU": "iou", "mF1": "f1", "MAE": "mae"}


class Results(Document):
    domains: list[str]
    rows: tuple[list[dict[str, float]], ...] = ()
    """Each domain's scores with plain SAM, and then after each is learned."""

    def matrix(self, measure: str = "mIoU") -> list[list[float]]:
        return [[scores[MEASURES[measure]] for scores in row] for row in self.rows]

    def measures(self, measure: str = "mIoU") -> dict[str, float]:
        plain, *learned = self.matrix(measure)
        return continual(learned) | {"plain SAM": sum(plain) / len(plain)}


def learn_in_turn(client: Client, sources: list[Path], out: Path, learn: Callable[[str, Path], object]) -> Results:
    """Results are saved after each domain, and a second call with the same `out` goes on from there."""
    names, store = [_name(source) for source in sources], Folder(out)
    if len(set(names)) < len(names):
        raise InvalidInput("Each dataset's folder or zip names its module, so no two may have the same name.")
    results = Results.read(store, FILE) if store.exists(FILE) else Results(domains=names)
    if results.domains != names:
        raise InvalidInput(f"{out} holds the results for {', '.join(results.domains)}. Give another --out.")
    known = {module.name for module in client.modules().modules}
    if taken := known & set(names[len(results.rows) :]):
        raise Conflict(f"The server has a module named {min(taken)}. Use a server without it, or none.")
    for turn in range(len(results.rows), len(names) + 1):
        if turn and names[turn - 1] not in known:
            learn(names[turn - 1], sources[turn - 1])
        row = [asdict(evaluate(client, source, AUTO if turn else NONE).scores) for source in sources]
        results = results.but(rows=[*results.rows, row])
        store.replace(FILE, results.to_bytes())
    drawing.plot(["plain SAM", *(f"+ {name}" for name in names)], names, results.matrix()).save(out / "continual.png")
    return results


def _name(source: Path) -> str:
    """The module's name, once it is clear that the dataset has something to learn from and something to test on."""
    with opened(source) as files:
        if not {"train", "test"} <= {item.part for item in find_dataset(files).items}:
            raise InvalidInput(f"{source} needs a folder named train and one named test, each with its labels.")
    path = source.resolve()
    name = re.sub("[^a-z0-9_-]+", "-", (path.name if path.is_dir() else path.stem).lower())
    check_name(name)
    return name
