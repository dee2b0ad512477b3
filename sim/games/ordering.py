"""The delays of the messages of games, and the order in which they make the steps arrive.

Delays and losses are drawn when a game starts, and do not depend on what agents say. So the order
is known before any step runs. Rows are in the order of games, which settles ties as SimPy's does.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from learning import Games, Outcome
from learning.open_games import NEVER_LOST, OPEN
from learning.sequence import (
    ADVISING_STEPS,
    LAST_STEP,
    MESSAGES,
    OVERHEAR,
    OVERHEARD_STEPS,
    SEQUENCE,
    SPEAK,
    SPEAKER,
)
from sim.core.arrays import Floats, Ids, Integers
from sim.core.compiling import compiled, loop
from sim.core.draws import uniforms
from sim.games.table import NOT_OVERHEARD, Bystanders, GameTable
from sim.state.simulation import Simulation
from topology import Encounters

# The last counter of `sim.core.draws`. A bystander's own three draws take 0 to 2.
# Each message has two: one for its delay, and one for its loss.
OVERHEARD = 3 + np.arange(2 * len(OVERHEARD_STEPS)).reshape(-1, 2)
ADVICE = OVERHEARD.max() + 1 + np.arange(2 * len(ADVISING_STEPS)).reshape(-1, 1, 2)
CHOICE_OF_BYSTANDERS = ADVICE.max() + 1
UNHEARD = int(Outcome.LOST)
"""The outcome of a bystander's row whose word or feedback never arrives."""


class Queue(NamedTuple):
    """The messages in flight: a binary heap by time and row, with at most one for each row."""

    time: Floats
    row: Ids
    step: NDArray[np.int8]
    """The step that its arrival sets off."""
    size: Integers


class Order(NamedTuple):
    """What a player runs: row `rows[i]`, from its next step through step `through[i]`."""

    rows: Ids
    through: NDArray[np.int8]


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


def _delays(sim: Simulation, games: Integers, senders: Ids, to: Ids, counters: Integers) -> Floats:
    """The delays of messages to agents outside the games, with a row of `counters` for each."""
    if sim.channels.perfect:
        return np.zeros((len(games), len(counters)))
    draws = uniforms(sim.streams.key("steps"), games[:, None, None], to[:, None, None], counters)
    return sim.channels.delays(draws, senders, to)


def advice_arrivals(
    sim: Simulation, table: GameTable, rows: Ids, step: int
) -> tuple[Ids, Ids, Floats]:
    """For each piece of advice after this step that arrives: its row, recipient and time."""
    games, speaking = table.games, SEQUENCE[step].side == SPEAKER
    advisers, now = (games.speaker if speaking else games.listener)[rows], table.arrival[rows, step]
    among, fellows = sim.society.advisees(advisers, games.place[rows], speaking, now)
    rows, counters = rows[among], ADVICE[ADVISING_STEPS.index(step)]
    times = now[among] + _delays(sim, games.game[rows], advisers[among], fellows, counters)[:, 0]
    arrives = times < np.inf
    return rows[arrives], fellows[arrives], times[arrives]


def time_games(
    sim: Simulation, table: GameTable, row: int, met: Encounters, bystanders: Bystanders | None
) -> None:
    """Draw the delays of the run's next games, which are in the table from this row on."""
    delays, overheard = np.zeros((len(met.time), MESSAGES)), np.empty((0, len(OVERHEARD)))
    if not sim.channels.perfect:
        draws = sim.streams.uniforms("channel", sim.game, len(met.time), 2 * MESSAGES)
        delays = sim.channels.delays(draws.reshape(-1, MESSAGES, 2), met.speaker, met.listener)
    if bystanders:
        heard, agents = bystanders
        overheard = _delays(sim, sim.game + heard, met.speaker[heard], agents, OVERHEARD)
    time_steps(table.games, table.arrival, row, met.time, delays, overheard)


