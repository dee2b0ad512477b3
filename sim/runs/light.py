"""Playing many seeds of one scenario, and keeping only their summaries and perhaps their curves."""

import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import polars as pl

from sim.analysis.reading.run_folder import RunFolder
from sim.analysis.reading.selection import summary_columns
from sim.runs.playing import opened
from sim.scenario import Scenario


class LightRuns(NamedTuple):
    """What is kept of the runs."""

    rows: pl.DataFrame
    """For each seed: `seed`, `error` (a traceback), `notices`, and the summary by dotted key."""
    curves: pl.DataFrame | None
    """`seed` and each run's default `curves()`. Those of a settled run go on past its end, as far
    as a whole run's do: means across seeds need them, and no reader can make them from the rest."""


def play_light(
    scenario: Scenario,
    seeds: Iterable[int],
    *,
    curves: bool = False,
    parent: Path | None = None,
    waiting: Callable[[], object] | None = None,
) -> LightRuns:
    """Play the scenario with each seed. A run that fails has its `error`, and the rest go on.

    Args:
        scenario: What to play. Its own seed is not used.
        seeds: The seeds.
        curves: Whether to keep the curves too.
        parent: The run whose last saved state each of these continues, if they are forks.
        waiting: Is called now and then, and may raise to stop.
    """
    seeds, summaries, errors, traced = list(seeds), [], [], []
    for seed in seeds:
        if waiting:
            waiting()
        summary: dict[str, Any] = {}
        error = None
        try:
            with TemporaryDirectory() as scratch:
                run = RunFolder(Path(scratch, "run"))
                with opened(
                    scenario.model_copy(update={"seed": seed}), run.folder, parent
                ) as session:
                    session.play()
                summary = run.summary()
                if curves:
                    points = run.curves()
                    traced.append(points.select(pl.lit(seed, pl.Int64).alias("seed"), pl.all()))
        except Exception:
            error = traceback.format_exc()
        summaries.append(summary)
        errors.append(error)
    rows = pl.DataFrame(
        [
            pl.Series("seed", seeds, pl.Int64),
            pl.Series("error", errors, pl.String),
            pl.Series("notices", [s.get("notices", []) for s in summaries], pl.List(pl.String)),
            *summary_columns(summaries),
        ]
    )
    return LightRuns(rows, pl.concat(traced) if traced else None)
