"""Playing a compiled class's first games beside its Python steps, to stop where the two part.

The trial plays copies, so it changes nothing in the run. Each Python step starts from the state
that the compiled steps have reached, so that differences in rounding do not add up.
"""

import io
import time
import warnings
from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, redirect_stdout
from copy import copy, deepcopy
from dataclasses import dataclass
from threading import Event
from typing import Any

import numpy as np
from numpy.typing import NDArray

from learning import Learner, Outcome, Player, StepError, Steps, code
from learning.mixed import kinds_of, parts_of
from learning.open_games import OPEN
from learning.sequence import METHODS, OVERHEAR, SEQUENCE, SPEAK, SPEAKER, calls
from learning.turn import ALIGNS, OWN_WORD
from sim.core import code_cache
from sim.games.step_player import OpenGame, StepPlayer, open_games
from sim.games.table import GameTable
from sim.state.simulation import Simulation

GAMES, SECONDS = 1000, 0.25
"""A trial of one choice of settings ends after this many games, or this much processor time."""
SECONDS_PER_CLASS = 1.0
"""After this, a process tries no further settings of a class."""
ROUNDING, NUDGES = 1e-6, 12
"""By how much, and how often, floats are nudged to see if a difference is one of rounding."""
PLAYED = ("step", "word", "reply", "pointing", "outcome", "coherent", "gauges", "notes")
"""The columns of the table that a player writes."""


@dataclass
class _Spent:
    games: int = 0
    seconds: float = 0.0

    @property
    def is_all(self) -> bool:
        return self.games >= GAMES or self.seconds >= SECONDS


_spent: defaultdict[Hashable, defaultdict[str, _Spent]] = defaultdict(lambda: defaultdict(_Spent))
"""The trials that this process has passed, by a class's code and by its settings."""


class PathsDiffer(StepError):
    """A step gives another result compiled than in Python."""


def forget_trials(model: type[Learner]) -> None:
    """Have the next run of a class make its trial, however many this process has made."""
    _spent.pop(code.fingerprint(model), None)


class Trial:
    """The comparison for one run. It does nothing for a built-in learner, or one already tried."""

    def __init__(self, sim: Simulation) -> None:
        models = [type(kind) for kind in kinds_of(sim.learner)]
        self._spent: _Spent | None = None
        if sim.learner.compiled and not all(map(code.has_only_built_in_steps, models)):
            tried = _spent[tuple(map(code.fingerprint, models))]
            if sum(each.seconds for each in tried.values()) < SECONDS_PER_CLASS:
                self._spent = tried[repr([sim.learner, sim.setup().groups])]

    @property
    def is_over(self) -> bool:
        return self._spent is None or self._spent.is_all

    def play(self, sim: Simulation, table: GameTable, first: int) -> None:
        """Try the table's new games, from this row on. Raises `StepError` if the paths part."""
        spent, learner = self._spent, sim.learner
        if spent is None or spent.is_all:
            return
        if (player := learner.player(sim.setup())) is None:
            self._spent = None
            return
        rows = np.arange(first, table.used, dtype=np.int32)[: 10 * GAMES]
        both = _BothWays(sim, player, table)
        with redirect_stdout(io.StringIO()), warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            both.play(rows, spent)


@contextmanager
def _charged(spent: _Spent) -> Iterator[None]:
    """Add the processor time of a block to a trial's, unless the block had to compile something."""
    began, compiled = time.thread_time(), Event()
    code_cache.WATCHERS.add(compiled.set)
    try:
        yield
    finally:
        code_cache.WATCHERS.remove(compiled.set)
    if not compiled.is_set():
        spent.seconds += time.thread_time() - began


