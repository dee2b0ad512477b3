"""A run's graph at any game."""

from collections.abc import Sequence

import polars as pl

from sim.analysis.run_folder import RunFolder


def edges_at(run: RunFolder, games: Sequence[int]) -> list[pl.DataFrame | None]:
    """The edges after each of these numbers of games, or None under full mixing."""
    edges = run.table("graph") if run.has("graph") else None
    return [edges] * len(games)
