"""Choosing agents, for an event or a group of sensors."""

from collections.abc import Iterable
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator, model_validator

from sim.errors import InputError, suggest
from sim.settings.base import Settings
from topology import ROLES, Society


class Who(Settings):
    """Which agents. Labels, community and role narrow the choice; then a number are drawn.

    Example::

        Who(community="north", fraction=0.1)
    """

    count: int | None = Field(None, ge=1)
    """This many agents."""
    fraction: float | None = Field(None, gt=0, le=1)
    """This share of the agents, rounded to the nearest whole number."""
    labels: tuple[str, ...] | None = Field(None, min_length=1)
    """Only the agents with these labels, which are the nodes of the graph."""
    community: str | None = None
    """Only the members of this community."""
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
        return None if community is None else str(community)

    @model_validator(mode="after")
    def _one_amount(self) -> Self:
        if self.count and self.fraction:
            raise InputError("give `count` or `fraction`, not both.")
        if self.best_connected and not (self.count or self.fraction):
            raise InputError("`best_connected` needs a `count` or a `fraction`.")
        return self

    def eligible(self, society: Society) -> NDArray[np.int32]:
        """The present agents that fit the labels, community and role."""
        fits = society.present.copy()
        if self.labels is not None:
            try:
                fits &= np.isin(np.arange(society.size), society.find(self.labels))
            except ValueError as error:
                raise InputError(f"who.labels: {error}") from error
        if self.community is not None:
            if self.community not in society.communities:
                raise InputError(
                    f"who.community: there is no community {self.community!r}. "
                    + suggest(self.community, society.communities)
                )
            fits &= society.community == society.communities.index(self.community)
        if self.role is not None:
            fits &= society.role == ROLES.index(self.role)
        return np.flatnonzero(fits).astype(np.int32)

    def select(self, society: Society, random: np.random.Generator) -> NDArray[np.int32]:
        """Choose agents, or refuse a choice of nobody."""
        agents = self.eligible(society)
        amount = self.count or int((self.fraction or 1) * len(agents) + 0.5)
        if amount == 0:
            raise InputError(f"`who` selects nobody, out of {len(agents)} agents that fit it.")
        if amount > len(agents):
            raise InputError(f"who.count is {amount}, but only {len(agents)} agents fit.")
        if amount == len(agents):
            return agents
        drawn = random.permutation(agents)
        if self.best_connected:
            drawn = drawn[np.argsort(-society.degrees()[drawn].astype(float), kind="stable")]
        return np.sort(drawn[:amount])
