"""Closing scores of several runs over one stretch of time.

An event that silences agents slows the games, so a run with as many games as its control ends
later, and perhaps on another day of a contact sequence. Its last games are then not comparable.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from sim.analysis.reading.run_folder import RunFolder
from sim.analysis.reading.selection import Selection
from sim.errors import argument
from sim.metrics.curves import COUNTS, RATES
from sim.metrics.scores import Scores

CLOCK = ("topology", "games", "duration")
NOT_KEPT = (
    "the log that the train scores need: runs of one seed end at different times, and must be "
    "compared over the same stretch"
)


def _clock(run: RunFolder) -> str:
    """Runs of a seed share a clock if they start from one society and are to last equally long."""
    if run.record.get("imported"):  # Each recorded group has a clock of its own.
        return str(run.folder)
    settings = run.record["scenario"]
    return json.dumps([settings.get(key) for key in CLOCK])


def ends_of(selection: Selection) -> pl.DataFrame:
    """How each finished run ended, beside its `#clock`, its `#window` and its names."""
    finished = selection.finished()
    return finished.table().select(
        *(selection.columns or ["seed"]),
        *("games", "time", "ended"),
        finished.each(_clock).rank("dense").alias("#clock"),
        finished.each(lambda run: run.window).alias("#window"),
    )


def _need_logs(ends: pl.DataFrame, group: list[str]) -> bool:
    """Whether `closing_scores` would measure any run of these groups of `ends_of` again."""
    games, time, settled = pl.col("games"), pl.col("time"), pl.col("ended") == "settled"
    firsts = ends.filter(~settled, games > 0).sort("time").unique([*group, "#clock"], keep="first")
    both = ends.join(firsts, on=[*group, "#clock"], suffix="_first", nulls_equal=True)
    together = (games == pl.col("games_first")) & (time == pl.col("time_first"))
    before = pl.col("games_first") - pl.col("#window_first")
    # A run that settled before the first one's last window keeps its scores.
    early = (games < before) & (time < pl.col("time_first") * before / pl.col("games_first"))
    return not both.filter(~together, ~(settled & early), games > 0).is_empty()


def require_equal_ends(selection: Selection, ends: pl.DataFrame, group: list[str]) -> None:
    """Refuse the train scores of a light sweep, if those of a group need measuring again."""
    if _need_logs(ends, group):
        keep = argument("keep", "all")
        advice = f"Compare the test scores, or sweep into a new folder with {keep}."
        selection.refuse(NOT_KEPT, advice)


def paces_differ(selection: Selection) -> bool:
    """Whether events made some runs play at least 5% more slowly than others on their clock."""
    if not selection.finished().runs:
        return False
    time = pl.col("time").fill_null(0)
    differ = (pl.n_unique("games") == 1) & (time.max() > 1.05 * time.min())
    return ends_of(selection).group_by("#clock", "seed").agg(differ)["games"].any()


def table(selection: Selection) -> pl.DataFrame:
    """The table of runs, with the `train` scores of each seed's runs over one stretch of time."""
    if selection.keep != "all":
        if selection.finished().runs:
            require_equal_ends(selection, ends_of(selection), ["seed"])
        return selection.table()
    groups, found = defaultdict(list), dict[RunFolder, Scores]()
    for run in selection.finished().runs:
        groups[_clock(run), run.record["scenario"].get("seed")].append(run)
    for runs in groups.values():
        found |= zip(runs, closing_scores(runs), strict=True)
    rows = selection.table()
    return rows.with_columns(
        pl.Series(name, [found.get(run, {}).get(score) for run in selection.runs], pl.Float64)
        for name in rows.columns
        if (score := name.removeprefix("train.")) != name
    )


def comparable(selection: Selection) -> pl.DataFrame:
    """That table, or where too little was kept for it, the table without the `train` scores."""
    if selection.keep == "all" or not selection.finished().runs:
        return table(selection)
    lacks_logs = _need_logs(ends_of(selection), ["seed"])
    return selection.table().drop("^train[.].*$") if lacks_logs else selection.table()


def closing_scores(runs: Sequence[RunFolder]) -> list[Scores]:
    """Each run's scores during the last window of the one that ends first.

    Runs on different clocks keep their own last windows.
    """
    summaries = [run.summary() for run in runs]
    # A settled run would go on as it is, so its end limits nothing.
    ends = {
        run: summary["time"]
        for run, summary in zip(runs, summaries, strict=True)
        if summary["ended"] != "settled" and summary["games"]
    }
    together = len({(summary["games"], summary["time"]) for summary in summaries}) == 1
    if together or not ends or len({_clock(run) for run in runs}) > 1:
        return [summary["train"] for summary in summaries]
    first = min(ends, key=ends.__getitem__)
    start, end = _start_of_last_window(first), ends[first]
    return [
        summary["train"]
        if run is first or not summary["games"] or summary["time"] < start
        else _during(run, start, end, summary["train"])
        for run, summary in zip(runs, summaries, strict=True)
    ]


def _start_of_last_window(run: RunFolder) -> float:
    game = max(run.summary()["games"] - run.window, 0)
    if run.keeps_log:
        return float(run.games(False).slice(game, 1).select("time").collect().item())
    curves = run.curves()
    return float(np.interp(game + 1, curves["game"], curves["time"]))


def _during(run: RunFolder, start: float, end: float, closing: Scores) -> Scores:
    """The rates over the games from `start` to `end`, and the other scores as they were then."""
    curves = run.curves()
    first, last = np.interp([start, end], curves["time"], curves["game"])
    # The windows of these points tile the stretch, or else one of them is centred on it.
    middle = (first + last + run.window) / 2
    tiles = np.linspace(min(first + run.window, middle), max(last, middle), 20)
    scores = dict(closing)
    for name in set(closing) & set(curves.columns):
        values = curves[name].cast(pl.Float64).to_numpy()
        value = np.mean(np.interp(tiles if name in RATES else [last], curves["game"], values))
        scores[name] = None if np.isnan(value) else float(value)
    if run.keeps_log and run.summary()["time"] >= end:
        games = run.games(False).filter(pl.col("time").is_between(start, end))
        exact: dict[str, Any] = games.select(**COUNTS).select(**RATES).collect().row(0, named=True)
        scores |= exact
    return scores
