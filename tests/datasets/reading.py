import io

from evermask import masks
from evermask.datasets.dataset import find_dataset
from evermask.datasets.files import opened
from evermask_worker.picture import decode
from tests.drawing import zip_of


def read(source):
    """The dataset, and each usable picture's objects by its path. `source` is a path, or files by their paths."""
    with opened(io.BytesIO(zip_of(source)) if isinstance(source, dict) else source) as files:
        dataset = find_dataset(files)
        loaded = filter(None, [dataset.load(item, lambda file: decode(file).size) for item in dataset.items])
    return dataset, {str(x.item.picture.path): [masks.from_rle(o, x.size[::-1]) for o in x.objects] for x in loaded}
