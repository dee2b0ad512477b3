"""One turn of the SimPy path, as a batch of one."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from learning.learner import Arrays
from learning.neural.checks import check_episodes
from learning.neural.inputs import Percepts
from learning.neural.messages import END, to_words
from learning.neural.policy import GREEDY
from learning.neural.population import Episodes, NeuralPopulation, Situations
from learning.turn import Turn
from sim.core.arrays import enlarged

BEAM = 100
"""How many messages are followed in the search for the likeliest."""


def _one(value: int) -> NDArray[np.int32]:
    return np.array([value], np.int32)


@contextmanager
def _seeing(state: NeuralPopulation, turn: Turn, word: int | None) -> Iterator[Situations]:
    """The turn's situation, for as long as it takes to read it."""
    situation = _situation(state, turn, word)
    yield situation
    state.release(word is None, situation.at)


def _situation(state: NeuralPopulation, turn: Turn, word: int | None) -> Situations:
    """The scene and the word heard, or without a word, the topic and the place."""
    scene = _one(turn.topic) if word is None else np.arange(len(turn.percepts), dtype=np.int32)
    percepts = Percepts(
        np.ascontiguousarray(turn.percepts, np.float32),
        scene[None],
        _one(len(scene)),
        np.ascontiguousarray(turn.readable, np.bool_)[None],
        np.array([turn.world], np.int16),
    )
    cue = _one(turn.place + 1 if word is None else word)
    return Situations(state.see(word is None, percepts), percepts.size, cue)


def act(state: NeuralPopulation, turn: Turn, word: int | None, greedy: bool) -> NDArray[np.float64]:
    """Point to what `word` means, or without one, speak. Return the action and its probability."""
    draw = np.array([GREEDY if greedy and not turn.learning else turn.draw])
    with _seeing(state, turn, word) as situation:
        action, probability = state.act(word is None, _one(turn.agent), situation, draw)
    return np.array([action[0], probability[0]], np.float64)


def _episode(turn: Turn, situation: Situations, success: bool) -> Episodes:
    if turn.memory is None:
        raise TypeError("A subclass of Neural must call super() in `speak` and `interpret`")
    return Episodes(
        *situation,
        game=np.array([turn.game], np.int64),
        action=turn.memory[:1].astype(np.int32),
        topic=_one(0 if turn.speaking else turn.topic),
        probability=turn.memory[1:].astype(np.float32),
        reward=np.array([success], np.float32),
    )


def learn(state: NeuralPopulation, turn: Turn, word: int, success: bool) -> None:
    """Keep the turn for the agent's next update."""
    episode = _episode(turn, _situation(state, turn, None if turn.speaking else word), success)
    state.remember(turn.speaking, _one(turn.agent), episode, own=True)


def advice(state: NeuralPopulation, turn: Turn, word: int) -> Arrays:
    """A successful turn as a message. A listener's action then tells the topic too."""
    with _seeing(state, turn, None if turn.speaking else word) as situation:
        columns = _episode(turn, situation, True)._asdict()
        inputs = state.sides[turn.speaking].experience.inputs[situation.at]
    del columns["at"], columns["topic"]
    return columns | {"inputs": inputs, "speaking": np.array([turn.speaking])}


def hear(state: NeuralPopulation, agent: int, advice: Arrays) -> None:
    """Keep advice for the agent's next update. It may come from a checkpoint, so it is checked."""
    speaking = bool(advice["speaking"][0])
    side = state.sides[speaking]
    shape = side.experience.inputs.shape[1:]
    check_episodes("advice", advice, side, shape[0], state.setup.places)
    at = side.experience.reserve(1)
    # It may have been sent before a world brought new sensors.
    side.experience.inputs[at] = enlarged(advice["inputs"], (1, *shape))
    columns = advice | {"at": at, "topic": advice["action"] * (not speaking)}
    episode = Episodes(*(columns[name] for name in Episodes._fields))
    state.remember(speaking, _one(agent), episode, own=False)


def likeliest(state: NeuralPopulation, turn: Turn) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    """The speaker's most probable words for the topic, best first, found by beam search."""
    settings, side = state.settings, state.sides[True]
    made, chance = np.zeros((1, 0), np.int32), np.ones(1)
    for position in range(settings.length):
        with _seeing(state, turn, None) as (at, size, cue):
            same = np.zeros(len(made), np.intp)
            batch = side.batch(_one(turn.agent)[same], at[same], size[same], cue[same])
            scores = side.networks.scores(side.learnt.parameters, batch)(made).T.astype(np.float64)
        odds = np.exp(scores - scores.max(1, keepdims=True))
        if settings.end_token and position:
            odds[made[:, -1] == END] = np.arange(settings.vocabulary) == END
        joint = (chance[:, None] * odds / odds.sum(1, keepdims=True)).ravel()
        best = np.argsort(-joint, kind="stable")[: max(BEAM, settings.vocabulary)]
        best = best[joint[best] > 0]
        earlier, token = np.divmod(best, settings.vocabulary)
        made, chance = np.column_stack([made[earlier], token]).astype(np.int32), joint[best]
    return to_words(made, settings.vocabulary), chance
