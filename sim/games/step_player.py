"""Playing games through a learner's Python steps, as agents do when a message arrives."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain, repeat
from time import monotonic
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from learning import NO_WORD, UNKNOWN, Games, Learner, Outcome, Setup, Steps, Turn
from learning.open_games import OPEN
from learning.sequence import LAST_STEP, LISTENER, OVERHEAR, SPEAKER, Call, calls
from learning.turn import ALIGNS, HIDDEN, OWN_WORD, POINTS, REPLIES, SAYS
from sim.core.draws import FIRST_OWN, uniforms
from sim.games.table import GameTable
from sim.state.knowledge import checked_gauges

SUCCESS, MISUNDERSTOOD, UNKNOWN_WORD = Outcome.SUCCESS, Outcome.MISUNDERSTOOD, Outcome.UNKNOWN_WORD
StepName = Literal["speak", "reply", "interpret", "align"]
RESULTS = ("step", "word", "pointing", "outcome", "coherent", "reply")
"""The columns of the table that steps change."""
BLOCK_SECONDS = 0.25
"""No further game of a block starts after this long, so that a slow learner's run can pause."""


def _unpacked(call: Call) -> tuple[Any, ...]:
    """A call as a plain tuple, which Python unpacks faster, with the place of its draw last."""
    draw = {ALIGNS: ALIGNS + call.side, REPLIES: OWN_WORD}.get(call.phase, call.phase)
    return *call[:4], draw


@cache
def _calls_through(replies: bool) -> list[list[list[tuple[Any, ...]]]]:
    """The calls of a game, by first and last step."""
    steps = range(OVERHEAR + 1)
    return [[[*map(_unpacked, calls(first, last, replies))] for last in steps] for first in steps]


def judge(pointing: int, topic: int) -> Outcome:
    """The outcome of a game in which the listener pointed to this position."""
    if pointing == topic:
        return SUCCESS
    return UNKNOWN_WORD if pointing == UNKNOWN else MISUNDERSTOOD


class StepObserver(Protocol):
    """Is told of each step of each game, as a replay needs. It must change nothing."""

    def before(self, step: StepName, turn: Turn) -> None:
        """An agent is about to take this step."""

    def after(self, step: StepName, turn: Turn, answer: int | None) -> None:
        """The step has returned this word or position."""


@dataclass(slots=True)
class OpenGame:
    """One row of the table as Python values, with the turns that the learner's steps are given."""

    row: int
    turns: tuple[Turn, Turn]
    """By side."""
    draws: tuple[float, ...]
    """By phase. `ALIGNS` has two, by side."""
    arrival: tuple[float, ...]
    topic: int
    lost_after: int
    step: int
    word: int
    pointing: int
    reply: int
    outcome: int = OPEN
    coherent: int = -1
    gauges: tuple[int, ...] = ()
    overheard: "OpenGame | None" = None
    """For a bystander's row: the game itself."""


def open_games(table: GameTable, rows: NDArray[np.int32]) -> Iterator[OpenGame]:
    """Make the turns of these rows, whose percepts are read-only copies.

    Each is made when it is needed: many live objects would keep the garbage collector busy.
    """
    games, key = table.games, int(table.games.key[0])
    numbers, pair = games.game[rows], np.stack([games.speaker[rows], games.listener[rows]])
    game, place, world = numbers.tolist(), games.place[rows].tolist(), games.world[rows].tolist()
    agents, topics = pair.tolist(), (games.topic[rows].tolist(), repeat(HIDDEN))
    # One slice of a flat array is the cheapest view that NumPy makes.
    starts = np.arange(len(rows)) * games.scene.shape[2]
    bounds = starts.tolist(), (starts + games.size[rows]).tolist()
    turns = []
    for side in SPEAKER, LISTENER:
        percepts = games.readings.take(games.scene[rows, side].ravel(), axis=0)
        percepts.setflags(write=False)
        seen = (
            map(percepts.__getitem__, map(slice, *bounds)),
            games.readable[rows, side],
            topics[side],
        )
        who = game, agents[side], repeat(not side), repeat(True), place
        rest = repeat(0.0), repeat(None), agents[1 - side], repeat(key)
        turns.append(map(Turn, *who, *seen, *rest, world, repeat(table.neighbourhoods)))
    draws = [
        *games.draws[rows].T.tolist(),
        *uniforms(key, numbers, pair, FIRST_OWN - ALIGNS).tolist(),
    ]
    tuples = [zip(*columns, strict=True) for columns in (draws, table.arrival[rows].T.tolist())]
    names = "lost_after", "step", "word", "pointing", "reply"
    known = [getattr(games, name)[rows].tolist() for name in names]
    pairs = zip(*turns, strict=True)
    return map(OpenGame, rows.tolist(), pairs, *tuples, topics[SPEAKER], *known)


