"""The neural game on the block path.

Policies are frozen between updates, and no call spans one. The order of the steps then makes no
difference, so each kind of step is one batch.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from learning.game import Outcome, Setup
from learning.games import (
    INTERPRET,
    LISTENER_ALIGNS,
    OPEN,
    OVERHEAR,
    SPEAK,
    SPEAKER_ALIGNS,
    Games,
)
from learning.neural.checks import check_range
from learning.neural.inputs import Percepts
from learning.neural.policy import GREEDY
from learning.neural.population import Episodes, NeuralPopulation
from learning.neural.settings import NeuralSettings

Rows = NDArray[np.intp]
SPEAKER, LISTENER = 0, 1
MAX_NUMBERS = 2**22
"""About the most inputs and scores in one batch."""


class NeuralPlayer:
    """Plays a table of games. A row's `notes` hold each side's action and its probability."""

    def __init__(self, variants: Sequence[NeuralSettings], setup: Setup) -> None:
        self._greedy = np.array([variant.greedy for variant in variants])
        self._words = variants[0].vocabulary ** variants[0].length
        self._setup = setup

    def grow(self, setup: Setup) -> None:
        self._setup = setup

    def play(
        self,
        state: NeuralPopulation,
        games: Games,
        rows: NDArray[np.int32],
        through: NDArray[np.int8],
        watch: int = -1,
    ) -> int:
        """Run the steps that are due. Neural agents never settle, so `watch` stops nothing."""
        reach = np.full(int(rows.max(initial=-1)) + 1, -1, np.int8)
        np.maximum.at(reach, rows, through)
        due = np.flatnonzero(
            (reach >= games.step[: len(reach)]) & (games.outcome[: len(reach)] == OPEN)
        )
        row_size = len(state.encode.columns) * games.scene.shape[2]
        most = max(MAX_NUMBERS // (row_size + state.sides[True].networks.row_size), 1)
        # Bystanders come last, since they depend on how far their game got.
        due = due[np.argsort(games.step[due] == OVERHEAR, kind="stable")]
        for first in range(0, len(due), most):
            part = due[first : first + most]
            self._run(state, games, part, reach[part])
        return len(rows)

    def _run(
        self, state: NeuralPopulation, games: Games, rows: Rows, reach: NDArray[np.int8]
    ) -> None:
        first, lost_after = games.step[rows], games.lost_after[rows]
        playing = first < OVERHEAR
        last = np.where(playing, np.minimum(reach, lost_after).clip(max=LISTENER_ALIGNS), OVERHEAR)
        games.step[rows] = last + 1

        def at(step: int) -> Rows:
            return rows[(first <= step) & (step <= last)]

        speaking = at(SPEAK)
        games.word[speaking] = self._act(state, games, speaking, SPEAKER)

        bystanders = rows[~playing]
        source = games.source[bystanders]
        heard = (games.step[source] >= LISTENER_ALIGNS) & games.learns[games.listener[bystanders]]
        overhearing = bystanders[heard]
        games.word[overhearing] = games.word[source[heard]]
        pointing = np.concatenate([at(INTERPRET), overhearing])
        games.pointing[pointing] = self._act(state, games, pointing, LISTENER)

        self._learn(state, games, at(SPEAKER_ALIGNS), SPEAKER)

        ending = np.concatenate([at(LISTENER_ALIGNS), overhearing])
        lost = np.concatenate([rows[playing & (lost_after == last)], bystanders[~heard]])
        games.coherent[ending] = games.coherent[lost] = -1
        asked = ending[games.speaks[games.listener[ending]]]
        games.coherent[asked] = self._own_words(state, games, asked) == games.word[asked]
        self._learn(state, games, ending, LISTENER)
        success = games.pointing[ending] == games.topic[ending]
        games.outcome[lost] = Outcome.LOST
        games.outcome[ending] = np.where(success, Outcome.SUCCESS, Outcome.MISUNDERSTOOD)

    def _act(
        self, state: NeuralPopulation, games: Games, rows: Rows, side: int
    ) -> NDArray[np.int32]:
        if not len(rows):
            return games.word[rows]
        speaking, agents = side == SPEAKER, _agents(games, side)[rows]
        draws = self._draws(games.draws[rows, side], agents, games.learns[agents])
        percepts, cue = _percepts(games, rows, side, speaking), _cue(games, rows, speaking)
        action, probability = state.act(speaking, agents, percepts, cue, draws)
        games.notes[rows, side, 0], games.notes[rows, side, 1] = action, probability
        return action

    def _own_words(self, state: NeuralPopulation, games: Games, rows: Rows) -> NDArray[np.int32]:
        """What the listeners would have said, with learning off."""
        if not len(rows):
            return games.word[rows]
        agents, percepts = games.listener[rows], _percepts(games, rows, LISTENER, True)
        draws = self._draws(games.draws[rows, 2], agents, np.False_)
        return state.act(True, agents, percepts, _cue(games, rows, True), draws)[0]

    def _draws(
        self,
        draws: NDArray[np.float64],
        agents: NDArray[np.int32],
        learning: NDArray[np.bool_] | np.bool_,
    ) -> NDArray[np.float64]:
        if not self._greedy.any():
            return draws
        return np.where(self._greedy[self._setup.group[agents]] & ~learning, GREEDY, draws)

    def _learn(self, state: NeuralPopulation, games: Games, rows: Rows, side: int) -> None:
        agents, speaking = _agents(games, side), side == SPEAKER
        if len(rows := rows[games.learns[agents[rows]]]):
            percepts = _percepts(games, rows, side, speaking)
            state.remember(speaking, percepts, _episodes(games, rows, percepts, side), agents[rows])

    def hear(
        self,
        state: NeuralPopulation,
        games: Games,
        speaking: bool,
        rows: NDArray[np.integer],
        agents: NDArray[np.int32],
    ) -> None:
        if len(rows):
            side = SPEAKER if speaking else LISTENER
            told, advice = np.unique(rows.astype(np.intp), return_inverse=True)
            percepts = _percepts(games, told, side, speaking)
            state.remember(
                speaking, percepts, _episodes(games, told, percepts, side), agents, advice
            )

    def memory(self, games: Games, row: int, side: int) -> NDArray[np.float64] | None:
        overhearing = games.step[row] == OVERHEAR and games.outcome[row] == OPEN
        return None if overhearing or games.step[row] <= side else games.notes[row, side].copy()

    def remember(
        self, games: Games, row: int, side: int, memory: NDArray[np.float64] | None
    ) -> None:
        if memory is None:
            return
        if np.shape(memory) != (2,) or not 0 < memory[1] <= 1:
            raise ValueError("a neural agent remembers an action and its probability in a game")
        actions = self._words if side == SPEAKER else games.size[row]
        check_range("memory of a game", memory[:1], 0, actions)
        games.notes[row, side] = memory


def _agents(games: Games, side: int) -> NDArray[np.int32]:
    return games.speaker if side == SPEAKER else games.listener


def _cue(games: Games, rows: Rows, speaking: bool) -> NDArray[np.int32]:
    return games.place[rows] + 1 if speaking else games.word[rows]


def _percepts(games: Games, rows: Rows, side: int, speaking: bool) -> Percepts:
    """What a side perceives: the topic alone to speak of it, and otherwise the whole scene."""
    if speaking:
        scene = games.scene[rows, side, games.topic[rows]][:, None]
        size = np.ones(len(rows), np.int32)
    else:
        scene, size = games.scene[rows, side], games.size[rows]
    return Percepts(games.readings, scene, size, games.readable[rows, side], games.world[rows])


def _episodes(games: Games, rows: Rows, percepts: Percepts, side: int) -> Episodes:
    topic, notes = games.topic[rows], games.notes[rows, side]
    return Episodes(
        games.game[rows],
        percepts.size,
        _cue(games, rows, side == SPEAKER),
        action=notes[:, 0].astype(np.int32),
        topic=topic * side,
        probability=notes[:, 1].astype(np.float32),
        reward=(games.pointing[rows] == topic).astype(np.float32),
    )
