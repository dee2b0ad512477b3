"""Compiled loops that put the steps of games into their order of arrival.

Delays and losses are drawn when a game starts, and do not depend on what agents say. So the order
is known before any step runs. Rows are in the order of games, which settles ties as SimPy's does.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from learning import Games, Outcome
from learning.open_games import NEVER_LOST, OPEN
from learning.sequence import LAST_STEP, MESSAGES, OVERHEAR, OVERHEARD_STEPS, SPEAK
from sim.core.arrays import Floats
from sim.core.compiling import compiled, loop
from sim.games.filling import NOT_OVERHEARD

UNHEARD = int(Outcome.LOST)
"""The outcome of a bystander's row whose word or feedback never arrives."""


class Queue(NamedTuple):
    """The messages in flight: a binary heap by time and row, with at most one for each row."""

    time: NDArray[np.float64]
    row: NDArray[np.int32]
    step: NDArray[np.int8]
    """The step that its arrival sets off."""
    size: NDArray[np.int64]


class Order(NamedTuple):
    """What a player runs: row `rows[i]`, from its next step through step `through[i]`."""

    rows: NDArray[np.int32]
    through: NDArray[np.int8]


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
