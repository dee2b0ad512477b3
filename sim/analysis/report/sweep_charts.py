"""The charts of a sweep's page: its conditions from first to last, and their mean curves."""

import math
from collections.abc import Iterator

import numpy as np
import polars as pl

from sim.analysis.comparing.comparisons import with_consensus
from sim.analysis.comparing.curves import averaged, telling
from sim.analysis.comparing.intervals import bounds, means
from sim.analysis.pages.charts import Estimates, HeatMap, Lines
from sim.analysis.pages.page import Section
from sim.analysis.plots.style import COLOURS, NAMES
from sim.analysis.reading import equal_times
from sim.analysis.reading.run_folder import Tracing
from sim.analysis.report.conditions import (
    NAME,
    ROW,
    SPEED,
    TIME,
    Conditions,
    Measure,
    by_setting,
    colours,
)
from sim.analysis.report.played import MEANINGS
from sim.metrics.curves import RATES, main_measures

MAX_ROWS, MAX_CELLS = 40, 2500
"""The most conditions that get a row of a chart, and the most cells of a map."""
MAX_TRACED, MAX_BANDS = 300, 4
"""About how many runs the curves are read from, and the most lines that get bands."""
COINCIDE = "Where lines coincide, only the last one shows."
REACHED = Measure("consensus", "reaching consensus", "the share of runs that reached consensus")
CAPPED = Measure("#capped", "games to consensus, or else to the run's end,", "", is_count=True)
CENSORED = (
    " An arrow is a run that ended before it got there. Its condition has no mean, only a line "
    "from the least that the mean can be."
)


