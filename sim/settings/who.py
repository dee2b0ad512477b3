"""Choosing agents, for an event or a group of sensors."""

from collections.abc import Iterable
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator, model_validator

from sim.errors import InputError, suggest
from sim.settings.base import Settings
from topology import ROLES, Society
from topology.society.population import Members, are_few


class Who(Settings):
    """Which agents. Labels, community and role narrow the choice; then a number are drawn.

    Example::

        Who(community="north", fraction=0.1)
    """

    count: int | None = Field(None, ge=0)
    """This many agents."""
    fraction: float | None = Field(None, ge=0, le=1)
    """This share of the agents, rounded to the nearest whole number."""
    labels: tuple[str, ...] | None = Field(None, min_length=1)
    """Only the agents with these labels, which are the nodes of the graph."""
    community: str | tuple[str, ...] | None = None
    """Only the members of this community, or of any in this list."""
    role: Literal["both", "speaker", "listener", "traveller"] | None = None
    """Only the agents with this role."""
    best_connected: bool = False
    """Take those with the most neighbours, instead of drawing. Ties are drawn."""

    @field_validator("labels", mode="before")
    @classmethod
    def _labels_as_text(cls, labels: Any) -> Any:
        if isinstance(labels, str) or not isinstance(labels, Iterable):
            return None if labels is None else (str(labels),)
        return tuple(sorted(map(str, labels)))

    @field_validator("community", mode="before")
    @classmethod
    def _community_as_text(cls, community: Any) -> Any:
        if isinstance(community, str) or not isinstance(community, Iterable):
            return None if community is None else str(community)
        if not (names := sorted(set(map(str, community)))):
            raise InputError("name at least one community, or leave `community` out.")
        return tuple(names) if len(names) > 1 else names[0]

    @model_validator(mode="after")
    def _one_amount(self) -> Self:
        if self.count is not None and self.fraction is not None:
            raise InputError("give `count` or `fraction`, not both.")
        if self.best_connected and self.amount is None:
            raise InputError("`best_connected` needs a `count` or a `fraction`.")
        return self

    @property
    def amount(self) -> float | None:
        """The `count` or the `fraction`, or None if it takes all who fit."""
        return self.fraction if self.count is None else self.count

    @property
    def communities(self) -> tuple[str, ...]:
        """The names in `community`: none, one or several."""
        return (self.community,) if isinstance(self.community, str) else self.community or ()

    def members(self, society: Society) -> Members:
        """The present agents that fit the community and role, whatever their labels."""
        places = None
        if self.community is not None:
            for name in self.communities:
                if name not in society.communities:
                    raise InputError(
                        f"who.community: there is no community {name!r}. "
                        + suggest(name, society.communities)
                    )
            places = tuple(map(society.communities.index, self.communities))
        return society.members(places, None if self.role is None else ROLES.index(self.role))

    def eligible(self, society: Society) -> NDArray[np.int32]:
        """The present agents that fit the labels, community and role, in order. Do not edit it."""
        members = self.members(society)
        if self.labels is None:
            return members.ids
        try:
            agents = np.unique(society.find(self.labels))
        except ValueError as error:
            raise InputError(f"who.labels: {error}") from error
        return agents[society.present[agents] & members.fit(society.seat[agents])]

    def select(self, society: Society, random: np.random.Generator) -> NDArray[np.int32]:
        """Choose agents, in order. Only an amount of 0 may give nobody. Do not edit the result."""
        if self.count and self.labels is None and not self.best_connected:
            seats = self.members(society).seats
            if are_few(self.count, len(seats)):
                chosen: set[int] = set()
                while len(chosen) < self.count:
                    chosen.add(seats.item(int(random.random() * len(seats))))
                return np.array(sorted(map(society.seats.occupant.item, chosen)), np.int32)
        agents = self.eligible(society)
        if self.amount == 0:
            return agents[:0]
        amount = self.count or int((self.fraction or 1) * len(agents) + 0.5)
        if amount == 0:
            raise InputError(f"`who` selects nobody, out of {len(agents)} agents that fit it.")
        if amount > len(agents):
            raise InputError(f"who.count is {amount}, but only {len(agents)} agents fit.")
        if amount == len(agents):
            return agents
        drawn = random.permutation(agents)
        if self.best_connected:
            degrees = society.structure.wiring.degrees(society.seat[drawn])
            drawn = drawn[np.argsort(-degrees, kind="stable")]
        return np.sort(drawn[:amount])


EVERYONE = Who()
