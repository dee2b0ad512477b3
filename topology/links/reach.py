"""Games between agents who move. The wiring says who may meet, and their reach says when.

Each agent tries to start games at its rate, and a try with nobody in reach comes to nothing.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sim.core.arrays import Floats, Ids
from sim.core.compiling import called, compiled, loop
from sim.core.motion import (
    Motion,
    find_in_reach,
    is_in_reach,
    look_around,
    nth_around,
    position,
    ties_of,
)
from topology.links import adjacency
from topology.links.adjacency import Adjacency
from topology.links.pairing import Listeners, choose_bystanders, first_above

MULTIPLIER, INCREMENT = 6364136223846793005, 1442695040888963407
"""Knuth's congruential generator, which gives a game as many further numbers as it needs."""


class Crowd(NamedTuple):
    """Who is there to meet. Loops also take the graph, once events have changed single pairs."""

    part: Ids
    """By seat: its side of any splits, or -1 if it is vacant. Empty if all are on one side."""
    starters: Ids
    """The seats that try to start games."""
    totals: Floats
    """Their running rates. Empty if they are equal."""


class Tries(NamedTuple):
    """When agents try to start games. All but the last two are as in `PoissonClock`."""

    now: float
    anchor: float
    spent: float
    rate: float
    until: float
    patience: float
    """After this many tries in vain, nobody is taken to meet any more."""


@compiled
def _next(state: Any) -> tuple[Any, float]:
    """Return the generator's next state, and a uniform number."""
    state = state * np.uint64(MULTIPLIER) + np.uint64(INCREMENT)
    return state, np.int64(state >> np.uint64(11)) * 2.0**-53


@compiled
def _chance(crowd: Crowd, graph: Adjacency | None, seat: int, other: int) -> float:
    """Return the weight with which a seat draws another that is within reach."""
    if graph is None:
        return 1.0 if not len(crowd.part) or crowd.part[seat] == crowd.part[other] else 0.0
    start, count = graph.nodes[seat]["start"], graph.nodes[seat]["count"]
    at = adjacency.position(graph.others, start, count, other)
    if at == start + count or graph.others[at] != other or not graph.arcs[at]["live"]:
        return 0.0
    return float(graph.arcs[at]["weight"] * graph.arcs[at]["affinity"])


@compiled
def _partner(
    motion: Motion, crowd: Crowd, graph: Adjacency | None, seat: int, time: float, state: Any
) -> tuple[Any, int]:
    """Return the generator's state, and a drawn partner within reach, or -1 if there is none."""
    if graph is None:  # All are as likely, and guessing is quicker than listing them.
        x, y = position(motion, seat, time)
        around = look_around(motion, time, x, y)
        for _ in range(0 if len(ties_of(motion, seat)) else around):
            state, draw = _next(state)
            other = nth_around(motion, int(draw * around))
            near = is_in_reach(motion, other, time, x, y) & (other != seat)
            if near and _chance(crowd, graph, seat, other):
                return state, other
    partner, total = -1, 0.0
    for at in range(find_in_reach(motion, seat, time)):
        chance = _chance(crowd, graph, seat, motion.found[at])
        (state, draw), total = _next(state), total + chance
        partner = motion.found[at] if draw * total < chance else partner
    return state, partner


@loop(strided=True)
def draw_in_reach(
    motion: Motion,
    crowd: Crowd,
    graph: Adjacency | None,
    tries: Tries,
    draws: Floats,
    waits: Floats,
    times: Floats,
    first: Ids,
    second: Ids,
) -> int:
    """Fill in games before `until`: when, who starts each, and its partner. Return their number.

    That is -1 if patience runs out before the first.
    """
    anchor, spent, totals = tries.anchor, tries.spent, crowd.totals
    # Arithmetic alone where it will do: look-ups among many agents miss the cache.
    everyone = len(crowd.starters) == len(motion.found)
    for game in range(len(draws)):
        state, draw = np.uint64(draws[game, 2] * 2.0**53), draws[game, 1]
        waited, tried = -waits[game], 0
        while True:
            time = anchor + (waited - spent) / tries.rate
            at = int(draw * len(crowd.starters))
            if len(totals):
                at = first_above(totals, 0, len(totals), draw * totals[-1])
            seat = at if everyone else crowd.starters[at]
            state, partner = _partner(motion, crowd, graph, seat, time, state)
            # A try before `now` came to nothing in the society as it then was.
            if partner >= 0 and time >= tries.now:
                break
            tried += time >= tries.now
            if tried > tries.patience:
                return game if game else -1
            state, draw = _next(state)
            waited -= math.log(1.0 - draw)
            state, draw = _next(state)
        if time >= tries.until:
            return game
        times[game], first[game], second[game], anchor, spent = time, seat, partner, time, 0.0
    return len(draws)


@called
def _find_others(
    motion: Motion, crowd: Crowd, graph: Adjacency | None, seat: int, but: int, time: float
) -> int:
    """Put those whom a seat can meet at this time in `found`, but for one, and count them."""
    count = 0
    for at in range(find_in_reach(motion, seat, time)):
        motion.found[count] = other = motion.found[at]
        count += other != but and _chance(crowd, graph, seat, other) > 0
    return count


@loop(strided=True)
def overhear_in_reach(
    motion: Motion,
    crowd: Crowd,
    graph: Adjacency | None,
    speakers: Ids,
    listeners: Ids,
    times: Floats,
    draws: Floats,
    out: Listeners,
    counts: Ids,
) -> None:
    """Count each game's bystanders, and fill them in for as long as `out` has room."""
    filled = 0
    for game in range(len(speakers)):
        count = _find_others(motion, crowd, graph, speakers[game], listeners[game], times[game])
        counts[game] = min(count, out.wanted)
        if filled + counts[game] <= len(out.seats):
            choose_bystanders(motion.found[:count], count, count, draws, game, out, filled)
        filled += counts[game]
