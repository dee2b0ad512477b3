"""The curves of several runs, each by itself or averaged, and as they look from an event."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from sim.analysis.comparing.intervals import kind_of, summarise, values_of
from sim.analysis.reading.run_folder import (
    ARRIVAL,
    Absent,
    Count,
    Grouping,
    Hit,
    RunFolder,
    Tracing,
)
from sim.analysis.reading.selection import Selection
from sim.errors import InputError, argument, suggest
from sim.folder import UNFIRED
from sim.metrics.curves import METRICS, By, grid

logger = logging.getLogger("koinesim")
MAX_POINTS = 10_000
"""The most points over a run's games at which its curve is traced again around an event."""
_FIRST_ID = pl.col("detail").str.extract(r"^replaced from id (\d+)").cast(pl.Int64)
NEWCOMERS = pl.int_ranges(_FIRST_ID, _FIRST_ID + pl.col("agents").list.len().forward_fill())
"""For a row of the table of events, the ids of those who took the places of its agents."""
PAIR = "#pair"
"""A column of curves: the run whose hit agents a control's rows follow, if it has several."""


class Origin(NamedTuple):
    """The firing that a run is seen from: its own, or for a control that of its pair."""

    name: str
    game: int
    time: float
    run: RunFolder
    """The run in which it fired."""
    unlike: str = ""
    """For a control, the condition and the settings in which that run differs."""


Origins = dict[RunFolder, Origin]


def require_events(selection: Selection) -> Selection:
    """The finished runs, unless they are of a sweep that kept no events."""
    usable = selection.usable()
    if usable.keep != "all":
        advice = f"Sweep into a new folder with {argument('keep', 'all')}."
        usable.refuse("when each event fired", advice)
    return usable


