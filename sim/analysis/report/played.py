"""The top of a run's page: what was played, how it ended, and the scores."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import PurePath
from typing import Any

import polars as pl

from learning import LEARNERS
from sim.analysis.pages.page import Section
from sim.analysis.pages.wording import cell, listing, percent
from sim.analysis.reading.run_folder import RunFolder
from sim.errors import counted
from sim.metrics.curves import main_measures

Settings = dict[str, Any]
MEANINGS = {
    "success": "the share of games in which the listener understood the speaker, not counting "
    "lost games",
    "coherence": "the share of games in which the listener would have said the speaker's word",
    "inventory": "the mean number of distinct words in an agent's last turns as speaker",
    "lost": "the share of games that broke off, as when a message never arrives",
    "chance": "the success of a listener who guesses",
    "total_words": "the number of words that all agents hold, counting each copy",
    "distinct_words": "the number of different words that anyone holds",
}
WORLDS = {
    "shapes": "objects in generated scenes of cubes, cylinders and spheres",
    "table": "the rows of a table",
    "clevr": "the objects in CLEVR scenes",
    "classes": "examples of classes",
    "attributes": "combinations of attributes",
    "drawn": "scenes that a function drew for each game",
    "line": "stimuli on a line from 0 to 1",
}
SOCIETIES = {
    "full": "were fully mixed: anyone could meet anyone",
    "ring": "stood in a ring, and met their nearest neighbours",
    "lattice": "stood on a grid, and met their neighbours",
    "small-world": "formed a small world: a ring with some ties moved at random",
    "scale-free": "formed a scale-free network, in which a few hubs have many ties",
    "random": "formed a random network",
    "blocks": "formed a random network of communities",
    "spatial": "were scattered over a square, and met those near them",
    "mobile": "moved over a square, and met those within reach",
    "classic": "formed the real social network “{name}”",
    "communities": "lived in fully mixed communities, which only travellers can connect",
    "network": "formed a network that the script gave",
    "function": "formed a network that a function drew",
    "file": "formed a network read from a file",
    **dict.fromkeys(["contacts", "contact-table"], "met as a recorded sequence of contacts says"),
}
ENDINGS = {
    "stop": "Its stopping rule ended the run",
    "settled": "The run ended once nothing more could change",
    "no-encounters": "The run ended early, because no two agents could meet",
}
WARNINGS = (
    *("The run ended ", "does not imply a shared language", "`world` is not used"),
    *("on seen rows", "Classes with no row", "success is undefined"),
    *("Extreme values squeeze", "No sensor reads anything", "only counts the rows"),
    *("categories look alike", "holds some numbers but more words", "goes on with"),
)
"""A phrase of each notice that puts a result in doubt. The others say how the input was read.

Notices are stored as plain text, so test_warnings.py provokes each of these where it arises.
"""


def run_headline(run: RunFolder) -> Section:
    """What was played, how it ended, and the scores."""
    summary = run.summary()
    last = f"last {min(run.window, summary['games']):,} "
    last += "games" if run.record.get("imported") else "training games"
    test = "held-out test" if run.has_tables and run.has("sensors") else "test"
    test = "test on seen rows" if summary.get("tested_on_seen_rows") else test
    any_two = summary.get("any_two") if summary.get("any_two") != summary.get("test") else None
    periods = {
        "training, had it gone on to its planned end" if run.settled else last: summary["train"],
        f"{test}, between neighbours" if any_two else test: summary.get("test"),
        f"{test}, between any two agents": any_two,
    }
    rows = [{"measured on": name} | _scores(own) for name, own in periods.items() if own]
    table = without_blanks(pl.DataFrame(rows))
    defined = definitions(run, table.columns)
    if summary.get("test"):
        defined += " The test is played after training, with learning off and a perfect channel."
    text = [" ".join(_what_was_played(run)), " ".join(_how_it_ended(run, any_two)), defined]
    return with_notices(Section("Result", "\n\n".join(text), table), summary.get("notices", ()))


def with_notices(section: Section, notices: Sequence[str]) -> Section:
    """Add the notices, of which only the warnings stand out."""
    notes = [notice for notice in notices if any(phrase in notice for phrase in WARNINGS)]
    remarks = [notice for notice in notices if notice not in notes]
    return replace(section, notes=notes, remarks=remarks)


def without_blanks(table: pl.DataFrame) -> pl.DataFrame:
    """Drop the columns that hold no value."""
    return table.select(column for column in table if column.count())


def definitions(run: RunFolder, names: Iterable[str]) -> str:
    """A sentence for each of these measures, but for those that only the learner knows."""
    known = (name for name in names if name in MEANINGS)
    text = " ".join(f"{name.replace('_', ' ').capitalize()} is {MEANINGS[name]}." for name in known)
    return text.replace("last turns", f"last {run.inventory_window:,} turns")


def rule(when: Settings) -> str:
    """What a trigger or a stopping rule waited for."""
    sides = {"above": "at least", "below": "at most"}
    bounds = [f"{sides[side]} {when[side]:g}" for side in sides if when.get(side) is not None]
    games = when["window"]
    length = counted(games, "game") if isinstance(games, int) else f"{games} games"
    metric = when["metric"] + " among the watched agents" * ("who" in when)
    return f"{metric} had been {' and '.join(bounds)} for {length}"


def learner_sentence(run: RunFolder) -> str:
    """Which learner played, and what a built-in one does. Recorded games have none."""
    if not (learner := run.record["scenario"].get("learner")):
        return ""
    return f"The learner was {_own_class(learner) or _built_in(learner.get('kind'))}."


@cache
def _built_in(kind: str | None) -> str:
    """A learner's kind and the first line of its docstring, which is slow to put together."""
    known = next((one for one in LEARNERS if one.kind == kind), None)
    if known is None:
        return "that of the script"
    return f"“{kind}”. {str(known.__doc__).splitlines()[0].removesuffix('.')}"


