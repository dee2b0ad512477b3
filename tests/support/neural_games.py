"""Tables of random games for the neural player."""

import numpy as np
from driving import make_rows

from learning import Games
from learning.open_games import NEVER_LOST, OPEN
from learning.sequence import LISTENER_ALIGNS


def make_table(random, setup, count, first=0, readable=1.0, learns=True):
    """Games among all agents, in scenes of 2 entities or more."""
    speaker = random.integers(0, setup.agents, count, np.int32)
    listener = (speaker + random.integers(1, setup.agents, count, np.int32)) % setup.agents
    size = random.integers(2, setup.largest_scene + 1, count, np.int32)
    readings = 4 * make_rows(random, [0] * len(setup.categories), gaps=0.03) - 2
    readings = np.where(setup.categories, abs(readings).round(), readings).astype(np.float32)
    zeros = dict.fromkeys(["source", "word", "pointing"], np.int32)
    zeros |= {"world": np.int16, "step": np.int8, "coherent": np.int8}
    return Games(
        key=np.zeros(1, np.uint64),
        learns=np.full(setup.agents, learns),
        speaks=setup.speaks,
        readings=np.ascontiguousarray(readings),
        game=first + np.arange(count),
        speaker=speaker,
        listener=listener,
        place=setup.community[listener],
        size=size,
        topic=random.integers(0, size).astype(np.int32),
        scene=random.integers(0, len(readings), (count, 2, setup.largest_scene), np.int32),
        readable=random.random((count, 2, readings.shape[1])) < readable,
        draws=random.random((count, 3)),
        lost_after=np.full(count, NEVER_LOST, np.int8),
        outcome=np.full(count, OPEN, np.uint8),
        gauges=np.zeros((count, 0), np.int32),
        notes=np.zeros((count, 2, 2)),
        **{name: np.zeros(count, kind) for name, kind in zeros.items()},
    )


def play(learner, state, games, length=10**9):
    """Play all games to their end, `length` at a time."""
    rows, player = np.arange(len(games.game), dtype=np.int32), learner.player(state.setup)
    for part in np.split(rows, range(length, len(rows), length)):
        player.play(state, games, part, np.full(len(part), LISTENER_ALIGNS, np.int8))
    return games
