"""How a server is set up. The command line fills this in from its options and EVERMASK_* variables."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

DeviceName = Literal["auto", "cpu", "cuda"]
Precision = Literal["auto", "float32", "bfloat16", "float16"]


@dataclass(frozen=True)
class Keys:
    use: tuple[str, ...] = field(default=(), repr=False)
    admin: tuple[str, ...] = field(default=(), repr=False)

    def __bool__(self) -> bool:
        return bool(self.use or self.admin)


@dataclass(frozen=True)
class Settings:
    home: Path = Path("~/.evermask")
    host: str = "127.0.0.1"
    port: int = 8000
    checkpoint: Path | None = None
    """A safetensors file or a folder with one. By default, the original SAM ViT-B from Hugging Face."""
    video_models: Path | None = None
    """A folder with the engine `fused`'s models. By default they come from Hugging Face."""
    device: DeviceName = "auto"
    precision: Precision = "auto"
    cache_mb: int = 384
    batch_size: int | None = None
    timeout: float | None = 120
    session_hours: float = 24
    """How long a track that nobody follows keeps its checkpoint and its live frames."""
    queue: int = 32
    """Requests in hand whose picture was not held when they came."""
    keys: Keys = Keys()
    lazy: bool = False
    """Load the model only if a request needs it, and skip the warm-up: for a command that runs in-process."""
