"""The encoder's arithmetic between its matrix products: run eagerly, or compiled where that has been done."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

Result = TypeVar("Result")


class Kernels:
    """A function is compiled for one set of shapes. With any other, such as a larger batch, it runs eagerly."""

    def __init__(self) -> None:
        self.loaded: dict[str, Any] = {}

    def __call__(self, function: Callable[..., Result], *tensors: Tensor) -> Result:
        if not self.has(function, *tensors):
            return function(*tensors)
        results = self.loaded[name_of(function, tensors)].run([tensor.contiguous() for tensor in tensors])
        return cast(Result, results if len(results) > 1 else results[0])

    def has(self, function: Callable[..., object], *tensors: Tensor) -> bool:
        return bool(self.loaded) and name_of(function, tensors) in self.loaded

    def load(self, folder: Path) -> None:
        """torch's public loader would import its compiler, and leave a copy of each kernel in the temporary folder."""
        runner = torch._C._aoti.AOTIModelContainerRunnerCpu
        self.loaded = {path.relative_to(folder).parts[0]: runner(str(path), 1) for path in folder.rglob("*.so")}


def name_of(function: Callable[..., object], tensors: tuple[Tensor, ...]) -> str:
    return "-".join([function.__name__, *("x".join(map(str, tensor.shape)) for tensor in tensors)])


EAGER = Kernels()
