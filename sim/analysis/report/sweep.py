"""The sections of a sweep's page."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import polars as pl

from sim.analysis.intervals import means
from sim.analysis.page import Section
from sim.analysis.plots.comparison import plot_convergence, plot_means
from sim.analysis.plots.dynamics import plot_runs
from sim.analysis.plots.style import caption
from sim.analysis.report.run import (
    available,
    dialect_sections,
    language_sections,
    learner_tables,
    without_blanks,
)
from sim.analysis.run_folder import Absent
from sim.analysis.selection import Selection

MAX_NOTES = 40


def sweep_sections(selection: Selection) -> list[Section]:
    """The sections of a sweep's page."""
    sections: list[Section] = []
    for part in (_sweep, _failures, _comparison, _example, _runs):
        with suppress(Absent):
            sections.extend(part(selection))
    return sections


def _sweep(results: Selection) -> Iterator[Section]:
    table = results.table()
    counts = Counter(table["status"])
    text = f"{table.height:,} runs: " + ", ".join(f"{n:,} {name}" for name, n in counts.items())
    if not counts["finished"]:
        yield Section("Result", f"{text}.")
        return
    finished = results.where([{"status": "finished"}])
    notices = Counter(note for run in finished.runs for note in run.summary().get("notices", ()))
    notes = [
        note if n == counts["finished"] else f"{note} ({n:,} of the runs)"
        for note, n in notices.most_common(MAX_NOTES)
    ]
    if len(notices) > MAX_NOTES:
        notes.append(f"{len(notices) - MAX_NOTES:,} rarer notices are in the runs' summaries.")
    if left_out := table.height - counts["finished"]:
        notes.insert(0, f"The means and curves leave out the {left_out:,} that did not finish.")
    text += ". Each cell is the mean across seeds ± half its 95% interval."
    if "settled" in finished.table()["ended"]:
        text += " The train scores are over the last window of games, so they lag a consensus."
    yield Section("Result", text, _means(finished), notes=notes)


def _means(finished: Selection) -> pl.DataFrame:
    table = finished.table()
    period = "test" if "test.success" in table.columns else "train"
    hidden = ("graph.", "test.chance", "train." if period == "test" else "test.")
    # Size moves every score, so it is shown wherever it differs and no key says so.
    sized = table["agents"].n_unique() > 1 and "topology.agents" not in finished.keys
    names = [
        column.name
        for column in table.drop(*finished.keys, "seed", "time", *([] if sized else ["agents"]))
        if column.dtype.is_numeric() and column.drop_nulls().ne(0).any()
        if not column.name.startswith(hidden) or column.name == "train.lost"
    ]
    keys = finished.keys
    rows = table.group_by(keys, maintain_order=True).agg(seeds=pl.len())
    for name in names:
        cells = [_interval(name, row) for row in means(table, name, keys).rows(named=True)]
        rows = rows.with_columns(pl.Series(name, cells, pl.String))
    return rows.drop("condition") if rows["condition"].n_unique() == 1 else rows


def _interval(name: str, row: dict[str, Any]) -> str:
    if row["mean"] is None:
        return f"none in {row['missing']}"
    style = ",.0f" if abs(row["mean"]) >= 1000 else ".4g"
    style = ".2%" if name.endswith((".success", ".coherence", ".lost")) else style
    text = f"{row['mean']:{style}}"
    if row["sd"]:
        text += f" ± {row['high'] - row['mean']:{style.replace('.4g', '.3g')}}"
    return f"{text} (none in {row['missing']})" if row["missing"] else text


def _name(row: dict[str, Any], keys: list[str]) -> str:
    return caption({key: row[key] for key in [*keys, "seed"] if row[key] is not None})


def _failures(results: Selection) -> Iterator[Section]:
    failed = results.table().filter(status="failed")
    cause = pl.col("error").str.strip_chars().str.split("\n").list.last().alias("cause")
    for same in failed.with_columns(cause).partition_by("cause", maintain_order=True)[:10]:
        names = [_name(row, results.keys) for row in same.head(20).rows(named=True)]
        text = "; ".join(names) + (f"; and {same.height - 20:,} more" if same.height > 20 else "")
        yield Section(f"Failed: {same['cause'][0][:120]}", text, code=same["error"][0], folded=True)


def _finished(results: Selection) -> Selection:
    if "finished" not in results.table()["status"]:
        raise Absent("No run is finished.")
    return results.where([{"status": "finished"}])


def _comparison(results: Selection) -> Iterator[Section]:
    finished = _finished(results)
    yield Section("Dynamics", "Each line is a mean across seeds.", figures=[plot_runs(finished)])
    table = finished.table()
    varied = [key for key in finished.keys if table[key].n_unique() > 1]
    numbers = [key for key in varied if table[key].dtype.is_numeric()]
    if varied:
        metric = "test.success" if "test.success" in table.columns else "train.success"
        x = numbers[0] if numbers else None
        # Success at the moment of consensus only tells how quickly the window was crossed.
        settles = "settled" in table["ended"]
        figures = [] if settles else [plot_means(finished, metric, x)]
        if x or settles:
            figures.append(plot_convergence(finished, x or varied[0]))
        text = "Small dots are runs. Large ones are means, with their 95% intervals."
        yield Section("Conditions compared", text, figures=figures)


def _example(results: Selection) -> Iterator[Section]:
    """The languages and the dialects of the first run that has any."""
    finished = _finished(results)
    named = list(zip(finished.table().rows(named=True), finished.runs, strict=True))
    for part in (language_sections, dialect_sections):
        for row, run in named:
            if section := next(available(run, [part]), None):
                title = f"{section.title} in one run: {_name(row, results.keys)}"
                yield replace(section, title=title)
                break
    row, run = named[0]
    for section in learner_tables(run):
        yield replace(section, title=f"{section.title}, in one run: {_name(row, results.keys)}")


def _runs(results: Selection) -> Iterator[Section]:
    table = results.table().drop("error", "folder")
    yield Section("Every run", table=without_blanks(table), folded=True)