def comparison_sections(sweep: Conditions) -> Iterator[Section]:
    """The conditions from first to last on each chief measure, and what each setting does."""
    runs, measures = with_consensus(sweep.done, [REACHED.column]), list(sweep.verdicts)
    count = runs[NAME].n_unique()
    if censored := SPEED in measures and runs[REACHED.column].eq(False).any():
        measures.insert(measures.index(SPEED) + 1, REACHED)
        runs = runs.with_columns(pl.coalesce(TIME, bounds(runs, TIME)).alias(CAPPED.column))
    measures = [one for one in measures if count > 1 and runs[one.column].n_unique() > 1]
    if measures and (len(sweep.settings) > 1 or count > MAX_ROWS):
        for measure in [CAPPED, REACHED] if censored and measures[0] == SPEED else measures[:1]:
            yield from _setting_sections(runs, sweep.settings, measure)
    for place, measure in enumerate(measures):
        order = measure.ranked(runs).rename({NAME: "name"})
        text = f"This is {measure.meaning}. Large dots are means, with 95% intervals across seeds."
        if count > MAX_ROWS:
            text += f" These are the first and last {MAX_ROWS // 2} of {count:,} conditions."
            order = order.head(MAX_ROWS // 2).vstack(order[MAX_ROWS // 2 :].tail(MAX_ROWS // 2))
        bound = bounds(runs, measure.column)
        value = pl.coalesce(pl.col(measure.column).cast(pl.Float64), bound)
        dots = runs.select(name=NAME, value=value, bound=bound.is_not_null())
        text += "" if measure == REACHED else " Small dots are runs."
        if dots["bound"].any():
            text += CENSORED
            least = pl.when(pl.col("censored") > 0).then("at_least")
            order = order.with_columns(low=least.otherwise("low"))
        values = dots["value"].drop_nulls().to_numpy()
        chart = Estimates(
            order,
            runs=None if measure == REACHED else dots,
            colours=colours(runs) if count <= len(COLOURS) else {},
            rates=measure.is_share,
            log=measure == SPEED and values.max() > 8 * values.min(),
        )
        folded = place > 0 and count > len(COLOURS)
        yield Section(f"Conditions by {measure.name}", text, figures=[chart], folded=folded)


def _setting_sections(runs: pl.DataFrame, keys: list[str], measure: Measure) -> Iterator[Section]:
    """A map of a grid of two settings, or else the mean at each setting's values."""
    cells = means(runs, measure.column, keys)
    room = math.prod(cells[key].n_unique() for key in keys)
    title, rates = f"How {measure.name} varies with the settings", measure.is_share
    if len(keys) == 2 and room <= min(1.5 * cells.height, MAX_CELLS):
        y, x = sorted(keys, key=lambda key: cells[key].dtype.is_numeric())
        frame = cells.sort(y, x).select(x=pl.col(x), y=pl.col(y), value="mean")
        text = "Each cell is a condition's mean across seeds."
        yield Section(title, text, figures=[HeatMap(frame, x_title=x, y_title=y, rates=rates)])
    elif keys := [k for k in keys if runs[k].dtype.is_numeric() or runs[k].n_unique() <= MAX_ROWS]:
        pooled = {key: measure.means(by_setting(runs, key, measure.column)) for key in keys}
        text = (
            "A row pools the conditions with these values of one setting, whatever their others. "
            "Its 95% interval is across seeds, and holds for those very conditions."
        )
        charts = [Estimates(pooled[key].rename({NAME: "name"}), key, rates=rates) for key in keys]
        yield Section(title, text, figures=charts)


def dynamics_sections(sweep: Conditions) -> Iterator[Section]:
    """The mean curves of as many conditions as there are colours."""
    if sweep.selection.keep == "summary":
        return
    text = ["Each line is a mean across seeds, of games between agents who meet.", COINCIDE]
    runs, names = sweep.done, sweep.done[NAME].unique(maintain_order=True)
    if (count := len(names)) > len(COLOURS):
        spread = "over the sweep"
        for measure in sweep.measures[:1]:
            order = pl.concat([measure.ranked(runs)[NAME], names])
            names, spread = order.unique(maintain_order=True), f"by {measure.name}"
        names = names[np.linspace(0, count - 1, len(COLOURS)).round().astype(int)]
        text.append(f"These {len(names)} of {count:,} conditions are spread evenly {spread}.")
        runs = runs.filter(pl.col(NAME).is_in(names.implode()))
    if runs["seed"].n_unique() > (most := MAX_TRACED // len(names)):
        runs = runs.filter(pl.col("seed").rank("dense").over(NAME) <= most)
        text.append(f"They cover the first {most:,} of the seeds: plot() draws them all.")
    shown, played = sweep.runs(runs), runs["games"].to_numpy()
    if (x := "time" if equal_times.paces_differ(shown) else "game") == "time":
        text.append("Events slow the games in some conditions, so runs are compared by time.")
    last = (played + 1.1 * shown.each(lambda run: run.window).to_numpy()).max()
    curves = averaged(shown, Tracing(last_game=last), x, 0.95, None)
    named = runs.select(*shown.keys, name=NAME).unique(maintain_order=True)
    curves = named.join(curves, shown.keys, nulls_equal=True, maintain_order="left_right")
    curves = curves.select("name", "metric", "low", "high", "ended", x=x, y="mean")
    if curves.is_empty():
        return
    if len(names) > MAX_BANDS:
        curves = curves.drop("low", "high")
    elif curves["low"].count():
        text.append("Bands are 95% intervals.")
    if curves["ended"].sum():
        text.append("A run that has ended is held at its last value.")
    events = first_firings(sweep, runs, x) if shown.keep == "all" else None
    if events is not None and events.height:
        text.append("Events are marked as they fired with the first seed.")
    positive = curves.filter(pl.col("x") > 0)["x"].to_numpy()
    log_from = positive.min() if len(positive) and played.max() > 20 * played.min() else 0
    highest = dict(curves.group_by("metric", maintain_order=True).agg(pl.max("y")).iter_rows())
    charts = [
        Lines(
            curves.filter(metric=metric),
            metric.replace("_", " ") + (f": {MEANINGS[metric]}" if metric in MEANINGS else ""),
            colours=colours(runs),
            rates=metric in RATES,
            events=events,
            log_from=float(log_from),
            x_title=NAMES.get(x, x),
        )
        for metric in telling(highest, main_measures(runs))
    ]
    yield Section("Dynamics", " ".join(text), figures=charts)


def first_firings(sweep: Conditions, runs: pl.DataFrame, x: str) -> pl.DataFrame:
    """The firings in each condition's first run. Those that not all have name their condition."""
    firsts = runs.filter(pl.col(NAME).is_first_distinct())
    fired: pl.DataFrame = pl.concat(
        sweep.selection.runs[row].perturbations().with_columns(pl.lit(name).alias(NAME), x=x)
        for row, name in firsts[ROW, NAME].iter_rows()
    )
    same = ["name", "phase", "x"]
    count = pl.col(NAME).n_unique().over(same)
    where = pl.when(count == 1).then(pl.col(NAME)).otherwise(pl.lit("some conditions"))
    own = pl.when(count < firsts.height).then(pl.format("{} in {}", "name", where))
    return fired.with_columns(name=own.otherwise("name")).unique(same, maintain_order=True)
