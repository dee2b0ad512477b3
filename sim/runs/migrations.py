"""Bringing what a folder of format 1 or 2 stored up to date, as it is read.

What was stored is changed in place.
"""

import json
from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from types import FunctionType
from typing import Any, get_origin

import numpy as np
import polars as pl
from pydantic import BaseModel

from learning import GAP, NO_WORD, Neural
from learning.learner import PART
from learning.open_games import NEVER_LOST, OPEN
from learning.sequence import LISTENER_ALIGNS
from sim.core.checksums import checksum, digest, frame_checksum
from sim.core.settings import descendants
from sim.core.user_code import bytecode, is_ours, is_plain, outer_values, with_helpers
from sim.events.event import ENDS, Event
from sim.folder import FIRST_VERSION
from sim.games.table import NOT_OVERHEARD
from sim.scenario import Scenario
from sim.settings.base import types_in
from sim.settings.channel import Channel
from sim.settings.counts import in_games
from sim.settings.description import Inputs, describe
from sim.state.event_log import SCHEMAS, EventLog, TableArchive
from sim.worlds import World
from topology.basics.travel import JOURNEY

Stored = dict[str, Any]
FORMER_SETTINGS: Stored = {
    "neural": {
        "knows_place": "everyone",
        "activation": "relu",
        "listener_loss": "ppo",
        "slow_share": 1.0,
        "betas": [0.9, 0.999],
    }
}
"""By kind, what was no setting in format 1 and differs from today's default."""
NEW_DRAWS = (
    "This run began in an earlier koinesim, which drew {} from other random numbers. It goes on "
    "with today's, at the same odds, so a new run of its seed has another history."
)
NEW_TRAINING = (
    "This run began in an earlier koinesim, which trained neural agents by other rules. It goes on "
    "with its own settings under today's: steps and bonuses shrink with success, and not with age."
)
TURN = "game agent speaking learning place percepts readable topic draw memory".split()  # noqa: SIM905

# Settings


def upgrade_manifest(manifest: Stored, fingerprint: str) -> None:
    """Give the manifest of format 1 the keys of format 2."""
    manifest["played_by"] = [{"from_game": 0, **manifest["versions"], "koinesim": FIRST_VERSION}]
    manifest |= {"first_format": 1, "fingerprint": fingerprint}
    manifest |= {"modules": {}, "values": {}, "renamed": {}}
    upgrade_settings(manifest["scenario"])


def upgrade_settings(stored: Any, annotation: Any = Scenario) -> None:
    """Give format 1's description of a scenario, or of a setting of this type, all new settings."""
    types = types_in(annotation)
    base = next((t for t in types if isinstance(t, type) and issubclass(t, BaseModel)), None)
    if isinstance(stored, list):
        for item in stored:
            upgrade_settings(item, annotation)
    elif base and isinstance(stored, dict):
        if any(get_origin(each) in (dict, Mapping) for each in types):
            upgrade_settings(list(stored.values()), base)
        else:
            _upgrade_part(stored, base)


def _upgrade_part(stored: Stored, base: type[BaseModel]) -> None:
    # A user's own kind has the settings of its base.
    kind, ours = str(stored.get("kind")), filter(is_ours, descendants(base))
    model = next((model for model in ours if vars(model).get("kind") == kind), base)
    stored |= deepcopy(FORMER_SETTINGS.get(kind, {}))
    for value in stored.values():
        if isinstance(value, dict) and str(value.get("$code")).startswith("networkx "):
            value["$code"] = "networkx"  # Its generators were known by its version.
    for name, field in model.model_fields.items():
        if name in stored:
            upgrade_settings(stored[name], field.annotation)
        elif not field.is_required() and not field.exclude_if:
            stored[name] = describe(field.get_default(call_default_factory=True))


def former_checksums(inputs: Inputs) -> dict[str, str]:
    """Today's checksum of each of these inputs, by the one that format 1 gave it, if that differs.

    A frame was stored whole, with the columns that the run did not use.
    """
    names = {frame_checksum(frame): used for frame, used in inputs.whole_frames}
    for name, frame in inputs.frames.items():
        # The tables made of a networkx graph had none of its other attributes.
        for known in ("source", "target", "weight"), ("label", "community", "role"):
            if known[0] in frame.columns:
                names[frame_checksum(frame.select(c for c in frame.columns if c in known))] = name
    names |= {_former_code(functions): code for code, functions in inputs.functions.items()}
    return {old: new for old, new in names.items() if old != new and old not in inputs.frames}


