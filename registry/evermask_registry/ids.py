"""The ids of trainings, videos and tracks. They sort in order of time, and are safe as folder names."""

import re
import secrets
from datetime import UTC, datetime, timedelta

from evermask_registry.store import Store

ABANDONED = timedelta(days=1)
"""An upload that has no record after this long was cut off by a crash."""


def new_id(ago: timedelta = timedelta()) -> str:
    return f"{datetime.now(UTC) - ago:%Y%m%d-%H%M%S%f}-{secrets.token_hex(2)}"


def is_id(text: str) -> bool:
    return bool(re.fullmatch("[0-9]{8}-[0-9]{12}-[0-9a-f]{4}", text))


def is_recorded(store: Store, id: str, record: str) -> bool:
    """Whether the id's folder holds the file `record`, which is written last."""
    return is_id(id) and store.exists(f"{id}/{record}")


def recorded(store: Store, record: str) -> list[str]:
    return [id for id in store.names("") if is_recorded(store, id, record)]


def drop_abandoned(store: Store, record: str) -> None:
    for id in store.names(""):
        if is_id(id) and id < new_id(ago=ABANDONED) and not store.exists(f"{id}/{record}"):
            store.clear(id)
