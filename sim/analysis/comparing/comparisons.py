"""Means across a sweep's seeds, and paired differences from its control."""

import math
from collections.abc import Mapping
from functools import lru_cache
from itertools import combinations

import numpy as np
import polars as pl
import polars.selectors as cs
import scipy

from sim.analysis.comparing import intervals
from sim.analysis.comparing.intervals import Names, Times, floats, listed, values_of, with_numbers
from sim.analysis.reading import equal_times
from sim.analysis.reading.selection import AT_LEAST, Selection, matching, require_columns
from sim.core.arrays import Integers
from sim.errors import InputError

Control = str | Mapping[str, object]
MANY_REACHED, MANY_RUNS = 40, 400
"""From either number on, counting both samples, the log-rank statistic is near enough normal."""
DEALS = 3999


def runs_with(selection: Selection, metric: str, frame: pl.DataFrame | None) -> pl.DataFrame:
    """`frame`, or else the finished runs. The metric "consensus" is whether a run reached it."""
    if frame is None:
        frame = equal_times.table(selection.usable(), equal_times=metric.startswith("train."))
    return with_consensus(frame, [metric])


def with_consensus(runs: pl.DataFrame, metrics: list[str]) -> pl.DataFrame:
    """Add `consensus`, whether each run reached it, if it is among the metrics."""
    if "consensus" not in metrics or "consensus" in runs or "consensus_game" not in runs:
        return runs
    watched = pl.coalesce(f"^consensus_game({AT_LEAST})?$").is_not_null()
    return runs.with_columns(consensus=pl.when(watched).then(runs["consensus_game"].is_not_null()))


def require_one_row_each(frame: pl.DataFrame, by: list[str]) -> None:
    """Refuse several rows of one run, which would pass for independent replicates."""
    require_columns(frame, by)
    if frame.select(*set(by)).is_duplicated().any() if by else frame.height > 1:
        raise InputError(
            "The frame has several rows for one run. Filter it, or name the columns that tell "
            "them apart in `by`."
        )


def means(
    selection: Selection,
    metrics: Names | None = None,
    *,
    frame: pl.DataFrame | None = None,
    by: Names = (),
    confidence: float = 0.95,
) -> pl.DataFrame:
    """Each condition's mean across seeds, with its interval.

    If any run never reached a time such as `consensus_game`, the mean is null, and `at_least`
    and the Kaplan-Meier `median` stand beside it.

    Args:
        metrics: The columns to average. By default, all numbers. "consensus" gives the share
            of runs that reached it.
        frame: A frame with a row per run, in place of `table()`.
        by: The columns that tell one run's rows apart, if it has several.
        confidence: The level of the interval from `low` to `high`.

    >>> results.means(["test.success", "test.coherence"])
    """
    runs = selection.usable().table() if frame is None else frame
    groups = [*selection.keys, *(name for name in listed(by) if name not in selection.keys)]
    require_one_row_each(runs, [*groups, *(["seed"] if selection.keys else [])])
    if metrics is None:
        metrics = measured(runs.drop(*groups, "seed", strict=False))
    found = intervals.means(with_consensus(runs, listed(metrics)), metrics, groups, confidence)
    if not selection.keys:
        return found
    # A run that has no row for a group, such as a community that it lacks, is missing there.
    seeds = runs.group_by(selection.keys).agg(pl.col("seed").n_unique().alias("#seeds"))
    found = found.join(seeds, on=selection.keys, nulls_equal=True, maintain_order="left")
    return found.with_columns(missing=pl.col("#seeds") - pl.col("runs")).drop("#seeds")


def measured(runs: pl.DataFrame) -> list[str]:
    """The columns of numbers that have a value or a lower bound for some run."""
    numbers = runs.select((cs.numeric() | cs.boolean()) - cs.ends_with(AT_LEAST))
    return [column.name for column in numbers if column.count() or column.name + AT_LEAST in runs]