@loop()
def time_steps(
    games: Games, arrival: Floats, start: int, times: Floats, delays: Floats, overheard: Floats
) -> None:
    """Work out when each step of the new rows is due. An infinite delay is a lost message.

    `delays` has a row for each game and `overheard` one for each bystander, of one delay a message.
    """
    game, bystander = 0, 0
    for row in range(start, start + len(times) + len(overheard)):
        source = games.source[row]
        if source == NOT_OVERHEARD:
            arrival[row, SPEAK] = times[game]
            for step in range(MESSAGES):
                arrival[row, step + 1] = arrival[row, step] + delays[game, step]
                if delays[game, step] == np.inf and games.lost_after[row] == NEVER_LOST:
                    games.lost_after[row] = step
            game += 1
        else:
            arrival[row, 0] = -np.inf
            for message, step in enumerate(OVERHEARD_STEPS):
                heard = arrival[source, step - 1] + overheard[bystander, message]
                arrival[row, 0] = max(arrival[row, 0], heard)
            if arrival[row, 0] == np.inf:
                games.outcome[row] = UNHEARD
            bystander += 1


@compiled
def is_earlier(queue: Queue, place: int, time: float, row: int) -> bool:
    return bool((queue.time[place] < time) | (queue.time[place] == time) & (queue.row[place] < row))


@compiled
def move(queue: Queue, old: int, new: int) -> None:
    queue.time[new], queue.row[new] = queue.time[old], queue.row[old]
    queue.step[new] = queue.step[old]


@compiled
def rise(queue: Queue, place: int, time: float, row: int, step: int) -> None:
    """Put a message into this free place of the heap, or as far above it as it belongs."""
    while place and not is_earlier(queue, (place - 1) >> 1, time, row):
        move(queue, (place - 1) >> 1, place)
        place = (place - 1) >> 1
    queue.time[place], queue.row[place], queue.step[place] = time, row, step


@compiled
def push(queue: Queue, time: float, row: int, step: int) -> None:
    queue.size[0] += 1
    rise(queue, queue.size[0] - 1, time, row, step)


@compiled
def pop(queue: Queue) -> None:
    """Drop the first message. The gap sinks to a leaf, which takes one comparison a level."""
    queue.size[0] -= 1
    last, place = queue.size[0], 0
    while 2 * place + 1 < last:
        child = 2 * place + 1
        child += is_earlier(queue, child + 1, queue.time[child], queue.row[child])
        move(queue, child, place)
        place = child
    if last:
        rise(queue, place, queue.time[last], queue.row[last], queue.step[last])


@compiled
def run_through(games: Games, arrival: Floats, queue: Queue, row: int, step: int) -> int:
    """Return the last step that follows this one without delay, and queue the one after it."""
    if step == OVERHEAR:
        return step
    last = min(LAST_STEP, games.lost_after[row])
    while step < last and arrival[row, step + 1] == arrival[row, step]:
        step += 1
    if step < last:
        push(queue, arrival[row, step + 1], row, step + 1)
    return step


@loop()
def order_steps(
    games: Games, arrival: Floats, queue: Queue, order: Order, start: int, end: int, until: float
) -> int:
    """Start the games of these rows, deliver what arrives up to `until`, and count the entries."""
    count = 0
    for new in range(start, end + 1):
        if new < end and games.source[new] != NOT_OVERHEARD:
            if games.outcome[new] == OPEN:
                push(queue, arrival[new, 0], new, OVERHEAR)
            continue
        time = arrival[new, SPEAK] if new < end else until
        while queue.size[0] and queue.time[0] <= time:
            row, step = queue.row[0], queue.step[0]
            pop(queue)
            order.rows[count] = row
            order.through[count] = run_through(games, arrival, queue, row, step)
            count += 1
        if new < end:
            order.rows[count] = new
            order.through[count] = run_through(games, arrival, queue, new, SPEAK)
            count += 1
    return count
