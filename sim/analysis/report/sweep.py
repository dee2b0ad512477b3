"""The sections of a sweep's page, from top to bottom."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import polars as pl

from sim.analysis.comparing.comparisons import measured
from sim.analysis.pages.page import Section
from sim.analysis.pages.wording import cell, listing, percent
from sim.analysis.plots.style import caption
from sim.analysis.reading import equal_times
from sim.analysis.reading.run_folder import Absent
from sim.analysis.reading.selection import Selection
from sim.analysis.report import conditions as ranking
from sim.analysis.report.conditions import NAME, ROW, TIME, Conditions, Measure, varied, verdict
from sim.analysis.report.effects import sweep_effects
from sim.analysis.report.language import dialect_sections, language_sections
from sim.analysis.report.played import MEANINGS, learner_sentence, with_notices, without_blanks
from sim.analysis.report.run import available, learner_tables
from sim.analysis.report.sweep_charts import comparison_sections, dynamics_sections
from sim.errors import counted

MAX_NOTES, MAX_SEEDS, MAX_TRACEBACKS = 40, 20, 10
BRACKETS = (
    "Brackets hold 95% intervals across seeds. That of a share is wide even where a few runs all "
    "score alike, since another seed may end otherwise."
)
METHOD = (
    "A lead is clear if p is below 0.05 in a test paired by seed, or in a log-rank test where some "
    "runs never got there. For each measure, p allows for picking the best of all the conditions."
)
BEFORE_MESSAGE = r"(?s)^.*\n  File [^\n]*\n(    [^\n]*\n)*|^Traceback[^\n]*\n"
"""All of a traceback but its last exception, whose message may have several lines."""


def sweep_sections(runs: Selection) -> list[Section]:
    """The sections of a sweep's page."""
    sweep = Conditions(runs, equal_times.comparable(runs))
    result = headline(sweep)
    sections = [replace(result, table=None), *failure_sections(sweep)]
    if sweep.done.height:
        sections += [*sweep_effects(sweep), *comparison_sections(sweep)]
        with suppress(Absent):
            sections += dynamics_sections(sweep)
    text = "Each cell is the mean across the finished seeds, with its 95% interval."
    sections.append(Section("Every condition", text, result.table, definitions=result.definitions))
    examples = _examples(sweep) if runs.keep == "all" else ()
    return [*sections, *examples, _every_run(Conditions(runs, runs.table()))]


def headline(sweep: Conditions) -> Section:
    """What was varied, how many runs are done, which condition leads, and each one's means."""
    done, counts = sweep.done, Counter(sweep.table["status"].to_list())
    tally = ", ".join(f"{n:,} {status}" for status, n in counts.items())
    about = f"{_what_was_varied(sweep)} It has {counted(sweep.table.height, 'run')}: {tally}."
    if done.is_empty():
        return Section("Result", about, _means(sweep, []))
    finished = sweep.runs(done).usable()
    about = " ".join([about, *finished.each(learner_sentence).unique(maintain_order=True)])
    if finished.keep == "all" and finished.runs[0].record.get("imported"):
        about += " Each condition is a recorded group. A game with a missing answer is lost."
    if counts["failed"]:
        failed = [f"“{name}”" for name in dict.fromkeys(sweep.table.filter(status="failed")[NAME])]
        about += f" Runs failed in {listing(failed)}, and are left out of every comparison."
    if _size_differs(sweep):
        about += " The conditions also differ in their number of agents, which moves every score."
    # The runs that end first are often those that agree fastest.
    waiting = ["No condition is ranked until all runs have ended."]
    text = [about, *(waiting if counts["unfinished"] else _findings(sweep))]
    # These are the successes to read the scores against, where there is a scene to point in.
    chances = list(filter(None, done.get_column("test.chance", default=[])))
    if chances and min(chances) < 1:
        span = " to ".join(dict.fromkeys(map(percent, (min(chances), max(chances)))))
        text.append(f"Pointing at random would succeed in {span} of games.")
    text.append(f"{BRACKETS} {METHOD if sweep.settings else ''}")
    shown = _shown_measures(sweep)
    meanings = {one.name: one.meaning for one in shown if one.meaning}
    result = Section("Result", "\n\n".join(text), _means(sweep, shown), definitions=meanings)
    notices = _notices(finished)
    if "train.success" not in done:
        notices.append(f"This sweep lacks {equal_times.NOT_KEPT}. They are left out here.")
    return with_notices(result, notices)


