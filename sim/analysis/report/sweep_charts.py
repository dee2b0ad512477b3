"""The charts of a sweep's page. `runs` is always the named table of the `finished` runs."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from sim.analysis.comparing.intervals import means
from sim.analysis.comparing.mean_curves import averaged, telling
from sim.analysis.pages.charts import Estimates, HeatMap, Lines
from sim.analysis.pages.page import Section
from sim.analysis.plots.style import COLOURS, NAMES, colour
from sim.analysis.reading import equal_times
from sim.analysis.reading.censoring import with_consensus
from sim.analysis.reading.selection import Selection, Tracing
from sim.analysis.report.conditions import NAME, SCORES, TIME, Measure, chief_measures, varied
from sim.analysis.report.ranking import by_setting, ranked
from sim.metrics.curves import RATES, main_measures

MAX_ROWS, MAX_CELLS = 40, 2500
"""The most conditions that get a row of a chart, and the most cells of a map."""
MAX_TRACED, MAX_BANDS = 300, 4
"""About how many runs the curves are read from, and the most lines that get bands."""
REACHED = Measure("consensus", "reaching consensus", "the share of runs that reached consensus")


def comparison_sections(runs: pl.DataFrame, keys: list[str]) -> Iterator[Section]:
    """The conditions from first to last on each chief measure, and what each setting does."""
    settings, count = varied(runs, keys), runs[NAME].n_unique()
    if not settings:
        return
    runs = with_consensus(runs, [REACHED.column])
    measures = [REACHED if _censored(runs, one) else one for one in chief_measures(runs)]
    measures = [one for one in measures if runs[one.column].n_unique() > 1]
    for place, measure in enumerate(measures):
        order = ranked(runs, measure)
        text = f"This is {measure.meaning}. Large dots are means, with 95% intervals across seeds."
        if count > MAX_ROWS:
            text += f" These are the first and last {MAX_ROWS // 2} of {count:,} conditions."
            order = order.head(MAX_ROWS // 2).vstack(order[MAX_ROWS // 2 :].tail(MAX_ROWS // 2))
        dots = runs.select(name=NAME, value=measure.column) if measure != REACHED else None
        text += "" if dots is None else " Small dots are runs."
        values = runs[measure.column].drop_nulls().to_numpy()
        chart = Estimates(
            order.rename({NAME: "name"}),
            runs=dots,
            colours=_colours(runs) if count <= len(COLOURS) else {},
            rates=measure.is_share,
            log=measure.column == TIME and values.max() > 8 * values.min(),
        )
        if not place and (len(settings) > 1 or count > MAX_ROWS):
            yield from _setting_sections(runs, settings, measure)
        folded = place > 0 and count > len(COLOURS)
        yield Section(f"Conditions by {measure.name}", text, figures=[chart], folded=folded)


def _censored(runs: pl.DataFrame, measure: Measure) -> bool:
    return measure.column == TIME and runs[REACHED.column].eq(False).any()


def _colours(runs: pl.DataFrame) -> dict[str, str]:
    return {name: colour(i) for i, name in enumerate(runs[NAME].unique(maintain_order=True))}


def _setting_sections(
    runs: pl.DataFrame, settings: list[str], measure: Measure
) -> Iterator[Section]:
    """A map of a grid of two settings, or else the mean at each setting's values."""
    cells = means(runs, measure.column, settings)
    room = np.prod([cells[key].n_unique() for key in settings], dtype=float)
    title, rates = f"How {measure.name} varies with the settings", measure.is_share
    if len(settings) == 2 and room <= min(1.5 * cells.height, MAX_CELLS):
        y, x = sorted(settings, key=lambda key: cells[key].dtype.is_numeric())
        frame = cells.sort(y, x).select(x=pl.col(x), y=pl.col(y), value="mean")
        text = "Each cell is a condition's mean across seeds."
        yield Section(title, text, figures=[HeatMap(frame, x_title=x, y_title=y, rates=rates)])
        return
    pooled = {
        key: means(by_setting(runs, key, measure.column), measure.column, NAME)
        for key in settings
        if runs[key].dtype.is_numeric() or runs[key].n_unique() <= MAX_ROWS
    }
    text = (
        "A row pools the conditions with these values of one setting, whatever their others. "
        "Its 95% interval is across seeds, and holds for those very conditions."
    )
    charts = [Estimates(one.rename({NAME: "name"}), k, rates=rates) for k, one in pooled.items()]
    if charts:
        yield Section(title, text, figures=charts)


def dynamics_sections(finished: Selection, runs: pl.DataFrame) -> Iterator[Section]:
    """The mean curves of as many conditions as there are colours."""
    if finished.keep == "summary":
        return
    text = ["Each line is a mean across seeds. Where lines coincide, only the last one shows."]
    runs, names = runs.with_row_index("#run"), runs[NAME].unique(maintain_order=True)
    if len(names) > len(COLOURS):
        count, spread = len(names), "over the sweep"
        for measure in chief_measures(runs)[:1]:
            order = pl.concat([ranked(runs, measure)[NAME], names])
            names, spread = order.unique(maintain_order=True), f"by {measure.name}"
        names = names[np.linspace(0, count - 1, len(COLOURS)).round().astype(int)]
        text.append(f"These {len(names)} of {count:,} conditions are spread evenly {spread}.")
        runs = runs.filter(pl.col(NAME).is_in(names.implode()))
    if runs["seed"].n_unique() > (most := MAX_TRACED // len(names)):
        runs = runs.filter(pl.col("seed").rank("dense").over(NAME) <= most)
        text.append(f"They cover the first {most:,} of the seeds: plot() draws them all.")
    shown = finished.take(runs["#run"])
    x = "time" if equal_times.paces_differ(shown) else "game"
    if x == "time":
        text.append("Events slow the games in some conditions, so runs are compared by time.")
    played = runs["games"].to_numpy()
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
    events = _events(shown, runs, x) if shown.keep == "all" else None
    if events is not None and events.height:
        text.append("Events are marked as they fired with the first seed.")
    positive = curves.filter(pl.col("x") > 0)["x"].to_numpy()
    log_from = positive.min() if len(positive) and played.max() > 20 * played.min() else 0
    highest = dict(curves.group_by("metric", maintain_order=True).agg(pl.max("y")).iter_rows())
    charts = [
        Lines(
            curves.filter(metric=metric),
            f"{metric}: {SCORES[metric]}" if metric in SCORES else metric.replace("_", " "),
            colours=_colours(runs),
            rates=metric in RATES,
            events=events,
            log_from=float(log_from),
            x_title=NAMES.get(x, x),
        )
        for metric in telling(highest, main_measures(runs))
    ]
    yield Section("Dynamics", " ".join(text), figures=charts)


def _events(shown: Selection, runs: pl.DataFrame, x: str) -> pl.DataFrame:
    """The firings in each condition's first run. Those that not all have name their condition."""
    firsts = runs.select(NAME).with_row_index().unique(NAME, keep="first", maintain_order=True)
    fired: pl.DataFrame = pl.concat(
        shown.runs[row].perturbations().with_columns(pl.lit(name).alias(NAME), x=x)
        for row, name in firsts.iter_rows()
    )
    same = ["name", "phase", "x"]
    count = pl.col(NAME).n_unique().over(same)
    where = pl.when(count == 1).then(pl.col(NAME)).otherwise(pl.lit("some conditions"))
    own = pl.when(count < firsts.height).then(pl.format("{} in {}", "name", where))
    return fired.with_columns(name=own.otherwise("name")).unique(same, maintain_order=True)
