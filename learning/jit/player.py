"""Playing a compiled learner: in the loop, one step at a time, or through recorded games."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import count
from typing import Any

import numpy as np
from numba import typeof, types
from numpy.typing import NDArray

from learning.jit import loop
from learning.jit.addresses import Function, address_of
from learning.jit.compiled_turn import MOMENT, NO_MEMORY, SIDE, WORKSPACE, Workspace, check_memory
from learning.jit.dict_state import DictState
from learning.jit.fields import Fields, Record, Settings
from learning.jit.program import MixedProgram, Program, program_of
from learning.leading import Script
from learning.open_games import OPEN, Games, blank_games
from learning.sequence import OVERHEAR, SPEAK
from learning.steps import StepError
from learning.turn import ALIGNS, POINTS, REPLIES, SAYS, Setup, Turn
from sim.core.arrays import Ids, extended
from sim.core.numba_internals import address_of_code, as_dtype

INT, INTS = types.int64, types.int32[::1]
GAMES = typeof(blank_games(0, 0, np.zeros((0, 0), np.float32), 0))
PLAY = (GAMES, INTS, types.int8[::1], INTS, WORKSPACE, INT, INT, INT)
ONE_STEP = (INT, SIDE, MOMENT, INT, INT)
MIN_COMPACTED = 1 << 16
"""The words of parked memories below which those of ended games are left where they are."""

Driver = Callable[..., int] | None
"""Runs in place of `loop.play`. It first takes the addresses of that and of `loop.settled`."""

_mixed_program: Any = cache(MixedProgram)
_stamps = count(0, 1 << 32)
"""One range for each call of compiled code. Two players may share the views of one state."""


class Caller:
    """Calls the functions of `loop` for a learner. `groups` has the learner of each group."""

    def __init__(self, groups: Sequence[Any]) -> None:
        self._program, self._settings = self._compile(groups)
        self._workspace, self._dict = Workspace(), DictState()
        self.reads_neighbours = "neighbours" in self._program.named
        self._kind: Any = None
        self._entries: dict[Function, Any] = {}

    def _compile(self, groups: Sequence[Any]) -> tuple[Program, Fields]:
        """Return the program, and the settings as it reads them."""
        program = program_of(type(groups[0]))
        return program, Settings(groups, program.settings(type(groups[0])), program.name)

    def _show(self, state: Any, headers: dict[int, Any]) -> Any:
        """Return the `Fields` of the state."""
        if self._program.state_module:
            return state.record
        if not isinstance(state, dict):
            raise StepError(
                f"{self._program.title}.start returned a {type(state).__name__}. With "
                "`compiled = True` the state is a dict of arrays, numbers and AgentLists."
            )
        return self._dict.show(state, headers)

    def _collect(self, state: Any) -> None:
        self._dict.collect(state)

    def _entry(self, state: Any, function: Function, kinds: Any) -> tuple[Any, int]:
        """Return a function of `loop`, compiled for this state, and the state's address."""
        shown = self._show(state, {})
        if shown.kind is not self._kind:
            self._kind, self._entries = shown.kind, {}
        if (compiled := self._entries.get(function)) is None:
            compiled = self._program.entry(function, self._settings.kind, shown.kind, *kinds)
            self._entries[function] = compiled
        return compiled, shown.address

    def _call(
        self, state: Any, function: Function, kinds: Any, *arguments: Any, driver: Driver = None
    ) -> Any:
        compiled, address = self._entry(state, function, kinds)
        if driver:
            settled = self._entry(state, loop.settled, ())[0]
            compiled = partial(driver, address_of_code(compiled), address_of_code(settled))
        try:
            return compiled(self._settings.address, address, *arguments)
        except Exception as error:
            raise self._program.failure(error) from None
        finally:
            self._collect(state)


