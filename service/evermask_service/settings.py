"""How a server is set up. The command line fills this in from its options and EVERMASK_* variables."""

from dataclasses import dataclass, field
from pathlib import Path

from evermask_worker.settings import WorkerSettings

HOME = "~/.evermask"


@dataclass(frozen=True)
class Keys:
    use: tuple[str, ...] = field(default=(), repr=False)
    admin: tuple[str, ...] = field(default=(), repr=False)

    def __bool__(self) -> bool:
        return bool(self.use or self.admin)


@dataclass(frozen=True)
class Settings(WorkerSettings):
    home: str | Path = HOME
    """A folder, or s3://BUCKET/PREFIX."""
    redis: str | None = field(default=None, repr=False)
    host: str = "127.0.0.1"
    port: int = 8000
    queue: int = 32
    """For each worker, requests in hand whose picture was not held when they came."""
    quota_gb: float | None = None
    keys: Keys = Keys()
    label_studio_url: str | None = None
    label_studio_token: str | None = field(default=None, repr=False)
