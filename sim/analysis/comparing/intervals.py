"""Means of any frame, each with the interval that suits its kind of value.

Yes-or-no values get Clopper and Pearson's exact interval. Other numbers get Student's t interval,
cut to the range that the metric can take. Where the runs pile up on one value, their scatter says
nothing of the runs that end otherwise, so the interval leaves room for an outcome that none of
them showed. Times that some runs never reached are censored.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from sim.analysis.reading import censoring
from sim.analysis.reading.selection import require_columns
from sim.core.arrays import Floats
from sim.errors import InputError

Names = str | Sequence[str]
SHARE, AMOUNT, ANY = (0.0, 1.0), (0.0, math.inf), (-math.inf, math.inf)
RANGES = {
    **dict.fromkeys(["success", "coherence", "lost", "chance", "largest", "baseline"], SHARE),
    **dict.fromkeys(["share", "fraction", "probability", "clustering", "density"], SHARE),
    **dict.fromkeys(["js", "shannon", "posdis", "bosdis", "within", "between"], SHARE),
    **dict.fromkeys(["game", "games", "time", "agent", "agents", "words", "inventory"], AMOUNT),
    **dict.fromkeys(["dip", "lowest", "highest", "divergence", "local", "travel"], AMOUNT),
    **dict.fromkeys(["degree", "length"], AMOUNT),
    **dict.fromkeys(["dialects", "alone", "edges", "components", "isolates", "diameter"], AMOUNT),
    **dict.fromkeys(["rand", "topsim", "assortativity", "modularity"], (-1.0, 1.0)),
    "gap": ANY,
}
"""The range of a metric, by the last word of its name that is listed here."""
AT_LEAST_ONE = ("dialects", "components")
"""Counts whose interval stops at 1, unless a run of that group had none."""
ROUNDING = 1e-12
"""Values that differ by less than this share of their size are equal."""


def listed(names: Names) -> list[str]:
    """One name or several, as a list."""
    return [names] if isinstance(names, str) else list(names)


@dataclass(frozen=True)
class ValueKind:
    """What a metric's values are: their range, and whether they are only yes and no."""

    lowest: float
    highest: float
    yes_or_no: bool
    is_curve: bool = False

    @property
    def allows_for_unseen(self) -> bool:
        """Whether an outcome that no run showed can be bounded. A curve's band shows scatter."""
        return math.isfinite(self.highest - self.lowest) and not self.is_curve


def kind_of(column: pl.Series, *, is_curve: bool = False) -> ValueKind:
    """Tell a column's kind from its type, its name and its values.

    In a curve, zeros and ones are never no and yes, and whole numbers are a gauge's counts.
    """
    values = column.cast(pl.Float64).drop_nulls().to_numpy()
    words = column.name.replace(".", "_").replace(" ", "_").split("_")
    known = next((RANGES[word] for word in reversed(words) if word in RANGES), None)
    seen = set(np.unique(values)[:3].tolist())
    outcomes = seen <= {0, 1} and (known is None or (known == SHARE and len(seen) == 2))
    if column.dtype == pl.Boolean or (outcomes and not is_curve):
        return ValueKind(*SHARE, yes_or_no=True)
    # Other whole numbers may be differences, whose interval must be free to cross 0.
    counts = column.dtype.is_unsigned_integer() or (is_curve and column.dtype.is_integer())
    lowest, highest = known or (AMOUNT if counts else ANY)
    # The values outrank the name, as when a share was turned into percent.
    return ValueKind(
        lowest if (values >= lowest).all() else -math.inf,
        highest if (values <= highest).all() else math.inf,
        yes_or_no=False,
        is_curve=is_curve,
    )


def exact_interval(yes: Floats, count: Floats, confidence: float) -> tuple[Floats, Floats]:
    """Clopper and Pearson's interval of a share, which covers it at least as often as it says."""
    from scipy.special import betaincinv

    tail = (1 - confidence) / 2
    low = np.where(yes > 0, betaincinv(yes, count - yes + 1, tail), 0.0)
    high = np.where(yes < count, betaincinv(yes + 1, count - yes, 1 - tail), 1.0)
    return np.where(count > 0, low, np.nan), np.where(count > 0, high, np.nan)


def values_of(frame: pl.DataFrame, metric: str, index: list[str]) -> pl.DataFrame:
    """The `index` columns with the metric as `#value`, and as `#bound` where it is censored."""
    require_columns(frame, [metric, *index])
    if not (frame[metric].dtype.is_numeric() or frame[metric].dtype in (pl.Boolean, pl.Null)):
        raise InputError(f"{metric} is not a number, so it has no mean.")
    value = pl.col(metric).cast(pl.Float64).fill_nan(None)
    if frame.select(value.is_infinite().any()).item():
        raise InputError(f"{metric} is infinite in some runs, so it has no mean.")
    return frame.select(*index, value.alias("#value"), censoring.bounds(frame, metric))


def grouped(values: pl.DataFrame, by: list[str], metric: str) -> pl.DataFrame:
    """One row per group, with its values as lists, since a grouped sum adds in no fixed order."""
    named = values.with_columns(metric=pl.lit(metric))
    return named.group_by(*by, "metric", maintain_order=True).agg(pl.col("^#(value|bound).*$"))


