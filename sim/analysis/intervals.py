"""Means across seeds with Student's t intervals: of any frame, of curves, and of paired runs."""

from collections.abc import Mapping, Sequence

import polars as pl
import polars.selectors as cs

from sim.analysis.run_folder import Count
from sim.analysis.selection import Selection, matching, require_columns
from sim.errors import InputError
from sim.metrics.curves import By

Names = str | Sequence[str]
Control = str | Mapping[str, object]


def listed(names: Names) -> list[str]:
    """One name or several, as a list."""
    return [names] if isinstance(names, str) else list(names)


def _long(frame: pl.DataFrame, metrics: list[str], index: list[str]) -> pl.DataFrame:
    require_columns(frame, [*metrics, *index])
    for name in metrics:
        if not (frame[name].dtype.is_numeric() or frame[name].dtype in (pl.Boolean, pl.Null)):
            raise InputError(f"{name} is not a number, so it has no mean.")
    if not metrics:
        raise InputError("Name at least one metric.")
    # Stacked by hand, since a metric may be among the columns that it is grouped by.
    return pl.concat(
        frame.select(*index, metric=pl.lit(name), value=pl.col(name).cast(pl.Float64))
        for name in metrics
    )


def _summarise(long: pl.DataFrame, by: list[str], confidence: float) -> pl.DataFrame:
    if not 0 < confidence < 1:
        raise InputError(f"confidence is {confidence}: give a fraction, such as 0.95.")
    # Through lists, because the order in which a grouped sum adds floats is not fixed.
    groups = long.group_by(*by, "metric", maintain_order=True).agg(
        pl.col("value").drop_nulls(), missing=pl.col("value").null_count().cast(pl.Int64)
    )
    values = pl.col("value").list
    summary = groups.select(
        *by,
        "metric",
        runs=values.len().cast(pl.Int64),
        missing="missing",
        mean=values.mean(),
        sd=pl.when(values.len() > 1).then(values.std()),
    )
    quantile = pl.lit(None, pl.Float64)
    if (summary["runs"] > 1).any():
        from scipy.special import stdtrit

        sizes = summary["runs"].unique()
        quantiles = stdtrit((sizes - 1).clip(1).to_numpy(), (1 + confidence) / 2)
        quantile = pl.col("runs").replace_strict(sizes, pl.Series(quantiles))
    margin = quantile * pl.col("sd") / pl.col("runs").sqrt()
    return summary.with_columns(low=pl.col("mean") - margin, high=pl.col("mean") + margin)


def _in_order_of(summary: pl.DataFrame, frame: pl.DataFrame, by: list[str]) -> pl.DataFrame:
    if not by:
        return summary
    groups = frame.select(by).unique(maintain_order=True)
    return groups.join(summary, on=by, nulls_equal=True, maintain_order="left_right")


def means(
    frame: pl.DataFrame, metrics: Names, by: Names = (), confidence: float = 0.95
) -> pl.DataFrame:
    """The mean, standard deviation and confidence interval of each metric in each group.

    `runs` counts the values, and `missing` the nulls that the mean leaves out.
    """
    groups = listed(by)
    summary = _summarise(_long(frame, listed(metrics), groups), groups, confidence)
    return _in_order_of(summary, frame, groups)


def require_one_row_each(frame: pl.DataFrame, by: list[str]) -> None:
    """Refuse several rows of one run, which would pass for independent replicates."""
    require_columns(frame, by)
    if frame.select(by).is_duplicated().any() if by else frame.height > 1:
        raise InputError(
            "The frame has several rows for one run. Filter it, or name the columns that tell "
            "them apart in `by`."
        )


def across_seeds(
    selection: Selection,
    frame: pl.DataFrame | None,
    metrics: Names | None,
    by: list[str],
    confidence: float,
) -> pl.DataFrame:
    """Means in each condition. The default metrics are all numbers that some run has."""
    runs = selection.usable().table() if frame is None else frame
    groups = [*selection.keys, *(name for name in by if name not in selection.keys)]
    require_one_row_each(runs, [*groups, *(["seed"] if selection.keys else [])])
    if metrics is None:
        numbers = runs.drop(*groups, "seed", strict=False).select(cs.numeric() | cs.boolean())
        metrics = [column.name for column in numbers if column.null_count() < runs.height]
    return means(runs, metrics, groups, confidence)


def _key_of(frame: pl.DataFrame, name: str, keys: list[str]) -> str:
    """A name is a condition's, or else the value of one varied setting, such as a kind."""
    holders = [key for key in keys if key in frame.columns and name in frame[key].to_list()]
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
    frame: pl.DataFrame,
    metrics: list[str],
    control: Control,
    keys: list[str],
    by: list[str],
    confidence: float,
) -> pl.DataFrame:
    """Each condition minus the control, seed by seed, with a paired t-test."""
    from scipy.special import stdtr

    treated, controls, pairing = split_control(frame, control, keys)
    index = [*keys, *by, "seed"]
    require_one_row_each(frame, index)
    paired = _long(treated, metrics, index).join(
        _long(controls, metrics, [*pairing, *by]),
        on=[*pairing, *by, "metric"],
        how="left",
        nulls_equal=True,
        maintain_order="left",
        validate="m:1",
    )
    gaps = paired.with_columns(pl.col("value") - pl.col("value_right"))
    summary = _in_order_of(_summarise(gaps, keys + by, confidence), treated, keys + by)
    t = summary["mean"].abs() * summary["runs"].sqrt() / summary["sd"]
    p = 2 * stdtr(summary["runs"].to_numpy() - 1, -t.to_numpy())
    return summary.rename({"runs": "pairs", "missing": "unpaired"}).with_columns(
        p=pl.Series(p, dtype=pl.Float64).fill_nan(None)
    )


def mean_curves(
    selection: Selection, window: Count, by: By | None, x: str, every: Count, confidence: float
) -> pl.DataFrame:
    """Average curves across seeds, at the points of each condition's longest run.

    A run that has ended keeps its last value, since dropping it would leave only the slow runs.
    `ended` counts such runs.
    """
    if x not in ("game", "time"):
        raise InputError(f"x is {x!r}: choose 'game' or 'time'.")
    keys, curves = selection.keys, selection.gather(lambda run: run.curves(window, by, every))
    groups = [*keys, *([by] if by else [])]
    metrics = [name for name in curves.columns if name not in (*groups, "seed", "game", "time")]
    if not keys or curves.is_empty():
        aligned = curves.with_columns(ended=False)
    else:
        arms = curves.partition_by(groups, maintain_order=True)
        aligned = pl.concat(_align(arm, x) for arm in arms)
    index = [*groups, x]
    # Without latency several points can share a time. Each is one moment, not one more run.
    aligned = aligned.unique(
        [*index, *(["seed"] if keys else [])], keep="last", maintain_order=True
    )
    ended = aligned.group_by(index).agg(pl.col("ended").sum().cast(pl.Int64))
    summary = _summarise(_long(aligned, metrics, index), index, confidence)
    return summary.join(ended, on=index, nulls_equal=True, maintain_order="left")


def _align(arm: pl.DataFrame, x: str) -> pl.DataFrame:
    longest = arm["seed"][arm[x].arg_max() or 0]
    points = arm.filter(pl.col("seed") == longest).select(x)
    ends = arm.group_by("seed", maintain_order=True).agg(end=pl.col(x).max())
    return (
        ends.join(points, how="cross", maintain_order="left_right")
        .join_asof(arm, on=x, by="seed", strategy="nearest", check_sortedness=False)
        .with_columns(ended=pl.col(x) > pl.col("end"))
    )
