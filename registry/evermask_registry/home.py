"""From `--home` to its store."""

import re
import secrets
from pathlib import Path

from evermask.errors import InvalidInput
from evermask_registry.folder import Folder
from evermask_registry.store import Store

UNFINISHED = "unfinished-backup"


def is_url(home: str | Path) -> bool:
    return bool(re.match(r"\w+://", str(home)))


def open_home(home: str | Path) -> Store:
    store: Store
    if str(home).startswith("s3://"):
        from evermask_registry.bucket import Bucket

        store = Bucket.connect(str(home))
    elif is_url(home) or Path(home).expanduser().is_file():
        raise InvalidInput("A home is a folder, or s3://BUCKET/PREFIX.")
    else:
        store = Folder(Path(home).expanduser())
    if store.exists(UNFINISHED):
        raise InvalidInput(f"{home} holds a backup that was not finished. Delete it, and back up again.")
    return store


def identity(home: Store) -> str:
    """What tells the processes of one home from those of another that use the same Redis."""
    if not home.exists("id"):
        home.create("id", secrets.token_hex(4).encode())
    return home.read("id").decode()
