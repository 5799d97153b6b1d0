"""The whole registry at one moment. A change makes a new snapshot, and touches no storage."""

import re
from datetime import UTC, datetime
from functools import cached_property
from typing import Self

from pydantic import BaseModel, ConfigDict

from evermask.errors import InvalidInput, NotFound
from evermask.schemas import AUTO, NAME_PATTERN, NEAREST, NONE
from evermask_registry.backbone import Backbone

FORMAT_VERSION = 1


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)

    def but(self, **changes: object) -> Self:
        """A copy with other values. Unlike `model_copy`, it does not carry over cached properties."""
        return self.model_validate({name: getattr(self, name) for name in type(self).model_fields} | changes)


class Examples(Record):
    """A stored set of routing embeddings."""

    key: str
    count: int
    gap: float
    """How far one of them may be from its nearest other, as a cosine distance."""


class Version(Record):
    version: int
    form: str
    created: datetime
    weights: str
    """The key of the module file."""
    examples: Examples
    metrics: dict[str, float]


class Module(Record):
    versions: tuple[Version, ...]
    active: int | None
    """None once retired."""


class Snapshot(Record):
    format_version: int = FORMAT_VERSION
    number: int = 0
    backbone: str | None = None
    modules: dict[str, Module] = {}
    plain: Examples | None = None
    """The examples of `none`."""
    selector: str | None = None
    """The key of the selector for `domains`, or None while no module is active."""

    @cached_property
    def domains(self) -> dict[str, Examples]:
        """What routing chooses between, in the order of the selector's classes."""
        domains = {name: m.versions[m.active - 1].examples for name, m in self.modules.items() if m.active}
        return dict(sorted((domains | {NONE: self.plain} if self.plain else domains).items()))

    def check_backbone(self, backbone: Backbone) -> None:
        if self.backbone not in (None, backbone.id):
            raise InvalidInput(
                f"The modules in this home folder fit the backbone {self.backbone}, but the checkpoint is "
                f"{backbone.id}. Use the checkpoint that they were made for, or another --home."
            )

    def module(self, name: str, *, even_retired: bool = False) -> Module:
        module = self.modules.get(name)
        if module is None:
            raise NotFound(f"There is no module named {name[:80]!r}. `evermask modules list` shows them.")
        if not (module.active or even_retired):
            raise NotFound(f"The module {name} is retired. Activate one of its versions to bring it back.")
        return module

    def version(self, name: str, number: int | None = None, *, even_retired: bool = False) -> Version:
        """By default, the active one."""
        module = self.module(name, even_retired=even_retired and number is not None)
        number = module.active if number is None else number
        if not number or not 0 < number <= len(module.versions):
            raise NotFound(f"The module {name} has no version {number}. Its last is {len(module.versions)}.")
        return module.versions[number - 1]

    def examples(self, name: str) -> Examples | None:
        return self.plain if name == NONE else self.version(name).examples

    def with_version(self, name: str, form: str, weights: str, examples: Examples, metrics: dict[str, float]) -> Self:
        """Add the next version and activate it. A number is never used again, even after retirement."""
        earlier = self.modules[name].versions if name in self.modules else ()
        number, now = len(earlier) + 1, datetime.now(UTC)
        new = Version(version=number, form=form, created=now, weights=weights, examples=examples, metrics=metrics)
        return self._with(name, (*earlier, new), number)

    def with_examples(self, name: str, examples: Examples) -> Self:
        """Examples belong to the active version, and are rolled back with it."""
        if name == NONE:
            return self.but(plain=examples)
        module = self.module(name)
        versions = tuple(v.but(examples=examples) if v.version == module.active else v for v in module.versions)
        return self._with(name, versions, module.active)

    def with_active(self, name: str, number: int) -> Self:
        self.version(name, number, even_retired=True)
        return self._with(name, self.modules[name].versions, number)

    def with_retired(self, name: str) -> Self:
        return self._with(name, self.module(name).versions, None)

    def _with(self, name: str, versions: tuple[Version, ...], active: int | None) -> Self:
        return self.but(modules={**self.modules, name: Module(versions=versions, active=active)})


def check_name(name: str) -> None:
    if not re.fullmatch(NAME_PATTERN, name):
        raise InvalidInput(f"A module's name is 1 to 64 lower-case letters, digits, - and _, not {name[:80]!r}.")
    if name in (AUTO, NEAREST, NONE):
        raise InvalidInput(f"The name {name} has its own meaning in a request's `module`. Choose another.")
