"""Means of any frame, each with the interval that suits its kind of value.

Yes-or-no values get Clopper and Pearson's exact interval. Other numbers get Student's t interval,
cut to the range that the metric can take. Where the runs pile up on one value, their scatter says
nothing of the runs that end otherwise, so the interval leaves room for an outcome that none of
them showed. A time is censored for a run that never reached it: it is null, and a column of the
same name that ends in `_at_least` says how long the run was watched.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import scipy

from sim.analysis.reading.selection import AT_LEAST, require_columns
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
TIMES = ("consensus_game", "recovery_games", "recovery_time")
CLOCKS = ("game", "time", "games_per_agent")
"""The times of `time_to`. In other frames these names are ordinary columns, and never null."""
ROUNDING = 1e-12
"""Values that differ by less than this share of their size are equal."""
LISTS = "^#(value|bound).*$"
"""Selects the columns of a summary that list each group's values."""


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
        values = values_of(frame, metric, groups)
        summary = summarise(values, groups, kind_of(frame[metric]), confidence)
        if metric.rpartition(".")[2] in AT_LEAST_ONE:
            least = pl.when(pl.col("#value").list.min() >= 1).then(1).otherwise(-math.inf)
            summary = summary.with_columns(pl.col("low").clip(least))
        if is_time(frame, metric):
            samples = [Times.of(*row) for row in summary["#value", "#bound"].iter_rows()]
            summary = with_numbers(
                without_means(summary, pl.col("#bound").list.drop_nulls().list.len()),
                at_least=[times.mean_at_least() for times in samples],
                median=[times.median() for times in samples],
            )
        summaries.append(summary)
    return stacked(summaries, frame, groups)


def listed(names: Names) -> list[str]:
    """One name or several, as a list."""
    return [names] if isinstance(names, str) else list(names)


def floats(frame: pl.DataFrame, *columns: str | pl.Expr) -> list[Floats]:
    """These columns as arrays of floats, with NaN for null."""
    return [frame.select(one).to_series().cast(pl.Float64).to_numpy() for one in columns]


def with_numbers(frame: pl.DataFrame, **columns: Any) -> pl.DataFrame:
    """Add columns of floats, with null for NaN."""
    return frame.with_columns(
        pl.Series(name, values, pl.Float64).fill_nan(None) for name, values in columns.items()
    )


def is_time(frame: pl.DataFrame, metric: str) -> bool:
    """Whether a null in this column means that the run never got there."""
    if metric + AT_LEAST in frame.columns or metric in TIMES:
        return True
    return metric in CLOCKS and "status" not in frame.columns and frame[metric].has_nulls()


def bounds(frame: pl.DataFrame, metric: str) -> pl.Expr:
    """`#bound`: the least that each censored time can be. It is 0 if the frame has lost it."""
    least = frame.get_column(metric + AT_LEAST, default=0 if is_time(frame, metric) else None)
    return pl.when(pl.col(metric).is_null()).then(least).cast(pl.Float64).alias("#bound")


def values_of(frame: pl.DataFrame, metric: str, index: list[str]) -> pl.DataFrame:
    """The `index` columns with the metric as `#value`, and as `#bound` where it is censored."""
    require_columns(frame, [metric, *index])
    if not (frame[metric].dtype.is_numeric() or frame[metric].dtype in (pl.Boolean, pl.Null)):
        raise InputError(f"{metric} is not a number, so it has no mean.")
    value = frame[metric].cast(pl.Float64).fill_nan(None)
    if value.is_infinite().any():
        raise InputError(f"{metric} is infinite in some runs, so it has no mean.")
    return frame.select(*index, value.alias("#value"), bounds(frame, metric))


class ValueKind(NamedTuple):
    """What a metric's values are: their range, and whether they are only yes and no."""

    metric: str
    lowest: float
    highest: float
    yes_or_no: bool = False
    is_curve: bool = False

    def piled_up(self, summary: pl.DataFrame) -> pl.Series:
        """Whether most of a list in `#value` are one value, or two lie at an end of the range."""
        known = pl.col("#value").list.drop_nulls().list
        rounded = known.eval(pl.element().round_sig_figs(10))
        most = rounded.list.eval(pl.element() == pl.element().median()).list.sum()
        at_an_end = known.count_matches(self.lowest) + known.count_matches(self.highest)
        return summary.select(((most > 1) & (2 * most > known.len())) | (at_an_end > 1)).to_series()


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
        return ValueKind(column.name, *SHARE, yes_or_no=True)
    # Other whole numbers may be differences, whose interval must be free to cross 0.
    counts = column.dtype.is_unsigned_integer() or (is_curve and column.dtype.is_integer())
    lowest, highest = known or (AMOUNT if counts else ANY)
    # The values outrank the name, as when a share was turned into percent.
    lowest = lowest if (values >= lowest).all() else -math.inf
    highest = highest if (values <= highest).all() else math.inf
    return ValueKind(column.name, lowest, highest, is_curve=is_curve)


