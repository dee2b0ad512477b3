"""Means across a sweep's seeds, and paired differences from its control."""

import math
from collections.abc import Mapping

import numpy as np
import polars as pl
import polars.selectors as cs

from sim.analysis.comparing import intervals
from sim.analysis.comparing.intervals import (
    Names,
    ValueKind,
    exact_interval,
    grouped,
    kind_of,
    listed,
    piled_up,
    stacked,
    summarise,
    values_of,
    with_numbers,
    without_means,
)
from sim.analysis.reading import censoring, equal_times
from sim.analysis.reading.selection import Selection, matching, require_columns
from sim.core.arrays import Floats
from sim.errors import InputError

Control = str | Mapping[str, object]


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
    runs = censoring.with_consensus(runs, listed(metrics))
    found = intervals.means(runs, metrics, groups, confidence)
    if not selection.keys:
        return found
    # A run that has no row for a group, such as a community that it lacks, is missing there.
    seeds = runs.group_by(selection.keys).agg(pl.col("seed").n_unique().alias("#seeds"))
    found = found.join(seeds, on=selection.keys, nulls_equal=True, maintain_order="left")
    return found.with_columns(missing=pl.col("#seeds") - pl.col("runs")).drop("#seeds")


def measured(runs: pl.DataFrame) -> list[str]:
    """The columns of numbers that have a value or a lower bound for some run."""
    numbers = runs.select((cs.numeric() | cs.boolean()) - cs.ends_with(censoring.AT_LEAST))
    return [
        column.name
        for column in numbers
        if column.count() or column.name + censoring.AT_LEAST in runs.columns
    ]


def _key_of(frame: pl.DataFrame, name: str, keys: list[str]) -> str:
    """A name is a condition's, or else the value of one varied setting, such as a kind."""
    holders = [key for key in keys if frame.schema.get(key) == pl.String and name in frame[key]]
    return holders[0] if len(holders) == 1 else "condition"


def split_control(
    frame: pl.DataFrame, control: Control, keys: list[str]
) -> tuple[pl.DataFrame, pl.DataFrame, list[str]]:
    """The treated rows, the control's rows, and the columns that pair them."""
    if not keys:
        raise InputError("Comparing with a control needs a sweep, and this is a single run.")
    wanted = {_key_of(frame, control, keys): control} if isinstance(control, str) else control
    require_columns(frame.select(keys), list(wanted))
    is_control = matching(frame, wanted)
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
    metrics, by = listed(metrics), listed(by)
    runs, keys = selection.usable().table() if frame is None else frame, selection.keys
    runs = censoring.with_consensus(runs, metrics)
    treated, controls, pairing = split_control(runs, control, keys)
    require_one_row_each(runs, [*keys, *by, "seed"])
    folder = ["folder"] if "folder" in runs.columns else []
    summaries = []
    for metric in metrics:
        pairs = values_of(treated, metric, [*keys, *by, "seed", *folder]).join(
            values_of(controls, metric, [*pairing, *by, *folder]),
            on=[*pairing, *by],
            how="left",
            suffix="_control",
            nulls_equal=True,
            maintain_order="left",
            validate="m:1",
        )
        if folder and metric.startswith("train."):
            if selection.keep != "all":
                _require_equal_times(selection, treated, controls, pairing)
            else:
                pairs = _at_equal_times(selection, pairs, metric.removeprefix("train."))
        summary = _compare(pairs, keys + by, metric, kind_of(runs[metric]), confidence)
        summaries.append(_censor(summary) if censoring.is_time(runs, metric) else summary)
    found = stacked(summaries, treated, keys + by).rename({"runs": "pairs", "missing": "unpaired"})
    return found.insert_column(found.get_column_index("p") + 1, holm(found["p"]))


