"""What a run that ended as settled would have done had it played on.

Settled means consensus: every further game that is not lost succeeds and is coherent, and the
gauges stay. Only the pace, the losses and who speaks when are chance, and go on as they were.
"""

from math import inf
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sim.core.arrays import Integers
from sim.metrics.log import LogReader, read
from sim.metrics.outcomes import LOST

PACE_GAMES = 10_000
"""How many of the last games show how a settled run would go on."""


class Onward(NamedTuple):
    """How games go on after the last."""

    pace: float
    """The time from one game to the next."""
    lost: float
    """The share of games that are lost."""
    judged: float
    """The share of the others whose listener also speaks, so that they count for coherence."""
    word: int | None
    """What everyone says. None where there is a world, with many things to say."""


def onward(log: LogReader, channel_changed: int, has_world: bool) -> Onward:
    """Read it from the end of a settled run's log, given when its channel last changed."""
    chunks = list(log.arrays(["time", "word", "outcome", "coherent"], log.end - PACE_GAMES))
    first, games = chunks[0]
    if len(chunks) > 1:
        games = {name: np.concatenate([chunk[name] for _, chunk in chunks]) for name in games}
    times, lost = games["time"], games["outcome"] == LOST
    began, waits = (times.item(0), len(times) - 1) if first else (0.0, len(times))
    losses = lost[min(max(channel_changed - first, 0), len(lost) - 1) :]
    heard = len(lost) - int(np.count_nonzero(lost))
    words = games["word"][games["word"] >= 0]
    return Onward(
        pace=(times.item(-1) - began) / max(waits, 1),
        lost=int(np.count_nonzero(losses)) / len(losses),
        judged=int(np.count_nonzero(games["coherent"] >= 0)) / max(heard, 1),
        word=words.item(-1) if len(words) and not has_world else None,
    )


def stored_onward(log: LogReader) -> Onward:
    """The same for a run whose folder holds its ending."""
    events = read(log.folder / "events.parquet", ["game", "kind"])
    changes = events.filter(pl.col("kind") == "change-channel")["game"].to_numpy()
    return onward(log, int(changes.max(initial=0)), (log.folder / "worlds").exists())


def planned_end(log: LogReader, games: float, duration: float) -> int:
    """The games that a settled run would have played under these limits. One may be infinite."""
    if duration < inf and (pace := onward(log, 0, True).pace) > 0:
        _, last = next(log.arrays(["time"], log.end - 1))
        games = min(games, log.end + (duration - last["time"][0]) / pace)
    return log.end if games == inf else max(int(games), log.end)


def expected_counts(onward: Onward, games: Any, judged: Any, share: Any = 1) -> list[Any]:
    """The `COUNTS` that so many more games would add for those who play this `share` of them."""
    # In binary fractions the sums are exact, so that a share of all games is exactly 1.
    heard, lost = _binary(share * (1 - onward.lost) * games), _binary(share * onward.lost * games)
    agreed = _binary(heard * judged)
    return [heard + lost, heard, lost, agreed, agreed]


def _binary(counts: Any) -> Any:
    return -(-counts * 2**16 // 1) / 2**16


def speaking_rates(turns: Integers, games: Integers) -> NDArray[np.float64]:
    """The turns per game of agents who had so many turns in so many games.

    Counts that differ only by chance give equal rates: each is drawn to the mean by as much as
    Poisson noise explains of their spread.
    """
    mean = max(turns.sum(), 1) / max(games.sum(), 1)
    expected = mean * games
    excess = (((turns - expected) ** 2).sum() - expected.sum()) / max((expected**2).sum(), 1e-9)
    spread = max(float(excess), 0.0)
    rates: NDArray[np.float64] = mean * (1 + spread * turns) / (1 + spread * expected)
    return rates
