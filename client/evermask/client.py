"""The client's calls for pictures, modules and trainings."""

import re
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import httpx
from numpy.typing import ArrayLike

from evermask.datasets.files import zipped
from evermask.errors import (
    ImageNotHeld,
    InvalidInput,
    TrainingFailed,
    Unavailable,
)
from evermask.pictures import Source, file_bytes, picture_id
from evermask.schemas import (
    AUTO,
    NAME_PATTERN,
    DatasetInfo,
    DatasetList,
    ExamplesReply,
    ImageReply,
    Mask,
    MaskFormat,
    ModuleInfo,
    ModuleList,
    Prompt,
    Readiness,
    Rle,
    SegmentReply,
    TrainedForm,
    Training,
    TrainingList,
)
from evermask.transport import PATIENCE, as_json, id_path, prompt_fields
from evermask.video_calls import VideoCalls

File = tuple[str, tuple[str, bytes]]


class Client(VideoCalls):
    """A connection to an Evermask server, safe to share between threads.

    A picture is a path, a file's bytes, a PIL image or an array. It is uploaded once: later calls send its id,
    and send the picture again only if the server has dropped it.
    """

    @cached_property
    def _sent(self) -> deque[str]:
        return deque(maxlen=1024)

    def segment(
        self,
        image: Source,
        points: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        *,
        box: ArrayLike | None = None,
        mask: Mask | Rle | ArrayLike | None = None,
        objects: Sequence[Prompt | dict[str, Any]] | None = None,
        module: str = AUTO,
        multimask: bool = False,
        format: MaskFormat = "rle",
    ) -> SegmentReply:
        """Masks for one prompt, or for several `objects`. Coordinates are (x, y) pixels as displayed."""
        fields = prompt_fields({"points": points, "labels": labels, "box": box, "mask": mask})
        if objects is not None:
            fields["objects"] = [prompt_fields(dict(prompt)) for prompt in objects]
        fields |= {"module": module, "multimask": multimask, "format": format}
        return SegmentReply.model_validate_json(self._about_picture("segment", image, fields).content)

    def encode(self, image: Source, *, module: str = AUTO) -> ImageReply:
        """Do a picture's slow work now, so that its first click is quick."""
        return ImageReply.model_validate_json(self._about_picture("images", image, {"module": module}).content)

    def preview(self, image: Source) -> bytes:
        """A JPEG of the picture as the server sees it, at up to 4,096 pixels a side."""
        return self._call("POST", "images/preview", files={"image": ("image", file_bytes(image))}).content

    def modules(self, *, retired: bool = False) -> ModuleList:
        return ModuleList.model_validate_json(self._call("GET", "modules", params={"retired": retired}).content)

    def module(self, name: str) -> ModuleInfo:
        return ModuleInfo.model_validate_json(self._call("GET", _path(name)).content)

    def push(self, name: str, file: str | Path | bytes, examples: Iterable[Source] = ()) -> ModuleInfo:
        """Upload a module file as the next version of `name`, and make it the active one."""
        files = [("file", ("module.safetensors", file_bytes(file))), *_examples(examples)]
        return ModuleInfo.model_validate_json(self._call("POST", "modules", data={"name": name}, files=files).content)

    def pull(self, name: str, version: int | None = None) -> bytes:
        """A module's file, with its routing embeddings. By default, the active version's."""
        return self._call("GET", _path(name, "file"), params={} if version is None else {"version": version}).content

    def activate(self, name: str, version: int) -> ModuleInfo:
        """Promote a version, roll back to one, or bring back a retired module."""
        reply = self._call("PUT", _path(name, "active"), json={"version": version})
        return ModuleInfo.model_validate_json(reply.content)

    def delete(self, name: str, *, purge: bool = False) -> None:
        """Retire a module. Its versions are kept, unless `purge` deletes them and its examples for good."""
        self._call("DELETE", _path(name), params={"purge": purge})

    def add_examples(self, name: str, examples: Iterable[Source], *, replace: bool = False) -> ExamplesReply:
        """Route pictures like these to `name`, or to plain SAM if that is `none`."""
        reply = self._call("POST", _path(name, "examples"), data={"replace": replace}, files=_examples(examples))
        return ExamplesReply.model_validate_json(reply.content)

    def set_automatic(self, name: str, automatic: bool) -> ModuleInfo:
        """Let `auto` choose a module, or serve it only by name, whatever the server decided."""
        reply = self._call("PUT", _path(name, "routing"), json={"automatic": automatic})
        return ModuleInfo.model_validate_json(reply.content)

    def train(
        self,
        name: str,
        dataset: str | Path | bytes,
        *,
        epochs: int | None = None,
        form: TrainedForm = "late",
        replace: bool = False,
        skip_unusable: bool = False,
    ) -> Training:
        """Start learning `name` from a folder or a zip. This returns once the dataset is checked: see `wait`."""
        fields = {"name": _checked(name), "form": form, "replace": replace, "skip_unusable": skip_unusable}
        with zipped(dataset) as file:
            data = fields | ({} if epochs is None else {"epochs": epochs})
            reply = self._call("POST", "trainings", data=data, files={"dataset": ("dataset.zip", file)})
        return Training.model_validate_json(reply.content)

    def wait(self, training: Training | str, on_progress: Callable[[Training], object] | None = None) -> Training:
        """Follow a training to its end, even through a server's restart. Raises TrainingFailed unless it finishes."""
        now, pause, heard = self.training(training), 0.05, time.monotonic()
        while True:
            if on_progress:
                on_progress(now)
            if now.state == "finished":
                return now
            if now.has_ended:
                raise TrainingFailed(now.detail)
            time.sleep(pause := min(0.5, 1.5 * pause))
            try:
                now, heard = self.training(now), time.monotonic()
            except Unavailable:
                if time.monotonic() - heard > PATIENCE:
                    raise

    def training(self, training: Training | str) -> Training:
        return Training.model_validate_json(self._call("GET", id_path("trainings", training)).content)

    def trainings(self) -> list[Training]:
        return TrainingList.model_validate_json(self._call("GET", "trainings").content).trainings

    def cancel(self, training: Training | str) -> Training:
        return Training.model_validate_json(self._call("DELETE", id_path("trainings", training)).content)

    def datasets(self) -> list[DatasetInfo]:
        return DatasetList.model_validate_json(self._call("GET", "datasets").content).datasets

    def delete_dataset(self, name: str) -> None:
        """Delete a module's stored pictures, labels and features. Its versions are kept."""
        self._call("DELETE", f"datasets/{_checked(name)}")

    def ready(self) -> Readiness:
        """The server's device and backbone. Raises Unavailable until it can answer."""
        return Readiness.model_validate_json(self._call("GET", "ready").content)

    def _about_picture(self, path: str, image: Source, fields: dict[str, Any]) -> httpx.Response:
        file = file_bytes(image)
        image_id = picture_id(file)
        if image_id in self._sent:
            with suppress(ImageNotHeld):
                body = as_json({**fields, "image_id": image_id})
                return self._call("POST", path, content=body, headers={"content-type": "application/json"})
        form = {name: value if isinstance(value, str) else as_json(value) for name, value in fields.items()}
        reply = self._call("POST", path, data=form, files={"image": ("image", file)})
        self._sent.append(image_id)
        return reply


def _examples(sources: Iterable[Source]) -> list[File]:
    if isinstance(sources, str | bytes | Path):
        raise InvalidInput("Give examples as a list of pictures, such as Path(folder).glob('*.jpg').")
    return [
        ("examples", (Path(source).name if isinstance(source, str | Path) else f"example {index}", file_bytes(source)))
        for index, source in enumerate(sources)
    ]


def _path(name: str, *rest: str) -> str:
    return "/".join(("modules", _checked(name), *rest))


def _checked(name: str) -> str:
    if not re.fullmatch(NAME_PATTERN, name):
        raise InvalidInput(f"{name!r} is not a module's name: those are lower-case letters, digits, - and _.")
    return name
