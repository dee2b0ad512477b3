"""How far a run falls behind its control after an event, and when it is back for good."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import polars as pl

from sim.analysis.comparing.comparisons import Control, split_control
from sim.analysis.comparing.curves import hit_by, require_events, spacing
from sim.analysis.comparing.gaps import Gaps, verdict
from sim.analysis.reading.run_folder import Absent, Count, Grouping, Hit, RunFolder, Tracing
from sim.analysis.reading.selection import Selection
from sim.errors import InputError, suggest
from sim.metrics.curves import PLAYED, PLAYERS, RATES, By

MAX_PEERS = 12
"""How many other seeds' controls show what chance does."""
FALL, RISE = {"fall": 1}, {"rise": -1}
HARM = {"success": FALL, "coherence": FALL, "lost": RISE}
"""Which way harm moves a metric. Any other may go either way."""
COLUMNS = {
    "paired": pl.Boolean,
    "event": pl.String,
    "event_game": pl.Int64,
    "event_time": pl.Float64,
    "until_game": pl.Int64,
    "tolerance": pl.Float64,
    "dip": pl.Float64,
    "direction": pl.String,
    "lowest": pl.Float64,
    "highest": pl.Float64,
    "dip_games": pl.Int64,
    "dip_time": pl.Float64,
    "recovered": pl.Boolean,
    "recovery_games": pl.Int64,
    "recovery_time": pl.Float64,
    "final_gap": pl.Float64,
    "final_window": pl.Int64,
    "recovery_games_at_least": pl.Int64,
    "recovery_time_at_least": pl.Float64,
}
OF_THE_END = ("until_game", "final_gap", "final_window")
Row = dict[str, Any]


def recovery(
    selection: Selection,
    control: Control = "control",
    metric: str = "success",
    *,
    by: By | None = None,
    event: str | None = None,
    tolerance: float = 0.01,
    window: Count = None,
    every: Count = None,
    until: Count = None,
) -> pl.DataFrame:
    """How far each run strayed from its control after an event, and when it was back, if ever.

    Only a gap that chance cannot explain is a dip. A recovery must last to the end of what is
    compared, and for enough games to tell the tolerance from noise.

    Args:
        control: As for `differences`.
        metric: A column of `curves()`.
        by: As for `curves`, for a row of each group. "hit" gives those whom the event hit and
            the rest, each against the same agents in the control.
        event: The event's name. By default, the first that the control did not have.
        tolerance: The largest gap to the control that counts as recovered.
        window, every: The curves that are compared, as for `curves`.
        until: The last game that is compared. By default, that of the next event which only
            one of the two runs has, or else the last.

    >>> results.recovery(control="control", tolerance=0.02)
    """
    if not 0 <= tolerance < math.inf:
        raise InputError(f"tolerance is {tolerance}: give a number from 0, such as 0.01.")
    usable = require_events(selection)
    column, _, hitter = (by or "").partition(":")
    event = event or hitter or None
    names = pl.DataFrame() if usable.names is None else usable.names.with_row_index("run")
    treated, controls, pairing = split_control(names, control, selection.keys)
    partners = controls.select(*pairing, partner="run")
    pairs = treated.join(partners, on=pairing, how="left", nulls_equal=True, maintain_order="left")
    alike = [key for key in pairing if key != "seed"] or pl.lit(0)
    peers = {
        run: [usable.runs[other] for other in seeds if other != run][:MAX_PEERS]
        for seeds in controls.group_by(alike).agg("run")["run"].to_list()
        for run in seeds
    }

    @cache
    def traced(run: RunFolder, tracing: Tracing) -> pl.DataFrame:
        found = run.curves(tracing, shares=True)
        run.require_curve(metric, found.columns)
        observed = by and metric in run.summary().get("observed", ())
        of_all = observed and not run.observations().filter(name=metric)["agent"].count()
        if by and (of_all or metric in run.log().gauges):
            raise InputError(f"{metric} is of the whole population: leave out `by`.")
        return found.select({"game", "time", "lost", metric, column, PLAYED} & set(found.columns))

    rows, limit = [], tolerance + 1e-9  # 0.95 - 0.94 is a little over 0.01.
    for number, (own, partner) in enumerate(pairs.select("run", "partner").iter_rows()):
        run, tracing = usable.runs[own], Tracing(window, by, every)
        other = None if partner is None else usable.runs[partner]
        row: Row = {"#treated": number, "paired": other is not None, "tolerance": tolerance}
        if fired := _first_firing(run, other, event):
            row.update(event=fired["name"], event_game=fired["game"], event_time=fired["time"])
        if column == "hit":
            hitting = _first_firing(run, other, hitter or event)
            hit = hit_by(run, hitting["name"], hitting["game"]) if hitting else Hit()
            tracing = tracing._replace(by=hit)
        for group in _groups(run, tracing.by):
            rows.append(row | {column: group})
            if fired and other is not None:
                member = pl.col(column).eq_missing(group) if by else pl.lit(True)
                pair = Pair(run, other, peers[partner], metric, limit, tracing, traced, member)
                rows[-1] |= pair.after(fired, until)
    groups = {column: pl.Boolean if column == "hit" else pl.String} if by else {}
    found = pl.DataFrame(rows, schema={"#treated": pl.Int64} | groups | COLUMNS)
    if found["event"].null_count() == found.height:
        known = usable.gather(lambda run: run.perturbations())["name"].unique(maintain_order=True)
        if event is None:
            raise Absent("No run has an event that its control lacks, so there is no dip.")
        raise Absent(f"No run but the control has the event {event!r}. {suggest(event, known)}")
    return treated.drop("run")[found["#treated"]].hstack(found.drop("#treated"))


