"""How a worker is set up."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

DeviceName = Literal["auto", "cpu", "cuda"]
Precision = Literal["auto", "float32", "bfloat16", "float16", "int8", "float8"]
RuntimeName = Literal["auto", "eager", "onnx", "cuda-graphs"]


@dataclass(frozen=True, kw_only=True)
class WorkerSettings:
    checkpoint: Path | None = None
    """A safetensors file or a folder with one. By default, the original SAM ViT-B from Hugging Face."""
    video_models: Path | None = None
    """A folder with the engine `fused`'s models. By default they come from Hugging Face."""
    device: DeviceName = "auto"
    precision: Precision = "auto"
    runtime: RuntimeName = "auto"
    cache_mb: int = 384
    batch_size: int | None = None
    timeout: float | None = 120
    session_hours: float = 24
    """How long a track that nobody follows keeps its checkpoint and its live frames."""
    lapse: float = 10
    """Seconds of silence after which a process is taken for dead."""
    lazy: bool = False
    """Load the model only if a request needs it, and skip the warm-up: for a command that runs in-process."""

    @property
    def beat(self) -> float:
        """Seconds between signs of life, and between looks for stored jobs."""
        return self.lapse / 5
