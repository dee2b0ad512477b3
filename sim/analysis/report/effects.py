"""What the events did, in sentences: in one run, and in a sweep against each control."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from sim.analysis.comparing.episodes import NEVER, Episode, Levels, episodes, first_hit, measure
from sim.analysis.comparing.recovery import recovery
from sim.analysis.pages.page import Section
from sim.analysis.pages.wording import cell, listing, percent
from sim.analysis.plots.style import shortened
from sim.analysis.reading.run_folder import MEASUREMENTS, RunFolder
from sim.analysis.reading.selection import flatten
from sim.analysis.report.conditions import LEVEL, NAME, ROW, SPEED, Conditions, gaps_from, p_text
from sim.analysis.report.played import rule
from sim.errors import InputError, counted
from sim.metrics.curves import main_measures

MAX_TOLD, MAX_MEASURED = 12, 60
"""How many episodes or conditions get a paragraph, and how many episodes get rows in the table."""
MAX_EPISODES, MAX_SEEDS = 4, 5
"""The most events and seeds that are read of a sweep's condition."""
MAX_LABELS, MAX_NAMES = 8, 4
"""The most agents that a sentence names, and the most of anything else."""
DEEDS = {
    "sensor-failure": "made sensors fail in {}",
    "sensor-repair": "repaired sensors of {}",
    "change-sensors": "changed the sensors of {}",
    "switch-world": "changed the world of {}",
    "change-channel": "changed the channel of {}",
    "change-learner": "changed the learner's settings of {}",
    "learning-off": "stopped learning in {}",
    "learning-on": "restarted learning in {}",
    "commit": "fixed the language of {}",
    "add-edges": "gave new ties to {}",
    "cut-edges": "cut ties of {}",
    "rewire": "moved ties of {}",
    "split": "split the society, which hit {}",
    "rejoin": "joined the society again, which hit {}",
    "remove-agents": "removed {}",
    "newcomers": "brought in {} with no words",
    "add-travellers": "brought in {} to travel, with no words",
    "turnover": "replaced {} with newcomers who knew no word",
}
SELF_EVIDENT = ("remove-agents", "newcomers", "add-travellers", "turnover", "rejoin")
"""The kinds whose detail adds nothing to their sentence."""
GROUPS = {"hit": "those hit", "all": "all agents"}
METHOD = (
    "Before is the success just before the event, and after is that just before the next event or "
    "the run's end. Lowest is given only if success fell by more than chance would give, judged "
    "by the number of games and by how much it varied before. It can be lower than the curve, "
    "which smooths over {window}. A game counts for those hit if either player has been hit. "
    "One run cannot show what would have happened without an event: for that, sweep it with a "
    "control."
)


def effect_sections(run: RunFolder) -> Iterator[Section]:
    """A paragraph for each firing, each end of a lasting event and each steady repetition."""
    if not (found := episodes(run)):
        return
    agents, paragraphs, rows = run.agents(), [], []
    for episode in found[:MAX_MEASURED]:
        hit = first_hit(episode, agents.height)
        staying = _present(agents, episode.game) & agents["left_game"].ne_missing(episode.game)
        some = (hit < NEVER).any() and (hit[staying.to_numpy()] > episode.game).any()
        gone = episode.firings["kind"][0] == "remove-agents"
        measured = measure(run, episode, hit if some and not gone else None)
        told = [_deed(run, episode, agents), *_outcome(run, episode, measured)]
        paragraphs.append(" ".join(told))
        name, phase = episode.firings["name", "phase"].row(0)
        label = f"{'end of ' * (phase == 'end')}{name}, game {episode.game:,}"
        rows += [(label, GROUPS[key], *_cells(measured[key])) for key in GROUPS if key in measured]
    if len(found) > MAX_TOLD:
        paragraphs[MAX_TOLD:] = [
            f"These are the first {MAX_TOLD} of {len(found):,} starts and ends of events. "
            f"The table has the first {min(len(found), MAX_MEASURED)}."
        ]
    paragraphs.append(METHOD.format(window=counted(run.window, "game")))
    if not run.keeps_log:
        paragraphs[-1] += " This run kept no log of its games, so those hit cannot be told apart."
    table = pl.DataFrame(rows, ["event", "among", "before", "lowest", "after"], orient="row")
    yield Section("What the events did", "\n\n".join(paragraphs), table)


def _present(agents: pl.DataFrame, game: int) -> pl.Series:
    """Who was there just before this game's events."""
    joined = agents["joined_game"].fill_null(0) < max(game, 1)
    return joined & (agents["left_game"].fill_null(game) >= game)