class StepPlayer:
    """Plays a table's games through a learner's Python steps. It is a `learning.Player` too."""

    def __init__(
        self, learner: Learner, setup: Setup, table: GameTable, steps: Steps | None = None
    ) -> None:
        self._learner, self._table = learner, table
        self.steps = steps = steps or learner.steps(setup)
        self._speak, self._interpret, self._align = steps.speak, steps.interpret, steps.align
        self._reply = steps.reply if learner.replies else None
        self._calls = _calls_through(learner.replies)
        self._gauged = bool(learner.gauges)
        self.open: dict[int, OpenGame] = {}
        """By row."""
        self.changed: dict[int, tuple[int, ...]] = {}
        """By row: the `RESULTS` that the table is behind on, until `write_back`."""
        self._gauges: dict[int, tuple[int, ...]] = {}

    def observe(self, observer: StepObserver) -> None:
        """Show every step to this observer from now on."""

        def telling(name: StepName, step: Any) -> Any:
            def told(state: Any, turn: Turn, *arguments: Any) -> Any:
                observer.before(name, turn)
                answer = step(state, turn, *arguments)
                observer.after(name, turn, answer)
                return answer

            return told

        self._speak, self._align = telling("speak", self._speak), telling("align", self._align)
        self._interpret = telling("interpret", self._interpret)
        self._reply = self._reply and telling("reply", self._reply)

    def take_up(self, rows: NDArray[np.int32]) -> Iterator[OpenGame]:
        """Make the turns of these open rows one by one, and keep them until their games end."""
        table, last = self._table, None
        for game in open_games(table, rows):
            self.open[game.row] = game
            if game.step != OVERHEAR:
                last = game
            else:
                source = table.games.source[[game.row]]
                known = last if last and last.row == source[0] else self.open.get(source[0])
                game.overheard = known or next(open_games(table, source))
            yield game

    def run(self, state: Any, games: Games, game: OpenGame, last: int) -> None:
        """Run the game's steps through `last`, or until it ends."""
        first, learns = game.step, games.learns
        if first == OVERHEAR:
            assert game.overheard
            if game.overheard.step < LAST_STEP or not learns[game.turns[LISTENER].agent]:
                game.step += 1
                return self.end(state, game, Outcome.LOST, -1)
            game.word, last = game.overheard.word, OVERHEAR
        elif game.lost_after < last:
            last = game.lost_after
        game.step = last + 1
        for step, side, phase, knows_topic, draw in self._calls[first][last]:
            turn = game.turns[side]
            turn.topic, turn.reply = game.topic if knows_topic else HIDDEN, game.reply
            turn.phase, turn.drawn, turn.draw = phase, 0, game.draws[draw]
            turn.learning = phase != OWN_WORD and learns.item(turn.agent)
            if phase == ALIGNS:
                if turn.learning:
                    self._align(state, turn, game.word, judge(game.pointing, game.topic))
            elif phase == POINTS:
                game.pointing = self._interpret(state, turn, game.word)
            elif phase == SAYS:
                game.word = self._speak(state, turn)
                if game.word == NO_WORD:
                    game.step, coherent = step + 1, 0 if games.speaks[turn.partner] else -1
                    return self.end(state, game, Outcome.NO_WORD, coherent)
            elif phase == REPLIES and self._reply:
                turn.phase = OWN_WORD
                game.reply = self._reply(state, turn, game.word)
            elif games.speaks.item(turn.agent):
                own = game.reply if self._reply else self._speak(state, turn)
                game.coherent = 1 if own == game.word else 0
        if last >= LAST_STEP:
            self.end(state, game, judge(game.pointing, game.topic), game.coherent)
        elif last == game.lost_after:
            self.end(state, game, Outcome.LOST, -1)
        else:
            self.changed[game.row] = game.step, game.word, game.pointing, OPEN, -1, game.reply
        return None

    def end(self, state: Any, game: OpenGame, outcome: Outcome, coherent: int) -> None:
        """End a game. NumPy stores a plain int several times faster than a member of an enum."""
        game.outcome, game.coherent = +outcome, coherent
        results = game.step, game.word, game.pointing, game.outcome, coherent, game.reply
        self.changed[game.row] = results
        del self.open[game.row]
        if self._gauged:
            game.gauges = self._gauges[game.row] = self.steps.read_gauges(state)

    def write_back(self) -> NDArray[np.int32]:
        """Bring the table up to date, and return the rows that had changed."""
        games, rows = self._table.games, np.fromiter(self.changed, np.int32)
        values = np.fromiter(chain.from_iterable(self.changed.values()), np.int64)
        for column, name in enumerate(RESULTS):
            getattr(games, name)[rows] = values[column :: len(RESULTS)]
        if self._gauges:
            readings = checked_gauges(self._learner, list(self._gauges.values()))
            games.gauges[list(self._gauges)] = readings
        self.changed, self._gauges = {}, {}
        return rows

    def play(
        self,
        state: Any,
        games: Games,
        rows: NDArray[np.int32],
        through: NDArray[np.int8],
        watch: int = -1,
    ) -> int:
        """Play new games to their ends in turn, and return how many there was time for."""
        deadline, count = monotonic() + BLOCK_SECONDS, 0
        for game in self.take_up(rows):
            self.run(state, games, game, LAST_STEP)
            count += 1
            if monotonic() > deadline:
                break
        self.write_back()
        return count

    def game_in(self, row: int) -> OpenGame:
        """The open game in this row."""
        return self.open.get(row) or next(self.take_up(np.array([row], np.int32)))

    def memory(self, games: Games, row: int, side: int) -> NDArray[Any] | None:
        return self.game_in(row).turns[side].memory

    def remember(self, games: Games, row: int, side: int, memory: NDArray[Any] | None) -> None:
        self.game_in(row).turns[side].memory = memory

    def grow(self, setup: Setup) -> None:
        self.steps.grow(setup)

    def hear(self, state: Any, games: Games, speaking: bool, rows: Any, agents: Any) -> None:
        raise TypeError("On the message path, advice travels as messages.")