def _former_code(functions: list[FunctionType]) -> str:
    """Lambdas were told apart by their bytecode, and paths in variables counted as they were."""
    parts = set()
    for function in with_helpers(functions):
        code, read = function.__code__, outer_values(function)
        path = Path(code.co_filename)
        source = f"{checksum(path)}:{code.co_firstlineno}" if path.is_file() else ""
        if not source or code.co_name == "<lambda>":
            source += bytecode(code)
        plain = {name: describe(value) for name, value in read.items() if is_plain(value)}
        defaults = [describe(value) for value in function.__defaults__ or () if is_plain(value)]
        parts.add(repr([source, plain, defaults]))
    return digest("".join(sorted(parts)))


def changed_rules(manifest: Stored) -> tuple[str, ...]:
    """Notices of the rules that this run meets, and that have changed since it began."""
    scenario, notices = manifest["scenario"], []
    for part in scenario["topology"], *scenario["events"]:
        if part.get("travel"):
            notices.append(NEW_DRAWS.format("the stays and destinations of travellers"))
        if part.get("kind") == "rewire-failing" and part.get("rewire", True):
            notices.append(NEW_DRAWS.format("the new partners of `RewireFailing`"))
    notices += [NEW_TRAINING] * is_neural(scenario)
    return tuple(notices) if manifest["first_format"] < 3 else ()


def is_neural(scenario: Stored) -> bool:
    """Whether the learner of a described scenario is `Neural`, or a user's subclass of it."""
    return {"rollout", "advising", "entropy_bonus"} <= set(scenario["learner"])


def drop_deleted(scenario: Stored) -> None:
    """Take deleted neural settings out. Steps that shrank with age now shrink with success."""
    if scenario["learner"].get("length", 1) == 1 and scenario["learner"]["hidden"] is None:
        scenario["learner"]["hidden"] = 16  # The default for single tokens then.
    for part in scenario["learner"], *(group["settings"] for group in scenario["learner_groups"]):
        if part.get("annealing") and not part.get("slowing"):
            part["slowing"] = Neural().slowing
        for name in Neural.deleted_settings:
            part.pop(name, None)
        if not part:  # A group must have some setting.
            part["slowing"] = scenario["learner"]["slowing"]


def former_defaults(scenario: Scenario, manifest: Stored) -> Stored:
    """An earlier format's stored values of the neural settings that its script leaves unset."""
    return _unset(scenario, manifest["scenario"]["learner"]) if manifest["first_format"] < 3 else {}


def with_defaults(scenario: Scenario, defaults: Stored) -> Scenario:
    """Give a scenario these values of the neural settings that it leaves unset."""
    changes = {f"learner.{name}": value for name, value in _unset(scenario, defaults).items()}
    return scenario.changed(changes) if changes else scenario


def _unset(scenario: Scenario, values: Stored) -> Stored:
    if not isinstance(scenario.learner, Neural):
        return {}
    unset = Neural.model_fields.keys() - scenario.learner.model_fields_set - {"speaker", "listener"}
    return {name: value for name, value in values.items() if name in unset}


# Saved states


def from_format_1(saved: Stored, scenario: Stored) -> None:
    """Turn a saved state into one of format 2, beginning with the settings that it repeats."""
    upgrade_settings(saved["stage"]["in_use"], World)
    upgrade_settings(saved["passed"], Event)
    upgrade_settings(saved["channel"], Channel)
    _upgrade_agenda(saved["agenda"])
    _upgrade_games(saved)
    saved["stop"] = _stop(saved, scenario) if scenario["stop"] else None
    unranked = {"base": np.zeros((1, 4), np.int64), "held": []}
    saved["channel_changes"] = {"values": saved["dials"].pop(), "ranks": unranked, "last": 2}
    saved |= {"groups": None, "names": {}, "randoms": {}, "processes": [], "replay": None}
    upgrade_society(saved)
    if {"counts", "categories", "slots", "m2"} <= set(saved["learner"]):
        _upgrade_concepts(saved["learner"])
    if scenario["learner"].get("kind") == "neural":
        _upgrade_lessons(saved["learner"])


def from_format_2(saved: Stored) -> None:
    """Turn a saved state into one of format 3."""
    if {"given_forms", "given_words"} <= set(saved["learner"]):
        upgrade_words(saved["learner"])
    if "speakers.slot" in saved["learner"]:
        adam_for_modules(saved["learner"])
    # There were fewer kinds of change to the graph, and they are part of its table's type.
    tables, schema = saved["chronicle"]["tables"], SCHEMAS["graph_changes"]
    if old := tables.get("graph_changes"):
        archive = TableArchive(schema)
        for part in np.split(old["content"], old["ends"])[:-1]:
            changes = pl.read_ipc(part.tobytes()).cast({"change": pl.String})
            archive.add(changes.cast(pl.Schema(schema)))
        tables["graph_changes"] = archive.save()


