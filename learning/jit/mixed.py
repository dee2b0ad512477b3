"""Playing compiled learners of several kinds in the one loop.

The loop gets the addresses of each kind's settings and state, and an agent's group tells its kind.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from learning.jit.fields import Record
from learning.jit.player import Caller, CompiledPlayer
from learning.jit.program import Program
from learning.jit.translation import TRACE
from learning.steps import StepError
from learning.turn import Setup
from sim.core.checksums import digest


class MixedProgram(Program):
    """The programs of several kinds, between which the loop's calls choose.

    Its `memory` has the type of each kind's, unless none has one.
    """

    def __init__(self, model: Any, *parts: Program) -> None:
        super().__init__(model)
        self.parts, self.gauge_places = parts, model.gauge_places
        self._settles = "settled" not in vars(model)  # Only a mixture that cannot has its own.
        self.named = set().union(*(part.named for part in parts))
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

    def failure(self, error: Exception) -> StepError:
        return self.parts[int(TRACE["kind"][0])].failure(error)

    def _compile_steps(self, settings: Any, state: Any) -> Any:
        each = zip(self.parts, settings.kinds.values(), state.kinds.values(), strict=True)
        memories = tuple(part.prepare(*kinds) for part, *kinds in each)
        return None if set(memories) == {None} else memories


_program_of = cache(MixedProgram)


def _by_kind(parts: Sequence[Any], owner: str = "") -> Record:
    """Show the settings or the states of all kinds."""
    return Record({str(number): part for number, part in enumerate(parts)}, owner)


class MixedPlayer(CompiledPlayer):
    """The `Player` of a population whose kinds are all compiled."""

    def __init__(self, learner: Any, setup: Setup) -> None:
        self._learner, self._states = learner, _by_kind([])
        pairs = zip(learner.kinds, learner.views(setup), strict=True)
        self._parts = [Caller(kind.variants(view)) for kind, view in pairs]
        super().__init__([learner], setup)

    def _compile(self, groups: Sequence[Any]) -> tuple[Program, Any]:
        programs = [part._program for part in self._parts]
        model: Any = type(self._learner)
        program = _program_of(model, *programs)
        return program, _by_kind([part._settings for part in self._parts], program.name)

    def grow(self, setup: Setup) -> None:
        self._neighbourhoods = setup.neighbourhoods
        if len(self._groups) < setup.agents:
            own = np.array([view.group for view in self._learner.views(setup)])
            self._groups = (own.max(axis=0) * len(own) + own.argmax(axis=0)).astype(np.int32)

    def _memory_type(self, agent: int) -> Any:
        memories = self._program.memory
        return memories and memories[self._groups[agent] % len(self._parts)]

    def _show(self, state: Any, headers: dict[int, Any]) -> Any:
        shown = [part._show(own, headers) for part, own in zip(self._parts, state, strict=True)]
        if shown != list(self._states.parts.values()):
            self._states = _by_kind(shown)
        return self._states

    def _collect(self, state: Any) -> None:
        for part, own in zip(self._parts, state, strict=True):
            part._collect(own)
