"""The sections of a sweep's page. Figures are imported late, since the live page has none."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import polars as pl

from sim.analysis.comparing.comparisons import measured
from sim.analysis.comparing.intervals import means
from sim.analysis.pages.page import Section
from sim.analysis.plots.style import MAX_NAMED, caption
from sim.analysis.reading import equal_times
from sim.analysis.reading.run_folder import Absent
from sim.analysis.reading.selection import Selection
from sim.analysis.report.run import (
    available,
    dialect_sections,
    language_sections,
    learner_tables,
    without_blanks,
)
from sim.metrics.curves import OBSERVED, main_measures

MAX_NOTES = 40
MAX_TRACED, MAX_LINES = 300, 1000
"""About how many runs the figure of the dynamics reads, and the most conditions that it shows."""
NEIGHBOURS = {
    "test.success": "test.success (neighbours)",
    "train.success": "train.success (neighbours)",
    "any_two.success": "success (any two agents)",
}


def sweep_sections(runs: Selection) -> list[Section]:
    """The sections of a sweep's page."""
    table = equal_times.comparable(runs)
    result, failures = headline(runs, table), list(failure_sections(runs, table))
    finished, compared, rest = runs.finished(), list[Section](), list[Section]()
    for found, part in ((compared, _comparison), (rest, _dynamics)) if finished.runs else ():
        with suppress(Absent):
            found.extend(part(finished))
    # A long table of conditions would push the figures that tell more out of sight.
    leads = _is_map(table, runs.keys)
    sections = (
        [*failures, *compared, result, *rest] if leads else [result, *failures, *rest, *compared]
    )
    if finished.runs and runs.keep == "all":
        sections.extend(_example(finished))
    every_run = without_blanks(runs.table().drop("error", "folder"))
    return [*sections, Section("Every run", table=every_run, folded=True)]


def headline(runs: Selection, table: pl.DataFrame) -> Section:
    """How many runs are done, and each condition's means over those."""
    counts = Counter(dict(table.group_by("status", maintain_order=True).len().rows()))
    text = f"{table.height:,} runs: " + ", ".join(f"{n:,} {name}" for name, n in counts.items())
    if not counts["finished"]:
        return Section("Result", f"{text}.")
    finished = runs.take((table["status"] == "finished").arg_true()).usable()
    said = finished.notices().to_frame().explode("notices").drop_nulls()
    notices = Counter(dict(said.group_by("notices", maintain_order=True).len().rows()))
    notes = [
        note if n == counts["finished"] else f"{note} ({n:,} of the runs)"
        for note, n in notices.most_common(MAX_NOTES)
    ]
    if len(notices) > MAX_NOTES:
        notes.append(f"{len(notices) - MAX_NOTES:,} rarer notices are in the runs' summaries.")
    if "train.success" not in table.columns:
        notes.append(f"This sweep lacks {equal_times.NOT_KEPT}. They are left out here.")
    text += ". Each cell is the mean across the finished seeds, with its 95% interval."
    if finished.keep == "all" and finished.runs[0].record.get("imported"):
        text += " Each condition is a recorded group. A game with a missing answer counts as lost."
    cells = _means(table.filter(status="finished"), runs.keys)
    return Section("Result", text, cells, notes=notes)


