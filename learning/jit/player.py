"""Playing a compiled learner: a table of games through the loop, or one step at a time."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from numba import typeof, types
from numpy.typing import NDArray

from learning import code
from learning.jit import loop
from learning.jit.addresses import address_of
from learning.jit.compiled_turn import (
    ANSWER,
    LIMIT,
    LINKS,
    MEMORY,
    MOMENT,
    NO_MEMORY,
    SIDE,
    Workspace,
    check_memory,
)
from learning.jit.fields import DictState, Record, Settings
from learning.jit.program import Program, program_of
from learning.jit.translation import GAME, STEP, TRACE
from learning.neighbours import Neighbourhoods
from learning.open_games import OPEN, Games, blank_games
from learning.sequence import OVERHEAR, SPEAK
from learning.steps import StepError, bad_position, bad_word
from learning.turn import ALIGNS, POINTS, REPLIES, SAYS, Setup, Turn
from sim.core.arrays import extended
from sim.core.numba_internals import address_of_code, as_dtype

INT, INTS = types.int64, types.int32[::1]
GAMES = typeof(blank_games(0, 0, np.zeros((0, 0), np.float32), 0))
PLAY = (GAMES, INTS, types.int8[::1], INTS, INT, INT, INT, INT)
ONE_STEP = (INT, SIDE, MOMENT, INT, INT)
MIN_COMPACTED = 1 << 16
"""The words of parked memories below which those of ended games are left where they are."""

Driver = Callable[..., int]
"""Runs in place of `loop.play`. It first takes the addresses of that and of `loop.settled`."""

_stamps = count(0, 1 << 32)
"""One range for each call of compiled code. Two players may share the views of one state."""


class Caller:
    """Calls the functions of `loop` for a learner. `groups` has the learner of each group."""

    def __init__(self, groups: Sequence[Any]) -> None:
        self._program, self._settings = self._compile(groups)
        self._workspace = Workspace()
        self._dict = None if self._program.state_module else DictState()
        self.reads_neighbours, self._links = self._program.reads_neighbours, Record({})
        self._kind: Any = None
        self._entries: dict[Callable[..., Any], Any] = {}

    def _compile(self, groups: Sequence[Any]) -> tuple[Program, Any]:
        """Return the program, and the settings as it reads them."""
        program = program_of(type(groups[0]))
        return program, Settings(groups, program.settings(type(groups[0])), program.name)

    def _show(self, state: Any, headers: dict[int, Any]) -> Any:
        """Return what has the `kind` and the `address` of the state."""
        if self._dict is None:
            return state.record
        if not isinstance(state, dict):
            raise StepError(
                f"{self._program.title}.start returned a {type(state).__name__}. With "
                "`compiled = True` the state is a dict of arrays, numbers and AgentLists."
            )
        self._dict.show(state, headers)
        return self._dict

    def _show_links(self, neighbourhoods: Neighbourhoods | None) -> None:
        """Let the next steps read the society as it is now."""
        links = self.reads_neighbours and neighbourhoods and neighbourhoods.links()
        if links and links is not self._links.value:
            self._links = Record(links)
            self._workspace.words[LINKS] = self._links.address

    def _collect(self, state: Any) -> None:
        if self._dict is not None:
            self._dict.collect(state)

    def _entry(self, state: Any, function: Callable[..., Any], further: Any) -> tuple[Any, int]:
        """Return a function of `loop`, compiled for this state, and the state's address."""
        shown = self._show(state, {})
        if shown.kind is not self._kind:
            self._kind, self._entries = shown.kind, {}
        if (compiled := self._entries.get(function)) is None:
            compiled = self._program.entry(function, self._settings.kind, shown.kind, *further)
            self._entries[function] = compiled
        return compiled, shown.address

    def _call(
        self,
        state: Any,
        function: Callable[..., Any],
        further: Any,
        *arguments: Any,
        driver: Driver | None = None,
    ) -> Any:
        compiled, address = self._entry(state, function, further)
        if driver:
            settled = self._entry(state, loop.settled, ())[0]
            compiled = partial(driver, address_of_code(compiled), address_of_code(settled))
        try:
            return compiled(self._settings.address, address, *arguments)
        except loop.BadAnswerError:
            raise self._bad_answer() from None
        except Exception as error:
            if (program := self._program.culprit()).built_in:
                raise StepError(f"{program.title}: {error}") from error
            raise program.failure(error) from None
        finally:
            self._collect(state)

    def _bad_answer(self) -> StepError:
        name, step, game = self._program.culprit().title, code.STEPS[TRACE[STEP]], int(TRACE[GAME])
        answer, limit = self._workspace.words[[ANSWER, LIMIT]].tolist()
        if step == "read_gauges":
            return StepError(f"{name}.{step} returned {answer:,} in game {game:,}: over 32 bits.")
        if step in ("speak", "reply"):
            return bad_word(f"{name}.{step}", answer, game)
        return bad_position(name, answer, game, limit)


