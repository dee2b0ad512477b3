"""Each agent's sensors as they are now."""

from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from sim.core.arrays import Ids, Mask, extended
from sim.errors import InputError
from sim.randomness import Streams
from sim.settings.agents import Sensors
from sim.state.switches import Switches
from sim.worlds import Catalogue
from topology import Society


def draw_subsets(among: Mask, count: int, random: np.random.Generator) -> Mask:
    """Mark `count` of the marked cells in each row, or all of them where there are fewer."""
    keys = np.where(among, random.random(among.shape), np.inf)
    drawn: Mask = among & (keys.argsort(axis=1).argsort(axis=1) < count)
    return drawn


class AgentSensors:
    """Each agent's sensors, as switches of shape (agents, sensors).

    `owned` marks those that it has and `broken` those that have failed. `noise` is the standard
    deviation of a reading's error, and `shift` a constant offset.
    """

    def __init__(self, settings: Sensors, streams: Streams) -> None:
        self._settings, self._streams = settings, streams
        self.owned = Switches(np.zeros((0, 0), bool))
        self.broken = Switches(np.zeros((0, 0), bool))
        self.noise = Switches(np.zeros((0, 0), np.float32))
        self.shift = Switches(np.zeros((0, 0), np.float32))
        self.switches = self.owned, self.broken, self.noise, self.shift
        """In the order in which checkpoints store them."""
        self._group = np.zeros(0, np.int32)
        self._bounds = [0]
        """Where the sensors of each world that brought new ones begin and end."""

    def equip(self, society: Society, catalogue: Catalogue, together: int = 0) -> None:
        """Give sensors to the agents, and in the worlds, that have been added.

        Those who arrive `together`, by default all, draw from one generator.
        """
        agents, sensors = self.owned.values.shape
        if len(catalogue.channels) > sensors:
            self._bounds = [*self._bounds, len(catalogue.channels)]
            self._extend(catalogue, range(agents), self._bounds[-2:], axis=1)
        if society.size > agents:
            self._group = extended(self._group, self._groups(society, agents))
            if catalogue.channels:
                draws = self._settings.count or self._settings.shift
                step = together if together and draws else society.size - agents
                for first in range(agents, society.size, step):
                    self._extend(catalogue, range(first, first + step), self._bounds, axis=0)
            else:
                for switches in self.switches:
                    switches.lengthen(society.size)

    def _groups(self, society: Society, first: int) -> Ids:
        """Return the group of each agent from `first` on, or -1."""
        member = np.full(society.size - first, -1, np.int32)
        for number, group in enumerate(self._settings.groups):
            who = group.who
            if first == 0:
                try:
                    member[who.select(society, self._streams.generator("groups", number))] = number
                except InputError as error:
                    raise InputError(f"sensors.groups.{number}: {error}") from error
            elif who.labels is None and who.amount is None:
                member[who.fit(society, society.seat[first:])] = number
        return member

    def _extend(self, catalogue: Catalogue, agents: range, bounds: list[int], axis: int) -> None:
        settings, sensors = self._settings, slice(bounds[0], bounds[-1])
        shape = len(agents), bounds[-1] - bounds[0]
        nothing = np.zeros(shape, np.bool_)
        owned = ~nothing
        if settings.count:
            for start, end in pairwise(bounds):
                rows, first = (1, 0) if settings.shared else (len(agents), agents.start)
                random = self._streams.generator("sensors", first, start)
                subsets = draw_subsets(np.ones((rows, end - start), bool), settings.count, random)
                owned[:, start - bounds[0] : end - bounds[0]] = subsets
        for number, group in enumerate(settings.groups):
            if (members := self._group[agents.start : agents.stop] == number).any():
                names = set(group.names)
                owned[members] = [name in names for name in catalogue.channels[sensors]]
        numeric = np.broadcast_to(catalogue.categories[sensors] == 0, shape)
        noise, shift = settings.noise * numeric, settings.shift * numeric
        if settings.shift:
            offsets = self._streams.generator("shift", agents.start, bounds[0])
            shift *= offsets.standard_normal(shape)
        for switches, added in zip(self.switches, (owned, nothing, noise, shift), strict=True):
            switches.extend(added, axis)

    def working(self, agents: Ids) -> Mask:
        """For each of these agents, the sensors that it has and that have not failed."""
        return np.asarray(self.owned.values[agents] & ~self.broken.values[agents])

    def unsensed(self) -> pl.DataFrame:
        """The sensors that each agent never had, and those that have failed."""
        owned = self.owned.values
        agents, channels = np.nonzero(~owned | self.broken.values)
        return pl.DataFrame(
            {"agent": agents, "channel": channels, "failed": owned[agents, channels]},
            schema_overrides={"agent": pl.Int32, "channel": pl.Int32},
        )

    def save(self) -> dict[str, Any]:
        """Return the sensors' state, for a checkpoint."""
        switches = [part.save() for part in self.switches]
        return {"dials": switches, "group": self._group, "bounds": self._bounds}

    def restore(self, saved: dict[str, Any], shape: tuple[int, int]) -> None:
        """Take up what `save` returned. `shape` is (agents, sensors)."""
        self._group, self._bounds = saved["group"], [*saved["bounds"][:-1], shape[1]]
        for part, values in zip(self.switches, saved["dials"], strict=True):
            part.restore(values, shape)
