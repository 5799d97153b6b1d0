"""The whole registry at one moment. A change makes a new snapshot, and touches no storage."""

import re
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Self

from pydantic import Field

from evermask.errors import InvalidInput, NotFound
from evermask.schemas import AUTO, NAME_PATTERN, NEAREST, NONE, ModuleInfo, VersionInfo
from evermask_registry.backbone import Backbone
from evermask_registry.records import Document, Record

ENOUGH_EXAMPLES = 15
TENSORS_VERSION = "1"
"""Of the files of examples and selectors."""


class Examples(Record):
    """A stored set of routing embeddings."""

    key: str
    count: int
    gap: float
    """How far one of them may be from its nearest other, as a cosine distance."""
    least_gap: float = 0
    """The gap that training measured. It knew which pictures were near-duplicates, and later additions do not."""


class Version(Record):
    version: int
    form: str
    created: datetime
    weights: str
    """The key of the module file."""
    examples: Examples
    metrics: dict[str, float]
    training: str | None = None
    """The id of the training that made it, which therefore cannot publish twice."""


class Module(Record):
    versions: tuple[Version, ...] = ()
    active: int | None = None
    """None once retired, and until a version is good enough."""
    retired: bool = False
    twin: str | None = None
    """The earlier module that the selector could not tell this one from."""
    chosen_automatic: bool | None = None
    """The user's word on automatic routing, which overrides `twin`."""

    @property
    def automatic(self) -> bool:
        return self.twin is None if self.chosen_automatic is None else self.chosen_automatic


