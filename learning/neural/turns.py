"""One turn of the SimPy path, as a batch of one."""

import numpy as np
from numpy.typing import NDArray

from learning.game import Turn
from learning.learner import Arrays
from learning.neural.checks import check_episodes
from learning.neural.inputs import Percepts
from learning.neural.messages import END, to_words
from learning.neural.policy import GREEDY
from learning.neural.population import Episodes, NeuralPopulation

BEAM = 100
"""How many messages are followed in the search for the likeliest."""


def _one(value: int) -> NDArray[np.int32]:
    return np.array([value], np.int32)


def _seen(turn: Turn, word: int | None) -> tuple[Percepts, NDArray[np.int32]]:
    """The percepts and the cue: the scene and the word heard, or else the topic and the place."""
    scene = _one(turn.topic) if word is None else np.arange(len(turn.percepts), dtype=np.int32)
    percepts = Percepts(
        np.ascontiguousarray(turn.percepts, np.float32),
        scene[None],
        _one(len(scene)),
        np.ascontiguousarray(turn.readable, np.bool_)[None],
        np.array([turn.world], np.int16),
    )
    return percepts, _one(turn.place + 1 if word is None else word)


def act(state: NeuralPopulation, turn: Turn, word: int | None, greedy: bool) -> NDArray[np.float64]:
    """Point to what `word` means, or without one, speak. Return the action and its probability."""
    draw = np.array([GREEDY if greedy and not turn.learning else turn.draw])
    action, probability = state.act(word is None, _one(turn.agent), *_seen(turn, word), draw)
    return np.array([action[0], probability[0]], np.float64)


def _episode(turn: Turn, word: int, success: bool) -> tuple[Percepts, Episodes]:
    if turn.memory is None:
        raise TypeError("A subclass of Neural must call super() in `speak` and `interpret`")
    percepts, cue = _seen(turn, None if turn.speaking else word)
    return percepts, Episodes(
        np.array([turn.game], np.int64),
        percepts.size,
        cue,
        action=turn.memory[:1].astype(np.int32),
        topic=_one(0 if turn.speaking else turn.topic),
        probability=turn.memory[1:].astype(np.float32),
        reward=np.array([success], np.float32),
    )


def learn(state: NeuralPopulation, turn: Turn, word: int, success: bool) -> None:
    """Keep the turn for the agent's next update."""
    state.remember(turn.speaking, *_episode(turn, word, success), _one(turn.agent))


def advice(state: NeuralPopulation, turn: Turn, word: int) -> Arrays:
    """A successful turn as a message. A listener's action then tells the topic too."""
    percepts, episode = _episode(turn, word, True)
    columns = {name: column for name, column in episode._asdict().items() if name != "topic"}
    return columns | {"inputs": state.encode(percepts), "speaking": np.array([turn.speaking])}


def hear(state: NeuralPopulation, agent: int, advice: Arrays) -> None:
    """Keep advice for the agent's next update. It may come from a checkpoint, so it is checked."""
    speaking = bool(advice["speaking"][0])
    side = state.sides[speaking]
    check_episodes("advice", advice, side, side.experience.inputs.shape[1], state.setup.places)
    columns = advice | {"topic": advice["action"] * (not speaking)}
    episode = Episodes(*(columns[name] for name in Episodes._fields))
    state.remember(speaking, advice["inputs"], episode, _one(agent), np.zeros(1, np.int64))


def likeliest(state: NeuralPopulation, turn: Turn) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    """The speaker's most probable words for the topic, best first, found by beam search."""
    settings, side, (percepts, cue) = state.settings, state.sides[True], _seen(turn, None)
    inputs, made, chance = state.encode(percepts), np.zeros((1, 0), np.int32), np.ones(1)
    for position in range(settings.length):
        same = np.zeros(len(made), np.int64)
        batch = side.batch(_one(turn.agent)[same], inputs, same, percepts.size[same], cue[same])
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