def tail_of(confidence: float) -> float:
    """How often the truth may lie beyond each end of an interval of this level."""
    if not 0 < confidence < 1:
        raise InputError(f"confidence is {confidence}: give a fraction, such as 0.95.")
    return (1 - confidence) / 2


def exact_interval(yes: Floats, count: Floats, tail: float) -> tuple[Floats, Floats]:
    """Clopper and Pearson's interval of a share, which covers it at least as often as it says."""
    low = np.where(yes > 0, scipy.special.betaincinv(yes, count - yes + 1, tail), 0.0)
    high = np.where(yes < count, scipy.special.betaincinv(yes + 1, count - yes, 1 - tail), 1.0)
    return np.where(count > 0, low, np.nan), np.where(count > 0, high, np.nan)


def summarise(
    values: pl.DataFrame, by: list[str], kind: ValueKind, confidence: float
) -> pl.DataFrame:
    """For each group, its `LISTS` and `runs`, `missing`, `mean`, `sd`, `low` and `high`."""
    tail, named = tail_of(confidence), values.with_columns(metric=pl.lit(kind.metric))
    # The values are listed first, since a grouped sum adds in no fixed order.
    lists = named.group_by(*by, "metric", maintain_order=True).agg(pl.col(LISTS))
    every = pl.col("#value").list
    known = every.drop_nulls().list
    summary = lists.with_columns(
        runs=known.len().cast(pl.Int64),
        missing=(every.len() - known.len()).cast(pl.Int64),
        mean=known.mean(),
        sd=pl.when(known.len() > 1).then(known.std()),
    )
    count, mean, sd = floats(summary, "runs", "mean", "sd")
    low = high = np.full(summary.height, np.nan)
    if kind.yes_or_no:
        low, high = exact_interval(np.round(mean * count), count, tail)
    elif (count > 1).any():
        sizes, size = np.unique(np.maximum(count, 2), return_inverse=True)
        margin = (scipy.special.stdtrit(sizes - 1, 1 - tail) / np.sqrt(sizes))[size] * sd
        below = above = np.where(sd > ROUNDING * np.abs(mean), margin, np.nan)
        # Only a range can bound an outcome that no run showed. A curve's band shows scatter.
        if math.isfinite(kind.highest - kind.lowest) and not kind.is_curve:
            # The largest share of runs that this many seeds could all have missed.
            unseen = np.where(kind.piled_up(summary), 1 - tail ** (1 / sizes[size]), np.nan)
            below = np.fmax(below, unseen * (mean - kind.lowest))
            above = np.fmax(above, unseen * (kind.highest - mean))
        low, high = np.maximum(mean - below, kind.lowest), np.minimum(mean + above, kind.highest)
    return with_numbers(summary, low=low, high=high)


def stacked(summaries: list[pl.DataFrame], frame: pl.DataFrame, by: list[str]) -> pl.DataFrame:
    """Stack the summaries of several metrics, with the groups in the order of `frame`."""
    if not summaries:
        raise InputError("Name at least one metric.")
    whole = pl.concat((one.drop(LISTS) for one in summaries), how="diagonal")
    if not by:
        return whole
    groups = frame.select(by).unique(maintain_order=True)
    return groups.join(whole, on=by, nulls_equal=True, maintain_order="left_right")


def without_means(summary: pl.DataFrame, censored: pl.Expr | pl.Series) -> pl.DataFrame:
    """Count the censored runs among the `runs`, and blank what cannot be known because of them."""
    return summary.with_columns(
        pl.when(censored == 0).then(pl.col("mean", "sd", "low", "high")),
        runs=pl.col("runs") + censored,
        missing=pl.col("missing") - censored,
        censored=censored.cast(pl.Int64),
    )


class Times(NamedTuple):
    """A sample of times: those `reached`, and the lower bounds of the `unreached`."""

    reached: Floats
    unreached: Floats

    @classmethod
    def of(cls, values: Sequence[float | None], bounds: Sequence[float | None]) -> "Times":
        """The sample in two columns with nulls."""
        return cls(*(np.array([x for x in side if x is not None]) for side in (values, bounds)))

    def mean_at_least(self) -> float:
        """The mean if every censored run had got there just as it ended."""
        times = np.concatenate(self)
        return float(times.mean()) if len(times) else math.nan

    def median(self) -> float:
        """Kaplan and Meier's median, or NaN if too few runs got there to tell."""
        # SciPy's `ecdf` takes fifty times as long, which tells with thousands of conditions.
        times, bounds = np.sort(self.reached), np.sort(self.unreached)
        at_risk = np.arange(len(times), 0, -1) + len(bounds) - np.searchsorted(bounds, times)
        survival = np.cumprod(1 - 1 / at_risk)
        reaches, passes = (times[survival < 0.5 + slack] for slack in (1e-9, -1e-9))
        if not len(reaches) or (bounds == 0).any():
            return math.nan
        # Where exactly half are left for a while, take the middle, as the ordinary median does.
        return float((reaches[0] + passes[0]) / 2 if len(passes) else reaches[0])