def _scores(scores: Settings) -> Settings:
    """A row of the table. Lost games and chance are left blank where there are none."""
    row = {name: scores.get(name) for name in ("success", "coherence", "inventory")}
    row |= {name: scores.get(name) or None for name in ("lost", "chance")}
    shares = (name for name in row if name != "inventory" and row[name] is not None)
    return row | {name: percent(scores[name], 2) for name in shares}


def _how_it_ended(run: RunFolder, any_two: Settings | None) -> Iterator[str]:
    summary, stop = run.summary(), run.record["scenario"].get("stop")
    if summary.get("consensus_game") is not None:
        yield f"The agents reached consensus after {summary['consensus_game']:,} games."
    elif "consensus_game" in summary:
        yield "The agents were not in consensus at the end."
    if ending := ENDINGS.get(summary["ended"]):
        yield f"{ending}: {rule(stop)}." if summary["ended"] == "stop" and stop else f"{ending}."
    if (near := summary["train"]["success"]) is not None and not run.settled:
        last = counted(min(run.window, summary["games"]), "game")
        yield f"Success in the last {last} was {percent(near)}."
    if (test := summary.get("test")) and (near := test["success"]) is not None:
        chance = f", where guessing gives {percent(test['chance'])}" if test.get("chance") else ""
        yield f"In a test afterwards, success was {percent(near)}{chance}."
    if any_two and (anyone := any_two["success"]) is not None:
        beside = "" if near is None else f", and neighbours in {percent(near)}"
        yield f"Any two agents understand each other in {percent(anyone)} of their games{beside}."
    if main := main_measures(summary):
        final = {name: summary["observed"].get(name) for name in main}
        told = (f"{name} is {'unknown' if v is None else cell(v)}" for name, v in final.items())
        yield f"At the end, {', '.join(told)}."


def _what_was_played(run: RunFolder) -> Iterator[str]:
    summary, settings = run.summary(), run.record["scenario"]
    played = f"{counted(summary['agents'], 'agent')} played {counted(summary['games'], 'game')}"
    if run.record.get("imported"):
        yield f"{played}, as recorded. A game with a missing answer counts as lost."
        return
    yield f"{played} with seed {settings['seed']}."
    if parent := run.record.get("parent"):
        yield f"The run forks {parent['folder']} at game {parent['game']:,}."
        if not run.record.get("from_start", True):
            yield "What follows holds from that game on."
    yield learner_sentence(run)
    if groups := settings.get("learner_groups"):
        yield f"{counted(len(groups), 'group')} of agents learnt by other rules or settings."
    if settings.get("bystanders"):
        yield "Bystanders overheard the games."
    if "learner" in settings and run.has_tables:
        yield from _world(settings) if run.has("sensors") else ()
        yield from _society(run, settings["topology"])
        yield from _channel(run, settings)


def _own_class(part: Settings) -> str | None:
    """The name of the user's class that these settings belong to, if they do."""
    return str(part["$name"]).rpartition(".")[2] if "$name" in part else None


def _file(part: Settings) -> str:
    return f" ({PurePath(path).name})" if isinstance(path := part.get("path"), str) else ""


def _world(settings: Settings) -> Iterator[str]:
    if world := settings.get("world"):
        own = _own_class(world)
        topics = f"the world {own}" if own else WORLDS.get(world["kind"], world["kind"])
        yield f"They talked about {topics}{_file(world)}."
    if own_worlds := settings.get("community_worlds"):
        yield f"These communities had a world of their own: {listing(list(own_worlds))}."
    sensors = settings["sensors"]
    if sensors["count"] or sensors["groups"]:
        yield "Agents had only some of the world's sensors."
    if sensors["noise"] or sensors["shift"]:
        yield f"Sensors had noise of {sensors['noise']:g} and offsets of {sensors['shift']:g}."


def _society(run: RunFolder, topology: Settings) -> Iterator[str]:
    graph, kind = run.summary().get("graph") or {}, topology.get("kind")
    built_in = kind in SOCIETIES and not _own_class(topology)
    phrase = SOCIETIES[topology["kind"]].format_map(topology) if built_in else "formed a network"
    yield f"They {phrase}{_file(topology)}."
    if run.has("graph") and graph.get("degree") is not None:
        yield f"At the start, an agent had {cell(graph['degree'])} neighbours on average."
    if (graph.get("components") or 1) > 1:
        yield f"The network was in {graph['components']:,} separate parts."
    if len(places := run.places()) > 1:
        yield f"There were {len(places):,} communities: {listing(list(places.values()))}."
    if travellers := (run.agents()["role"] == "traveller").sum():
        yield f"The run had {counted(travellers, 'traveller')}."


def _channel(run: RunFolder, settings: Settings) -> Iterator[str]:
    if run.has_columns("graph", "latency") or run.has_columns("graph", "loss"):
        yield "The network's ties had delays or losses of their own."
        return
    channel = settings["channel"]
    latency, loss = channel["latency"], channel["loss"]
    delay = f"took {latency:g} units of time on average" if latency else "arrived at once"
    lost = f"{100 * loss:g}% were" if loss else "none was"
    changes = any(event.get("kind") == "change-channel" for event in settings["events"])
    yield f"{'At first, messages' if changes else 'Messages'} {delay}, and {lost} lost."
    for name in ("latency", "loss"):
        if (value := channel.get(f"{name}_across")) is not None:
            yield f"Between communities, the {name} was {value:g}."
