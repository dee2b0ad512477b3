"""Where a run's society and worlds come from, and which world each community plays in."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.errors import InputError, suggest
from sim.randomness import Streams
from sim.settings.description import describe
from sim.state.switches import Switches
from sim.worlds import Catalogue, Entities, World
from sim.worlds.world import SplitName, following
from topology import ROLES, Society, Topology


def scenes_in(entities: Entities, split: SplitName) -> Any:
    """Return what draws a world's scenes in this split, or raise `InputError` if it has none."""
    if split not in entities.scenes:
        raise InputError(entities.lacking[split])
    return entities.scenes[split]


class Origin:
    """Draws a new run's graph and splits from a seed.

    A resumed or forked run gets a subclass, which supplies those that its folder stored.
    """

    changed_rules: tuple[str, ...] = ()
    """Notices of the rules that have changed since the run began."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.streams = Streams(seed)
        self._earlier: list[Entities] = []

    def society(self, topology: Topology) -> Society:
        """The society at the start of the run."""
        return self._build(topology, self.streams.generator("graph"))

    def _build(self, topology: Topology, random: np.random.Generator) -> Society:
        try:
            return topology.build(random)
        except ValueError as error:
            raise InputError(f"topology: {error}") from error

    def entities(self, world: World) -> Entities:
        """A world's entities, divided into training and test in line with earlier worlds."""
        entities = following(world.load(self.streams.generator("split")), self._earlier)
        self._earlier.append(entities)
        return entities


class ActiveWorlds:
    """A world joins the catalogue when it is first played in, so it changes nothing before."""

    def __init__(
        self, default: World | None, own: Mapping[str, World], society: Society, origin: Origin
    ) -> None:
        """`own` holds the worlds of those communities that do not play in the `default` one."""
        communities = society.communities
        self._origin = origin
        self.loaded: list[Entities] = []
        """The worlds in use, and those that events will bring."""
        self._described: list[Any] = []
        self.in_use: list[Any] = []
        """The description of each world in the catalogue."""
        for name in own:
            if name not in communities:
                raise InputError(
                    f"community_worlds: there is no community {name!r}. "
                    + suggest(name, communities)
                )
        # The last row, at place -1, is for games outside any community.
        numbers = np.zeros((len(communities) + 1, 1), np.int16)
        starting = []
        if default:
            worlds = [own.get(name, default) for name in communities]
            residents = society.listens & (society.role != ROLES.index("traveller"))
            if not worlds or (society.community[residents] < 0).any():
                worlds.append(default)
            for place, world in enumerate(worlds):
                description = describe(world)
                if description not in self.in_use:
                    self.in_use.append(description)
                    starting.append(self.load(world))
                numbers[place] = self.in_use.index(description)
        self.catalogue = Catalogue(starting)
        self.world = Switches(numbers)
        """Per place: the number of its world."""

    def load(self, world: World, split: SplitName = "train") -> Entities:
        """Read a world once, and refuse it if the split has no scenes."""
        if (description := describe(world)) not in self._described:
            self.loaded.append(self._origin.entities(world))
            self._described.append(description)
        entities = self.loaded[self._described.index(description)]
        scenes_in(entities, split)
        return entities

    def require_split(self, split: SplitName) -> None:
        """Raise `InputError` unless each world in use has scenes in this split."""
        for entities in self.catalogue.worlds:
            scenes_in(entities, split)

    def number(self, world: World, split: SplitName = "train") -> int:
        """The world's number in the catalogue, to which it is added if need be."""
        description = describe(world)
        if description not in self.in_use:
            self.catalogue = self.catalogue.added(self.load(world, split))
            self.in_use = [*self.in_use, description]
        return self.in_use.index(description)

    def everywhere(self, world: World, split: SplitName) -> "ActiveWorlds":
        """A copy in which all places play in this world."""
        worlds = copy.copy(self)
        worlds.world = Switches(np.full_like(self.world.values, worlds.number(world, split)))
        return worlds

    @property
    def only_world(self) -> int | None:
        """The number of the world that all places play in, if there is one."""
        if len(self.in_use) == 1:
            return 0
        numbers = set(self.world.values[:, 0].tolist())
        return numbers.pop() if len(numbers) == 1 else None

    def worlds_at(self, places: NDArray[np.int32]) -> NDArray[np.int16]:
        return self.world.values[:, 0].take(places)

    def save(self) -> dict[str, Any]:
        return {"in_use": self.in_use, "world": self.world.save()}

    def restore(self, saved: dict[str, Any], rebuild: Callable[[Any], World]) -> None:
        for description in saved["in_use"][len(self.in_use) :]:
            if description in self._described:
                entities = self.loaded[self._described.index(description)]
            else:
                entities = self.load(rebuild(description))
            self.catalogue = self.catalogue.added(entities)
        self.in_use = saved["in_use"]
        self.world.restore(saved["world"], self.world.values.shape)
        if not 0 <= self.world.values.min() <= self.world.values.max() < max(len(self.in_use), 1):
            raise ValueError("a place plays in a world that the run does not have")
