"""The sections of a sweep's page."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import polars as pl

from sim.analysis.comparing.comparisons import measured
from sim.analysis.comparing.intervals import means
from sim.analysis.pages.page import Section
from sim.analysis.reading import equal_times
from sim.analysis.reading.run_folder import Absent
from sim.analysis.reading.selection import Selection
from sim.analysis.report.conditions import (
    NAME,
    SCORES,
    TIME,
    Measure,
    chief_measures,
    varied,
    what_was_varied,
    with_names,
)
from sim.analysis.report.played import counted, listing
from sim.analysis.report.ranking import METHOD, pooled_verdicts, verdict
from sim.analysis.report.run import (
    available,
    dialect_sections,
    language_sections,
    learner_tables,
    without_blanks,
)
from sim.analysis.report.sweep_charts import comparison_sections, dynamics_sections
from sim.analysis.report.sweep_events import event_effects

MAX_NOTES = 40
MAX_SEEDS, MAX_TRACEBACKS = 20, 10
BRACKETS = (
    "Brackets hold 95% intervals across seeds. That of a share is wide even where a few runs all "
    "score alike, since another seed may end otherwise."
)
BEFORE_MESSAGE = r"(?s)^.*\n  File [^\n]*\n(    [^\n]*\n)*|^Traceback[^\n]*\n"
"""All of a traceback but its last exception, whose message may have several lines."""


def sweep_sections(runs: Selection) -> list[Section]:
    """The sections of a sweep's page."""
    table = equal_times.comparable(runs)
    result = headline(runs, table)
    sections = [replace(result, table=None), *failure_sections(runs, table)]
    finished, done = runs.finished(), with_names(table, runs.keys).filter(status="finished")
    if finished.runs:
        sections += [*event_effects(finished, done), *comparison_sections(done, runs.keys)]
        with suppress(Absent):
            sections += dynamics_sections(finished, done)
    text = "Each cell is the mean across the finished seeds, with its 95% interval."
    sections.append(replace(result, title="Every condition", text=text, notes=()))
    if finished.runs and runs.keep == "all":
        sections += _example(finished, done)
    return [*sections, _every_run(runs)]


def headline(runs: Selection, table: pl.DataFrame) -> Section:
    """What was varied, how many runs are done, which condition leads, and each one's means."""
    table = with_names(table, runs.keys)
    counts = Counter(dict(table.group_by("status", maintain_order=True).len().rows()))
    tally = ", ".join(f"{n:,} {status}" for status, n in counts.items())
    text = [f"{what_was_varied(table, runs.keys)} It has {counted(table.height, 'run')}: {tally}."]
    if not counts["finished"]:
        return Section("Result", text[0], _means(table, []))
    finished = runs.take((table["status"] == "finished").arg_true()).usable()
    done = table.filter(status="finished")
    if finished.keep == "all" and finished.runs[0].record.get("imported"):
        text[0] += " Each condition is a recorded group. A game with a missing answer is lost."
    if counts["failed"]:
        failed = [f"“{name}”" for name in dict.fromkeys(table.filter(status="failed")[NAME])]
        text[0] += f" Runs failed in {listing(failed)}, and are left out of every comparison."
    if _size_differs(done, runs.keys):
        text[0] += " The conditions also differ in their number of agents, which moves every score."
    compared = done[NAME].n_unique() > 1
    if counts["unfinished"]:
        # The runs that end first are often those that agree fastest.
        text.append("No condition is ranked until all runs have ended.")
    for place, measure in enumerate([] if counts["unfinished"] else chief_measures(done)):
        if compared:
            said = verdict(done, measure)
        else:
            row = means(done, measure.column).row(0, named=True)
            said = f"“{done[NAME][0]}” has {measure.estimate(row) or 'no value'}."
        text.append(f"On {measure.name}, {said} The measure is {measure.meaning}.")
        text += [] if place else pooled_verdicts(done, varied(done, runs.keys), measure)
    text += _chance(done)
    text.append(f"{BRACKETS} {METHOD if compared else ''}")
    notes = _notices(finished)
    if "train.success" not in table.columns:
        notes.append(f"This sweep lacks {equal_times.NOT_KEPT}. They are left out here.")
    shown = _shown_measures(done, runs.keys)
    cells, meanings = _means(table, shown), {m.name: m.meaning for m in shown if m.meaning}
    return Section("Result", "\n\n".join(text), cells, notes=notes, definitions=meanings)


def _chance(done: pl.DataFrame) -> list[str]:
    """What success to read the scores against, where there is a scene to point in."""
    if "test.chance" not in done or not (chances := [c for c in done["test.chance"] if c]):
        return []
    span = " to ".join(dict.fromkeys(f"{chance:.0%}" for chance in (min(chances), max(chances))))
    return [f"Pointing at random would succeed in {span} of games."] if min(chances) < 1 else []


def _notices(finished: Selection) -> list[str]:
    said = finished.notices().to_frame().explode("notices").drop_nulls()
    notices = Counter(dict(said.group_by("notices", maintain_order=True).len().rows()))
    notes = [
        note if n == len(finished.runs) else f"{note} ({n:,} of the runs)"
        for note, n in notices.most_common(MAX_NOTES)
    ]
    if len(notices) > MAX_NOTES:
        notes.append(f"{len(notices) - MAX_NOTES:,} rarer notices are in the runs' summaries.")
    return notes