def _upgrade_agenda(agenda: Stored) -> None:
    """Events had no triggers or ramps."""
    for name, old in agenda.items():
        upgrade_settings(settings := old["identity"], Event)
        agenda[name] = {
            **dict.fromkeys(["earliest", "first", "trigger", "cursor"]),
            **(old["held"] or {"agents": None, "memory": {}}),
            "identity": {k: v for k, v in settings.items() if k not in ENDS},
            "fired": old["fired"],
            "began": (0, 0.0),
            "ramp_step": 0,
            "expired": False,
        }


def _stop(saved: Stored, scenario: Stored) -> Stored:
    """The stopping rule was measured at multiples of its span."""
    counters, open_games = saved["counters"], saved["games"]["games"]["game"]
    founders = len(saved["dials"][0]["base"]) - len(saved["chronicle"].get("joined", ()))
    span = max(min(in_games(part["window"], founders) for part in (scenario, scenario["stop"])), 1)
    last = counters["game"] // span * span
    return {"next": last, "open": open_games[open_games < last], "streak": counters["streak"]}


def _upgrade_games(saved: Stored) -> None:
    """Open games were lists of turns, and their messages were kept apart from them."""
    post, counters = saved.pop("post"), saved["counters"]
    games, messages = post["open"], post["in_flight"]
    steps = {game: step for _, (game, step, _, _) in messages if step <= LISTENER_ALIGNS}
    turns = [[dict(zip(TURN, side, strict=True)) for side in game[:2]] for game in games]
    shapes = [speaker["percepts"].shape for speaker, _ in turns]
    count, (entities, sensors) = len(games), np.max([(1, 0), *shapes], axis=0)
    percepts = np.full((count, 2, entities, sensors), GAP, np.float32)
    arrival, lost_after = np.zeros((count, 4)), np.full(count, NEVER_LOST, np.int8)
    for row, (_, _, time, _, delays, *_) in enumerate(games):
        for side, turn in enumerate(turns[row]):
            percepts[row, side, : len(turn["percepts"])] = turn["percepts"]
        arrival[row] = np.cumsum([time, *delays])
        if np.inf in delays:
            lost_after[row] = delays.index(np.inf)

    def column(name: str, side: int = 0) -> Any:
        return np.array([pair[side][name] for pair in turns], np.int64)

    draws = [(*(t["draw"] for t in pair), game[5]) for pair, game in zip(turns, games, strict=True)]
    readable = [[turn["readable"] for turn in pair] for pair in turns]
    log, rows = saved["log"]["columns"], column("game") - saved["log"]["first"]
    table = {
        **{name: column(name) for name in ("game", "place", "topic")},
        "speaker": column("agent"),
        "listener": column("agent", 1),
        "world": log["world"][rows],
        "size": np.array([shape[0] for shape in shapes], np.int32),
        "percepts": percepts,
        "readable": np.array(readable, bool).reshape(count, 2, sensors),
        "draws": np.array(draws).reshape(count, 3),
        "lost_after": lost_after,
        "arrival": arrival,
        "source": np.full(count, NOT_OVERHEARD),
        "step": np.array([steps[game] for game in column("game").tolist()], np.int8),
        "word": np.array([game[6] for game in games], np.int32),
        "pointing": np.array([game[7] for game in games], np.int32),
        "outcome": np.full(count, OPEN, np.uint8),
        "coherent": np.zeros(count, np.int8),
        "memory": [turn["memory"] for pair in turns for turn in pair],
    }
    log["outcome"][rows], log["word"][rows] = OPEN, table["word"]
    advice = [(time, tuple(sent)) for time, sent in messages if sent[1] > LISTENER_ALIGNS]
    saved["games"] = {"games": table, "advice": advice, "paths": counters["paths"]}
    counters["firing"] = False


