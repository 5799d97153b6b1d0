"""The module that answers, and the choices that need no look at the picture."""

import re
from dataclasses import dataclass

from evermask.errors import InvalidInput, NotFound
from evermask.schemas import AUTO, NAME_PATTERN, NEAREST, NONE, ModuleRef, Routing
from evermask_registry.snapshot import Snapshot, Version


@dataclass(frozen=True)
class Route:
    routing: Routing
    name: str = NONE
    version: Version | None = None

    @property
    def ref(self) -> ModuleRef | None:
        return ModuleRef(name=self.name, version=self.version.version) if self.version else None


def fixed_route(snapshot: Snapshot, choice: str) -> Route | None:
    """The route, unless it depends on the picture."""
    if choice == NONE:
        return Route(Routing(reason="requested", detail="The request asked for plain SAM."))
    if choice in (AUTO, NEAREST):
        if snapshot.selector:
            return None
        if choice == NEAREST:
            raise NotFound("No module is in automatic routing, so none is nearest. Upload one, or use auto.")
        return Route(Routing(reason="no_modules", detail="No module is in automatic routing, so plain SAM answered."))
    named = re.fullmatch(f"({NAME_PATTERN})(?:@([0-9]+))?", choice)
    if not named:
        raise InvalidInput(
            f"The module must be auto, nearest, none, NAME or NAME@VERSION in lower case, not {choice!r}."
        )
    version = snapshot.version(named[1], int(named[2]) if named[2] else None)
    return Route(Routing(reason="requested", detail=f"The request asked for {choice}."), named[1], version)