class _BothWays:
    """Plays games of a table one step at a time, compiled and in Python, on a copy of the state."""

    def __init__(self, sim: Simulation, compiled: Player, table: GameTable) -> None:
        learner, setup = sim.learner, sim.setup()
        self._sim, self._compiled, self._original = sim, compiled, table
        self._state = self._copy(sim.state)
        steps = Steps(learner.variants(setup), setup, type(learner).__name__)
        self._python = StepPlayer(learner, setup, table, steps)
        self._table = table.games._replace(**{n: getattr(table.games, n).copy() for n in PLAYED})
        # Games under way have their memories with the run's player, and not with this one.
        self._table.step[self._table.step != OVERHEAR] = SPEAK
        self._run(np.zeros(0, np.int32), 0)  # Compiles, which is not charged to the trial.

    def play(self, rows: NDArray[np.int32], spent: _Spent) -> None:
        """Play these new rows, until the trial has spent its games or its time."""
        ended: dict[int, OpenGame] = {}
        # The row of a bystander whose message is lost has ended already.
        for game in open_games(self._original, rows[self._table.outcome[rows] == OPEN]):
            if game.step == OVERHEAR:
                game.overheard = ended[self._table.source[game.row]]
            while game.outcome == OPEN:
                if spent.is_all:
                    return
                with _charged(spent):
                    game = self._step(game)
            ended[game.row] = game
            spent.games += game.overheard is None

    def _step(self, game: OpenGame) -> OpenGame:
        """Take a game's next step both ways, and return the game after it."""
        before, differences = self._copy(self._state), []
        self._run(np.array([game.row], np.int32), game.step)
        for nudge in range(NUDGES + 1):
            state, after = self._copy(before), copy(game)
            after.turns = copy(game.turns[0]), copy(game.turns[1])
            random = np.random.default_rng(nudge) if nudge else None
            for turn in after.turns:
                turn.memory, turn.percepts = copy(turn.memory), _nudged(turn.percepts, random)
            for _, part in parts_of(self._sim.learner, state) if random else ():
                for name, value in part.items() if isinstance(part, dict) else ():
                    part[name] = _nudged(value, random)
            self._python.open[game.row] = after
            try:
                self._python.run(state, self._table, after, game.step)
                differences.append(self._difference(after, state))
            except Exception as error:
                differences.append(f"Python stops with {type(error).__name__}: {error}")
            if not differences[-1]:
                for turn, original in zip(after.turns, game.turns, strict=True):
                    turn.percepts = original.percepts
                return after
        name = _step_name(game.step, self._sim.learner.replies)
        raise PathsDiffer(
            f"{type(self._sim.learner).__name__}.{name} gives another result "
            f"compiled than in Python, in game {game.turns[0].game:,}. {differences[0]}\n"
            "Look for sums of booleans or of small integers, which `int()` mends, and for numbers "
            "over 64 bits. Or take out `compiled = True`."
        )

    def _run(self, rows: NDArray[np.int32], step: int) -> None:
        self._compiled.play(self._state, self._table, rows, np.full(len(rows), step, np.int8))

    def _difference(self, game: OpenGame, state: Any) -> str:
        """Say how the outcome of a Python step differs from the compiled one's, if it does."""
        if game.overheard and game.outcome == Outcome.LOST:
            return ""
        names = ["word", "reply", *["pointing"] * (game.step > 1)]
        if game.outcome != OPEN:
            names += ["coherent", *["gauges"] * (game.overheard is None and bool(game.gauges))]
        for name in names:
            python, compiled = getattr(game, name), getattr(self._table, name)[game.row]
            if not np.array_equal(python, compiled):
                return f"`{name}` is {python} in Python, and {compiled} compiled."
        reached = self._arrays(self._state)
        for name, value in self._arrays(state).items():
            if not _alike(value, reached.get(name)):
                return f"They leave different values in state[{name!r}]."
        return ""

    def _arrays(self, state: Any) -> dict[str, Any]:
        learner = self._sim.learner
        return Learner.save(learner, state) if isinstance(state, dict) else learner.save(state)

    def _copy(self, state: Any) -> Any:
        if isinstance(state, dict):
            return deepcopy(state)
        return self._sim.learner.load(self._sim.setup(), deepcopy(self._arrays(state)))


def _step_name(step: int, replies: bool) -> str:
    """The methods that a step calls, and whose they are where both sides have them."""
    phases = [call.phase for call in calls(step, step, replies)]
    name = " or ".join(METHODS[phase] for phase in phases if not (replies and phase == OWN_WORD))
    if step == OVERHEAR:
        return f"{name} (a bystander's)"
    whose = "speaker" if SEQUENCE[step].side == SPEAKER else "listener"
    return f"{name} (the {whose}'s)" if ALIGNS in phases else name


def _nudged(value: Any, random: np.random.Generator | None) -> Any:
    """Return floats as rounding might have left them. Whole ones may be codes, and stay."""
    if random is None or not isinstance(value, float | np.ndarray | np.floating):
        return value
    if np.asarray(value).dtype.kind != "f":
        return value
    factor = 1 + ROUNDING * random.uniform(-1, 1, np.shape(value))
    return np.where(value == np.round(value), value, value * factor).astype(
        np.asarray(value).dtype
    )[()]


def _alike(python: Any, compiled: Any) -> bool:
    """Whether two values are equal but for rounding. Compiled steps see only numbers and arrays."""
    if not isinstance(python, np.ndarray | np.number | np.bool_ | int | float):
        return True
    python, compiled = np.asarray(python), np.asarray(compiled)
    if python.shape != compiled.shape:
        return False
    if python.dtype.hasobject or python.tobytes() == compiled.tobytes():
        return True
    if "f" not in (python.dtype.kind, compiled.dtype.kind):
        return bool(np.array_equal(python, compiled))
    return bool(np.allclose(python, compiled, 100 * ROUNDING, 10 * ROUNDING, equal_nan=True))
