"""The settings that a run has been played with, from which one with processes is played again."""

from typing import Any, NamedTuple

import polars as pl

from sim.errors import InputError
from sim.scenario import Scenario
from sim.settings.description import Inputs, describe, revive

CHANGEABLE = ("seed", "games", "duration", "test_games", "channel", "stop", "events", "processes")
"""The settings that shape what is played, and that a fork or an extension may change."""


class Leg(NamedTuple):
    """A stretch of a run under one set of settings, and where it ended."""

    settings: dict[str, Any]
    game: int
    appointments: int

    @classmethod
    def of(cls, scenario: Scenario, game: int, appointments: int) -> "Leg":
        settings = {name: describe(getattr(scenario, name)) for name in CHANGEABLE}
        return cls(settings, game, appointments)


def revived(leg: Leg, scenario: Scenario) -> Scenario:
    """The scenario as it was during a leg. Users' code and frames are taken from today's."""
    lent, present = Inputs(), Leg.of(scenario, 0, 0).settings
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
        for name, value in leg.settings.items()
        if value != present[name]
    }
    if changes.keys() & {"games", "duration"}:
        changes |= {name: leg.settings[name] for name in ("games", "duration")}
    return scenario.changed(changes) if changes else scenario
