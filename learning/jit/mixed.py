"""Playing compiled learners of several kinds in the one loop.

The loop gets the addresses of each kind's settings and state, and an agent's group tells its kind.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from learning.jit.addresses import address_of
from learning.jit.fields import FieldsType
from learning.jit.player import Caller, CompiledPlayer
from learning.jit.program import Program
from learning.jit.translation import KIND, TRACE
from learning.mixed import Mixed, kind_by_agent
from learning.steps import StepError
from learning.turn import Setup
from sim.core.checksums import digest


class MixedProgram(Program):
    """The programs of several kinds, between which the loop's calls choose."""

    def __init__(self, model: type[Mixed], *parts: Program) -> None:
        super().__init__(model)
        self.parts, self.gauge_places = parts, model.gauge_places
        self._settles = model.settled is Mixed.settled
        self._named = set().union(*(part._named for part in parts))
        self.built_in = all(part.built_in for part in parts)
        self.remembers = any(part.remembers for part in parts)
        self.name = digest(repr([[part.name for part in parts], self.gauge_places, self._settles]))

    def version(self) -> str | None:
        versions = [part.version() for part in self.parts]
        return None if None in versions else f"{self.name} {versions}"

    def step(self, name: str) -> Any:
        if name == "settled" and not self._settles:
            return None
        return next(filter(None, (part.step(name) for part in self.parts)), None)

    def culprit(self) -> Program:
        return self.parts[TRACE[KIND]]

    def _compile_steps(self, settings: Any, state: Any) -> Any:
        each = zip(self.parts, settings.kinds.values(), state.kinds.values(), strict=True)
        memories = {part.prepare(*kinds) for part, *kinds in each} - {None}
        if len(memories) > 1:
            raise StepError(
                "The learners keep different types of array in turn.memory: "
                f"{' and '.join(sorted(map(str, memories)))}. Give them one, or set "
                'engine="messages".'
            )
        return next(iter(memories), None)


_program_of = cache(MixedProgram)


class _Addresses:
    """Shows the settings or the states of all kinds, at an `address` of type `kind`."""

    def __init__(self, parts: Sequence[Any], owner: str = "") -> None:
        self.shown = [(part.kind, part.address) for part in parts]
        self.kind = FieldsType("kinds", {str(n): part.kind for n, part in enumerate(parts)}, owner)
        self._words = np.array([part.address for part in parts], np.int64)
        self.address = address_of(self._words)


class MixedPlayer(CompiledPlayer):
    """The `Player` of a population whose kinds are all compiled."""

    def __init__(self, learner: Mixed, setup: Setup) -> None:
        self._learner, self._states = learner, _Addresses([])
        pairs = zip(learner.kinds, learner.views(setup), strict=True)
        self._parts = [Caller(kind.variants(view)) for kind, view in pairs]
        super().__init__([learner], setup)

    def _compile(self, groups: Sequence[Any]) -> tuple[Program, Any]:
        programs = [part._program for part in self._parts]
        program = _program_of(type(self._learner), *programs)
        return program, _Addresses([part._settings for part in self._parts], program.name)

    def grow(self, setup: Setup) -> None:
        self._neighbourhoods = setup.neighbourhoods
        if len(self._groups) < setup.agents:
            group = np.max([view.group for view in self._learner.views(setup)], axis=0)
            self._groups = group * np.int32(len(self._parts)) + kind_by_agent(setup)

    def _show(self, state: Any, headers: dict[int, Any]) -> Any:
        shown = [part._show(own, headers) for part, own in zip(self._parts, state, strict=True)]
        if self._states.shown != [(each.kind, each.address) for each in shown]:
            self._states = _Addresses(shown)
        return self._states

    def _collect(self, state: Any) -> None:
        for part, own in zip(self._parts, state, strict=True):
            part._collect(own)
