"""Events that change what agents perceive: their sensors, or the world."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from sim.errors import InputError
from sim.events.event import AnyWorld, Event, Firing, GradualEvent, at_least_one
from sim.settings.agents import MAX_ERROR
from sim.settings.who import Who
from sim.state.sensors import draw_subsets
from sim.state.simulation import Simulation
from sim.worlds import World

MAX_NAMED = 20
"""How many of the sensors that failed by chance a row of the events names."""


def _check_sensors(sim: Simulation, names: object = None, event: Event | None = None) -> None:
    if not sim.stage.in_use:
        raise InputError("it does not apply to a learner that has no world and no sensors.")
    if isinstance(names, tuple):
        sim.require_sensors(names, "sensors", event)


def check_world(sim: Simulation, world: World, split: Any) -> None:
    """Read a world that an event brings, and see that its sensors fit those of the others."""
    _check_sensors(sim)
    sim.stage.catalogue.added(sim.stage.load(world, split))


def _named(sim: Simulation, names: tuple[str, ...] | None) -> NDArray[np.bool_]:
    channels = sim.stage.catalogue.channels
    for name in names or ():
        if name not in channels:
            raise InputError(f"sensors: no world with the sensor {name!r} has been played in yet.")
    return np.isin(channels, channels if names is None else names)


class SensorFailure(Event):
    """Sensors stop giving readings. Concepts keep what they learnt through them.

    For example:

        SensorFailure(at_game=50_000, sensors=5, who=Who(fraction=0.5))
    """

    kind: ClassVar[str] = "sensor-failure"
    lasts: ClassVar[bool] = True
    doses: ClassVar[tuple[str, ...]] = ("sensors",)

    sensors: int | tuple[str, ...] = 1
    """How many of each agent's working sensors fail, drawn for each agent; or their names."""

    @model_validator(mode="after")
    def _is_not_negative(self) -> Self:
        if isinstance(self.sensors, int) and self.sensors < 0:
            raise InputError("`sensors` must be 0 or more, or a list of names.")
        return self

    def check(self, sim: Simulation) -> None:
        _check_sensors(sim, self.sensors, self)
        if isinstance(self.sensors, int):
            most = max(entities.readings.width for entities in sim.stage.loaded)
            if not sim.plan.sensors.groups:
                most = min(most, sim.plan.sensors.count or most)
            if self.sensors > most:
                raise InputError(f"`sensors` is {self.sensors}, but an agent has only {most}.")

    def apply(self, sim: Simulation, firing: Firing) -> str:
        if isinstance(self.sensors, int):
            worlds = sim.stage.worlds_at(sim.society.community[firing.agents])
            in_use = sim.senses.working(firing.agents) & sim.stage.catalogue.sensed[worlds]
            failed = draw_subsets(in_use, self.sensors, firing.random)
            names = [sim.stage.catalogue.channels[c] for c in np.flatnonzero(failed.any(axis=0))]
            more = f" and {len(names) - MAX_NAMED:,} more" if len(names) > MAX_NAMED else ""
            among = f", among {', '.join(names[:MAX_NAMED])}{more}" if names else ""
            detail = f"{self.sensors} of each agent's sensors{among}"
        else:
            failed, detail = _named(sim, self.sensors), ", ".join(self.sensors)
        sim.senses.broken.set(firing.agents, True, failed, firing.holder)
        return detail


class SensorRepair(Event):
    """Failed sensors work again.

    For example:

        SensorRepair(at_game=80_000, sensors=["area"])
    """

    kind: ClassVar[str] = "sensor-repair"
    lasts: ClassVar[bool] = True

    sensors: tuple[str, ...] | None = Field(None, min_length=1)
    """Their names. By default, all."""

    def check(self, sim: Simulation) -> None:
        _check_sensors(sim, self.sensors, self)

    def apply(self, sim: Simulation, firing: Firing) -> str:
        sim.senses.broken.set(firing.agents, False, _named(sim, self.sensors), firing.holder)
        return ", ".join(self.sensors or ["all sensors"])


class ChangeSensors(GradualEvent):
    """The noise or the calibration of numeric sensors changes.

    For example:

        ChangeSensors(at_game=50_000, shift=0.1, over_games=200_000)
    """

    kind: ClassVar[str] = "change-sensors"
    lasts: ClassVar[bool] = True

    noise: float | None = Field(None, ge=0, le=MAX_ERROR)
    """The new standard deviation of the noise."""
    shift: float | None = Field(None, ge=0, le=MAX_ERROR)
    """The standard deviation with which the offsets are drawn anew. 0 calibrates the sensors."""
    sensors: tuple[str, ...] | None = Field(None, min_length=1)
    """The sensors that change. By default, all."""

    _changes = at_least_one("noise", "shift", ask="give `noise`, `shift` or both.")

    def check(self, sim: Simulation) -> None:
        _check_sensors(sim, self.sensors, self)

    def apply(self, sim: Simulation, firing: Firing) -> str:
        where = _named(sim, self.sensors) & (sim.stage.catalogue.categories == 0)
        agents, changes = firing.agents, []
        targets: dict[str, Any] = {"noise": self.noise, "shift": self.shift}
        if self.shift is not None and "shift" not in (firing.memory if self.gradual else ()):
            targets["shift"] = self.shift * firing.random.standard_normal((len(agents), len(where)))
        for name, target in targets.items():
            if target is not None:
                switches = getattr(sim.senses, name)
                values = self.towards(
                    firing, name, self.gradual and switches.values[agents], target
                )
                # Sensors that a new world brings during a gradual change are left alone.
                if np.ndim(values) and (added := len(where) - values.shape[1]):
                    values, where = np.pad(values, ((0, 0), (0, added))), where.copy()
                    where[-added:] = False
                switches.set(agents, values, where, firing.holder)
                changes.append(f"{name} {getattr(self, name)}")
        return ", ".join(changes) + self.stretch()


class SwitchWorld(Event):
    """Scenes come from another world: everywhere, or in the community that `who` names.

    For example:

        SwitchWorld(at_game=500_000, world=Table(path="wine.csv"))
    """

    kind: ClassVar[str] = "switch-world"
    lasts: ClassVar[bool] = True

    world: AnyWorld
    """The new world. Sensors that the run knows by name keep their scale."""

    @model_validator(mode="after")
    def _concerns_a_place(self) -> Self:
        if self.who != Who(community=self.who.community):
            raise InputError("a world belongs to a place: `who` can only name a `community`.")
        return self

    def check(self, sim: Simulation) -> None:
        check_world(sim, self.world, "train")
        if sim.plan.test_games:
            sim.stage.load(self.world, "test")

    def apply(self, sim: Simulation, firing: Firing) -> str:
        communities, number = sim.society.communities, sim.stage.number(self.world)
        places = np.arange(len(communities) + 1)
        if self.who.communities:
            places = np.array([communities.index(name) for name in self.who.communities])
        sim.stage.world.set(places, number, holder=firing.holder)
        return f"world {number} ({self.world.kind or type(self.world).__name__})"