def _means(table: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    period = "test" if "test.success" in table.columns else "train"
    hidden = (
        "graph.",
        "test.chance",
        "any_two.",
        "tested_on_seen_rows",
        "train." if period == "test" else "test.",
    )
    # Size moves every score, so it is shown wherever it differs and no key says so.
    sized = table["agents"].n_unique() > 1 and "topology.agents" not in keys
    names = [
        name
        for name in measured(table.drop(*keys, "seed", "time", *([] if sized else ["agents"])))
        if name.endswith(".success")
        or not (table[name].cast(pl.Float64) == 0).fill_null(False).all()
        if not name.startswith(hidden) or name in ("train.lost", "any_two.success")
    ]
    names.sort(key=lambda name: (name != "consensus_game", not name.endswith(".success")))
    names = list(dict.fromkeys([*_leading(table), *names]))
    # Runs that stop at consensus are as long as that took, or as they were allowed to be.
    if "games" in names and ("consensus_game" in names or table["games"].n_unique() == 1):
        names.remove("games")
    if not any_two_differs(table) and "any_two.success" in names:
        names.remove("any_two.success")
    titles = NEIGHBOURS if "any_two.success" in names else {}
    rows = table.group_by(keys, maintain_order=True).agg(seeds=pl.len())
    for name in names:
        cells = [_interval(name, row) for row in means(table, name, keys).rows(named=True)]
        rows = rows.with_columns(pl.Series(titles.get(name, name), cells, pl.String))
    return rows.drop("condition") if rows["condition"].n_unique() == 1 else rows


def any_two_differs(table: pl.DataFrame) -> bool:
    """Whether any run's success between any two agents is more than its test over again."""
    return "any_two.success" in table and any(
        table["any_two.success"].ne_missing(table["test.success"])
    )


def _interval(name: str, row: dict[str, Any]) -> str | None:
    if row.get("censored"):
        median = "" if row["median"] is None else f"; median {row['median']:,.0f}"
        never = f"{row['censored']} of {row['runs']} never got there"
        return f"at least {row['at_least']:,.0f} ({never}{median})"
    if row["mean"] is None:
        return None
    style = ",.0f" if abs(row["mean"]) >= 1000 else ".4g"
    style = ".1%" if name.endswith((".success", ".coherence", ".lost")) else style
    text = f"{row['mean']:{style}}"
    if row["low"] != row["high"]:
        text += f" [{row['low']:{style}}, {row['high']:{style}}]"
    return f"{text} (undefined in {row['missing']})" if row["missing"] else text


def _name(row: dict[str, Any], keys: list[str]) -> str:
    return caption({key: row[key] for key in [*keys, "seed"] if row[key] is not None})


def failure_sections(runs: Selection, table: pl.DataFrame) -> Iterator[Section]:
    """The failed runs and a traceback, for each cause."""
    cause = pl.col("error").str.strip_chars().str.split("\n").list.last().alias("cause")
    failed = table.filter(status="failed").with_columns(cause)
    for same in failed.partition_by("cause", maintain_order=True)[:10]:
        names = [_name(row, runs.keys) for row in same.head(20).rows(named=True)]
        text = "; ".join(names) + (f"; and {same.height - 20:,} more" if same.height > 20 else "")
        yield Section(f"Failed: {same['cause'][0][:120]}", text, code=same["error"][0], folded=True)


def _dynamics(finished: Selection) -> Iterator[Section]:
    from sim.analysis.plots.dynamics import plot

    assert finished.names is not None
    conditions, seeds = finished.names.n_unique(finished.keys), finished.names["seed"]
    if finished.keep == "summary" or conditions > MAX_LINES:
        return
    text = "Each line is a mean across seeds."
    if seeds.n_unique() > (most := max(MAX_TRACED // conditions, 1)):
        finished = finished.take((seeds.rank("dense") <= most).arg_true())
        text = f"Each line is a mean across the first {most:,} of the seeds: plot() draws them all."
    if equal_times.paces_differ(finished):
        text += (
            " Events slow the games in some conditions, so these curves and the train scores"
            " compare the runs at equal times."
        )
    yield Section("Dynamics", text, figures=[plot(finished)])


def _comparison(finished: Selection) -> Iterator[Section]:
    from sim.analysis.plots.comparison import plot_convergence, plot_means

    table = finished.table()
    varied = [key for key in finished.keys if table[key].n_unique() > 1]
    if not varied:
        return
    numbers = [key for key in varied if table[key].dtype.is_numeric()]
    period = "test" if "test.success" in table.columns else "train"
    scores = [f"{period}.success", *(["any_two.success"] if any_two_differs(table) else [])]
    scores = [name for name in scores if table[name].n_unique() > 1]
    if period == "train" and equal_times.lacks_logs(finished):
        scores = []
    scores = [*_leading(table), *scores]
    if _is_map(table, finished.keys):
        if (times := table.get_column("consensus_game", default=None)) is not None:
            scores.insert(
                len(_leading(table)), "consensus" if times.has_nulls() else "consensus_game"
            )
        figures = [plot_means(finished, name) for name in scores]
        if scores and len(numbers) == 2 == len(varied):
            from sim.analysis.plots.phases import plot_phases

            figures.insert(0, plot_phases(finished, scores[0]))
    else:
        x = next(iter(numbers), None)
        figures = [plot_means(finished, name, x) for name in scores]
        timed = "consensus_game" in table.columns or finished.keep == "all"
        if timed and (x or "settled" in table["ended"]):
            figures.append(plot_convergence(finished, x or varied[0]))
    if figures:
        text = "Large dots are means, with their 95% intervals. Any small ones are runs."
        yield Section("Conditions compared", text, figures=figures)


def _leading(table: pl.DataFrame) -> list[str]:
    """The columns of the learners' main measures."""
    names = (OBSERVED + name for name in main_measures(table))
    return [name for name in names if name in table and table[name].count()]


def _is_map(table: pl.DataFrame, keys: list[str]) -> bool:
    """Whether the sweep maps its settings at more points than a legend or a reader could list."""
    from sim.analysis.plots.comparison import is_design

    settings = [key for key in keys if key != "condition"]
    return bool(settings) and (is_design(table, keys) or table[settings].n_unique() > MAX_NAMED)


def _example(finished: Selection) -> Iterator[Section]:
    """The languages, the dialects and the learner's tables of the first condition that has any."""
    assert finished.names is not None
    firsts = finished.names.with_row_index("#run").unique(
        finished.keys, keep="first", maintain_order=True
    )
    named = [(row, finished.runs[row["#run"]]) for row in firsts.rows(named=True)]
    for part, most in ((language_sections, 1), (dialect_sections, 1), (learner_tables, None)):
        for row, run in named:
            if sections := list(islice(available(run, [part]), most)):
                where = f"in one run: {_name(row, finished.keys)}"
                yield from (replace(one, title=f"{one.title} {where}") for one in sections)
                break