def _deed(run: RunFolder, episode: Episode, agents: pl.DataFrame) -> str:
    """When the event fired, what it did and to whom."""
    firings, first = episode.firings, episode.firings.row(0, named=True)
    name, when = f"“{first['name']}”", f"At game {episode.game:,}"
    if first["phase"] == "end":
        return f"{when}, {name} ended, and its change was undone."
    planned = [one for one in _planned(run) if one["name"] in (first["name"], first["kind"])]
    is_first = run.perturbations().filter(name=first["name"])["game"][0] == episode.game
    if is_first and len(planned) == 1 and planned[0].get("when"):
        when += f", once {rule(planned[0]['when'])}"
    deed = _done_to(agents, episode)
    if firings.height > 1:
        times = f"{firings.height:,} times, up to game {firings['game'][-1]:,}"
        return f"{when}, {name} fired for the first of {times}." + (deed and f" In all it {deed}.")
    lasted = "" if episode.ended is None else f" It lasted until game {episode.ended:,}."
    return f"{when}, {name} {deed or 'fired, and named no agent'}{_detail(first)}.{lasted}"


def _planned(run: RunFolder) -> list[dict[str, Any]]:
    """The events that are to change something. One without a `name` has its kind as that."""
    events = run.record["scenario"].get("events", ())
    changes = (event for event in events if event.get("kind") not in MEASUREMENTS)
    return [event | {"name": event.get("name") or event.get("kind")} for event in changes]


def _detail(firing: dict[str, Any]) -> str:
    """What the event said of itself, to go on a sentence. The table of events has long lists."""
    detail = firing["detail"] or ""
    if detail.count(", ") > MAX_NAMES:
        head, among, _ = detail.partition(", among ")
        detail = head if among else listing(detail.split(", "), MAX_NAMES)
    if not detail or firing["kind"] in SELF_EVIDENT:
        return ""
    joint = " to the word " if firing["kind"] == "commit" else "; " if ":" in detail else ": "
    return joint + detail


def _done_to(agents: pl.DataFrame, episode: Episode) -> str:
    """Such as "removed all 20 agents", or nothing if the event named none."""
    ids = episode.firings["agents"].explode().drop_nulls().unique()
    deed = DEEDS.get(episode.firings["kind"][0], "hit {}")
    return deed.format(_whom(agents, ids, episode.game)) if len(ids) else ""


def _whom(agents: pl.DataFrame, ids: pl.Series, game: int) -> str:
    """Such as "all 20 agents", or "2 of the 20 agents (labelled 3 and 7)"."""
    present = agents.filter(_present(agents, game))
    hit = agents.filter(pl.col("agent").is_in(ids.implode()))
    if not hit["agent"].is_in(present["agent"].implode()).all():
        return counted(hit.height, "agent")
    if hit.height == present.height:
        return f"all {counted(hit.height, 'agent')}"
    about, homes = [], hit["community"].unique()
    text = f"{hit.height:,} of the {present.height:,} agents"
    if len(homes) == 1 and homes[0] is not None and present["community"].n_unique() > 1:
        if hit.height == present.filter(community=homes[0]).height:
            return f"{text} (all of community {homes[0]})"
        about.append(f"from community {homes[0]}")
    if 0 < hit.height <= MAX_LABELS:
        about.append(f"labelled {listing(hit['label'].to_list())}")
    return f"{text} ({', '.join(about)})" if about else text


def _cells(own: Levels) -> list[str | None]:
    before, lowest, after = (None if level is None else percent(level) for level in own[:3])
    return [before, lowest or (before and after and "no clear dip"), after]


def _outcome(run: RunFolder, episode: Episode, measured: dict[str, Levels]) -> Iterator[str]:
    """Sentences on success in each group, on lost games and on the learner's main measures."""
    summary = run.summary()
    lasts = episode.stop >= summary["games"]
    by = "at the end" if lasts else f"by game {episode.stop:,}"
    for group, among in GROUPS.items():
        if group in measured:
            yield f"Among {among}, {_course(measured[group], by)}."
    yield from _lost(measured["heard"], by)
    curves, main = run.curves(), main_measures(summary)
    if unrecorded := [name for name in main if name not in curves.columns]:
        yield f"To see what it did to {listing(unrecorded)}, add the event Record(every=…)."
    for name in (name for name in main if name in curves.columns):
        # A record at the event's own game may have been taken after it.
        known = curves.filter(pl.col("game") != episode.start).drop_nulls(name)
        at = np.searchsorted(known["game"], [episode.start, episode.stop], "right") - 1
        if 0 <= at[0] < at[1]:
            before, after = known[name].gather(at)
            if lasts:  # A run that stops at consensus ends between two points of its curve.
                after = summary["observed"].get(name, after)
            yield f"The measure {name} was {cell(before)} before, and {cell(after)} {by}."
    if episode.firings["kind", "phase"].row(0) in (("split", "start"), ("cut-edges", "start")):
        yield "Success is between agents who still met, and does not show if others drifted apart."
    if episode.others:
        names = listing([f"“{name}”" for name in episode.others])
        yield f"These games were also affected by {names}, so the effects cannot be told apart."