def piled_up(kind: ValueKind) -> pl.Expr:
    """Whether most of a list in `#value` are one value, or two lie at an end of the range."""
    known = pl.col("#value").list.drop_nulls()
    rounded = known.list.eval(pl.element().round_sig_figs(10))
    most = rounded.list.eval(pl.element() == pl.element().median()).list.sum()
    at_an_end = known.list.count_matches(kind.lowest) + known.list.count_matches(kind.highest)
    return ((most > 1) & (2 * most > known.list.len())) | (at_an_end > 1)


def summarise(groups: pl.DataFrame, kind: ValueKind, confidence: float) -> pl.DataFrame:
    """Add `runs`, `missing`, `mean`, `sd`, `low` and `high` of each list in `#value`."""
    if not 0 < confidence < 1:
        raise InputError(f"confidence is {confidence}: give a fraction, such as 0.95.")
    every = pl.col("#value").list
    known = every.drop_nulls().list
    summary = groups.with_columns(
        runs=known.len().cast(pl.Int64),
        missing=(every.len() - known.len()).cast(pl.Int64),
        mean=known.mean(),
        sd=pl.when(known.len() > 1).then(known.std()),
    )
    count, mean, sd = (summary[name].cast(pl.Float64).to_numpy() for name in ("runs", "mean", "sd"))
    low = high = np.full(summary.height, np.nan)
    if kind.yes_or_no:
        low, high = exact_interval(np.round(mean * count), count, confidence)
    elif (count > 1).any():
        from scipy.special import stdtrit

        sizes, size = np.unique(np.maximum(count, 2), return_inverse=True)
        margin = (stdtrit(sizes - 1, (1 + confidence) / 2) / np.sqrt(sizes))[size] * sd
        below = above = np.where(sd > ROUNDING * np.abs(mean), margin, np.nan)
        if kind.allows_for_unseen:
            # The largest share of runs that this many seeds could all have missed.
            unseen = 1 - ((1 - confidence) / 2) ** (1 / sizes[size])
            piled = summary.select(piled_up(kind)).to_series().to_numpy()
            below = np.where(piled, np.fmax(below, unseen * (mean - kind.lowest)), below)
            above = np.where(piled, np.fmax(above, unseen * (kind.highest - mean)), above)
        low, high = np.maximum(mean - below, kind.lowest), np.minimum(mean + above, kind.highest)
    return with_numbers(summary, low=low, high=high)


def with_numbers(frame: pl.DataFrame, **columns: Any) -> pl.DataFrame:
    """Add columns of floats, with null for NaN."""
    return frame.with_columns(
        pl.Series(name, values, pl.Float64).fill_nan(None) for name, values in columns.items()
    )


def without_means(summary: pl.DataFrame, censored: list[int]) -> pl.DataFrame:
    """Count the censored runs among the `runs`, and blank what cannot be known because of them."""
    return summary.with_columns(censored=pl.Series(censored, dtype=pl.Int64)).with_columns(
        pl.when(pl.col("censored") == 0).then(pl.col("mean", "sd", "low", "high")),
        runs=pl.col("runs") + pl.col("censored"),
        missing=pl.col("missing") - pl.col("censored"),
    )


def stacked(summaries: list[pl.DataFrame], frame: pl.DataFrame, by: list[str]) -> pl.DataFrame:
    """Stack the summaries of several metrics, with the groups in the order of `frame`."""
    if not summaries:
        raise InputError("Name at least one metric.")
    whole = pl.concat((one.drop("^#(value|bound).*$") for one in summaries), how="diagonal")
    if not by:
        return whole
    groups = frame.select(by).unique(maintain_order=True)
    return groups.join(whole, on=by, nulls_equal=True, maintain_order="left_right")


def means(
    frame: pl.DataFrame, metrics: Names, by: Names = (), confidence: float = 0.95
) -> pl.DataFrame:
    """The `mean`, `sd` and interval from `low` to `high` of each metric in each group.

    `runs` counts the rows that were used, and `missing` those without a value. Times, such as
    `consensus_game`, also get the number of runs that are `censored` because they never got there,
    the mean `at_least`, and the Kaplan-Meier `median`. Their mean is null if any run is censored.

    Args:
        frame: One row for each independent run in each group.
        metrics: The columns to average.
        by: The columns that make the groups.
        confidence: The level of the interval.

    >>> means(results.table(), "test.success", by="condition")
    """
    groups, summaries = listed(by), []
    for metric in listed(metrics):
        lists = grouped(values_of(frame, metric, groups), groups, metric)
        summary = summarise(lists, kind_of(frame[metric]), confidence)
        if metric.rpartition(".")[2] in AT_LEAST_ONE:
            least = pl.when(pl.col("#value").list.min() >= 1).then(1).otherwise(-math.inf)
            summary = summary.with_columns(pl.col("low").clip(least))
        if censoring.is_time(frame, metric):
            samples = [censoring.Times.of(*row) for row in lists["#value", "#bound"].iter_rows()]
            summary = with_numbers(
                without_means(summary, [times.censored for times in samples]),
                at_least=[times.mean_at_least() for times in samples],
                median=[times.median() for times in samples],
            )
        summaries.append(summary)
    return stacked(summaries, frame, groups)
