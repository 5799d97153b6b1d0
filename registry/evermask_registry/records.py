"""Immutable records, and those that are stored as JSON with a format version."""

import json
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from evermask.errors import StorageFailure
from evermask_registry.store import Store


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)

    def but(self, **changes: object) -> Self:
        """A copy with other values. Unlike `model_copy`, it does not carry over cached properties."""
        return self.model_validate({name: getattr(self, name) for name in type(self).model_fields} | changes)


class Document(Record):
    format_version: int = 1

    @classmethod
    def upgraded(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """The fields of an earlier format, in today's."""
        return fields

    @classmethod
    def read(cls, store: Store, key: str) -> Self:
        if (found := cls.find(store, key)) is None:
            raise store.missing(key)
        return found

    @classmethod
    def find(cls, store: Store, key: str) -> Self | None:
        if (data := store.find(key)) is None:
            return None
        try:
            fields = cls.upgraded(json.loads(data))
            if (found := fields["format_version"]) != cls.model_fields["format_version"].default:
                raise StorageFailure(f"The file {store.prefix}{key} is in format {found}. Upgrade Evermask.")
            return cls.model_validate(fields)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise store.damaged(key) from error

    def to_bytes(self) -> bytes:
        return self.model_dump_json().encode()
