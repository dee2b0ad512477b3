"""Choosing agents, for an event or a group of sensors."""

from collections.abc import Iterable
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator, model_validator

from sim.core.arrays import Floats, Ids, Mask
from sim.errors import InputError, suggest
from sim.settings.base import Settings
from topology import ROLES, Society
from topology.society.population import Members, are_few


def _is_none(setting: object) -> bool:
    return setting is None


class Who(Settings):
    """Which agents. Labels, community, role and region narrow the choice; then a number are drawn.

    Example::

        Who(community="north", fraction=0.1)
        Who(centre=(0.5, 0.5), radius=0.2)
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
    centre: tuple[float, float] | None = Field(None, exclude_if=_is_none)
    """With `radius`: only those who are then within this circle. x and y, or longitude first."""
    radius: float | None = Field(None, ge=0, exclude_if=_is_none)
    """The circle's radius, in kilometres if positions are longitude and latitude."""
    x: tuple[float, float] | None = Field(None, exclude_if=_is_none)
    """Only those whose x, or longitude, is then from the first number to the second."""
    y: tuple[float, float] | None = Field(None, exclude_if=_is_none)
    """The same for y, or latitude. With `x`, it makes a box."""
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
        if (self.centre is None) != (self.radius is None):
            raise InputError("a circle needs both `centre` and `radius`.")
        return self

    @property
    def has_region(self) -> bool:
        """Whether it goes by where agents are."""
        return bool(self.centre or self.x or self.y)

    @property
    def amount(self) -> float | None:
        """The `count` or the `fraction`, or None if it takes all who fit."""
        return self.fraction if self.count is None else self.count

    @property
    def communities(self) -> tuple[str, ...]:
        """The names in `community`: none, one or several."""
        return (self.community,) if isinstance(self.community, str) else self.community or ()

    def members(self, society: Society) -> Members:
        """The present agents that fit the community and role, whatever their labels or place."""
        if self.has_region:
            self._check_region(society)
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

    def _check_region(self, society: Society) -> None:
        if not society.has_positions:
            raise InputError(
                "who: a region needs positions, and this topology has none. Lattice, Spatial, "
                "Mobile and Communities with `travel` have them, as do nodes with x and y, or "
                "longitude and latitude."
            )
        space = society.space
        for name, span, period in zip("xy", (self.x, self.y), space.periods, strict=True):
            if span and span[0] > span[1] and not period:
                raise InputError(f"who.{name} is {list(span)}: give the lower number first.")
        if space.kind == "sphere" and self.centre and abs(self.centre[1]) > 90:
            raise InputError(f"who.centre is {list(self.centre)}: give longitude, then latitude.")

    def check_reach(self, society: Society) -> None:
        """Refuse a region that lies beyond all the places to which agents can come."""
        if not self.has_region or any(society.space.periods):
            return
        low, high = _corners(society)
        spans = np.array([span or (-np.inf, np.inf) for span in (self.x, self.y)])
        gap = np.hypot(*(np.clip(self.centre, low, high) - self.centre)) if self.centre else 0
        if gap > (self.radius or 0) or (spans[:, 0] > high).any() or (spans[:, 1] < low).any():
            raise InputError(f"who: nobody can come into the region. {_extent(society)}")

    def fit(self, society: Society, seats: Ids, time: float | None = None) -> Mask:
        """Whether each seat has the community and role, and is in the region now or at `time`."""
        fits = self.members(society).fit(seats)
        if self.has_region and (positions := society.positions(time)) is not None:
            points, space = positions[seats], society.space
            fits &= space.in_box(points, self.x, self.y)
            if self.radius is not None:  # Rounding must not decide about those on the rim.
                fits &= space.distances(points, np.array(self.centre)) <= self.radius * (1 + 1e-9)
        return fits

    def eligible(self, society: Society, time: float | None = None) -> NDArray[np.int32]:
        """The present agents that fit, before any are drawn, in order. Do not edit the result."""
        agents = self.members(society).ids
        if self.labels is None:
            return (
                agents[self.fit(society, society.seat[agents], time)] if self.has_region else agents
            )
        try:
            agents = np.unique(society.find(self.labels))
        except ValueError as error:
            raise InputError(f"who.labels: {error}") from error
        return agents[society.present[agents] & self.fit(society, society.seat[agents], time)]

    def select(
        self,
        society: Society,
        random: np.random.Generator,
        time: float | None = None,
        may_miss: bool = False,
    ) -> NDArray[np.int32]:
        """Choose agents, in order. Do not edit the result.

        Only an amount of 0 gives nobody, unless it `may_miss`: where agents come and go, a region
        then gives those who happen to be there, however few.
        """
        if self.count and self.labels is None and not (self.best_connected or self.has_region):
            seats = self.members(society).seats
            if are_few(self.count, len(seats)):
                chosen: set[int] = set()
                while len(chosen) < self.count:
                    chosen.add(seats.item(int(random.random() * len(seats))))
                return np.array(sorted(map(society.seats.occupant.item, chosen)), np.int32)
        agents = self.eligible(society, time)
        if self.amount == 0:
            return agents[:0]
        amount = self.count or int((self.fraction or 1) * len(agents) + 0.5)
        if may_miss and self.has_region and society.moving:
            amount = min(amount, len(agents))
        elif self.has_region and not len(agents):
            raise InputError(f"who: nobody who fits is in the region. {_extent(society)}")
        elif amount == 0:
            raise InputError(f"`who` selects nobody, out of {len(agents)} agents that fit it.")
        if amount > len(agents):
            raise InputError(f"who.count is {amount}, but only {len(agents)} agents fit.")
        if amount == len(agents):
            return agents
        drawn = random.permutation(agents)
        if self.best_connected:
            degrees = society.degrees(drawn)
            drawn = drawn[np.argsort(-degrees, kind="stable")]
        return np.sort(drawn[:amount])


def _corners(society: Society) -> tuple[Floats, Floats]:
    """The least and the greatest x and y that an agent can have."""
    positions = np.eye(2) if society.movement else np.asarray(society.homes())
    return np.nanmin(positions, axis=0), np.nanmax(positions, axis=0)


def _extent(society: Society) -> str:
    (left, bottom), (right, top) = _corners(society)
    x, y = ("longitude", "latitude") if society.space.kind == "sphere" else ("x", "y")
    return f"Agents have {x} from {left:g} to {right:g}, and {y} from {bottom:g} to {top:g}."


EVERYONE = Who()
