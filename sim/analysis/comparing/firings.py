"""Curves seen from an event: from the moment of its firing, or for the agents that it hit."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from sim.analysis.reading.run_folder import Absent, Count, Hit, RunFolder
from sim.analysis.reading.selection import Selection, Tracing
from sim.errors import InputError, argument, suggest
from sim.folder import UNFIRED
from sim.metrics.curves import By, grid

logger = logging.getLogger("koinesim")
MAX_POINTS = 10_000
"""The most points over a run's games at which its curve is traced again around an event."""


class Origin(NamedTuple):
    """The firing that a run is seen from: its own, or for a control that of its pair."""

    name: str
    game: int
    time: float
    run: RunFolder
    """The run in which it fired."""

    @property
    def hit(self) -> Hit:
        return self.run.hit(self._asdict())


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


def origins(selection: Selection, event: str | bool, same_agents: bool = False) -> Origins:
    """Each run's first firing of the event of this name or kind, or with True of the obvious one.

    A run that was not to have the event is a control. One that waited for it in vain is left out,
    and so is its control. Where a control has several pairs, they must agree on the moment, or
    else on the `same_agents`.
    """
    usable = require_events(selection)
    fired = {run: run.perturbations().filter(phase="start") for run in usable.runs}
    table = usable.table().select(usable.columns or "seed").rows()
    rows = dict(zip(usable.runs, table, strict=True))
    names = _names(event, fired, rows)
    found: Origins = {}
    by_seed = defaultdict(list)
    for run, firings in fired.items():
        if (own := firings.filter(pl.col("name").is_in(names))).height:
            found[run] = Origin(own["name"][0], own["game"][0], own["time"][0], run)
        if run in found or _waited(run, names):
            by_seed[rows[run][-1]].append(run)
    for control in (run for run in usable.runs if run not in by_seed[rows[run][-1]]):
        treated = by_seed[rows[control][-1]]
        alike = [sum(a == b for a, b in zip(rows[control], rows[r], strict=True)) for r in treated]
        nearest = [run for run, n in zip(treated, alike, strict=True) if n == max(alike)]
        pairs = [found[run] for run in nearest if run in found]
        if len({pair.hit if same_agents else pair.game for pair in pairs}) > 1:
            raise InputError(
                f"{control.title} is the control of runs in which {pairs[0].name!r} "
                f"{'hit different agents' if same_agents else 'fired at different games'}. "
                "Use where() to choose the control and one of them, or to leave the control out."
            )
        found |= {control: pairs[0]} if pairs else {}
    if left_out := len(usable.runs) - len(found):
        logger.warning(
            "%d of %d runs are left out: %s never fired in them, or in their pair.",
            *(left_out, len(usable.runs), " or ".join(map(repr, names))),
        )
    return found


def _names(
    event: str | bool,
    fired: dict[RunFolder, pl.DataFrame],
    rows: dict[RunFolder, tuple[object, ...]],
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


def _waited(run: RunFolder, names: list[str]) -> bool:
    """Whether the run was to have one of these events, and ended first."""
    notices = run.summary().get("notices", [])
    return any(UNFIRED.format(name) in line for name in names for line in notices)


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
    return curves_from(selection, Tracing(window, by, every, inventory_window))


def curves_from(
    selection: Selection, tracing: Tracing, aligned: Origins | None = None
) -> pl.DataFrame:
    """`Selection.curves`, also by whom an event hit, or counted from the `aligned` firings."""
    column, _, event = str(tracing.by).partition(":")
    if column != "hit" and not aligned:
        return selection.curves(tracing)
    hits: Origins = {}
    if column == "hit":
        names = {origin.name for origin in (aligned or {}).values()}
        hits = origins(selection, event or (names.pop() if len(names) == 1 else True), True)

    def of_run(run: RunFolder) -> pl.DataFrame:
        step, origin = tracing.every, aligned[run] if aligned else None
        if origin and step is None:
            step = spacing([run], origin.game, run.window_or(tracing.window))
        found = tracing._replace(every=step).of(run, hits[run].hit if hits else None)
        if origin is None:
            return found
        return found.with_columns(pl.col("game") - origin.game, pl.col("time") - origin.time)

    usable = selection.usable()
    kept = [all(run in some for some in (hits, aligned) if some) for run in usable.runs]
    return usable.take(pl.Series(kept).arg_true()).gather(of_run)