class CompiledPlayer(Caller):
    """The `Player` of every compiled learner."""

    takes_driver = True

    def __init__(self, groups: Sequence[Any], setup: Setup) -> None:
        super().__init__(groups)
        self._grouped, self._groups = len(groups) > 1, np.zeros(0, np.int32)
        self._checked, self._resumed, self._compact_at = False, False, MIN_COMPACTED
        self._is_light = self._program.built_in and not self._program.remembers
        """Whether the steps are so short that a second form of the loop is worth compiling."""
        self._restored: list[NDArray[Any]] = []
        """The memories from `remember`. Their places count down from below `NO_MEMORY`."""
        self.grow(setup)

    def grow(self, setup: Setup) -> None:
        self._neighbourhoods = setup.neighbourhoods
        if self._grouped:
            self._groups = extended(self._groups, setup.group[len(self._groups) :])

    def play(
        self,
        state: Any,
        games: Games,
        rows: NDArray[np.int32],
        through: NDArray[np.int8],
        watch: int = -1,
        driver: Driver | None = None,
    ) -> int:
        workspace = self._workspace
        if not self._checked:
            self._check(games, rows, through)
        self._show_links(self._neighbourhoods)
        if self._resumed:
            self._park_restored(state, games)
        workspace.fit(games.scene.shape[2] * games.readings.shape[1])
        if self._program.memory is not None and workspace.length > self._compact_at:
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
        place = int(games.notes[row, side, 0])
        if place < NO_MEMORY:
            return self._restored[NO_MEMORY - 1 - place].copy()
        kind = self._memory_type(games, row, side)
        return None if kind is None else self._workspace.read(kind, place)

    def remember(self, games: Games, row: int, side: int, memory: NDArray[Any] | None) -> None:
        # The type of memory is known only once the steps are compiled, in the next `play`.
        games.notes[row, side, 0], self._resumed = NO_MEMORY, True
        if memory is not None:
            if self._program.memory is not None or self._is_light:
                check_memory(self._memory_type(games, row, side), memory)
            self._restored.append(np.array(memory))
            games.notes[row, side, 0] = NO_MEMORY - len(self._restored)

    def hear(
        self,
        state: Any,
        games: Games,
        speaking: bool,
        rows: NDArray[Any],
        agents: NDArray[np.int32],
    ) -> None:
        raise NotImplementedError("compiled learners give no advice")

    def _memory_type(self, games: Games, row: int, side: int) -> Any:
        """Return the type of `turn.memory` on one side of a game, or None."""
        return self._program.memory

    def _check(self, games: Games, *entries: NDArray[Any]) -> None:
        """Refuse, at the first call, arrays that compiled code would misread."""
        names = [*Games._fields, "rows", "through"]
        for name, array, kind in zip(names, [*games, *entries], [*GAMES, *PLAY[1:3]], strict=True):
            fits = array.dtype == as_dtype(kind.dtype) and array.ndim == kind.ndim
            if not (fits and array.flags.c_contiguous):
                raise TypeError(f"{name} is {typeof(array)}, and must be {kind}")
        self._checked = True

    def _parked(self, games: Games) -> tuple[NDArray[np.intp], NDArray[np.int64]]:
        """Return the rows of the games that wait, and the places of their memories."""
        waits = (games.outcome == OPEN) & (games.step > SPEAK) & (games.step < OVERHEAR)
        rows = np.flatnonzero(waits)
        return rows, games.notes[rows, :, 0].astype(np.int64)

    def _park_restored(self, state: Any, games: Games) -> None:
        rows, places = self._parked(games)
        if self._program.remembers:
            self._entry(state, loop.play, PLAY)
        try:
            if self._program.built_in and self._program.state_module:
                state.check_open(games.word[rows], self._restored)
            for row, side in np.argwhere(places < NO_MEMORY):
                memory = self._restored[NO_MEMORY - 1 - places[row, side]]
                kind = self._memory_type(games, rows[row], side)
                games.notes[rows[row], side, 0] = self._workspace.write(kind, memory)
        except ValueError as error:
            raise StepError(f"The checkpoint is damaged: {error}.") from error
        self._restored, self._resumed = [], False

    def _compact(self, games: Games) -> None:
        rows, places = self._parked(games)
        held = places != NO_MEMORY
        places[held] = self._workspace.compact(places[held])
        games.notes[rows, :, 0] = places
        self._compact_at = 2 * self._workspace.length + max(MIN_COMPACTED, len(games.step))


