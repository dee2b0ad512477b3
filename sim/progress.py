"""How far a run or a sweep has got, as bars, live pages and users' functions are told."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl


@dataclass(frozen=True)
class Progress:
    """How far a run has got. The `progress` function of `run` is given one ten times a second."""

    folder: Path
    games: int
    fraction: float
    success: float | None
    """Over the last window of games, as is `coherence`."""
    notices: tuple[str, ...]
    """What was understood of the input."""
    time: float = 0.0
    coherence: float | None = None
    events: Callable[[], pl.DataFrame] = field(default=pl.DataFrame, repr=False, compare=False)
    """Returns the events so far."""


@dataclass(frozen=True)
class SweepProgress:
    """How far a sweep is, in runs. `finished` includes those `skipped` as finished before."""

    folder: Path
    total: int
    skipped: int
    finished: int
    failed: int
    notices: tuple[str, ...]
