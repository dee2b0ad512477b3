"""The steps of a game, one call at a time, as agents take them when a message arrives."""

from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from learning import NO_WORD, UNKNOWN, Games, Learner, Outcome, Setup, Turn
from learning.games import (
    ALIGNS,
    INTERPRET,
    LISTENER_ALIGNS,
    OVERHEAR,
    OWN_WORD,
    POINTS,
    SAYS,
    SPEAK,
    SPEAKER_ALIGNS,
)

SUCCESS, MISUNDERSTOOD, UNKNOWN_WORD = Outcome.SUCCESS, Outcome.MISUNDERSTOOD, Outcome.UNKNOWN_WORD
StepName = Literal["speak", "interpret", "align"]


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
    """One row of the table, with the turns that the learner's Python steps are given."""

    row: int
    speaker: Turn
    listener: Turn
    draws: list[float]
    lost_after: int
    step: int
    word: int
    pointing: int
    ended: bool = False


def open_games(games: Games, rows: NDArray[np.int32]) -> list[OpenGame]:
    """Make the turns of these rows. Their percepts are read-only copies."""
    percepts, readable = games.readings[games.scene[rows]], games.readable[rows]
    percepts.setflags(write=False)
    names = (
        "game",
        "speaker",
        "listener",
        "world",
        "place",
        "size",
        "topic",
        "draws",
        "lost_after",
        "step",
    )
    columns = [getattr(games, name)[rows].tolist() for name in (*names, "word", "pointing")]
    key, made = int(games.key[0]), []
    for n, (row, game, one, other, world, place, size, topic, *rest) in enumerate(
        zip(rows.tolist(), *columns, strict=True)
    ):
        said, heard = percepts[n, 0, :size], percepts[n, 1, :size]
        speaker = Turn(
            game, one, True, True, place, said, readable[n, 0], topic, 0.0, None, other, key
        )
        listener = Turn(
            game, other, False, True, place, heard, readable[n, 1], -1, 0.0, None, one, key
        )
        speaker.world = listener.world = world
        made.append(OpenGame(row, speaker, listener, *rest))
    return made


class StepPlayer:
    """Plays a table's games through a learner's Python steps. It is a `learning.Player` too."""

    def __init__(self, learner: Learner, setup: Setup) -> None:
        self.steps = steps = learner.steps(setup)
        self._speak, self._interpret, self._align = steps.speak, steps.interpret, steps.align
        self._gauged = bool(learner.gauges)
        self.open: dict[int, OpenGame] = {}
        """By row."""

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

    def take_up(self, games: Games, rows: NDArray[np.int32]) -> list[OpenGame]:
        """Make the turns of these open rows, and keep them until their games end."""
        made = open_games(games, rows)
        self.open.update((game.row, game) for game in made)
        return made

    def run(self, state: Any, games: Games, game: OpenGame) -> None:
        """Run the game's next step."""
        row, step = game.row, game.step
        games.step[row] = game.step = step + 1
        if step == SPEAK:
            turn = game.speaker
            turn.learning = games.learns.item(turn.agent)
            turn.enter(SAYS, game.draws[0])
            games.word[row] = game.word = self._speak(state, turn)
            if game.word == NO_WORD:
                coherent = 0 if games.speaks[game.listener.agent] else -1
                return self.end(state, games, game, Outcome.NO_WORD, coherent)
        elif step == INTERPRET:
            games.pointing[row] = self._point(state, games, game)
        elif step == SPEAKER_ALIGNS:
            self._learn(state, games, game.speaker, game)
        else:
            if step == OVERHEAR:
                source = games.source[row]
                sent = games.step[source] >= LISTENER_ALIGNS
                if not (sent and games.learns[game.listener.agent]):
                    return self.end(state, games, game, Outcome.LOST, -1)
                game.word = games.word.item(source)
                self._point(state, games, game)
            turn, coherent = game.listener, -1
            turn.topic = game.speaker.topic
            if games.speaks.item(turn.agent):
                turn.learning = False
                turn.enter(OWN_WORD, game.draws[2])
                coherent = 1 if self._speak(state, turn) == game.word else 0
            return self.end(state, games, game, self._learn(state, games, turn, game), coherent)
        if step == game.lost_after:
            self.end(state, games, game, Outcome.LOST, -1)
        return None

    def _point(self, state: Any, games: Games, game: OpenGame) -> int:
        turn = game.listener
        turn.learning = games.learns.item(turn.agent)
        turn.enter(POINTS, game.draws[1])
        game.pointing = self._interpret(state, turn, game.word)
        return game.pointing

    def _learn(self, state: Any, games: Games, turn: Turn, game: OpenGame) -> Outcome:
        outcome = judge(game.pointing, turn.topic)
        turn.learning = games.learns.item(turn.agent)
        if turn.learning:
            turn.enter(ALIGNS)
            self._align(state, turn, game.word, outcome)
        return outcome

    def end(
        self, state: Any, games: Games, game: OpenGame, outcome: Outcome, coherent: int
    ) -> None:
        """End a game. NumPy stores a plain int several times faster than a member of an enum."""
        row, game.ended = game.row, True
        del self.open[row]
        games.outcome[row], games.coherent[row] = +outcome, coherent
        if self._gauged:
            games.gauges[row] = self.steps.read_gauges(state)

    def play(
        self,
        state: Any,
        games: Games,
        rows: NDArray[np.int32],
        through: NDArray[np.int8],
        watch: int = -1,
    ) -> int:
        """Play new games to their ends, one after another, as an evaluation does."""
        for game in self.take_up(games, rows):
            while not game.ended:
                self.run(state, games, game)
        return len(rows)

    def game_in(self, games: Games, row: int) -> OpenGame:
        """The open game in this row."""
        return self.open.get(row) or self.take_up(games, np.array([row], np.int32))[0]

    def _turn(self, games: Games, row: int, side: int) -> Turn:
        game = self.game_in(games, row)
        return game.listener if side else game.speaker

    def memory(self, games: Games, row: int, side: int) -> NDArray[Any] | None:
        return self._turn(games, row, side).memory

    def remember(self, games: Games, row: int, side: int, memory: NDArray[Any] | None) -> None:
        self._turn(games, row, side).memory = memory

    def grow(self, setup: Setup) -> None:
        self.steps.grow(setup)

    def hear(self, state: Any, games: Games, speaking: bool, rows: Any, agents: Any) -> None:
        raise TypeError("On the message path, advice travels as messages.")
