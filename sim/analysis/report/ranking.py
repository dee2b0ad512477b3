"""Which condition of a sweep is best on a measure, and how sure that is.

The leader is tested against its rivals by `differences`. It was picked from the same runs, so any
pair of conditions might have been the one tested, and p is adjusted for all pairs.
"""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from sim.analysis.comparing.comparisons import differences
from sim.analysis.comparing.intervals import ROUNDING, means
from sim.analysis.reading.selection import Selection
from sim.analysis.report.conditions import NAME, TIME, Measure
from sim.analysis.report.played import listing

LEVEL = 0.05
MAX_RIVALS = 50
"""Of more conditions, only this many that come next are tested against the leader."""
MAX_LEVELS = 12
"""A setting with more values than this is cut into ranges."""
METHOD = (
    "A lead is clear if p is below 0.05 in a test paired by seed, or in a log-rank test where some "
    "runs never got there. For each measure, p allows for picking the best of all the conditions."
)


def ranked(runs: pl.DataFrame, measure: Measure) -> pl.DataFrame:
    """`means` of each condition that has the measure, from the highest or the fastest."""
    found = means(runs, measure.column, NAME).filter(pl.col("runs") > 0)
    if measure.column != TIME:
        return found.sort("mean", descending=True, maintain_order=True)
    # A lower bound is small where runs were short, so those who got there come first.
    none = pl.col("censored") == pl.col("runs")
    return found.sort(none, pl.col("median").is_null(), "at_least", maintain_order=True)


def gaps_from(runs: pl.DataFrame, column: str, control: str) -> pl.DataFrame:
    """`differences` of the other conditions from the one of this name, with the scores as given."""
    frame = runs.select(NAME, "seed", column, *([f"^{TIME}_at_least$"] if column == TIME else []))
    named = Selection(Path(), [], frame.select(NAME, "seed"))
    return differences(named, column, {NAME: control}, frame=frame)


def p_text(p: float) -> str:
    """An upper limit of p, rounded up."""
    return "p < 0.001" if p < 0.001 else f"p ≤ {math.ceil(1000 * p) / 1000:g}"


def _beaten(runs: pl.DataFrame, measure: Measure, order: pl.DataFrame) -> dict[str, float]:
    """The rivals that are clearly behind the leader, each with its p."""
    tested = order.head(MAX_RIVALS + 1)
    among = runs.filter(pl.col(NAME).is_in(tested[NAME].implode()))
    gaps = gaps_from(among, measure.column, order[NAME][0])
    pairs_per_test = math.comb(order.height, 2) / max(gaps["p"].count(), 1)
    # The tests are two-sided, and the seeds that two conditions share may tell another story.
    behind = pl.col("mean") < 0
    if measure.column == TIME:
        later = tested.filter(pl.col("at_least") > pl.col("at_least").first())[NAME]
        behind = pl.coalesce(pl.col("mean") > 0, pl.col(NAME).is_in(later.implode()))
    p = pl.col("p_adjusted") * pairs_per_test
    return dict(gaps.filter(behind, p < LEVEL).select(NAME, p).iter_rows())


def verdict(runs: pl.DataFrame, measure: Measure) -> str:
    """Which condition of these finished, named runs leads. It goes on from "On this measure,"."""
    order = ranked(runs, measure)
    if order.is_empty():
        return "no run has a value."
    first, *rivals = order.head(MAX_RIVALS + 1).rows(named=True)

    def told(row: dict[str, Any]) -> str:
        return f"“{row[NAME]}” with {measure.estimate(row)}"

    timed, values = measure.column == TIME, runs[measure.column].drop_nulls().to_numpy()
    if not len(values):
        return "no run got there, so this cannot tell the conditions apart."
    if not rivals:
        return f"there is nothing to compare: the only value is that of {told(first)}."
    if len(values) == runs.height and values.max() - values.min() <= ROUNDING * abs(values.max()):
        return f"every run has {measure.text(values[0])}, so none leads."
    top = "fastest" if timed else "best" if measure.is_share else "highest"
    if order["runs"].max() == 1:
        return (
            f"with one run each, this sweep cannot tell a lead from chance. The {top} run is "
            f"{told(first)}, and the last is {told(order.row(-1, named=True))}."
        )
    beaten = _beaten(runs, measure, order)
    close = [told(row) for row in rivals if row[NAME] not in beaten]
    behind = beaten and listing([told(row) for row in rivals if row[NAME] in beaten], 3)
    sure = f"({p_text(max(beaten.values(), default=1))})"
    untested = order.height - 1 - len(rivals)
    rest = f" The other {untested:,} lie further behind, and are not tested." if untested else ""
    if not close:
        return f"the {top} is {told(first)}. It is clearly ahead {sure} of {behind}.{rest}"
    text = (
        f"this sweep cannot tell which is {top}. It does not set {told(first)} apart from "
        f"{listing(close, 3)}."
    )
    if beaten:
        text += f" But “{first[NAME]}” is clearly ahead {sure} of {behind}."
    return text + rest


def by_setting(runs: pl.DataFrame, key: str, column: str) -> pl.DataFrame:
    """Each seed's mean at each value of a setting, or in each fifth of its many values."""
    value = pl.col(key)
    name = value.cast(pl.String)
    if runs[key].dtype.is_numeric() and runs[key].n_unique() > MAX_LEVELS:
        fifth = (value.rank("dense") - 1) * 5 // value.n_unique()
        ends = (end.over(fifth).round_sig_figs(4) for end in (value.min(), value.max()))
        name = pl.format("{} to {}", *ends)
    named = runs.sort(key, maintain_order=True).select(
        column, "seed", name.fill_null("none").alias(NAME)
    )
    return named.group_by(NAME, "seed", maintain_order=True).agg(pl.mean(column))


def pooled_verdicts(runs: pl.DataFrame, settings: list[str], measure: Measure) -> Iterator[str]:
    """Which value of each setting leads, if every seed has a score in every cell of a grid."""
    whole = math.prod(runs[key].n_unique() for key in [*settings, "seed"])
    if len(settings) > 1 and runs[measure.column].count() == whole:
        for key in (key for key in settings if runs[key].n_unique() <= MAX_LEVELS):
            pooled = by_setting(runs, key, measure.column)
            if pooled["seed"].n_unique() > 1 and pooled[measure.column].n_unique() > 1:
                said = verdict(pooled, measure)
                yield f"By {key} alone, with {measure.name} averaged over the rest, {said}"
