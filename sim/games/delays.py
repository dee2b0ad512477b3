"""How long each message of a game takes. An infinite delay is a lost message."""

import numpy as np

from learning.sequence import ADVISING_STEPS, MESSAGES, OVERHEARD_STEPS, SEQUENCE, SPEAKER
from sim.core.arrays import Floats, Ids
from sim.core.draws import uniforms
from sim.games.sampler import Bystanders
from sim.games.table import GameTable
from sim.state.simulation import Simulation
from topology import Encounters

# The last counter of `sim.core.draws`. A bystander's own three draws take 0 to 2.
# Each message has two: one for its delay, and one for its loss.
OVERHEARD = 3 + np.arange(2 * len(OVERHEARD_STEPS)).reshape(-1, 2)
ADVICE = OVERHEARD.max() + 1 + np.arange(2 * len(ADVISING_STEPS)).reshape(-1, 2)
CHOICE_OF_BYSTANDERS = ADVICE.max() + 1
NO_DELAYS = np.empty((0, len(OVERHEARD_STEPS)))


def draw_bystanders(sim: Simulation, first: int, met: Encounters) -> Bystanders | None:
    """Who overhears each of the games numbered from `first`."""
    if not (wanted := sim.plan.bystanders):
        return None
    count, draws = None, None
    if wanted != "all" and wanted < sim.society.size:
        count, games = int(wanted), np.arange(first, first + len(met.time))[:, None]
        draws = uniforms(sim.streams.key("steps"), games, np.arange(count), CHOICE_OF_BYSTANDERS)
    rows, agents = sim.society.bystanders(met.speaker, met.listener, count, draws, first, met.time)
    return np.ascontiguousarray(rows, np.int64), np.ascontiguousarray(agents, np.int32)


def game_delays(sim: Simulation, first: int, met: Encounters) -> Floats:
    """A row for each game: the delay of each of its messages."""
    if sim.channels.perfect:
        return np.zeros((len(met.time), MESSAGES))
    draws = sim.streams.uniforms("channel", first, len(met.time), 2 * MESSAGES)
    return sim.channels.delays(draws.reshape(-1, MESSAGES, 2), met.speaker, met.listener)


def overheard_delays(
    sim: Simulation, first: int, met: Encounters, bystanders: Bystanders | None
) -> Floats:
    """A row for each bystander: the delay of each message that it overhears."""
    if bystanders is None:
        return NO_DELAYS
    rows, agents = bystanders
    if sim.channels.perfect:
        return np.zeros((len(rows), len(OVERHEARD_STEPS)))
    games, hearers = (first + rows)[:, None, None], agents[:, None, None]
    draws = uniforms(sim.streams.key("steps"), games, hearers, OVERHEARD)
    return sim.channels.delays(draws, met.speaker[rows], agents)


def advice_arrivals(
    sim: Simulation, table: GameTable, rows: Ids, step: int
) -> tuple[Ids, Ids, Floats]:
    """Who is told of the successes in these rows, after this step.

    For each piece of advice that is not lost: its row, its recipient, and when it arrives.
    """
    games, speaking = table.games, SEQUENCE[step].side == SPEAKER
    advisers = (games.speaker if speaking else games.listener)[rows]
    now = table.arrival[rows, step]
    among, fellows = sim.society.advisees(advisers, games.place[rows], speaking, now)
    rows = rows[among]
    if sim.channels.perfect:
        return rows, fellows, table.arrival[rows, step]
    counters = games.game[rows, None, None], fellows[:, None, None]
    draws = uniforms(sim.streams.key("steps"), *counters, ADVICE[ADVISING_STEPS.index(step)])
    times = table.arrival[rows, step] + sim.channels.delays(draws, advisers[among], fellows)[:, 0]
    arrives = times < np.inf
    return rows[arrives], fellows[arrives], times[arrives]
