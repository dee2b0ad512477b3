"""What a run that ended as settled would have done had it played on.

Settled means consensus: every further game that is not lost succeeds and is coherent, and the
gauges stay. Only the pace, the losses and who speaks when are chance, and go on as they were.
"""

from math import inf
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sim.core.arrays import Integers
from sim.metrics.log import LogReader, read
from sim.metrics.outcomes import flags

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


def onward(log: LogReader) -> Onward:
    """Read it from the end of a settled run's log."""
    chunks = list(log.arrays(["time", "word", "outcome", "coherent"], log.end - PACE_GAMES))
    first = chunks[0][0]
    games = {name: np.concatenate([chunk[name] for _, chunk in chunks]) for name in chunks[0][1]}
    times = games["time"] if first else np.append(0.0, games["time"])
    _, _, lost, judged, _ = flags(games)
    losses = lost[min(max(_last_change_of_channel(log) - first, 0), len(lost) - 1) :]
    words = games["word"][games["word"] >= 0]
    return Onward(
        pace=float(times[-1] - times[0]) / max(len(times) - 1, 1),
        lost=float(losses.mean()),
        judged=float(judged.sum() / max((~lost).sum(), 1)),
        word=int(words[-1]) if len(words) and not (log.folder / "worlds").exists() else None,
    )


def _last_change_of_channel(log: LogReader) -> int:
    events = read(log.folder / "events.parquet", ["game", "kind"])
    return int(events.filter(pl.col("kind") == "change-channel")["game"].to_numpy().max(initial=0))


def planned_end(log: LogReader, games: float, duration: float) -> int:
    """The games that a settled run would have played under these limits. One may be infinite."""
    if duration < inf and (pace := onward(log).pace) > 0:
        _, last = next(log.arrays(["time"], log.end - 1))
        games = min(games, log.end + (duration - last["time"][0]) / pace)
    return log.end if games == inf else max(int(games), log.end)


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
