"""Rewriting the parts of an older saved state as they are kept today."""

from typing import Any

import numpy as np
import polars as pl

from learning import GAP, NO_WORD
from learning.learner import PART
from learning.open_games import NEVER_LOST, OPEN
from learning.sequence import LISTENER_ALIGNS
from sim.games.filling import NOT_OVERHEARD
from sim.settings.counts import in_games
from sim.state.event_log import SCHEMAS, EventLog, TableArchive
from topology.basics.travel import JOURNEY

TURN = "game agent speaking learning place percepts readable topic draw memory".split()  # noqa: SIM905
GIVEN = {"given_forms", "given_words"}
NUMBERS = {"next_word", "games", "consensus"}


def upgrade_engine(saved: dict[str, Any], scenario: dict[str, Any]) -> None:
    """Format 1 kept open games as lists of turns, and events without triggers or ramps."""
    counters, post = saved["counters"], saved.pop("post")
    messages = post["in_flight"]
    steps = {game: step for _, (game, step, _, _) in messages if step <= LISTENER_ALIGNS}
    table = _table(post["open"], steps)
    saved["games"] = {
        "games": table,
        "advice": [(time, tuple(sent)) for time, sent in messages if sent[1] > LISTENER_ALIGNS],
        "paths": counters.pop("paths"),
    }
    columns, rows = saved["log"]["columns"], table["game"] - saved["log"]["first"]
    columns["outcome"][rows], columns["word"][rows] = OPEN, table["word"]
    table["world"] = columns["world"][rows]
    counters["firing"] = False
    saved["stop"] = _stop(saved, scenario, counters.pop("streak"), table["game"])
    for name, old in saved["agenda"].items():
        held = old["held"] or {"agents": None, "memory": {}}
        identity = {k: v for k, v in old["identity"].items() if not k.startswith("for_")}
        saved["agenda"][name] = {
            **dict.fromkeys(["earliest", "first", "trigger", "cursor"]),
            **held,
            "identity": identity,
            "fired": old["fired"],
            "began": (0, 0.0),
            "ramp_step": 0,
            "expired": False,
        }
    unranked = {"base": np.zeros((1, 4), np.int64), "held": []}
    saved["channel_changes"] = {"values": saved["dials"].pop(), "ranks": unranked, "last": 2}
    saved |= {"groups": None, "names": {}, "randoms": {}, "processes": [], "replay": None}


def _stop(saved: dict[str, Any], scenario: dict[str, Any], streak: int, open_games: Any) -> Any:
    """It was measured at multiples of its span."""
    if not (stop := scenario["stop"]):
        return None
    founders = len(saved["dials"][0]["base"]) - len(saved["chronicle"].get("joined", ()))
    span = max(min(in_games(games, founders) for games in (scenario["window"], stop["window"])), 1)
    last = saved["counters"]["game"] // span * span
    return {"next": last, "open": open_games[open_games < last], "streak": streak}


def _table(games: list[list[Any]], steps: dict[int, int]) -> dict[str, Any]:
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
    return {
        **{name: column(name) for name in ("game", "place", "topic")},
        "speaker": column("agent"),
        "listener": column("agent", 1),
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


def upgrade_concepts(saved: dict[str, Any]) -> None:
    """Format 1 saved a concept's count of every category. Keep those above 0, with their places."""
    state = saved.get("learner")
    if not (isinstance(state, dict) and {"counts", "categories", "slots", "m2"} <= set(state)):
        return
    sizes, (slots, columns) = state["categories"], np.nonzero(state["counts"])
    sensors = np.repeat(np.arange(len(sizes)), sizes)[columns]
    state["counts"] = state["counts"][slots, columns]
    state["count_slots"], state["count_sensors"] = slots, sensors
    state["count_categories"] = columns - (np.cumsum(sizes) - sizes)[sensors]


def upgrade_society(saved: dict[str, Any]) -> None:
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


def upgrade_words(saved: dict[str, Any]) -> None:
    """In formats 1 and 2, `Naming`, `Voter` and `BestResponse` each saved words in its own way."""
    state = saved.get("learner")
    if not isinstance(state, dict):
        return
    if GIVEN | {"tally", "lengths", "words"} <= set(state):
        (tally,) = state.pop("tally")
        parts = {name: tally[name] for name in NUMBERS}
        parts |= {name: state.pop(name) for name in ("lengths", "words")}
        parts["silent"] = tally["present"] - np.count_nonzero(parts["lengths"])
    elif GIVEN | NUMBERS | {"heard", "silent"} <= set(state):
        parts = {name: state.pop(name) for name in (*NUMBERS, "silent")}
        heard = state.pop("heard")[:, ::-1]  # It had the latest word first.
        parts |= {"lengths": (heard != NO_WORD).sum(axis=1), "words": heard[heard != NO_WORD]}
    else:
        return
    parts["given_forms"] = np.array(state.pop("given_forms"), np.str_)
    parts["given_words"] = np.array(state.pop("given_words"), np.int32)
    state |= {f"vocabulary{PART}{name}": np.asarray(part) for name, part in parts.items()}


def upgrade_changes(saved: dict[str, Any]) -> None:
    """Format 2 knew fewer kinds of change to the graph, and they are part of its table's type."""
    tables, schema = saved["chronicle"]["tables"], pl.Schema(SCHEMAS["graph_changes"])
    if old := tables.get("graph_changes"):
        archive = TableArchive(SCHEMAS["graph_changes"])
        for part in np.split(old["content"], old["ends"])[:-1]:
            archive.add(pl.read_ipc(part.tobytes()).cast({"change": pl.String}).cast(schema))
        tables["graph_changes"] = archive.save()