def _groups(run: RunFolder, by: Grouping) -> list[Any]:
    """The groups that get a row each. Without `by`, the population is the only one."""
    if isinstance(by, frozenset):
        return [True, False]
    agents, column = run.grouped(by)
    if column is None:
        return [None]
    return agents["label" if column in PLAYERS else column].unique(maintain_order=True).to_list()


def _unshared(run: RunFolder, other: RunFolder) -> pl.DataFrame:
    """The firings that the other run did not have, at that game or at that time."""
    own, shared = (one.perturbations().filter(phase="start") for one in (run, other))
    for moment in ("game", "time"):
        own = own.join(shared, on=["name", moment], how="anti", maintain_order="left")
    return own


def _first_firing(run: RunFolder, control: RunFolder | None, name: str | None) -> Row | None:
    events = run.perturbations().filter(phase="start")
    if control is not None:
        # An event that both runs had, such as one of the burn-in, is not what sets them apart.
        own = _unshared(run, control)
        # With more events planned than the control and none of its own, its trigger never fired.
        planned = [len(one.record["scenario"].get("events", ())) for one in (run, control)]
        if name in own["name"] if name else own.height or planned[0] > planned[1]:
            events = own
    if name is not None:
        events = events.filter(name=name)
    return events.row(0, named=True) if events.height else None


def _brief(found: Row, window: int) -> bool:
    """Whether any dip was over within two windows."""
    return (found.get("recovery_games") or found.get("recovery_games_at_least") or 0) <= 2 * window


@dataclass(frozen=True)
class Pair:
    """A run, its control, the controls of the other seeds, and how to compare them."""

    run: RunFolder
    control: RunFolder
    peers: list[RunFolder]
    metric: str
    tolerance: float
    tracing: Tracing
    curves: Callable[[RunFolder, Tracing], pl.DataFrame]
    member: pl.Expr
    """Which of their rows are of the group that is compared."""

    def after(self, fired: Row, until: Count) -> Row:
        """The columns for one firing, unless an earlier event is too near or not got over."""
        own, window = _unshared(self.run, self.control), self.run.window_or(self.tracing.window)
        earlier = own.filter(pl.col("game") < fired["game"])
        if earlier.height:
            before = self._compare(earlier.row(0, named=True), fired["game"], window)
            if not before or before["recovered"] is False:
                return {}
        end = (
            self._next_event(fired, own, window)
            if until is None
            else self.run.count(until, "until")
        )
        if until is not None and end <= fired["game"]:
            raise InputError(
                f"until is {until!r}, but {fired['name']!r} fired at game {fired['game']:,}. "
                "Give a later game, counted from the start of the run."
            )
        found = self._compare(fired, end, window)
        # A small society can fall and recover within one window, which then blurs both.
        fine = max(5 * self.run.founders, 50)
        logged = self.run.keeps_log and self.control.keeps_log
        if self.tracing.window is None and fine < window and logged and _brief(found, window):
            closer = self._compare(fired, min(end, fired["game"] + 20 * window), fine)
            if _brief(closer, window) and (closer.get("dip") or 0) > (found.get("dip") or 0):
                return closer | {name: found.get(name, closer[name]) for name in OF_THE_END}
        return found

    def _next_event(self, fired: Row, own: pl.DataFrame, window: int) -> float:
        """The game of the next firing that only one of the two had, or infinity."""
        later = own.filter(pl.col("game") > fired["game"])
        # An event that repeats within a window is one lasting disturbance.
        pause = pl.col("game").diff().fill_null(pl.col("game") - fired["game"]).over("name")
        ends = later.filter((pl.col("name") != fired["name"]) | (pause > window))["game"].to_list()
        theirs = _unshared(self.control, self.run).filter(pl.col("time") > fired["time"])
        if theirs.height:
            curves = self.run.curves()
            ends.append(int(np.interp(theirs["time"][0], curves["time"], curves["game"])))
        return float(min(ends, default=math.inf))

    def _compare(self, fired: Row, end: float, window: int) -> Row:
        tracing, runs = self.tracing._replace(window=window), [self.run, self.control, *self.peers]
        if tracing.every is None:
            tracing = tracing._replace(every=spacing(runs[:2], fired["game"], window))
        own, control, *peers = (self.curves(run, tracing).filter(self.member) for run in runs)
        own = own.filter(pl.col("game") <= end)
        gaps = Gaps.between(own, control, self.metric, fired["game"], fired["time"], window, peers)
        # A window that reaches back before the event would water its effect down.
        if gaps is None or (self.metric in RATES and gaps.games[-1] < window):
            return {}
        found: list[Row] = [
            verdict(replace(gaps, gaps=sign * gaps.gaps), self.tolerance) | {"direction": way}
            for way, sign in HARM.get(self.metric, FALL | RISE).items()
        ]
        deepest = max(found, key=lambda one: (one["dip"] or 0, one["final_gap"]))
        # A run that went both ways is back only once it is back from both.
        fates = [True, None, False]
        last = max(
            found, key=lambda one: (fates.index(one["recovered"]), one.get("recovery_games", 0))
        )
        return {
            **{name: value for name, value in deepest.items() if not name.startswith("recover")},
            **{name: value for name, value in last.items() if name.startswith("recover")},
            "direction": deepest["direction"] if deepest["dip"] else None,
            "until_game": fired["game"] + int(gaps.games[-1]),
        }
