"""The neural game on the block path.

Policies are frozen between updates, and no call spans one. The order of the steps then makes no
difference, so each kind of step is one batch.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from learning.learner import Arrays
from learning.neural.actions import GREEDY
from learning.neural.inputs import Percepts
from learning.neural.population import NeuralPopulation
from learning.neural.settings import NeuralSettings
from learning.neural.side import Side
from learning.open_games import OPEN, Games
from learning.sequence import LAST_STEP, LISTENER, OVERHEAR, SEQUENCE, SPEAKER
from learning.turn import OWN_WORD, POINTS, SAYS, Outcome, Setup
from sim.core.arrays import Floats, Ids, Indices, Mask

MAX_NUMBERS = 2**22
"""About the most inputs and scores in one batch."""
Steps = NDArray[np.int8]


class NeuralPlayer:
    """Plays a table of games. A row's `notes` hold each side's action and its probability."""

    def __init__(self, variants: Sequence[NeuralSettings], setup: Setup) -> None:
        self._greedy = np.array([variant.greedy for variant in variants])
        self._words = variants[0].vocabulary ** variants[0].length
        self._setup = setup

    def grow(self, setup: Setup) -> None:
        self._setup = setup

    def play(
        self, state: NeuralPopulation, games: Games, rows: Ids, through: Steps, watch: int = -1
    ) -> int:
        """Run the steps that are due. Neural agents never settle, so `watch` stops nothing."""
        reach = np.full(int(rows.max(initial=-1)) + 1, -1, np.int8)
        np.maximum.at(reach, rows, through)
        step, outcome = games.step[: len(reach)], games.outcome[: len(reach)]
        due = np.flatnonzero((reach >= step) & (outcome == OPEN))
        row_size = len(state.columns) * games.scene.shape[2] + state.sides[True].row_size
        most = max(MAX_NUMBERS // row_size, 1)
        # Bystanders come last, since they depend on how far their game got.
        due = due[np.argsort(step[due] == OVERHEAR, kind="stable")]
        for first in range(0, len(due), most):
            part = due[first : first + most]
            self._run(state, games, part, reach[part])
        return len(rows)

    def _run(self, state: NeuralPopulation, games: Games, rows: Indices, reach: Steps) -> None:
        first, lost_after, listener = games.step[rows], games.lost_after[rows], games.listener[rows]
        playing = first < OVERHEAR
        last = np.where(playing, np.minimum(np.minimum(reach, lost_after), LAST_STEP), OVERHEAR)
        games.step[rows] = last + 1
        source = np.where(playing, rows, games.source[rows])
        overhears = ~playing & (games.step[source] >= LAST_STEP) & games.learns[listener]
        says, points, speaker_aligns, ends = (
            (first <= number) & (number <= last) | overhears & step.overheard
            for number, step in enumerate(SEQUENCE)
        )
        speaker_learns = speaker_aligns & games.learns[games.speaker[rows]]
        listener_learns, asked = ends & games.learns[listener], ends & games.speaks[listener]
        speakers, listeners = state.sides[True], state.sides[False]

        # What a player perceives is encoded once, to act on and to learn from. A listener's own
        # word joins the speakers' batch.
        player, spoken = np.divmod(np.flatnonzero([says | speaker_learns, asked]), len(rows))
        topics, own = _see(speakers, games, rows[spoken], player), player == LISTENER
        said, acts = rows[says], says[spoken] | own
        words = self._act(speakers, games, _some(topics, acts), np.where(own[acts], OWN_WORD, SAYS))
        games.word[said], games.notes[said, SPEAKER] = words[: len(said), 0], words[: len(said)]
        games.word[rows[overhears]] = games.word[source[overhears]]

        heard = points | listener_learns
        scenes = _see(listeners, games, rows[heard], LISTENER)
        pointed = self._act(listeners, games, _some(scenes, points[heard]), POINTS)
        games.pointing[rows[points]], games.notes[rows[points], LISTENER] = pointed[:, 0], pointed

        _learn(speakers, games, _some(topics, speaker_learns[spoken] & ~own), own=True)
        _learn(listeners, games, _some(scenes, listener_learns[heard]), own=True)
        ending, lost = rows[ends], rows[np.where(playing, lost_after == last, ~overhears)]
        games.coherent[ending] = games.coherent[lost] = -1
        games.coherent[rows[asked]] = words[len(said) :, 0] == games.word[rows[asked]]
        success = games.pointing[ending] == games.topic[ending]
        games.outcome[lost] = Outcome.LOST
        games.outcome[ending] = np.where(success, Outcome.SUCCESS, Outcome.MISUNDERSTOOD)

    def _act(self, side: Side, games: Games, situations: Arrays, phase: int | Indices) -> Floats:
        """Return the action and its probability in each situation."""
        if not len(agents := situations["agent"]):
            return np.zeros((0, 2))
        draws = games.draws[situations["row"], phase]
        if self._greedy.any():
            learning = games.learns[agents] & (phase != OWN_WORD)
            draws[self._greedy[self._setup.group[agents]] & ~learning] = GREEDY
        return side.act(situations, draws)

    def hear(
        self, state: NeuralPopulation, games: Games, speaking: bool, rows: Indices, agents: Ids
    ) -> None:
        side, (told, which) = state.sides[speaking], np.unique(rows, return_inverse=True)
        seen = _see(side, games, told, SPEAKER if speaking else LISTENER)
        _learn(side, games, _some(seen, which) | {"agent": agents}, own=False)

    def memory(self, games: Games, row: int, side: int) -> Floats | None:
        overhearing = games.step[row] == OVERHEAR and games.outcome[row] == OPEN
        return None if overhearing or games.step[row] <= side else games.notes[row, side].copy()

    def remember(self, games: Games, row: int, side: int, memory: Floats | None) -> None:
        if memory is None:
            return
        actions = self._words if side == SPEAKER else games.size[row]
        if np.shape(memory) != (2,) or not (0 <= memory[0] < actions and 0 < memory[1] <= 1):
            raise ValueError("a neural agent remembers an action and its probability in a game")
        games.notes[row, side] = memory


def _see(side: Side, games: Games, rows: Indices, player: int | Indices) -> Arrays:
    """What one player of each row perceives: the topic to speak of, or else the whole scene."""
    if side.speaking:
        scene = games.scene[rows, player, games.topic[rows]][:, None]
        size, cue = np.ones(len(rows), np.int32), games.place[rows] + 1
    else:
        scene, size, cue = games.scene[rows, player], games.size[rows], games.word[rows]
    agents = np.where(player == SPEAKER, games.speaker[rows], games.listener[rows])
    readable, world = games.readable[rows, player], games.world[rows]
    seen = side.see(Percepts(games.readings, scene, size, readable, world), agents, cue)
    return seen | {"row": rows}


def _some(columns: Arrays, wanted: Mask | Indices) -> Arrays:
    return {name: column[wanted] for name, column in columns.items()}


def _learn(side: Side, games: Games, situations: Arrays, own: bool) -> None:
    """Keep situations as lessons, with what was done in them and what came of it."""
    if len(rows := situations["row"]):
        topic, player = games.topic[rows], SPEAKER if side.speaking else LISTENER
        action, probability = games.notes[rows, player].T
        outcome = {"topic": topic * player, "reward": games.pointing[rows] == topic, "own": own}
        taken = {"game": games.game[rows], "action": action, "probability": probability}
        side.experience.add(situations | taken | outcome)