class Snapshot(Document):
    format_version: int = 2
    number: int = 0
    backbone: str | None = None
    modules: dict[str, Module] = Field(default_factory=dict)
    plain: Examples | None = None
    """The examples of `none`."""
    selector: str | None = None
    """The key of the selector for `domains`, or None while they hold no module."""
    requests: tuple[str, ...] = ()
    """The ids of the latest changes, so that one which is delivered twice is made once."""

    @classmethod
    def upgraded(cls, fields: dict[str, Any]) -> dict[str, Any]:
        if fields["format_version"] == 1:  # there, only retiring left a module without an active version
            modules = {name: m | {"retired": m["active"] is None} for name, m in fields["modules"].items()}
            return fields | {"format_version": 2, "modules": modules}
        return fields

    @cached_property
    def domains(self) -> dict[str, Examples]:
        """What routing chooses between, in the order of the selector's classes."""
        domains = {n: m.versions[m.active - 1].examples for n, m in self.modules.items() if m.active and m.automatic}
        return dict(sorted((domains | {NONE: self.plain} if self.plain else domains).items()))

    def check_backbone(self, backbone: Backbone) -> None:
        if self.backbone not in (None, backbone.id):
            raise InvalidInput(
                f"The modules in this home fit the backbone {self.backbone}, but the checkpoint is "
                f"{backbone.id}. Use the checkpoint that they were made for, or another --home."
            )

    def module(self, name: str, *, even_retired: bool = False) -> Module:
        module = self.modules.get(name)
        if module is None:
            raise NotFound(f"There is no module named {name[:80]!r}. `evermask modules list` shows them.")
        if module.retired and not even_retired:
            raise NotFound(f"The module {name} is retired. Activate one of its versions to bring it back.")
        return module

    def version(self, name: str, number: int | None = None, *, even_retired: bool = False) -> Version:
        """By default, the active one."""
        module = self.module(name, even_retired=even_retired and number is not None)
        number = module.active if number is None else number
        if number is None:
            raise NotFound(f"No version of {name} is active. Activate one, or ask for {name}@VERSION.")
        if not 0 < number <= len(module.versions):
            raise NotFound(f"The module {name} has no version {number}. Its last is {len(module.versions)}.")
        return module.versions[number - 1]

    def active(self, name: str) -> Version | None:
        return self.version(name) if name in self.modules and self.modules[name].active else None

    def made_by(self, name: str, training: str) -> Version | None:
        return next((v for v in self.modules.get(name, Module()).versions if v.training == training), None)

    def examples(self, name: str) -> Examples | None:
        return self.plain if name == NONE else self.version(name).examples

    def files(self, name: str | None = None) -> set[str]:
        """The keys of weights and examples: all, or those of one name."""
        versions = (v for own, module in self.modules.items() if name in (None, own) for v in module.versions)
        plain = {self.plain.key} if self.plain and name in (None, NONE) else set()
        return plain | {key for version in versions for key in (version.weights, version.examples.key)}

    def info(self, name: str) -> ModuleInfo:
        module = self.module(name, even_retired=True)
        versions = [
            VersionInfo(version=v.version, form=v.form, created=v.created, examples=v.examples.count, metrics=v.metrics)
            for v in module.versions
        ]
        state = {"active": module.active, "retired": module.retired, "automatic": module.automatic}
        return ModuleInfo.model_validate({"name": name, **state, "versions": versions, "warnings": self.warnings(name)})

    def warnings(self, name: str) -> list[str]:
        """What the user should know of how a module is routed."""
        module, examples = self.modules.get(name, Module()), self.domains.get(name)
        if module.active and module.twin and module.chosen_automatic is None:
            return [
                f"{name} is served only by name, because its pictures cannot be told from those of {module.twin}. "
                f"Ask for it with module={name}, or override this with `evermask modules routing {name} auto`."
            ]
        if examples and examples.count < ENOUGH_EXAMPLES:
            return [
                f"{name} has too few examples ({examples.count}) to recognise a varied domain. "
                f"Give it 20 or more with `evermask modules examples {name} FOLDER`."
            ]
        return []

    def with_version(
        self,
        name: str,
        form: str,
        weights: str,
        examples: Examples,
        metrics: dict[str, float],
        training: str | None = None,
        *,
        activate: bool = True,
    ) -> Self:
        """Add the next version. A number is never used again, even after retirement."""
        module = self.modules.get(name, Module())
        number, now = len(module.versions) + 1, datetime.now(UTC)
        new = Version(
            version=number,
            form=form,
            created=now,
            weights=weights,
            examples=examples,
            metrics=metrics,
            training=training,
        )
        active = number if activate else module.active
        return self.with_module(name, versions=(*module.versions, new), active=active, retired=False)

    def with_examples(self, name: str, examples: Examples) -> Self:
        """Examples belong to the active version, and are rolled back with it."""
        if name == NONE:
            return self.but(plain=examples)
        active = self.version(name)
        versions = tuple(v.but(examples=examples) if v is active else v for v in self.modules[name].versions)
        return self.with_module(name, versions=versions)

    def with_active(self, name: str, number: int) -> Self:
        self.version(name, number, even_retired=True)
        return self.with_module(name, active=number, retired=False)

    def with_retired(self, name: str) -> Self:
        self.module(name)
        return self.with_module(name, active=None, retired=True)

    def without(self, name: str) -> Self:
        if name == NONE:
            return self.but(plain=None)
        self.module(name, even_retired=True)
        return self.but(modules={own: module for own, module in self.modules.items() if own != name})

    def with_automatic(self, name: str, automatic: bool) -> Self:
        self.module(name)
        return self.with_module(name, chosen_automatic=automatic)

    def with_module(self, name: str, **changes: object) -> Self:
        return self.but(modules={**self.modules, name: self.modules.get(name, Module()).but(**changes)})


def is_name(name: str) -> bool:
    return bool(re.fullmatch(NAME_PATTERN, name))


def check_name(name: str) -> None:
    if not is_name(name):
        raise InvalidInput(f"A module's name is 1 to 64 lower-case letters, digits, - and _, not {name[:80]!r}.")
    if name in (AUTO, NEAREST, NONE):
        raise InvalidInput(f"The name {name} has its own meaning in a request's `module`. Choose another.")