def _what_was_varied(sweep: Conditions) -> str:
    """A sentence on the settings that differ, their values, and the seeds."""
    table, parts = sweep.table, []
    for key in varied(table, sweep.keys):
        values = table[key].unique(maintain_order=True)
        if values.dtype.is_numeric() and values.count() > 8:
            low, high = cell(values.min()), cell(values.max())
            parts.append(f"{key} ({len(values):,} values from {low} to {high})")
        else:
            texts = [caption({"": one}).strip() for one in values]
            parts.append(f"{'the condition' if key == 'condition' else key} ({listing(texts)})")
    seeds = counted(table["seed"].n_unique(), "seed")
    if not parts:
        return f"This sweep has one condition, “{table[NAME][0]}”, and {seeds}."
    count = table[NAME].n_unique()
    return f"This sweep varies {listing(parts, 20)}: {count:,} conditions and {seeds}."


def _findings(sweep: Conditions) -> Iterator[str]:
    """A paragraph for each chief measure."""
    for place, (measure, said) in enumerate(sweep.verdicts.items()):
        yield f"On {measure.name}, {said} The measure is {measure.meaning}."
        yield from () if place else _by_each_setting(sweep, measure)


def _by_each_setting(sweep: Conditions, measure: Measure) -> Iterator[str]:
    """Which value of each setting leads, if every seed has a score in every cell of a grid."""
    done, settings = sweep.done, sweep.settings
    whole = math.prod(done[key].n_unique() for key in [*settings, "seed"])
    if len(settings) > 1 and done[measure.column].count() == whole:
        for key in (key for key in settings if done[key].n_unique() <= ranking.MAX_LEVELS):
            pooled = ranking.by_setting(done, key, measure.column)
            if pooled["seed"].n_unique() > 1 and pooled[measure.column].n_unique() > 1:
                _, said = verdict(pooled, measure)
                yield f"By {key} alone, with {measure.name} averaged over the rest, {said}"


def _notices(finished: Selection) -> list[str]:
    notices = Counter(finished.notices().explode().drop_nulls().to_list())
    lines = [
        notice if n == len(finished.runs) else f"{notice} ({n:,} of the runs)"
        for notice, n in notices.most_common(MAX_NOTES)
    ]
    if len(notices) > MAX_NOTES:
        lines.append(f"{len(notices) - MAX_NOTES:,} rarer notices are in the runs' summaries.")
    return lines


def _size_differs(sweep: Conditions) -> bool:
    """Whether the conditions differ in size, and no key says so."""
    return sweep.done["agents"].n_unique() > 1 and "topology.agents" not in sweep.keys


def _means(sweep: Conditions, measures: list[Measure]) -> pl.DataFrame:
    """A row for every condition, also for one with no finished run."""
    count = pl.format("{} of {}", (pl.col("status") == "finished").sum(), pl.len())
    rows = sweep.table.group_by(NAME, maintain_order=True).agg(count.alias("runs finished"))
    for measure in measures:
        cells = measure.means(sweep.done).select(NAME, pl.col("text").alias(measure.name))
        rows = rows.join(cells, NAME, "left", maintain_order="left")
    order = pl.exclude(NAME, "runs finished")
    return rows.select(pl.col(NAME).alias("condition"), order, "runs finished")