def split_control(
    frame: pl.DataFrame, control: Control, keys: list[str]
) -> tuple[pl.DataFrame, pl.DataFrame, list[str]]:
    """The treated rows, the control's rows, and the columns that pair them."""
    if not keys:
        raise InputError("Comparing with a control needs a sweep, and this is a single run.")
    require_columns(frame, keys)
    if isinstance(wanted := control, str):
        # A name is a condition's, or else the value of one varied setting, such as a kind.
        holders = [key for key in keys if frame[key].dtype == pl.String and wanted in frame[key]]
        wanted = {holders[0] if len(holders) == 1 else "condition": control}
    is_control = matching(frame.select(keys), wanted)
    pairing = [key for key in keys if key not in wanted] + ["seed"]
    treated, controls = frame.filter(~is_control), frame.filter(is_control)
    if treated.is_empty() or controls.select(keys).n_unique() > controls.select(pairing).n_unique():
        raise InputError(f"control = {control!r} must pick one condition and leave some others.")
    return treated, controls, pairing


def differences(
    selection: Selection,
    metrics: Names,
    control: Control = "control",
    *,
    frame: pl.DataFrame | None = None,
    by: Names = (),
    confidence: float = 0.95,
) -> pl.DataFrame:
    """Each condition minus the control, paired by seed and by the other varied settings.

    The `train` scores of two runs that start from one society cover the same stretch of time.

    Args:
        metrics: The columns to compare.
        control: A condition's name, a varied text such as "ring", or settings and their
            values, such as `{"channel.loss": 0}`.
        frame, by, confidence: As for `means`.

    >>> results.differences("test.success", control="control")
    """
    metrics, by, keys = listed(metrics), listed(by), selection.keys
    runs = with_consensus(selection.usable().table() if frame is None else frame, metrics)
    treated, controls, pairing = split_control(runs, control, keys)
    require_one_row_each(runs, [*keys, *by, "seed"])
    summaries = []
    for metric in metrics:
        pairs = values_of(treated, metric, [*keys, *by, "seed"]).join(
            values_of(controls, metric, [*keys, *by, "seed"]),
            on=[*pairing, *by],
            how="left",
            suffix="_control",
            nulls_equal=True,
            maintain_order="left",
            coalesce=False,
        )
        if "folder" in runs and metric.startswith("train."):
            pairs = _at_equal_times(selection, pairs, metric)
        summary = _compare(pairs, keys + by, intervals.kind_of(runs[metric]), confidence)
        summaries.append(_censor(summary) if intervals.is_time(runs, metric) else summary)
    found = intervals.stacked(summaries, treated, keys + by)
    found = found.rename({"runs": "pairs", "missing": "unpaired"})
    return found.insert_column(found.get_column_index("p") + 1, holm(found["p"]))


def holm(p: pl.Series) -> pl.Series:
    """Holm's adjusted p-values, for all tests in the column together. Nulls are no tests."""
    order = p.arg_sort(nulls_last=True)
    adjusted = (p[order] * (p.count() - np.arange(len(p)))).cum_max().clip(upper_bound=1)
    return adjusted[order.arg_sort()].alias("p_adjusted")


def _at_equal_times(selection: Selection, pairs: pl.DataFrame, metric: str) -> pl.DataFrame:
    """Measure each pair's closing score again, over one stretch of time."""
    names = [*selection.columns, "#value"]
    own, controls = (
        pairs.select(pl.col(name + side).alias(name) for name in names).with_row_index("#group")
        for side in ("", "_control")
    )
    if metric not in (table := selection.table()):
        return pairs
    table = table.select(*selection.columns, "games", "time", "ended", metric)
    stored = own.vstack(controls).join(
        table, selection.columns, "left", nulls_equal=True, maintain_order="left"
    )
    # A frame in which the user changed the scores is taken as it is.
    unchanged = pl.col(metric).eq_missing(pl.col("#value")).all().over("#group")
    again = pl.when(unchanged).then(equal_times.measured_again(selection, stored, "#group")[metric])
    values = stored.select(again.otherwise("#value")).to_series().to_numpy().reshape(2, -1)
    return with_numbers(pairs, **{"#value": values[0], "#value_control": values[1]})


