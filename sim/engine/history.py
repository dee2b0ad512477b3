"""Playing a run with processes again: the settings that it had, and whether it repeated."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from learning.open_games import OPEN
from sim.engine.playing import GamePlay
from sim.errors import InputError
from sim.scenario import Scenario
from sim.settings.description import Inputs, describe, revive
from sim.state.event_log import SCHEMAS, EventLog

CHANGEABLE = ("seed", "games", "duration", "test_games", "channel", "stop", "events", "processes")
"""The settings that shape what is played, and that a fork or an extension may change."""
SET_BY_PROCESSES = {
    "dials": "the agents who learn",
    "senses": "the sensors",
    "channel_changes": "the channel's settings",
    "randoms": "the draws from `sim.random`",
}


def changeable(scenario: Scenario) -> dict[str, Any]:
    """Describe the settings that may differ from one leg of a run to the next."""
    return {name: describe(getattr(scenario, name)) for name in CHANGEABLE}


def revived(settings: dict[str, Any], scenario: Scenario) -> Scenario:
    """The scenario as it was with these settings. Users' code and frames are taken from today's."""
    lent, present = Inputs(), changeable(scenario)
    describe(scenario, lent)

    def frame(digest: str) -> pl.DataFrame:
        if digest not in lent.frames:
            raise InputError("An earlier event had a frame that is gone: keep it in `events`.")
        return lent.frames[digest]

    def item(name: str, description: Any) -> Any:
        if description in present[name]:
            return getattr(scenario, name)[present[name].index(description)]
        if name == "processes":
            raise InputError(
                f"The run is played again up to its saved state, which needs the process "
                f"{description['$name']}: keep it in `processes`, unchanged."
            )
        return revive(description, frame, lent.code)

    changes = {
        name: [item(name, each) for each in value] if isinstance(value, list) else value
        for name, value in settings.items()
        if value != present[name]
    }
    if changes.keys() & {"games", "duration"}:
        changes |= {name: settings[name] for name in ("games", "duration")}
    return scenario.changed(changes) if changes else scenario


def require_repeated(games: GamePlay, saved: dict[str, Any], changed_rules: bool) -> None:
    """Refuse to go on from a replay that has another past, or future, than the saved state."""
    games.messages.update_log()
    if difference := next(_differences(games, saved), None):
        cause = (
            "a process does not repeat. Take chance only from `sim.random(name)`, and keep nothing "
            "in global variables."
        )
        if changed_rules:
            cause = (
                "it began in an earlier koinesim, which played some of it by other rules. "
                "Go on with that version, or start the run again in a new folder."
            )
        raise InputError(
            f"Played again, this run does not reach its saved state, since {difference} differ: "
            f"{cause} The folder is as it was."
        )


def _differences(games: GamePlay, saved: dict[str, Any]) -> Iterator[str]:
    sim, log = games.sim, games.log
    game, waiting = saved["counters"]["game"], saved["replay"].get("waiting")
    # Without `waiting`, the state may have been saved halfway through what was due at its moment.
    past = pl.col("game") < game + (waiting is not None)
    (stored := EventLog()).restore(saved["chronicle"])
    for name in SCHEMAS:
        if not sim.event_log.table(name).filter(past).equals(stored.table(name).filter(past)):
            yield "its events"
    start = max(log.first, first := saved["log"]["first"])
    if sim.game != game:
        yield "its games"
    played = log.between(start, game)
    logged = {name: saved["log"]["columns"][name][start - first :] for name in played}
    ended = (played["outcome"] != OPEN) & (logged["outcome"] != OPEN)
    if not all(_same(played[name][ended], logged[name][ended]) for name in played):
        yield "its games"
    if waiting is not None:
        state = sim.save()
        yield from (
            what for key, what in SET_BY_PROCESSES.items() if not _same(state[key], saved[key])
        )
        if not {time for time in games.env.users_times() if time > saved["now"]} <= set(waiting):
            yield "the times that its processes wait for"


def _same(one: Any, other: Any) -> bool:
    """Whether two trees of JSON values and arrays are equal."""
    try:
        np.testing.assert_equal(one, other)
    except AssertionError:
        return False
    return True
