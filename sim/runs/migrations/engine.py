"""Format 1 kept open games as lists of turns, and events without triggers or ramps."""

from typing import Any

import numpy as np

from learning import GAP
from learning.open_games import NEVER_LOST, OPEN
from learning.sequence import LISTENER_ALIGNS
from sim.games.columns import NOT_OVERHEARD
from sim.settings.counts import in_games

TURN = "game agent speaking learning place percepts readable topic draw memory".split()  # noqa: SIM905


def checkpoint(saved: dict[str, Any], scenario: dict[str, Any]) -> None:
    """Rewrite the open games, the events' progress, the stopping rule and the channel."""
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