def _shown_measures(sweep: Conditions) -> list[Measure]:
    """The chief measures, and then the other numbers that tell something."""
    done = sweep.done
    other = "train." if "test.success" in done else "test."
    hidden = ("graph.", "test.chance", "any_two.", "tested_on_seen_rows", other)
    dull = [ROW, *sweep.keys, "seed", "time", *(one.column for one in sweep.measures)]
    dull += [] if _size_differs(sweep) else ["agents"]
    # Runs that stop at consensus are as long as that took, or as they were allowed to be.
    dull += ["games"] if TIME in done or done["games"].n_unique() == 1 else []
    return sweep.measures + [
        Measure(name, name, MEANINGS.get(name.split(".")[-1], ""), done[name].dtype.is_integer())
        for name in measured(done)
        if name not in dull and (name == "train.lost" or not name.startswith(hidden))
        if done[name].cast(pl.Float64).ne_missing(0).any()
    ]


def failure_sections(sweep: Conditions) -> Iterator[Section]:
    """Every distinct cause of failure with its runs, and a traceback of the first few."""
    if (failed := sweep.table.filter(status="failed")).is_empty():
        return
    message = pl.col("error").str.replace(BEFORE_MESSAGE, "").str.strip_chars()
    failed = failed.with_columns(cause=message.str.strip_prefix("sim.errors.InputError: "))
    seeds = pl.col("seed").head(MAX_SEEDS).cast(pl.String).str.join(", ")
    more = pl.when(pl.len() > MAX_SEEDS).then(pl.lit(", …")).fill_null("")
    causes = failed.group_by("cause", condition=NAME, maintain_order=True)
    table = causes.agg(runs=pl.len(), seeds=seeds + more)
    yield Section("Failures", "Each cause, with the conditions that it hit.", table)
    firsts = failed.filter(pl.col("cause").is_first_distinct()).head(MAX_TRACEBACKS)
    for cause, name, seed, error in firsts["cause", NAME, "seed", "error"].iter_rows():
        where = f"In “{name}”, seed {seed}."
        yield Section(f"Failed: {cause[:120]}", where, code=error, folded=True)


def _examples(sweep: Conditions) -> Iterator[Section]:
    """The languages, the dialects and the learner's tables of the first condition that has any."""
    firsts = sweep.done.filter(pl.col(NAME).is_first_distinct())
    for part, most in ((language_sections, 1), (dialect_sections, 1), (learner_tables, None)):
        for row, name, seed in firsts[ROW, NAME, "seed"].iter_rows():
            if sections := list(islice(available(part, sweep.selection.runs[row]), most)):
                where = f"in one run: {name}, seed {seed}"
                yield from (replace(one, title=f"{one.title} {where}") for one in sections)
                break


def _every_run(sweep: Conditions) -> Section:
    """Each run's row, which leads to its folder or to the call that plays it again."""
    runs, table = sweep.selection, sweep.table.drop(NAME, ROW)
    settings, links = varied(table, sweep.keys) or sweep.keys, {}
    if runs.keep == "all":
        text = "A run's seed leads to its folder, of which koinesim report writes a page."
        within = [run.folder.relative_to(runs.folder).as_posix() for run in runs.runs]
        table = table.with_columns(pl.Series("folder", within), pl.Series("#link", within))
        links["seed"] = "#link"
    else:
        text = (
            "This sweep kept no folder for each run. A row's details have the call that plays it "
            "again in full, where study is the Results of this sweep's folder."
        )
        points = sweep.table.unique(NAME)
        chosen = map(repr, points[settings].iter_rows(named=True))
        point = sweep.table[NAME].replace(points[NAME], list(chosen))
        call = pl.format("replay(study.one({}, seed={}), 'again')", pl.lit(point), "seed")
        table = table.with_columns(replay=call)
    meanings = {one.column: one.meaning for one in sweep.measures}
    first = [*settings, "seed", *meanings, "status"]
    rest = [name for name in table.columns if name not in first]
    table = without_blanks(table.select(*first, *rest))
    return Section(
        "Every run", text, table, folded=True, definitions=meanings, links=links, details=rest
    )