def upgrade_society(saved: Stored) -> None:
    """Format 1 kept the event log as rows. The graph's history, which it lacked, starts here."""
    society = saved["society"]
    if society["version"]:
        society["unrecorded"], society["seats"]["home"] = True, None
    log = EventLog()
    for table, rows in saved["chronicle"].items():
        for row in rows:
            if table in ("joined", "left"):
                log.note_each(table, np.array([row["agent"]], np.int32), row["game"], row["time"])
            elif table == "moves":
                move = np.zeros(1, JOURNEY)
                move[["game", "agent", "place"]] = row["game"], row["agent"], row["place"]
                move["due"], move["moves"] = row["time"], row["move"] == "arrive"
                log.note_moves(move)
            else:
                log.note(table, **row)
    saved["chronicle"] = log.save()


def _upgrade_concepts(state: Stored) -> None:
    """A concept had a count of every category. Keep those above 0, with their places."""
    sizes, (slots, columns) = state["categories"], np.nonzero(state["counts"])
    sensors = np.repeat(np.arange(len(sizes)), sizes)[columns]
    state["counts"] = state["counts"][slots, columns]
    state["count_slots"], state["count_sensors"] = slots, sensors
    state["count_categories"] = columns - (np.cumsum(sizes) - sizes)[sensors]


def _upgrade_lessons(arrays: Stored) -> None:
    """Give each neural lesson its episode's columns, and each network every kind of parameter."""
    for side in "speakers", "listeners":
        for stack in "parameters", "mean", "square":
            name = f"{side}.{stack}"
            arrays[f"{name}.bias"] = bias = arrays[f"{name}.bias"][:, :, 0]
            arrays.setdefault(f"{name}.place", np.zeros((len(bias), 0, bias.shape[1]), np.float32))
        none = np.zeros(0, np.int64)
        for name in "agent", "game", "own":
            arrays.setdefault(f"{side}.lesson.{name}", none)
        games = arrays.pop(f"{side}.episode.game", none)
        arrays[f"{side}.lesson.at"] = at = games.searchsorted(arrays[f"{side}.lesson.game"])
        for name in "size", "cue", "action", "probability", "reward":
            arrays[f"{side}.lesson.{name}"] = arrays.pop(f"{side}.episode.{name}", none)[at]
        # Only a listener that learns by cross-entropy reads the topic, and none did.
        arrays[f"{side}.lesson.topic"] = np.zeros_like(at)
        arrays[f"{side}.inputs"] = arrays.pop(f"{side}.episode.inputs", np.zeros((0, 0, 0), "i2"))


def upgrade_words(state: Stored) -> None:
    """`Naming`, `Voter` and `BestResponse` each saved words in its own way."""
    numbers = {"next_word", "games", "consensus"}
    if {"tally", "lengths", "words"} <= set(state):
        (tally,) = state.pop("tally")
        parts = {name: tally[name] for name in numbers}
        parts |= {name: state.pop(name) for name in ("lengths", "words")}
        parts["silent"] = tally["present"] - np.count_nonzero(parts["lengths"])
    elif numbers | {"heard", "silent"} <= set(state):
        parts = {name: state.pop(name) for name in (*numbers, "silent")}
        heard = state.pop("heard")[:, ::-1]  # It had the latest word first.
        parts |= {"lengths": (heard != NO_WORD).sum(axis=1), "words": heard[heard != NO_WORD]}
    else:
        return
    parts["given_forms"] = np.array(state.pop("given_forms"), np.str_)
    parts["given_words"] = np.array(state.pop("given_words"), np.int32)
    state |= {f"vocabulary{PART}{name}": np.asarray(part) for name, part in parts.items()}


def adam_for_modules(arrays: Stored) -> None:
    """Turn the moments of users' modules into the state of each agent's `torch.optim.Adam`."""
    for side in "speakers", "listeners":
        prefix, steps = f"{side}.parameters.module.", arrays[f"{side}.steps"]
        shapes = {k.removeprefix(prefix): v.shape[1:] for k, v in arrays.items() if prefix in k}
        for slot in set(np.flatnonzero(steps)) & set(arrays[f"{side}.slot"]) if shapes else ():
            state: Stored = {name: {} for name in shapes}
            for name in shapes:
                for key, held in {
                    "step": np.array(steps[slot], np.float32),
                    "exp_avg": arrays[f"{side}.mean.module.{name}"][slot, ...],
                    "exp_avg_sq": arrays[f"{side}.square.module.{name}"][slot, ...],
                }.items():
                    arrays[f"{side}.optimiser.{slot}.state.{name}.{key}"] = held
                    state[name][key] = {"$tensor": f"state.{name}.{key}"}
            tree = json.dumps({"kind": "Adam", "shapes": shapes, "state": state, "groups": []})
            arrays[f"{side}.optimiser.{slot}.tree"] = np.frombuffer(tree.encode(), np.uint8)
