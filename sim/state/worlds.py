"""The worlds of a run, and which of them each community plays in."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.errors import InputError, suggest
from sim.settings.description import describe
from sim.state.origin import Origin
from sim.state.switches import Switches
from sim.worlds import Catalogue, Entities, World
from sim.worlds.world import SplitName
from topology import ROLES, Society


class ActiveWorlds:
    """A world joins the catalogue when it is first played in, so it changes nothing before."""

    def __init__(
        self, default: World | None, own: Mapping[str, World], society: Society, origin: Origin
    ) -> None:
        """`own` holds the worlds of those communities that do not play in the `default` one."""
        communities = society.communities
        self._origin = origin
        self._loaded: list[tuple[Any, Entities]] = []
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
        description = describe(world)
        entities = next((known for key, known in self._loaded if key == description), None)
        if entities is None:
            entities = self._origin.entities(world)
            self._loaded.append((description, entities))
        if split not in entities.scenes:
            raise InputError(entities.lacking[split])
        return entities

    @property
    def loaded(self) -> list[Entities]:
        """The worlds in use, and those that events will bring."""
        return [entities for _, entities in self._loaded]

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
        worlds: NDArray[np.int16] = self.world.values[:, 0].take(places)
        return worlds

    def save(self) -> dict[str, Any]:
        return {"in_use": self.in_use, "world": self.world.save()}

    def restore(self, saved: dict[str, Any], rebuild: Callable[[Any], World]) -> None:
        for description in saved["in_use"][len(self.in_use) :]:
            known = [entities for key, entities in self._loaded if key == description]
            entities = known[0] if known else self.load(rebuild(description))
            self.catalogue = self.catalogue.added(entities)
        self.in_use = saved["in_use"]
        self.world.restore(saved["world"], self.world.values.shape)
        if not 0 <= self.world.values.min() <= self.world.values.max() < max(len(self.in_use), 1):
            raise ValueError("a place plays in a world that the run does not have")