def _lost(heard: Levels, by: str) -> Iterator[str]:
    """A sentence on lost games, if their share changed."""
    before, peak, after = (None if kept is None else 1 - kept for kept in heard[:3])
    if before is not None and after is not None and (peak or before - after > 0.1):
        rose = f", rose to {percent(peak)}," if peak else ""
        yield (
            f"Lost games, which success leaves out, were {percent(before)} before{rose} "
            f"and were {percent(after)} {by}."
        )


def _course(own: Levels, by: str) -> str:
    before, lowest, after = _cells(own)
    if own.after is None:
        return "too few games followed to tell what it did"
    if own.lowest_games is None:
        if own.before is None:
            return f"success was {after} {by}. Too few games came before to tell whether it fell"
        return f"success was {before} before and {after} {by}, with no dip beyond chance"
    first, stop = own.lowest_games
    fell = "had a low of" if own.before is None else f"fell from {before} to a low of"
    ending = f"was {after} {by}" + ", still below its earlier level" * own.still_lower
    return f"success {fell} {lowest} (games {first:,} to {stop:,}), and {ending}"


def sweep_effects(sweep: Conditions) -> Iterator[Section]:
    """A paragraph for each condition that has an event."""
    counts = sweep.runs(sweep.done).each(lambda run: len(_planned(run)))
    runs, whole = sweep.done.with_columns(counts.alias("#events")), sweep.selection.keep == "all"
    controls, paragraphs = _controls(runs, sweep), []
    treated = runs.filter(pl.col("#events") > 0, ~pl.col(NAME).is_in(list(controls.values())))
    conditions = treated.partition_by(NAME)
    for own in conditions[:MAX_TOLD]:
        name, firsts = own[NAME][0], own.head(MAX_SEEDS)
        told = list(_levels(sweep, firsts) if whole else _aims(sweep.selection.runs[own[ROW][0]]))
        if name in controls:
            control = runs.filter(pl.col(NAME) == controls[name])
            told += _dips(sweep, firsts, control) if whole else []
            told += _lasting(sweep, own.vstack(control), controls[name], len(controls))
        paragraphs.append(f"In “{name}”: {' '.join(told)}")
    if len(conditions) > MAX_TOLD:
        paragraphs.append(f"These are the first {MAX_TOLD} of {len(conditions):,} conditions.")
    if whole:
        seeds = f"the first {MAX_SEEDS} seeds" if runs["seed"].n_unique() > MAX_SEEDS else "seeds"
        paragraphs.append(
            "Success in play is the share of recent games that succeed, between agents who meet. "
            f"Its levels are means across {seeds}, for a run's first {MAX_EPISODES} events. "
            "After is just before the next event, or at the end. A recovery must last until then."
        )
    if conditions:
        yield Section("What the events did", "\n\n".join(paragraphs))


def _controls(runs: pl.DataFrame, sweep: Conditions) -> dict[str, str]:
    """For each condition that has one, its control: the same but for one key, with fewer events."""
    points, events = runs.filter(pl.col(NAME).is_first_distinct()), pl.col("#events")
    is_control = pl.col("condition") == "control"
    points = points.sort(events, ~is_control, maintain_order=True)
    found: dict[str, str] = {}
    for key in sweep.settings:
        alike = [other for other in sweep.keys if other != key] or pl.lit(0)
        has_more = events > events.first().over(alike)
        if key == "condition":  # One that is named so is the control of other doses too.
            has_more |= is_control.first().over(alike) & ~is_control & (events > 0)
        pairs = points.select(NAME, control=pl.col(NAME).first().over(alike), more=has_more)
        found = dict(pairs.filter("more").drop("more").iter_rows()) | found
    return found