def holm(p: pl.Series) -> pl.Series:
    """Holm's adjusted p-values, for all tests in the column together. Nulls are no tests."""
    order = p.arg_sort(nulls_last=True)
    adjusted = (p[order] * (p.count() - np.arange(len(p)))).cum_max().clip(upper_bound=1)
    return adjusted[order.arg_sort()].alias("p_adjusted")


def _require_equal_times(
    selection: Selection, treated: pl.DataFrame, controls: pl.DataFrame, pairing: list[str]
) -> None:
    """Refuse the closing scores of pairs that would have to be measured again."""
    names = selection.columns
    own = treated.select(names).with_row_index("#pair")
    others = own.select("#pair", *pairing).join(controls[names], on=pairing, nulls_equal=True)
    both = pl.concat([own, others], how="diagonal")
    ends = both.join(equal_times.ends_of(selection), on=names, nulls_equal=True)
    equal_times.require_equal_ends(selection, ends, ["#pair"])


def _at_equal_times(selection: Selection, pairs: pl.DataFrame, score: str) -> pl.DataFrame:
    """Measure each pair's closing score again, over one stretch of time."""
    runs = {str(run.folder): run for run in selection.runs}
    own, controls = [], []
    for *folders, value, other in pairs.select("^folder.*$", "#value", "#value_control").rows():
        both = [runs[folder] for folder in folders if folder in runs]
        # A frame in which the user changed the scores is taken as it is.
        if [run.summary()["train"].get(score) for run in both] == [value, other]:
            value, other = (scores.get(score) for scores in equal_times.closing_scores(both))
        own.append(value)
        controls.append(other)
    return with_numbers(pairs, **{"#value": own, "#value_control": controls})


def _compare(
    pairs: pl.DataFrame, by: list[str], metric: str, kind: ValueKind, confidence: float
) -> pl.DataFrame:
    """The paired t-test, or for yes and no McNemar's exact test, with a matching interval."""
    from scipy.special import bdtr, stdtr

    gaps = pairs.with_columns(
        (pl.col("#value") - pl.col("#value_control")).alias("#value"),
        pl.col("#value").alias("#value_treated"),
    )
    width = kind.highest - kind.lowest
    of_gaps = ValueKind(-width, width, yes_or_no=False)
    summary = summarise(grouped(gaps, by, metric), of_gaps, confidence)
    count = summary["runs"].cast(pl.Float64).to_numpy()
    if not kind.yes_or_no:
        t = summary["mean"].abs() * summary["runs"].sqrt() / summary["sd"]
        p = 2 * stdtr(count - 1, -t.to_numpy())
        # Gaps that pile up have no scatter to judge by. They prove no more than their signs do.
        differing = summary["runs"] - summary["#value"].list.count_matches(0.0)
        by_signs = np.minimum(2.0 ** (1 - differing.to_numpy()), 1)
        piled = summary.select(piled_up(of_gaps)).to_series().to_numpy()
        return with_numbers(summary, p=np.where(piled, np.fmax(p, by_signs), p))

    def pairs_with(gap: float) -> Floats:
        return summary["#value"].list.count_matches(gap).cast(pl.Float64).to_numpy()

    won, lost = pairs_with(1.0), pairs_with(-1.0)
    wins, losses = exact_interval(won, count, confidence), exact_interval(lost, count, confidence)
    p = np.minimum(2 * bdtr(np.minimum(won, lost), (won + lost).astype(int), 0.5), 1)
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
        own, control = censoring.Times(*sides[:2]), censoring.Times(*sides[2:])
        gap = own.mean_at_least() - control.mean_at_least()
        censored.append(int((whole & (known[1] | known[3])).sum()))
        rows.append(
            {
                "p": own.log_rank(control) if censored[-1] else p,
                "at_least": math.nan if control.censored else gap,
                "at_most": math.nan if own.censored else gap,
                "median": own.median() - control.median(),
            }
        )
    found = {name: [row[name] for row in rows] for name in ("p", "at_least", "at_most", "median")}
    return with_numbers(without_means(summary, censored), **found)