class CompiledPlayer(Caller):
    """The `Player` of every compiled learner."""

    takes_driver = True

    def __init__(self, groups: Sequence[Any], setup: Setup) -> None:
        super().__init__(groups)
        self._grouped, self._groups = len(groups) > 1, np.zeros(0, np.int32)
        self._checked, self._resumed, self._compact_at = False, False, MIN_COMPACTED
        self._is_light = self._program.built_in and not self._program.remembers
        """Whether the steps are so short that a second form of the loop is worth compiling."""
        self._restored: dict[int, tuple[int, Any]] = {}
        """The agents and memories from `remember` by their places, until the next `play`."""
        self.grow(setup)

    def grow(self, setup: Setup) -> None:
        self._neighbourhoods = setup.neighbourhoods
        if self._grouped:
            self._groups = extended(self._groups, setup.group[len(self._groups) :])

    def play(
        self,
        state: Any,
        games: Games,
        rows: Ids,
        through: NDArray[np.int8],
        watch: int = -1,
        driver: Driver = None,
    ) -> int:
        workspace = self._workspace
        if not self._checked:
            self._check(games, rows, through)
        if self.reads_neighbours:
            workspace.show_links(self._neighbourhoods)
        if self._resumed:
            self._check_restored(state, games)
        workspace.fit(games.scene.shape[2] * games.readings.shape[1])
        if workspace.recorded.item() > self._compact_at:
            self._compact(games)
        done, arrays = 0, (games, rows, through, self._groups)
        function = loop.play_whole_games if self._is_light and not driver else loop.play
        while True:
            numbers = workspace.address, done, watch, next(_stamps)
            done = int(self._call(state, function, PLAY, *arrays, *numbers, driver=driver))
            if done < 0:
                row = rows[done := ~done]
                heard = games.source[row] if games.step[row] == OVERHEAR else row
                state.make_room(games.speaker[heard], games.listener[row])
            elif done == len(rows) or function is loop.play:
                return done
            else:
                function = loop.play

    def memory(self, games: Games, row: int, side: int) -> NDArray[Any] | None:
        if not SPEAK < games.step[row] < OVERHEAR:
            return None
        if (place := int(games.notes[row, side, 0])) in self._restored:
            return np.array(self._restored[place][1])
        agent = (games.listener if side else games.speaker)[row]
        return self._workspace.read(self._memory_type(agent), place)

    def remember(self, games: Games, row: int, side: int, memory: NDArray[Any] | None) -> None:
        agent = (games.listener if side else games.speaker)[row]
        # The type of memory is known only once the steps are compiled, in the next `play`.
        if memory is not None and (self._program.memory is not None or self._is_light):
            check_memory(self._memory_type(agent), memory)
        games.notes[row, side, 0] = place = self._workspace.write(memory)
        self._resumed = True
        if memory is not None:
            self._restored[place] = agent, np.array(memory)

    def hear(self, *_: Any) -> None:
        raise NotImplementedError("compiled learners give no advice")

    def _memory_type(self, agent: int) -> Any:
        """Return the type of an agent's `turn.memory`, or None."""
        return self._program.memory

    def _check(self, games: Games, *entries: NDArray[Any]) -> None:
        """Refuse, at the first call, arrays that compiled code would misread."""
        names = [*Games._fields, "rows", "through"]
        for name, array, kind in zip(names, [*games, *entries], [*GAMES, *PLAY[1:3]], strict=True):
            fits = array.dtype == as_dtype(kind.dtype) and array.ndim == kind.ndim
            if not (fits and array.flags.c_contiguous):
                raise TypeError(f"{name} is {typeof(array)}, and must be {kind}")
        self._checked = True

    def _check_restored(self, state: Any, games: Games) -> None:
        if self._program.remembers:
            self._entry(state, loop.play, PLAY)
        try:
            if self._program.built_in and self._program.state_module:
                memories = [memory for _, memory in self._restored.values()]
                state.check_open(games.word[_parked(games)], memories)
            for agent, memory in self._restored.values():
                check_memory(self._memory_type(agent), memory)
        except ValueError as error:
            raise StepError(f"The checkpoint is damaged: {error}.") from error
        self._restored, self._resumed = {}, False

    def _compact(self, games: Games) -> None:
        places = games.notes[rows := _parked(games), :, 0].astype(np.int64)
        held = places != NO_MEMORY
        places[held] = self._workspace.compact(places[held])
        games.notes[rows, :, 0] = places
        self._compact_at = 2 * self._workspace.recorded.item() + max(MIN_COMPACTED, len(games.step))


def _parked(games: Games) -> NDArray[np.intp]:
    """Return the rows of the games that wait."""
    return np.flatnonzero((games.outcome == OPEN) & (games.step > SPEAK) & (games.step < OVERHEAR))


