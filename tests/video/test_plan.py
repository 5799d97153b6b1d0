from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from evermask.errors import EvermaskError
from evermask.tracking import End, Remove, TrackPrompt
from evermask_registry.plan import MOST_BEGUN, Plan

FRAMES, OBJECTS = 24, (1, 2)
frames, objects = st.integers(0, FRAMES - 1), st.sampled_from(OBJECTS)
prompts = st.builds(lambda o, f: TrackPrompt(object=o, frame=f, points=[(0, 0)]), objects, frames)
ends, removals = st.builds(End, object=objects, frame=frames), st.builds(Remove, object=objects)
events = st.lists(st.one_of(prompts, prompts, ends, removals, st.integers(1, 12), st.just("lose")), max_size=25)


class Run:
    """Does what the runner does, and stores for each mask only its mark and how far that is."""

    def __init__(self, direction, grid):
        self.plan, self.grid, self.masks, self.learners, self.visited = Plan(direction=direction), grid, {}, {}, []

    def step(self):
        self.learners = {key: self.learners[key] for key in self.plan.tidy(self.grid, set(self.learners))}
        assert len(self.learners) <= MOST_BEGUN * len(OBJECTS)
        if visit := self.plan.visit(self.grid):
            self.visited.append(visit.frame)
            for mark in visit.marks:
                self.masks[mark.object, visit.frame] = mark.edit, 0
            for leg in visit.legs:
                self.learners[leg.key] = seen = (self.learners[leg.key] if leg.has_begun else 0) + 1
                self.masks[leg.mark.object, visit.frame] = leg.mark.edit, seen
            self.plan.record(visit)
        return visit

    def finish(self):
        while self.step():
            pass
        owners = {(id, frame): self.plan.owner(id, frame) for id in OBJECTS for frame in self.grid}
        assert all(self.masks[key][0] == mark.edit for key, mark in owners.items() if mark)
        return {key: self.masks[key] for key, mark in owners.items() if mark}


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.sampled_from(["both", "forward", "backward"]), st.integers(1, 3), events)
def test_the_outcome_depends_on_the_edits_and_not_on_when_they_came(direction, stride, events):
    interrupted, plain = (Run(direction, range(0, FRAMES, stride)) for _ in range(2))
    for event in events:
        if event == "lose":
            interrupted.learners = {}
        elif isinstance(event, int):
            for _ in range(event):
                interrupted.step()
        else:
            with suppress(EvermaskError):
                for plan in (interrupted.plan, plain.plan):
                    plan.check(event)
                    plan.apply(event)
    promised = plain.plan.left(plain.grid)
    assert interrupted.finish() == plain.finish()
    assert len(plain.visited) <= promised
    assert plain.plan.left(plain.grid) == 0


def test_a_correction_is_tracked_to_the_next_one_and_objects_share_their_frames():
    run = Run("both", range(10))
    for id, frame in ((1, 2), (2, 2), (1, 7)):
        run.plan.apply(TrackPrompt(object=id, frame=frame, points=[(0, 0)]))
    assert run.plan.left(run.grid) == 11
    run.finish()
    assert run.visited == [2, 7, 3, 4, 5, 6, 7, 8, 9, 1, 0]
    run.plan.apply(TrackPrompt(object=1, frame=4, points=[(0, 0)]))
    run.plan.apply(End(object=2, frame=8))
    assert {frame for id, frame in run.finish() if id == 2} == set(range(8))
    assert run.visited[11:] == [4, 5, 6]