def _aims(run: RunFolder) -> Iterator[str]:
    """Each event's settings, since a light sweep keeps no firings."""
    for event in _planned(run)[:MAX_EPISODES]:
        given = [
            f"{key} = {shortened(cell(value), 60)}"
            for key, value in flatten(event).items()
            if key != "name" and "$" not in key and value is not False and value not in (None, [])
        ]
        yield f"“{event['name'] or 'An event'}” was planned with {listing(given)}."


def _levels(sweep: Conditions, rows: pl.DataFrame) -> Iterator[str]:
    """When each event fired or ended, whom it hit, and success before, at its lowest and after."""
    found = defaultdict(list)
    for run, seed in zip(sweep.runs(rows).runs, rows["seed"], strict=True):
        seen = Counter[tuple[str, str]]()
        for episode in episodes(run)[:MAX_EPISODES]:
            seen[kind := episode.firings["name", "phase"].row(0)] += 1
            found[*kind, seen[kind]].append((run, seed, episode))
    if not found:
        yield "No event fired."
    for (event, phase, _), own in found.items():
        games, (run, seed, first) = [episode.game for *_, episode in own], own[0]
        when = " to ".join(f"{game:,}" for game in dict.fromkeys([min(games), max(games)]))
        deed = "ended" if phase == "end" else "fired"
        deed = "began to fire repeatedly" if first.firings.height > 1 else deed
        some = f" in {len(own)} of {rows.height} runs" if len(own) < rows.height else ""
        yield f"“{event}” {deed} at game {when}{some}."
        if phase == "start" and (deed := _done_to(run.agents(), first)):
            yield f"With seed {seed}, it {deed}{_detail(first.firings.row(0, named=True))}."
        measured = [measure(run, episode, None) for run, _, episode in own]
        mean = _mean([one["all"] for one in measured])
        before, lowest, after = (None if level is None else percent(level, 1) for level in mean[:3])
        fell = sum(one["all"].lowest is not None for one in measured)
        which = f" in {fell} of the runs" if fell < len(own) else ""
        told = [f"was {before} before"] if before else []
        told += [f"fell to {lowest}{which}"] if lowest else []
        told += [f"was {after} after" if after else "has too few games after to tell"]
        yield f"Success in play {listing(told)}."
        yield from _lost(_mean([one["heard"] for one in measured]), "after")


def _mean(runs: list[Levels]) -> Levels:
    """Each level's mean over the runs that have it."""
    return Levels(*pl.DataFrame([own[:3] for own in runs], orient="row").mean().row(0))


def _dips(sweep: Conditions, own: pl.DataFrame, control: pl.DataFrame) -> Iterator[str]:
    """How many runs fell behind their controls after each event, and how many came back."""
    both = own.vstack(control.filter(pl.col("seed").is_in(own["seed"].implode())))
    pairs, name = sweep.runs(both), control[NAME][0]
    pairs.names = both.select(NAME, "seed")
    unshared = pl.struct("seed", "name", "game").is_unique() & (pl.col(NAME) != name)
    events = pairs.gather(RunFolder.perturbations).filter(unshared)["name"]
    for event in events.unique(maintain_order=True)[:MAX_EPISODES]:
        with suppress(InputError):
            found = recovery(pairs, {NAME: name}, event=event)
            if (dips := found.filter(pl.col("dip") > 0)).height:
                within = dips["recovery_games"].max()
                fates = {True: f"recovered within {cell(within)} games", False: "did not recover"}
                told = [
                    f"{n} {fates.get(fate, 'may or may not have recovered')}"
                    for fate, n in Counter(dips["recovered"]).most_common()
                ]
                yield (
                    f"After “{event}”, success fell behind “{name}” by more than chance explains "
                    f"in {dips.height} of {counted(found.height, 'run')}: {listing(told)}."
                )
            elif found["dip"].count():
                yield f"After “{event}”, no run's success fell clearly behind “{name}”."


def _lasting(sweep: Conditions, both: pl.DataFrame, control: str, tests: int) -> Iterator[str]:
    """The difference from the control at the end, with p adjusted for so many `tests`."""
    if not (score := next((one for one in sweep.measures if one != SPEED), None)):
        return
    gap, p = gaps_from(both, score.column, control)["mean", "p"].row(0)
    if gap is None:
        return
    amount = f"{100 * abs(gap):.3g} points" if score.is_share else score.text(abs(gap))
    told = f"{amount} {'higher' if gap > 0 else 'lower'} than" if gap else "the same as"
    sure = ", which this sweep cannot tell from chance" if gap else ""
    if p is not None and tests * p < LEVEL:
        sure = f" ({p_text(tests * p)})"
    yield f"At the end, {score.name} was {told} in “{control}”{sure}."