def _size_differs(done: pl.DataFrame, keys: list[str]) -> bool:
    """Whether the conditions differ in size, and no key says so."""
    return done["agents"].n_unique() > 1 and "topology.agents" not in keys


def _means(table: pl.DataFrame, measures: list[Measure]) -> pl.DataFrame:
    """A row for every condition, also for one with no finished run."""
    is_done, done = pl.col("status") == "finished", table.filter(status="finished")
    rows = table.group_by(NAME, maintain_order=True).agg(
        pl.format("{} of {}", is_done.sum(), pl.len()).alias("runs finished")
    )
    for measure in measures:
        found = means(done, measure.column, NAME)
        cells = pl.Series(measure.name, map(measure.estimate, found.rows(named=True)), pl.String)
        rows = rows.join(found.select(NAME, cells), NAME, "left", maintain_order="left")
    order = pl.exclude(NAME, "runs finished")
    return rows.select(pl.col(NAME).alias("condition"), order, "runs finished")


def _shown_measures(done: pl.DataFrame, keys: list[str]) -> list[Measure]:
    """The chief measures, and then the other numbers that tell something."""
    chief = chief_measures(done)
    other = "train." if "test.success" in done else "test."
    hidden = ("graph.", "test.chance", "any_two.", "tested_on_seen_rows", other)
    dull = [*keys, "seed", "time", *(one.column for one in chief)]
    dull += [] if _size_differs(done, keys) else ["agents"]
    # Runs that stop at consensus are as long as that took, or as they were allowed to be.
    dull += ["games"] if TIME in done or done["games"].n_unique() == 1 else []
    rest = [
        name
        for name in measured(done)
        if name not in dull and (name == "train.lost" or not name.startswith(hidden))
        if not (done[name].cast(pl.Float64) == 0).fill_null(False).all()
    ]
    return [*chief, *(Measure(name, name, SCORES.get(name.partition(".")[2], "")) for name in rest)]


def failure_sections(runs: Selection, table: pl.DataFrame) -> Iterator[Section]:
    """Every distinct cause of failure with its runs, and a traceback of the first few."""
    if "failed" not in table["status"]:
        return
    message = pl.col("error").str.replace(BEFORE_MESSAGE, "").str.strip_chars()
    cause = message.str.strip_prefix("sim.errors.InputError: ").alias("cause")
    failed = with_names(table, runs.keys).filter(status="failed").with_columns(cause)
    causes = failed.group_by("cause", pl.col(NAME).alias("condition"), maintain_order=True).agg(
        runs=pl.len(),
        seeds=pl.col("seed").head(MAX_SEEDS).cast(pl.String).str.join(", ")
        + pl.when(pl.len() > MAX_SEEDS).then(pl.lit(", …")).otherwise(pl.lit("")),
    )
    yield Section("Failures", "Each cause, with the conditions that it hit.", causes)
    firsts = failed.unique("cause", keep="first", maintain_order=True).head(MAX_TRACEBACKS)
    for cause, name, seed, error in firsts["cause", NAME, "seed", "error"].iter_rows():
        yield Section(
            f"Failed: {cause[:120]}", f"In “{name}”, seed {seed}.", code=error, folded=True
        )


def _every_run(runs: Selection) -> Section:
    """Each run's row, which leads to its folder or to the call that plays it again."""
    table = with_names(runs.table(), runs.keys).drop(NAME)
    settings = varied(table, runs.keys) or runs.keys
    measures = chief_measures(table)
    if runs.keep == "all":
        text = "A run's seed leads to its folder, of which koinesim report writes a page."
        within = [run.folder.relative_to(runs.folder).as_posix() for run in runs.runs]
        table = table.with_columns(pl.Series("folder", within), pl.Series("#link", within))
    else:
        text = (
            "This sweep kept no folder for each run. A row's details have the call that plays it "
            "again in full, where study is the Results of this sweep's folder."
        )
        points = table.select(settings).unique(maintain_order=True)
        chosen = pl.Series("replay", list(map(repr, points.rows(named=True))), pl.String)
        table = table.join(
            points.with_columns(chosen), settings, nulls_equal=True, maintain_order="left"
        ).with_columns(
            replay=pl.format("replay(study.one({}, seed={}), 'again')", "replay", "seed")
        )
    first = [*settings, "seed", *(one.column for one in measures), "status"]
    table = without_blanks(table.select(*first, *(n for n in table.columns if n not in first)))
    return Section(
        "Every run",
        text,
        table,
        folded=True,
        definitions={one.column: one.meaning for one in measures if one.column in table},
        links={"seed": "#link"} if runs.keep == "all" else {},
        details=[name for name in table.columns if name not in (*first, "#link")],
    )


def _example(finished: Selection, done: pl.DataFrame) -> Iterator[Section]:
    """The languages, the dialects and the learner's tables of the first condition that has any."""
    firsts = done.select(NAME, "seed").with_row_index().filter(pl.col(NAME).is_first_distinct())
    for part, most in ((language_sections, 1), (dialect_sections, 1), (learner_tables, None)):
        for row, name, seed in firsts.iter_rows():
            if sections := list(islice(available(finished.runs[row], [part]), most)):
                where = f"in one run: {name}, seed {seed}"
                yield from (replace(one, title=f"{one.title} {where}") for one in sections)
                break
