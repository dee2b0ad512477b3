"""How long each message of a game takes. An infinite delay is a lost message."""

import numpy as np
from numpy.typing import NDArray

from learning.draws import uniforms
from sim.core.arrays import Floats, Ids
from sim.games.sampler import Bystanders
from sim.state.simulation import Simulation
from topology import Encounters

# The last counter of `learning.draws`. A bystander's own three draws take 0 to 2.
OVERHEARD = np.arange(3, 7).reshape(2, 2)
ADVICE = np.arange(7, 11).reshape(2, 2)
CHOICE_OF_BYSTANDERS = 11
NO_DELAYS = np.empty((0, 2))


def draw_bystanders(sim: Simulation, first: int, met: Encounters) -> Bystanders | None:
    """Who overhears each of the games numbered from `first`."""
    if not (wanted := sim.plan.bystanders):
        return None
    count, draws = None, None
    if wanted != "all" and wanted < sim.society.size:
        count, games = int(wanted), np.arange(first, first + len(met.time))[:, None]
        draws = uniforms(sim.streams.key("steps"), games, np.arange(count), CHOICE_OF_BYSTANDERS)
    rows, agents = sim.society.bystanders(met.speaker, met.listener, count, draws)
    return np.ascontiguousarray(rows, np.int64), np.ascontiguousarray(agents, np.int32)


def game_delays(sim: Simulation, first: int, met: Encounters) -> Floats:
    """A row for each game: the delays of its utterance, its pointing and its feedback."""
    if sim.channels.perfect:
        return np.zeros((len(met.time), 3))
    draws = sim.streams.uniforms("channel", first, len(met.time), 6).reshape(-1, 3, 2)
    return sim.channels.delays(draws, met.speaker, met.listener)


def overheard_delays(
    sim: Simulation, first: int, met: Encounters, bystanders: Bystanders | None
) -> Floats:
    """A row for each bystander: the delays with which the word and the feedback reach it."""
    if bystanders is None:
        return NO_DELAYS
    rows, agents = bystanders
    if sim.channels.perfect:
        return np.zeros((len(rows), 2))
    games, hearers = (first + rows)[:, None, None], agents[:, None, None]
    draws = uniforms(sim.streams.key("steps"), games, hearers, OVERHEARD)
    return sim.channels.delays(draws, met.speaker[rows], agents)


def advice_delays(
    sim: Simulation, games: NDArray[np.int64], advisers: Ids, fellows: Ids, speaking: bool
) -> Floats:
    """The delay of each piece of advice."""
    if sim.channels.perfect:
        return np.zeros(len(fellows))
    counters = ADVICE[None, [0 if speaking else 1]]
    draws = uniforms(
        sim.streams.key("steps"), games[:, None, None], fellows[:, None, None], counters
    )
    return sim.channels.delays(draws, advisers, fellows)[:, 0]