class CompiledRules(Caller):
    """A user's compiled steps, called with Python turns, so that both engines agree bit for bit."""

    def __init__(self, groups: Sequence[Any], group: int) -> None:
        super().__init__(groups)
        self._group, self._scene = group, np.zeros(0, np.int32)
        steps: Any = (partial(self._step, phase) for phase in (SAYS, REPLIES, POINTS, ALIGNS))
        self.speak, self.reply, self.interpret, self.align = steps

    def read_gauges(self, state: Any) -> tuple[int, ...]:
        return self._call(state, loop.read_gauges, ())[:-1]  # type: ignore[no-any-return]

    def settled(self, state: Any) -> bool:
        return bool(self._call(state, loop.settled, ()))

    def _step(self, phase: int, state: Any, turn: Turn, word: int = 0, outcome: int = 0) -> int:
        program, workspace, side = self._program, self._workspace, int(not turn.speaking)
        if program.state_module and not self._call(state, loop.has_room, (INT,), turn.agent):
            state.make_room(turn.agent, turn.agent)
        self._show_links(turn.neighbourhoods)
        percepts = np.ascontiguousarray(turn.percepts, np.float32)
        readable = np.ascontiguousarray(turn.readable, np.bool_)
        size, sensors = percepts.shape
        if size > len(self._scene):
            self._scene = np.arange(size, dtype=np.int32)
            self._scene_at = address_of(self._scene)
        workspace.fit(size * sensors)
        if turn.memory is not None:
            self._entry(state, loop.one_step, ONE_STEP)
        if program.memory is not None or turn.memory is not None:
            workspace.resize(0)
            workspace.words[MEMORY + side] = workspace.write(program.memory, turn.memory)
        readings_at, readable_at = map(address_of, (percepts, readable)) if sensors else (0, 0)
        key = (turn.key + 2**63) % 2**64 - 2**63
        own = (
            *(turn.game, turn.agent, turn.partner, turn.place, self._group, key, side),
            *(size, max(turn.topic, 0), sensors, readings_at, self._scene_at, readable_at),
            *(workspace.address, next(_stamps)),
        )
        moment = turn.phase, turn.learning, turn.topic, turn.draw, turn.reply
        answer: int = self._call(state, loop.one_step, ONE_STEP, phase, own, moment, word, outcome)
        if program.memory is not None:
            turn.memory = workspace.read(program.memory, int(workspace.words[MEMORY + side]))
        return answer
