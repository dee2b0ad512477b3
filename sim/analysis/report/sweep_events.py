"""What the events of a sweep did, in each condition and against its control."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import polars as pl

from sim.analysis.comparing.episodes import episodes, measure
from sim.analysis.comparing.recovery import recovery
from sim.analysis.pages.page import Section
from sim.analysis.reading.run_folder import MEASUREMENTS, RunFolder
from sim.analysis.reading.selection import Selection
from sim.analysis.report.conditions import NAME, TIME, Measure, chief_measures, varied
from sim.analysis.report.played import counted, listing
from sim.analysis.report.ranking import LEVEL, gaps_from, p_text
from sim.errors import InputError

MAX_TOLD, MAX_EPISODES, MAX_SEEDS = 12, 4, 5
"""The most conditions that are described, and the most events and seeds that are read of each."""


def event_effects(finished: Selection, runs: pl.DataFrame) -> Iterator[Section]:
    """A paragraph for each condition that has an event. `runs` is the named table of `finished`."""
    runs = runs.with_row_index("#run").with_columns(finished.each(_planned).alias("#events"))
    treated = runs.filter(pl.col("#events") > 0)
    controls = _controls(runs, finished.keys)
    conditions = treated.filter(~pl.col(NAME).is_in(list(controls.values()))).partition_by(NAME)
    paragraphs, scores = [], [one for one in chief_measures(runs) if one.column != TIME]
    for own in conditions[:MAX_TOLD]:
        name, sentences = own[NAME][0], list[str]()
        if finished.keep == "all":
            sentences += _course([finished.runs[row] for row in own["#run"].head(MAX_SEEDS)])
        if name in controls:
            control = runs.filter(pl.col(NAME) == controls[name])
            if finished.keep == "all":
                sentences += _dips(finished, own.head(MAX_SEEDS), control)
            for score in scores[:1]:
                sentences += _lasting(own.vstack(control), score, controls[name], len(controls))
        paragraphs += [f"In “{name}”: {' '.join(sentences)}"] if sentences else []
    if not paragraphs:
        return
    if len(conditions) > MAX_TOLD:
        paragraphs.append(f"These are the first {MAX_TOLD} of {len(conditions):,} conditions.")
    if finished.keep == "all":
        seeds = f"the first {MAX_SEEDS} seeds" if runs["seed"].n_unique() > MAX_SEEDS else "seeds"
        paragraphs.append(
            "Success in play is the share of recent games that succeed, between agents who meet. "
            f"Its levels are means across {seeds}, for a run's first {MAX_EPISODES} events. "
            "After is just before the next event, or at the end. recovery() has each run's dip."
        )
    yield Section("What the events did", "\n\n".join(paragraphs))


def _planned(run: RunFolder) -> int:
    """How many of a run's events are to change something."""
    events = run.record["scenario"].get("events", ())
    return sum(event.get("kind") not in MEASUREMENTS for event in events)


def _controls(runs: pl.DataFrame, keys: list[str]) -> dict[str, str]:
    """For each condition that has one, its control: the same but for one key, with fewer events."""
    points = runs.unique(NAME, keep="first", maintain_order=True)
    points = points.sort(pl.col("#events"), pl.col("condition") != "control", maintain_order=True)
    found: dict[str, str] = {}
    for key in varied(points, keys):
        alike = [other for other in keys if other != key] or pl.lit(0)
        has_more = pl.col("#events") > pl.col("#events").first().over(alike)
        if key == "condition":  # One that is named so is the control of other doses too.
            is_control = pl.col(key) == "control"
            has_more |= is_control.first().over(alike) & ~is_control & (pl.col("#events") > 0)
        pairs = points.select(NAME, control=pl.col(NAME).first().over(alike), more=has_more)
        found = dict(pairs.filter("more").drop("more").iter_rows()) | found
    return found


def _course(runs: list[RunFolder]) -> Iterator[str]:
    """When each event fired or ended, and success before it, at its lowest and after it."""
    found = defaultdict(list)
    for run in runs:
        seen = Counter[tuple[str, str]]()
        for episode in episodes(run)[:MAX_EPISODES]:
            seen[kind := episode.firings["name", "phase"].row(0)] += 1
            found[*kind, seen[kind]].append((episode, measure(run, episode, None)["all"]))
    if not found:
        yield "No event fired."
    for (event, phase, _), own in found.items():
        games = sorted(episode.game for episode, _ in own)
        when = " to ".join(f"{game:,}" for game in dict.fromkeys([games[0], games[-1]]))
        deed = "ended" if phase == "end" else "fired"
        deed = "began to fire repeatedly" if own[0][0].firings.height > 1 else deed
        some = f" in {len(own)} of {len(runs)} runs" if len(own) < len(runs) else ""
        yield f"“{event}” {deed} at game {when}{some}."
        before, lowest, after = (
            [level for _, levels in own if (level := getattr(levels, name)) is not None]
            for name in ("before", "lowest", "after")
        )
        told = [f"was {np.mean(before):.1%} before"] if before else []
        which = f" in {len(lowest)} of the runs" if len(lowest) < len(own) else ""
        told += [f"fell to {np.mean(lowest):.1%}{which}"] if lowest else []
        told += [f"was {np.mean(after):.1%} after" if after else "has too few games after to tell"]
        yield f"Success in play {listing(told)}."


def _dips(finished: Selection, own: pl.DataFrame, control: pl.DataFrame) -> Iterator[str]:
    """How far the runs fell behind their controls, and how many came back."""
    both = own.vstack(control.filter(pl.col("seed").is_in(own["seed"].implode())))
    pairs = finished.take(both["#run"])
    pairs.names = both.select(NAME, "seed")
    with suppress(InputError):
        found = recovery(pairs, {NAME: control[NAME][0]})
        if (dips := found.filter(pl.col("dip") > 0)).height:
            back = dips.filter("recovered")["recovery_games"].to_numpy()
            never = dips.filter(recovered=False).height
            fates = {
                f"recovered within {back.max(initial=0):,} games": len(back),
                "did not recover": never,
                "may or may not have recovered": dips.height - len(back) - never,
            }
            told = listing([f"{n} {fate}" for fate, n in fates.items() if n])
            yield (
                f"In {dips.height} of {counted(found.height, 'run')} it fell behind "
                f"“{control[NAME][0]}” by more than chance explains. Of these, {told}."
            )
        elif found["dip"].count():
            yield f"No run shows a clear fall behind “{control[NAME][0]}”."


def _lasting(both: pl.DataFrame, score: Measure, control: str, tests: int) -> Iterator[str]:
    """The difference from the control at the end, with p adjusted for so many `tests`."""
    gap = gaps_from(both, score.column, control).row(0, named=True)
    if gap["mean"] is None:
        return
    size = abs(gap["mean"])
    amount = f"{100 * size:.3g} points" if score.is_share else score.text(size)
    told = f"{amount} {'higher' if gap['mean'] > 0 else 'lower'} than" if size else "the same as"
    sure = ", which this sweep cannot tell from chance" if size else ""
    if gap["p"] is not None and tests * gap["p"] < LEVEL:
        sure = f" ({p_text(tests * gap['p'])})"
    yield f"At the end, {score.name} was {told} in “{control}”{sure}."
