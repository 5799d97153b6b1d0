"""Which frames each object still needs, given a track's edits. It touches no storage and no pixels.

Each prompt is a mark. From a mark a leg runs to the object's next mark, and from its first prompt another runs the
other way. A mask counts only while the mark that it came from owns its frame, so an edit rewrites nothing.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter

from pydantic import BaseModel

from evermask import limits
from evermask.errors import InvalidInput, NotFound, TooLarge
from evermask.tracking import Detach, Direction, Edit, End, Remove, TrackPrompt

ENDLESS = range(2**31)
MOST_BEGUN = 3
"""Legs of one object that may stand half done, each with its learner in memory. Any other starts again."""
_frame = attrgetter("frame")


class Mark(BaseModel):
    object: int
    frame: int
    edit: int
    """The number of the edit that made it, from 1."""
    ends: bool = False
    settled: bool = False
    """Whether its own frame has its mask."""
    reached: dict[int, int] = {}
    """The last frame of each leg that has begun: 1 is forward, and -1 backward."""


@dataclass(frozen=True)
class Leg:
    mark: Mark
    sign: int
    frames: range
    """What is left of it, in the order of tracking."""

    @property
    def key(self) -> str:
        return f"{self.mark.edit}{self.sign:+d}"

    @property
    def has_begun(self) -> bool:
        return self.sign in self.mark.reached


@dataclass(frozen=True)
class Visit:
    """One pass of the encoder, and all that it serves."""

    frame: int
    marks: list[Mark]
    legs: list[Leg]


class Plan(BaseModel):
    direction: Direction
    edits: int = 0
    detached: bool = False
    objects: dict[int, list[Mark]] = {}
    """Each one's marks, by frame."""
    _legs: tuple[range, list[Leg]] | None = None

    def check(self, edit: Edit) -> None:
        if isinstance(edit, End | Remove) and edit.object not in self.objects:
            raise NotFound(f"The track has no object {edit.object}. Start it with a prompt.")
        if isinstance(edit, End) and self.direction == "both" and edit.frame == self._first(edit.object).frame:
            raise InvalidInput(f"Frame {edit.frame} has the object's first prompt. End it on the next, or remove it.")
        if isinstance(edit, TrackPrompt) and len({*self.objects, edit.object}) > limits.TRACK_OBJECTS:
            raise TooLarge(f"A track has at most {limits.TRACK_OBJECTS} objects. Remove one, or start another track.")
        if self.edits >= limits.TRACK_EDITS and not isinstance(edit, Detach):
            raise TooLarge(f"A track takes at most {limits.TRACK_EDITS:,} edits. Start another.")

    def apply(self, edit: Edit) -> None:
        self.edits, self._legs = self.edits + 1, None
        if isinstance(edit, Detach):
            self.detached = edit.detached
        elif isinstance(edit, Remove):
            del self.objects[edit.object]
        else:
            ends, marks = isinstance(edit, End), self.objects.setdefault(edit.object, [])
            same = slice(bisect_left(marks, edit.frame, key=_frame), bisect_right(marks, edit.frame, key=_frame))
            marks[same] = [Mark(object=edit.object, frame=edit.frame, edit=self.edits, ends=ends, settled=ends)]

    def owner(self, object: int, frame: int) -> Mark | None:
        marks = self.objects.get(object, [])
        for sign, at in ((1, bisect_right(marks, frame, key=_frame) - 1), (-1, bisect_left(marks, frame, key=_frame))):
            for mark in marks[at : at + 1]:
                if sign in self._signs(mark) or (mark.frame == frame and not mark.ends):
                    return mark
        return None

    def legs(self, grid: range) -> list[Leg]:
        """Those with frames of `grid` left. Each visit asks many times, and there may be thousands of marks."""
        if self._legs is None or self._legs[0] != grid:
            self._legs = grid, list(self._find_legs(grid))
        return self._legs[1]

    def record(self, visit: Visit) -> None:
        for mark in visit.marks:
            mark.settled = True
        for leg in visit.legs:
            leg.mark.reached[leg.sign] = visit.frame
        self._legs = None

    def unsettled(self) -> list[Mark]:
        return [mark for marks in self.objects.values() for mark in marks if not mark.settled]

    def visit(self, grid: range) -> Visit | None:
        """Prompts are answered first. Then the leg that is furthest behind goes, so that legs meet and share frames."""
        if marks := self.unsettled():
            frame = min(marks, key=attrgetter("edit")).frame
            return Visit(frame, [mark for mark in marks if mark.frame == frame], [])
        if legs := self.legs(grid):
            frame = min(legs, key=lambda leg: (-leg.sign, leg.sign * leg.frames[0])).frames[0]
            return Visit(frame, [], [leg for leg in legs if leg.frames[0] == frame])
        return None

    def left(self, grid: range) -> int:
        """How many visits remain."""
        count, legs = len({mark.frame for mark in self.unsettled()}), self.legs(grid)
        for sign in (1, -1):
            covered = -ENDLESS.stop
            for first, last in sorted((sign * g.frames[0], sign * g.frames[-1]) for g in legs if g.sign == sign):
                count += len(range(max(first, covered + grid.step), last + 1, grid.step))
                covered = max(covered, last)
        return count

    def tidy(self, grid: range, learners: set[str]) -> set[str]:
        """Between visits: start again each leg that cannot go on from where it is, and say which learners to keep."""
        kept: dict[int, list[str]] = {}
        for leg in self.legs(grid):
            if leg.has_begun:
                own = kept.setdefault(leg.mark.object, [])
                if leg.key in learners and len(own) < MOST_BEGUN:
                    own.append(leg.key)
                else:
                    del leg.mark.reached[leg.sign]
                    self._legs = None
        return {key for own in kept.values() for key in own}

    def _find_legs(self, grid: range) -> Iterator[Leg]:
        for marks in self.objects.values():
            bounds = [-1, *map(_frame, marks), ENDLESS.stop]
            for at, mark in enumerate(marks, 1):
                for sign in self._signs(mark):
                    low, high = (mark.reached.get(sign, mark.frame), bounds[at + sign])[::sign]
                    if frames := grid[bisect_right(grid, low) : bisect_left(grid, high)]:
                        yield Leg(mark, sign, frames[::sign])

    def _first(self, object: int) -> Mark:
        return next(mark for mark in self.objects[object] if not mark.ends)

    def _signs(self, mark: Mark) -> tuple[int, ...]:
        if mark.ends:
            return ()
        if self.direction == "both" and mark is self._first(mark.object):
            return 1, -1
        return (-1,) if self.direction == "backward" else (1,)
