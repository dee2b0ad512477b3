"""Closing scores of several runs over one stretch of time.

An event that silences agents slows the games, so a run with as many games as its control ends
later, and perhaps on another day of a contact sequence. Its last games are then not comparable.
"""

import json
from functools import cache

import numpy as np
import polars as pl

from sim.analysis.reading.run_folder import RunFolder
from sim.analysis.reading.selection import Selection
from sim.errors import argument
from sim.metrics.curves import COUNTS, RATES
from sim.metrics.scores import Scores

TRAIN = "^train[.].*$"
CLOCK = ("topology", "games", "duration")
NOT_KEPT = (
    "the log that the train scores need: runs of one seed end at different times, and must be "
    "compared over the same stretch"
)


def table(selection: Selection, *, equal_times: bool = False) -> pl.DataFrame:
    """One row per run, finished or not: its status, its summary and its graph's statistics.

    Args:
        equal_times: Measure the `train` scores of runs that share a seed and a society over
            one stretch of time, and not over each run's own last games.

    >>> results.table().select("condition", "seed", "test.success")
    """
    rows = selection.table()
    return measured_again(selection, rows, "seed") if equal_times else rows


def comparable(selection: Selection) -> pl.DataFrame:
    """That table at equal times, or where too little was kept for it, without `train` scores."""
    rows = selection.table()
    if selection.keep == "all":
        return measured_again(selection, rows, "seed")
    return rows.drop(TRAIN) if _ending_apart(selection, rows, "seed").height else rows


def paces_differ(selection: Selection) -> bool:
    """Whether events made some runs play at least 5% more slowly than others on their clock."""
    if not (finished := selection.finished()).runs:
        return False
    time, clock = pl.col("time").fill_null(0), finished.each(_clock).rank("dense")
    differ = (pl.n_unique("games") == 1) & (time.max() > 1.05 * time.min())
    return finished.table().group_by(clock.alias("#clock"), "seed").agg(differ)["games"].any()


def measured_again(selection: Selection, rows: pl.DataFrame, group: str) -> pl.DataFrame:
    """Rows of `table()`, scored during the last window of their group's first run to end."""
    apart = _ending_apart(selection, rows, group)
    if apart.height and selection.keep != "all":
        keep = argument("keep", "all")
        selection.refuse(
            NOT_KEPT, f"Compare the test scores, or sweep into a new folder with {keep}."
        )
    runs, last_window = selection.finished().runs, cache(_last_window)
    again = {row: _during(runs[own], *last_window(runs[first])) for row, own, first in apart.rows()}
    for column in rows.select(pl.col(TRAIN).cast(pl.Float64)):
        values = [scores.get(column.name.removeprefix("train.")) for scores in again.values()]
        rows = rows.with_columns(column.scatter(list(again), pl.Series(values, dtype=pl.Float64)))
    return rows


def _clock(run: RunFolder) -> str:
    """Runs of a seed share a clock if they start from one society and are to last equally long."""
    if run.record.get("imported"):  # Each recorded group has a clock of its own.
        return str(run.folder)
    return json.dumps([run.record["scenario"].get(key) for key in CLOCK])


def _ending_apart(selection: Selection, rows: pl.DataFrame, group: str) -> pl.DataFrame:
    """The rows that do not end with the first of their group to end on their clock.

    Beside each `#row` stand the numbers of its run and of that first, among the finished runs.
    """
    finished = selection.finished()
    if finished.names is None or not finished.runs:
        return pl.DataFrame()
    runs = finished.names.with_row_index("#run").with_columns(
        finished.each(_clock).rank("dense").alias("#clock"),
        finished.each(lambda run: run.window).alias("#window"),
    )
    games, time, settled = pl.col("games"), pl.col("time"), pl.col("ended") == "settled"
    ends = rows.select({*finished.columns, group, "games", "time", "ended"}).with_row_index("#row")
    ends = ends.filter(games > 0).join(runs, on=finished.columns, nulls_equal=True)
    # A settled run would go on as it is, so its end limits nothing.
    firsts = ends.filter(~settled).sort("time", "#row").unique([group, "#clock"], keep="first")
    both = ends.join(firsts, on=[group, "#clock"], suffix="_first")
    together = (games == pl.col("games_first")) & (time == pl.col("time_first"))
    before = pl.col("games_first") - pl.col("#window_first")
    # A run that settled before the first one's last window keeps its scores.
    early = (games < before) & (time < pl.col("time_first") * before / pl.col("games_first"))
    return both.filter(~together, ~(settled & early)).select("#row", "#run", "#run_first")


def _last_window(run: RunFolder) -> tuple[float, float]:
    """The times at which the run's last window began and ended."""
    game, end = max(run.summary()["games"] - run.window, 0), run.summary()["time"]
    if run.keeps_log:
        return run.log().between(["time"], game, game + 1).item(), end
    curves = run.curves()
    return float(np.interp(game + 1, curves["game"], curves["time"])), end


def _during(run: RunFolder, start: float, end: float) -> Scores:
    """The rates over the games from `start` to `end`, and the other scores as they were then."""
    scores, ended = dict(run.summary()["train"]), run.summary()["time"]
    if ended < start:
        return scores
    curves = run.curves()
    first, last = np.interp([start, end], curves["time"], curves["game"])
    # The windows of these points tile the stretch, or else one of them is centred on it.
    middle = (first + last + run.window) / 2
    tiles = np.linspace(min(first + run.window, middle), max(last, middle), 20)
    for name in set(scores) & set(curves.columns):
        values = curves[name].cast(pl.Float64).to_numpy()
        value = np.mean(np.interp(tiles if name in RATES else [last], curves["game"], values))
        scores[name] = None if np.isnan(value) else float(value)
    if run.keeps_log and ended >= end:
        games = run.games(False).filter(pl.col("time").is_between(start, end))
        scores |= games.select(**COUNTS).select(**RATES).collect().row(0, named=True)
    return scores