class MixedPlayer(CompiledPlayer):
    """The `Player` of a population whose kinds are all compiled.

    The loop gets each kind's settings and state, and an agent's group tells its kind.
    """

    def __init__(self, learner: Any, setup: Setup) -> None:
        self._learner, self._states = learner, Record({})
        pairs = zip(learner.kinds, learner.views(setup), strict=True)
        self._parts = [Caller(kind.variants(view)) for kind, view in pairs]
        super().__init__([learner], setup)

    def _compile(self, groups: Sequence[Any]) -> tuple[Program, Fields]:
        program = _mixed_program(type(groups[0]), *(part._program for part in self._parts))
        settings = dict(enumerate(part._settings for part in self._parts))
        return program, Record(settings, program.name)

    def grow(self, setup: Setup) -> None:
        self._neighbourhoods = setup.neighbourhoods
        if len(self._groups) < setup.agents:
            own = np.array([view.group for view in self._learner.views(setup)])
            self._groups = (own.max(axis=0) * len(own) + own.argmax(axis=0)).astype(np.int32)

    def _memory_type(self, agent: int) -> Any:
        memories = self._program.memory
        return memories and memories[self._groups[agent] % len(self._parts)]

    def _show(self, state: Any, headers: dict[int, Any]) -> Any:
        shown = {kind: part._show(state[kind], headers) for kind, part in enumerate(self._parts)}
        if shown != self._states.value:
            self._states = Record(shown)
        return self._states

    def _collect(self, state: Any) -> None:
        for part, own in zip(self._parts, state, strict=True):
            part._collect(own)


class CompiledRules(Caller):
    """A user's compiled steps, called with Python turns, so that both engines agree bit for bit."""

    def __init__(self, groups: Sequence[Any], group: int) -> None:
        super().__init__(groups)
        self._group, self._scene = group, np.zeros(0, np.int32)
        steps: Any = (partial(self._step, phase) for phase in (SAYS, REPLIES, POINTS, ALIGNS))
        self.speak, self.reply, self.interpret, self.align = steps

    def read_gauges(self, state: Any) -> Any:
        return self._call(state, loop.read_gauges, ())[:-1]

    def settled(self, state: Any) -> bool:
        return bool(self._call(state, loop.settled, ()))

    def _step(self, phase: int, state: Any, turn: Turn, word: int = 0, outcome: int = 0) -> int:
        program, workspace, side = self._program, self._workspace, int(not turn.speaking)
        if program.state_module and not self._call(state, loop.has_room, (INT,), turn.agent):
            state.make_room(turn.agent, turn.agent)
        if self.reads_neighbours:
            workspace.show_links(turn.neighbourhoods)
        percepts = np.ascontiguousarray(turn.percepts, np.float32)
        readable = np.ascontiguousarray(turn.readable, np.bool_)
        size, sensors = percepts.shape
        if size > len(self._scene):
            self._scene = np.arange(size, dtype=np.int32)
            self._scene_at = address_of(self._scene)
        workspace.fit(size * sensors)
        if turn.memory is not None:
            self._entry(state, loop.one_step, ONE_STEP)
            check_memory(program.memory, turn.memory)
        if program.remembers:
            workspace.recorded[0] = 0
            workspace.places[side] = workspace.write(turn.memory)
        readings_at, readable_at = map(address_of, (percepts, readable)) if sensors else (0, 0)
        key = (turn.key + 2**63) % 2**64 - 2**63
        own = (
            *(turn.game, turn.agent, turn.partner, turn.place, self._group, key, side),
            *(size, max(turn.topic, 0), sensors, readings_at, self._scene_at, readable_at),
            *(next(_stamps), workspace.address),
        )
        moment = turn.phase, turn.learning, turn.topic, turn.draw, turn.reply
        answer: int = self._call(state, loop.one_step, ONE_STEP, phase, own, moment, word, outcome)
        if program.remembers:
            turn.memory = workspace.read(program.memory, workspace.places.item(side))
        return answer


class CompiledLeader(Caller):
    """Leads a learner in one call of compiled code."""

    def __init__(self, learner: Any, setup: Setup) -> None:
        super().__init__([learner])
        self._scene = np.zeros(1, np.int32)
        if self.reads_neighbours:
            self._workspace.show_links(setup.neighbourhoods)

    def lead(self, state: Any, script: Script, sample: bool, chances: NDArray[Any]) -> bool:
        """Fill in the chance of each answer. Return False if that needs `sample`."""
        arguments = self._scene.ctypes.data, script, sample, chances
        kinds = WORKSPACE, *map(typeof, arguments)
        return bool(self._call(state, loop.lead, kinds, self._workspace.address, *arguments))
