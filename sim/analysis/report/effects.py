"""What each event of a run did, in sentences and in a table."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from sim.analysis.comparing.episodes import NEVER, Episode, episodes, first_hit, measure
from sim.analysis.comparing.levels import Levels
from sim.analysis.pages.page import Section
from sim.analysis.reading.run_folder import RunFolder
from sim.analysis.report.played import counted, listing, percent, rule
from sim.metrics.curves import main_measures

MAX_TOLD, MAX_MEASURED = 12, 60
"""How many episodes get a paragraph, and how many get rows in the table."""
MAX_LABELS = 8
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
COLUMNS = ["event", "among", "before", "lowest", "after"]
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
    table = pl.DataFrame(rows, COLUMNS, orient="row")
    yield Section("What the events did", "\n\n".join(paragraphs), table)


def _present(agents: pl.DataFrame, game: int) -> pl.Series:
    """Who was there just before this game's events."""
    joined = agents["joined_game"].fill_null(0) < max(game, 1)
    return joined & (agents["left_game"].fill_null(game) >= game)


def _deed(run: RunFolder, episode: Episode, agents: pl.DataFrame) -> str:
    """When the event fired, what it did and to whom."""
    firings, first = episode.firings, episode.firings.row(0, named=True)
    name, kind, when = f"“{first['name']}”", first["kind"], f"At game {episode.game:,}"
    if first["phase"] == "end":
        return f"{when}, {name} ended, and its change was undone."
    if trigger := _trigger(run, first):
        when += f", once {rule(trigger)}"
    ids = firings["agents"].explode().drop_nulls().unique()
    deed = DEEDS.get(kind, "hit {}").format(_whom(agents, ids, episode.game))
    if ids.is_empty():
        deed = "fired" if firings.height > 1 else "fired, and named no agent"
    if firings.height > 1:
        last = firings["game"][-1]
        return f"{when}, {name} fired for the first of {firings.height:,} times, up to game " + (
            f"{last:,}." if ids.is_empty() else f"{last:,}. In all it {deed}."
        )
    joint = " to the word " if kind == "commit" else "; " if ":" in str(first["detail"]) else ": "
    detail = joint + first["detail"] if first["detail"] and kind not in SELF_EVIDENT else ""
    lasted = "" if episode.ended is None else f" It lasted until game {episode.ended:,}."
    return f"{when}, {name} {deed}{detail}.{lasted}"


def _trigger(run: RunFolder, fired: dict[str, Any]) -> dict[str, Any] | None:
    """The rule that set off this firing, if it was the event's first."""
    planned = [
        event
        for event in run.record["scenario"].get("events", ())
        if event.get("name") == fired["name"]
        or (not event.get("name") and event.get("kind") == fired["kind"])
    ]
    first = run.perturbations().filter(name=fired["name"])["game"][0] == fired["game"]
    return planned[0].get("when") if len(planned) == 1 and first else None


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
    by = "at the end" if episode.stop >= run.summary()["games"] else f"by game {episode.stop:,}"
    for group, among in GROUPS.items():
        if group in measured:
            yield f"Among {among}, {_course(measured[group], by)}."
    before, peak, after = (None if kept is None else 1 - kept for kept in measured["heard"][:3])
    if before is not None and after is not None and (peak or before - after > 0.1):
        rose = f", rose to {percent(peak)}," if peak else ""
        yield (
            f"Lost games, which success leaves out, were {percent(before)} before{rose} "
            f"and were {percent(after)} {by}."
        )
    curves = run.curves()
    for name in (name for name in main_measures(run.summary()) if name in curves.columns):
        # A record at the event's own game may have been taken after it.
        known = curves.filter(pl.col("game") != episode.start).drop_nulls(name)
        at = np.searchsorted(known["game"], [episode.start, episode.stop], "right") - 1
        if 0 <= at[0] < at[1]:
            before, after = known[name].gather(at)
            yield f"The measure {name} was {before:,.4g} before, and {after:,.4g} {by}."
    if episode.firings["kind", "phase"].row(0) in (("split", "start"), ("cut-edges", "start")):
        yield "Success is between agents who still met, and does not show if others drifted apart."
    if episode.others:
        names = listing([f"“{name}”" for name in episode.others])
        yield f"These games were also affected by {names}, so the effects cannot be told apart."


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
