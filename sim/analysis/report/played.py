"""What a run played, and how it ended, in sentences."""

from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Any

from learning import LEARNERS
from sim.analysis.reading.light import LightRun
from sim.analysis.reading.run_folder import RunFolder

Settings = dict[str, Any]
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
    "contacts": "met as a recorded sequence of contacts says",
    "contact-table": "met as a recorded sequence of contacts says",
}
ENDINGS = {
    "stop": " Its stopping rule ended the run.",
    "settled": " The run ended once nothing more could change.",
    "no-encounters": " The run ended early, because no two agents could meet.",
}


def counted(number: int, thing: str) -> str:
    """Such as "1 agent" or "2,000 agents"."""
    return f"{number:,} {thing}{'s' * (number != 1)}"


def listing(names: Sequence[str], most: int = 8) -> str:
    """Such as "a, b and c", or "a, b and 5 more"."""
    *first, last = names if len(names) <= most else [*names[:most], f"{len(names) - most:,} more"]
    return f"{', '.join(first)} and {last}" if first else last


def rule(when: Settings) -> str:
    """What a trigger or a stopping rule waited for."""
    sides = {"above": "at least", "below": "at most"}
    bounds = [f"{sides[side]} {when[side]:g}" for side in sides if when.get(side) is not None]
    games = when["window"]
    length = counted(games, "game") if isinstance(games, int) else f"{games} games"
    metric = when["metric"] + " among the watched agents" * ("who" in when)
    return f"{metric} had been {' and '.join(bounds)} for {length}"


def what_was_played(run: RunFolder) -> str:
    """A paragraph on the length, the game, the world, the society and the channel."""
    summary, settings = run.summary(), run.record["scenario"]
    text = f"{counted(summary['agents'], 'agent')} played {counted(summary['games'], 'game')}"
    if run.record.get("imported"):
        return f"{text}, as recorded. A game with a missing answer counts as lost."
    sentences = [f"{text} with seed {settings['seed']}."]
    if parent := run.record.get("parent"):
        sentences.append(f"The run forks {parent['folder']} at game {parent['game']:,}.")
        if not run.record.get("from_start", True):
            sentences.append("What follows holds from that game on.")
    if "learner" in settings:
        sentences += _game(settings)
        # These read the run's tables, which a row of a light sweep lacks.
        for part in () if isinstance(run, LightRun) else (_world, _society, _channel):
            sentences += part(run, settings)
    return " ".join(sentences)


def how_it_ended(run: RunFolder) -> str:
    """A paragraph on the last scores, and on what ended the run."""
    summary, stop = run.summary(), run.record["scenario"].get("stop")
    text = ENDINGS.get(summary["ended"], "")
    if summary["ended"] == "stop" and stop:
        text = f" Its stopping rule ended the run: {rule(stop)}."
    if summary.get("consensus_game") is not None:
        text = f"The agents reached consensus after {summary['consensus_game']:,} games.{text}"
    elif "consensus_game" in summary:
        text += " The agents were not in consensus at the end."
    if (success := summary["train"]["success"]) is not None and not run.settled:
        last = counted(min(run.window, summary["games"]), "game")
        text += f" Success in the last {last} was {percent(success)}."
    test, any_two = summary.get("test"), summary.get("any_two")
    if test and test["success"] is not None:
        chance = f", where guessing gives {percent(test['chance'])}" if test.get("chance") else ""
        text += f" In a test afterwards, success was {percent(test['success'])}{chance}."
    if any_two and any_two != test and any_two["success"] is not None:
        text += f" Any two agents understand each other in {percent(any_two['success'])} of their"
        near = (test or summary["train"])["success"]
        text += " games." if near is None else f" games, and neighbours in {percent(near)}."
    return text.strip()


def percent(share: float) -> str:
    """Whole percents, except where they would round to none or to all."""
    if 0 < share < 0.01 or 0.99 < share < 1:
        return f"{min(max(share, 0.001), 0.999):.1%}"
    return f"{share:.0%}"


def _own_class(part: Settings) -> str | None:
    """The name of the user's class that these settings belong to, if they do."""
    return str(part["$name"]).rpartition(".")[2] if "$name" in part else None


def _file(part: Settings) -> str:
    return f" ({PurePath(path).name})" if isinstance(path := part.get("path"), str) else ""


def _game(settings: Settings) -> Iterator[str]:
    learner = settings["learner"]
    known = next((one for one in LEARNERS if one.kind == learner.get("kind")), None)
    if known is None or _own_class(learner):
        yield f"They followed the rules of the learner {_own_class(learner) or 'of the script'}."
    else:
        yield f"The learner was “{known.kind}”. {str(known.__doc__).splitlines()[0]}"
    if groups := settings.get("learner_groups"):
        yield f"{counted(len(groups), 'group')} of agents learnt by other rules or settings."
    if settings.get("bystanders"):
        yield "Bystanders overheard the games."


def _world(run: RunFolder, settings: Settings) -> Iterator[str]:
    if not run.has("sensors"):
        return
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


def _society(run: RunFolder, settings: Settings) -> Iterator[str]:
    topology, graph = settings["topology"], run.summary().get("graph") or {}
    kind = "" if _own_class(topology) else topology.get("kind")
    phrase = SOCIETIES[kind].format_map(topology) if kind in SOCIETIES else "formed a network"
    yield f"They {phrase}{_file(topology)}."
    if run.has("graph") and graph.get("degree") is not None:
        yield f"At the start, an agent had {graph['degree']:,.3g} neighbours on average."
    if (graph.get("components") or 1) > 1:
        yield f"The network was in {graph['components']:,} separate parts."
    if len(places := run.places()) > 1:
        yield f"There were {len(places):,} communities: {listing(list(places.values()))}."
    if travellers := int((run.agents()["role"] == "traveller").sum()):
        yield f"The run had {counted(travellers, 'traveller')}."


def _channel(run: RunFolder, settings: Settings) -> Iterator[str]:
    if run.has_columns("graph", "latency") or run.has_columns("graph", "loss"):
        yield "The network's ties had delays or losses of their own."
        return
    channel = settings["channel"]
    latency, loss = channel["latency"], channel["loss"]
    delay = f"took {latency:g} units of time on average" if latency else "arrived at once"
    lost = f"{100 * loss:.3g}% were" if loss else "none was"
    changes = any(event.get("kind") == "change-channel" for event in settings["events"])
    yield f"{'At first, messages' if changes else 'Messages'} {delay}, and {lost} lost."
    across = [
        f"the {name} was {value:g}"
        for name in ("latency", "loss")
        if (value := channel.get(f"{name}_across")) is not None
    ]
    if across:
        yield f"Between communities, {listing(across)}."