def _compare(
    pairs: pl.DataFrame, by: list[str], kind: intervals.ValueKind, confidence: float
) -> pl.DataFrame:
    """The paired t-test, or for yes and no McNemar's exact test, with a matching interval."""
    own, width = pl.col("#value"), kind.highest - kind.lowest
    gaps = pairs.with_columns(own - pl.col("#value_control"), own.alias("#value_treated"))
    of_gaps = intervals.ValueKind(kind.metric, -width, width)
    summary = intervals.summarise(gaps, by, of_gaps, confidence)
    count, won, tied, lost = floats(summary, "runs", *map(own.list.count_matches, (1.0, 0.0, -1.0)))
    if not kind.yes_or_no:
        t = summary["mean"].abs() * summary["runs"].sqrt() / summary["sd"]
        p = 2 * scipy.special.stdtr(count - 1, -t.to_numpy())
        # Gaps that pile up have no scatter to judge by. They prove no more than their signs do.
        by_signs = np.minimum(2.0 ** (1 - count + tied), 1)
        return with_numbers(summary, p=np.where(of_gaps.piled_up(summary), np.fmax(p, by_signs), p))
    tail = intervals.tail_of(confidence)
    wins, losses = (intervals.exact_interval(yes, count, tail) for yes in (won, lost))
    p = np.minimum(2 * scipy.special.bdtr(np.minimum(won, lost), (won + lost).astype(int), 0.5), 1)
    return with_numbers(
        summary, low=wins[0] - losses[1], high=wins[1] - losses[0], p=np.where(count, p, np.nan)
    )


def _censor(summary: pl.DataFrame) -> pl.DataFrame:
    """Where a run never got there, give bounds, the gap between medians and the log-rank test."""
    censored, rows = [], []
    columns = ["#value_treated", "#bound", "#value_control", "#bound_control"]
    for *lists, p in summary.select(*columns, "p").iter_rows():
        table = np.array(lists, np.float64)
        known = ~np.isnan(table)
        whole = (known[0] | known[1]) & (known[2] | known[3])
        sides = [values[whole & mask] for values, mask in zip(table, known, strict=True)]
        own, control = Times(*sides[:2]), Times(*sides[2:])
        censored.append(int((whole & (known[1] | known[3])).sum()))
        gap = own.mean_at_least() - control.mean_at_least()
        least, most = (math.nan if len(side.unreached) else gap for side in (control, own))
        p = _log_rank(own, control) if censored[-1] else p
        rows.append((p, least, most, own.median() - control.median()))
    names = ["p", "at_least", "at_most", "median"]
    found = pl.DataFrame(np.array(rows, np.float64), names, orient="row")
    return intervals.without_means(summary, pl.Series(censored)).with_columns(found.fill_nan(None))


def _log_rank(own: Times, other: Times) -> float:
    """The p-value of the log-rank test that both samples have one distribution.

    Its usual normal law finds too much in few runs. There, the runs are dealt to the two
    samples anew, in every way or in many, and the statistic is ranked among those deals.
    """
    ends, sizes = np.concatenate([*own, *other]), [len(part) for part in (*own, *other)]
    got_there, size = np.repeat([True, False, True, False], sizes), sum(sizes[:2])
    reached = np.sort(ends[got_there])
    if (ends[~got_there] == 0).any() or not len(reached):
        return math.nan
    if len(reached) >= MANY_REACHED or len(ends) >= MANY_RUNS:
        x, y = (scipy.stats.CensoredData(one.reached, right=one.unreached) for one in (own, other))
        with np.errstate(invalid="ignore", divide="ignore"):
            return float(scipy.stats.logrank(x, y).pvalue)
    if len(ends) < 4:
        return 1.0
    at_risk = len(ends) - np.searchsorted(np.sort(ends), reached)
    hazard = np.append(0, np.cumsum(1 / at_risk))
    # For each run, whether it got there, less how often it was expected to by then.
    scores = got_there - hazard[np.searchsorted(reached, ends, "right")]
    real, dealt = scores[:size].sum(), scores[_deals(size, len(ends))].sum(axis=1)
    as_far = min((dealt <= real + 1e-12).sum(), (dealt >= real - 1e-12).sum())
    # Among deals drawn at random, the real one counts too.
    drawn = len(dealt) < math.comb(len(ends), size)
    return min(2 * float(as_far + drawn) / (len(dealt) + drawn), 1.0)


@lru_cache(maxsize=8)
def _deals(size: int, runs: int) -> Integers:
    """The ways to choose so many of the runs: all, or `DEALS` of them. Conditions share them."""
    if math.comb(runs, size) <= DEALS:
        return np.array(list(combinations(range(runs), size)))
    generator = np.random.default_rng(0)
    return np.array([generator.permutation(runs)[:size] for _ in range(DEALS)])