def spacing(runs: Sequence[RunFolder], game: int, window: int) -> int | None:
    """Games between points, if the usual ones lie so far apart by `game` that they blur a dip."""
    if not all(run.keeps_log for run in runs):
        return None
    step = max(window // 10, max(run.summary()["games"] for run in runs) // MAX_POINTS, 10)
    usual = np.diff(grid(game + window, window=window), prepend=0).max()
    return step if step < usual else None


def hit_by(run: RunFolder, name: str, game: int) -> Hit:
    """The agents that an event hit at this game, and any who took their places."""
    firings = run.events().filter(name=name, game=game, phase="start")
    ids = firings.select(NEWCOMERS).to_series().explode().drop_nulls()
    newcomers = run.agents()[ids].select(ARRIVAL).to_series()
    return frozenset([*firings["agents"].explode().drop_nulls(), *newcomers])


def origins(selection: Selection, event: str | bool) -> Origins:
    """The firing that each run is aligned on. A control's pairs must agree on its moment."""
    found = _firings(selection, event)
    for run, pairs in found.items():
        if len({pair.game for pair in pairs}) > 1:
            raise InputError(
                f"{run.title} is the control of runs in which {pairs[0].name!r} fired at different "
                "games. Use where() to choose the control and one of them, or to leave it out."
            )
    return {run: pairs[0] for run, pairs in found.items()}


def _firings(selection: Selection, event: str | bool) -> dict[RunFolder, list[Origin]]:
    """Each run's first firing of the event of this name or kind, or with True of the obvious one.

    A run that was not to have the event is a control, and gets those of the runs most like it.
    One that waited for it in vain is left out, and so is its control.
    """
    usable = require_events(selection)
    fired = {run: run.perturbations().filter(phase="start") for run in usable.runs}
    table = usable.table().select(usable.columns or "seed").rows()
    rows = dict(zip(usable.runs, table, strict=True))
    names = _names(event, fired, rows)
    found, by_seed = {}, defaultdict(list)
    for run, firings in fired.items():
        if (own := firings.filter(pl.col("name").is_in(names))).height:
            found[run] = [Origin(own["name"][0], own["game"][0], own["time"][0], run)]
        notices = " ".join(run.summary().get("notices", []))
        if run in found or any(UNFIRED.format(name) in notices for name in names):
            by_seed[rows[run][-1]].append(run)
    for control in (run for run in usable.runs if run not in by_seed[rows[run][-1]]):
        unlike = {
            run: [str(a) for a, b in zip(rows[run], rows[control], strict=True) if a != b]
            for run in by_seed[rows[control][-1]]
        }
        fewest = min(map(len, unlike.values()), default=0)
        if pairs := [run for run, own in unlike.items() if len(own) == fewest and run in found]:
            found[control] = [
                found[run][0]._replace(unlike=", ".join(unlike[run])) for run in pairs
            ]
    if left_out := len(usable.runs) - len(found):
        logger.warning(
            "%d of %d runs are left out: %s never fired in them, or in their pair.",
            *(left_out, len(usable.runs), " or ".join(map(repr, names))),
        )
    return found


def _names(
    event: str | bool, fired: dict[RunFolder, pl.DataFrame], rows: dict[RunFolder, tuple[Any, ...]]
) -> list[str]:
    """The names that `event` stands for. By default, those that some condition never has."""
    firings = pl.concat(fired.values())
    known = firings["name"].unique(maintain_order=True).to_list()
    if not known:
        raise Absent("No event fired in these runs.")
    if isinstance(event, str):
        if event not in known and event not in firings["kind"]:
            raise Absent(f"No event {event!r} fired in these runs. {suggest(event, known)}")
        return [event] if event in known else sorted(set(firings.filter(kind=event)["name"]))
    had = defaultdict[object, set[str]](set)
    for run, own in fired.items():
        had[rows[run][:-1]].update(own["name"])
    names = [name for name in known if any(name not in some for some in had.values())]
    if not names and len(known) > 1:
        raise InputError(
            f"Several events fired. Name one, as in align={known[0]!r} or by='hit:{known[0]}'."
        )
    return names or known


def curves(
    selection: Selection,
    window: Count = None,
    by: By | None = None,
    *,
    every: Count = None,
    inventory_window: int | None = None,
) -> pl.DataFrame:
    """Success, coherence, inventory and the learner's gauges and recorded measures over time.

    Args:
        window: How many recent games each rate covers. By default the scenario's `window`.
        by: "agent", "speaker", "listener", "community", "role" or learner "group", for a curve
            of each. "hit" sets those whom the event hit against the rest, and "hit:NAME"
            says which event.
        every: Games between points. By default they spread out as the run goes on.
        inventory_window: How many of an agent's turns as speaker its inventory covers.

    >>> results.curves(window="100 per agent", by="community")
    """
    return _with_pairs_named(_curves(selection, Tracing(window, by, every, inventory_window)))


def _curves(selection: Selection, tracing: Tracing, aligned: Origins | None = None) -> pl.DataFrame:
    """`Selection.curves`, also by whom an event hit, or counted from the `aligned` firings."""
    column, _, event = str(tracing.by).partition(":")
    if column != "hit" and not aligned:
        return selection.curves(tracing)
    hits = {}
    if column == "hit":
        names = {origin.name for origin in (aligned or {}).values()}
        hits = _hits(selection, event or (names.pop() if len(names) == 1 else True))

    def of_run(run: RunFolder) -> pl.DataFrame:
        own, origin = tracing, aligned[run] if aligned else None
        if origin and own.every is None:
            own = own._replace(every=spacing([run], origin.game, run.window_or(own.window)))
        found = pl.concat(
            run.curves(own._replace(by=by)).with_columns(pl.lit(pair, pl.String).alias(PAIR))
            for pair, by in hits.get(run, {None: own.by}).items()
        )
        if origin is None:
            return found
        return found.with_columns(pl.col("game") - origin.game, pl.col("time") - origin.time)

    usable = selection.usable()
    kept = [all(run in some for some in (hits, aligned) if some) for run in usable.runs]
    return usable.take(pl.Series(kept).arg_true()).gather(of_run)


def _hits(selection: Selection, event: str | bool) -> dict[RunFolder, dict[str | None, Hit]]:
    """Whom the event hit in each run. Where pairs differ in that, controls have each pair's."""
    found: dict[RunFolder, dict[str | None, Hit]] = {
        run: {one.unlike or None: hit_by(one.run, one.name, one.game) for one in firings}
        for run, firings in _firings(selection, event).items()
    }
    # Newcomers differ with the moment of a turnover, but the control has none of them.
    shared = ((run, hits.values()) for run, hits in found.items() if len(hits) > 1)
    if any(len({tuple(run.grouped(hit)[0]["hit"]) for hit in hits}) > 1 for run, hits in shared):
        return found
    return {run: {None: next(iter(hits.values()))} for run, hits in found.items()}


def _with_pairs_named(curves: pl.DataFrame) -> pl.DataFrame:
    """Give a control that has curves for each of its pairs a condition for each."""
    if PAIR in curves and "condition" in curves:
        named = pl.concat_str("condition", PAIR, separator=" for ", ignore_nulls=True)
        curves = curves.with_columns(named)
    return curves.drop(PAIR, strict=False)


def mean_curves(
    selection: Selection,
    window: Count = None,
    by: By | None = None,
    *,
    x: str = "game",
    align: str | bool = False,
    every: Count = None,
    confidence: float = 0.95,
) -> pl.DataFrame:
    """Curves averaged across seeds. A run that has `ended` is held at its last value.

    Args:
        window, by, every: As for `curves`.
        x: Whether runs are aligned on "game" or on "time".
        align: Count `x` from each run's first firing of the event of this name or kind, and
            in a control from its pair's. True takes the event that the controls lack. Runs in
            which it never fired are left out.
        confidence: The level of the interval from `low` to `high`.

    >>> results.mean_curves(x="time").filter(metric="success")
    """
    aligned = origins(selection, align) if align else None
    return averaged(selection, Tracing(window, by, every), x, confidence, aligned)


def averaged(
    selection: Selection, tracing: Tracing, x: str, confidence: float, aligned: Origins | None
) -> pl.DataFrame:
    """Average curves across seeds, at the points of each condition's longest run.

    A run that was stopped early keeps its last value, since dropping it would leave only the slow
    runs. `ended` counts such runs. One that settled goes on as it would have, up to `last_game`.
    Runs that are `aligned` on firings reach their lengths at different points, and then drop out.
    """
    if x not in ("game", "time"):
        raise InputError(f"x is {x!r}: choose 'game' or 'time'.")
    keys, groups = selection.keys, line_keys(selection, tracing.by)
    curves = _curves(selection, tracing, aligned)
    metrics = curves.drop(*groups, "seed", "game", "time", PAIR, strict=False).columns
    if not keys or curves.is_empty():
        points = _with_pairs_named(curves).with_columns(ended=False)
    else:
        runs = selection.usable().table().select(*selection.columns, pl.col("ended").alias("#end"))
        curves = curves.join(runs, on=selection.columns, nulls_equal=True, maintain_order="left")
        arms = _with_pairs_named(curves).partition_by(groups, maintain_order=True)
        points = pl.concat(_align(arm, x, bool(aligned)) for arm in arms)
        if aligned:
            known = ~pl.col("ended") | (pl.col("#end") == "stop")
            points = points.with_columns(pl.when(known).then(pl.col(metrics)))
    index = [*groups, x]
    if x == "time":
        # Without latency several points can share a time. Each is one moment, not one more run.
        points = points.unique({*index, *selection.columns}, keep="last", maintain_order=True)
    ended = points.group_by(index).agg(pl.col("ended").sum().cast(pl.Int64))
    summaries = []
    for metric in metrics:
        values, kind = values_of(points, metric, index), kind_of(points[metric], is_curve=True)
        summaries.append(summarise(values.drop("#bound"), index, kind, confidence).drop("#value"))
    return pl.concat(summaries).join(ended, on=index, nulls_equal=True, maintain_order="left")


def line_keys(selection: Selection, by: Grouping) -> list[str]:
    """The columns that tell the mean curves apart."""
    return [*selection.keys, *([str(by).partition(":")[0]] if by else [])]


def _align(arm: pl.DataFrame, x: str, on_event: bool) -> pl.DataFrame:
    ends = arm.group_by("seed", maintain_order=True).agg(end=pl.col(x).max(), points=pl.len())
    # A run that settled early is as long as any, but has too few points to show the others' dips.
    longest, densest = (
        arm.filter(pl.col("seed") == ends.sort(order)["seed"][-1]).select(x)
        for order in (["end", "points"], ["points", "end"])
    )
    points = densest.vstack(longest.filter(pl.col(x) > densest[x].max()))
    if on_event:  # They begin where all the runs have.
        points = points.filter(pl.col(x) >= arm.group_by("seed").agg(pl.min(x))[x].max())
    # A later point could show an event's effect before the event.
    nearby: Literal["backward", "nearest"] = "backward" if on_event else "nearest"
    return (
        ends.drop("points")
        .join(points, how="cross", maintain_order="left_right")
        .join_asof(arm, on=x, by="seed", strategy=nearby, check_sortedness=False)
        .with_columns(ended=(pl.col(x) > pl.col("end")) & (pl.col("#end") != "settled"))
    )


def telling(highest: Mapping[str, float | None], main: Sequence[str] = ()) -> list[str]:
    """The curves worth drawing, given the highest value of each and the learner's main measures."""
    if leading := [name for name in main if name in highest]:
        return [*leading, "success"]
    found = [name for name, value in highest.items() if value or (value == 0 and name != "lost")]
    # A learner's own gauges count its words better than the inventory does.
    dull = ["inventory_agents", *(["inventory"] if set(found) - set(METRICS) else [])]
    return [name for name in found if name not in dull] or ["success"]
