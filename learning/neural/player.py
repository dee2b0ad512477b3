"""The neural game on the block path.

Policies are frozen between updates, and no call spans one. The order of the steps then makes no
difference, so each kind of step is one batch.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from learning.neural.checks import check_range
from learning.neural.inputs import Percepts
from learning.neural.policy import GREEDY
from learning.neural.population import Episodes, NeuralPopulation, Situations
from learning.neural.settings import NeuralSettings
from learning.open_games import OPEN, Games
from learning.sequence import (
    LAST_STEP,
    LISTENER,
    OVERHEAR,
    SPEAK,
    SPEAKER,
    calls,
)
from learning.turn import ALIGNS, OWN_WORD, POINTS, Outcome, Setup

Rows = NDArray[np.intp]
UNSEEN = -1
MAX_NUMBERS = 2**22
"""About the most inputs and scores in one batch."""


class NeuralPlayer:
    """Plays a table of games. A row's `notes` hold each side's action and its probability."""

    def __init__(self, variants: Sequence[NeuralSettings], setup: Setup) -> None:
        self._greedy = np.array([variant.greedy for variant in variants])
        self._words = variants[0].vocabulary ** variants[0].length
        self._setup = setup
        self._seen = np.zeros((2, 0), np.int64)
        """By side and row: the inputs that were encoded to act on, until they become a lesson."""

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
            self._seen = np.full((2, len(reach)), UNSEEN)
            self._run(state, games, part, reach[part])
            for side, at in enumerate(self._seen):
                state.release(side == SPEAKER, at[at != UNSEEN])
        return len(rows)

    def _run(
        self, state: NeuralPopulation, games: Games, rows: Rows, reach: NDArray[np.int8]
    ) -> None:
        first, lost_after = games.step[rows], games.lost_after[rows]
        playing = first < OVERHEAR
        last = np.where(playing, np.minimum(reach, lost_after).clip(max=LAST_STEP), OVERHEAR)
        games.step[rows] = last + 1
        bystanders = rows[~playing]
        source = games.source[bystanders]
        heard = (games.step[source] >= LAST_STEP) & games.learns[games.listener[bystanders]]
        overhearing = bystanders[heard]
        ending = np.concatenate([rows[last == LAST_STEP], overhearing])
        lost = np.concatenate([rows[playing & (lost_after == last)], bystanders[~heard]])
        games.coherent[ending] = games.coherent[lost] = -1
        asked = ending[games.speaks[games.listener[ending]]]
        own_words = self._speak(state, games, rows[(first == SPEAK) & (last >= SPEAK)], asked)
        for call in calls(SPEAK, LAST_STEP):
            due = rows[(first <= call.step) & (call.step <= last)]
            if call.overheard:
                games.word[overhearing] = games.word[source[heard]]
                due = np.concatenate([due, overhearing])
            if call.phase == POINTS:
                self._point(state, games, due)
            elif call.phase == ALIGNS:
                self._learn(state, games, call.side, due)
        games.coherent[asked] = own_words == games.word[asked]
        success = games.pointing[ending] == games.topic[ending]
        games.outcome[lost] = Outcome.LOST
        games.outcome[ending] = np.where(success, Outcome.SUCCESS, Outcome.MISUNDERSTOOD)

    def _speak(
        self, state: NeuralPopulation, games: Games, rows: Rows, asked: Rows
    ) -> NDArray[np.int32]:
        """The speakers speak. Return what the listeners of `asked` would say, with learning off."""
        if not len(both := np.concatenate([rows, asked])):
            return np.zeros(0, np.int32)
        at = np.empty(len(both), np.int64)
        said, own = slice(len(rows)), slice(len(rows), None)
        for side, part in (SPEAKER, said), (LISTENER, own):
            if len(both[part]):
                at[part] = state.see(True, _percepts(games, both[part], side, True))
        agents = np.concatenate([games.speaker[rows], games.listener[asked]])
        learning = games.learns[agents]
        learning[own] = False
        draws = np.concatenate([games.draws[rows, SPEAKER], games.draws[asked, OWN_WORD]])
        situations = _situations(games, both, True, at)
        word, chance = state.act(True, agents, situations, self._draws(draws, agents, learning))
        self._seen[SPEAKER, rows], games.notes[rows, SPEAKER, 1] = at[said], chance[said]
        games.word[rows] = games.notes[rows, SPEAKER, 0] = word[said]
        state.release(True, at[own])
        return word[own]

    def _point(self, state: NeuralPopulation, games: Games, rows: Rows) -> None:
        if not len(rows):
            return
        agents = games.listener[rows]
        self._seen[LISTENER, rows] = at = state.see(False, _percepts(games, rows, LISTENER, False))
        draws = self._draws(games.draws[rows, LISTENER], agents, games.learns[agents])
        action, chance = state.act(False, agents, _situations(games, rows, False, at), draws)
        games.pointing[rows] = games.notes[rows, LISTENER, 0] = action
        games.notes[rows, LISTENER, 1] = chance

    def _draws(
        self,
        draws: NDArray[np.float64],
        agents: NDArray[np.int32],
        learning: NDArray[np.bool_],
    ) -> NDArray[np.float64]:
        if not self._greedy.any():
            return draws
        return np.where(self._greedy[self._setup.group[agents]] & ~learning, GREEDY, draws)

    def _learn(self, state: NeuralPopulation, games: Games, side: int, rows: Rows) -> None:
        agents, speaking = _agents(games, side), side == SPEAKER
        if not len(rows := rows[games.learns[agents[rows]]]):
            return
        at, self._seen[side, rows] = self._seen[side, rows], UNSEEN
        if (earlier := at == UNSEEN).any():
            at[earlier] = state.see(speaking, _percepts(games, rows[earlier], side, speaking))
        state.remember(speaking, agents[rows], _episodes(games, rows, side, at), own=True)

    def hear(
        self,
        state: NeuralPopulation,
        games: Games,
        speaking: bool,
        rows: NDArray[np.integer],
        agents: NDArray[np.int32],
    ) -> None:
        if len(rows):
            side, heard = SPEAKER if speaking else LISTENER, rows.astype(np.intp)
            told, which = np.unique(heard, return_inverse=True)
            at = state.see(speaking, _percepts(games, told, side, speaking))[which]
            state.remember(speaking, agents, _episodes(games, heard, side, at), own=False)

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


def _sizes(games: Games, rows: Rows, speaking: bool) -> NDArray[np.int32]:
    return np.ones(len(rows), np.int32) if speaking else games.size[rows]


def _percepts(games: Games, rows: Rows, side: int, speaking: bool) -> Percepts:
    """What a side perceives: the topic alone to speak of it, and otherwise the whole scene."""
    scene = (
        games.scene[rows, side, games.topic[rows]][:, None] if speaking else games.scene[rows, side]
    )
    readable = games.readable[rows, side]
    return Percepts(
        games.readings, scene, _sizes(games, rows, speaking), readable, games.world[rows]
    )


def _situations(games: Games, rows: Rows, speaking: bool, at: NDArray[np.int64]) -> Situations:
    cue = games.place[rows] + 1 if speaking else games.word[rows]
    return Situations(at, _sizes(games, rows, speaking), cue)


def _episodes(games: Games, rows: Rows, side: int, at: NDArray[np.int64]) -> Episodes:
    topic, notes = games.topic[rows], games.notes[rows, side]
    return Episodes(
        *_situations(games, rows, side == SPEAKER, at),
        game=games.game[rows],
        action=notes[:, 0].astype(np.int32),
        topic=topic * side,
        probability=notes[:, 1].astype(np.float32),
        reward=(games.pointing[rows] == topic).astype(np.float32),
    )
