"""Which group of learner settings each agent is in."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from learning import Learner
from sim.errors import InputError
from sim.randomness import Streams
from sim.settings.groups import LearnerGroup
from topology import Society


class AgentGroups:
    """Group 0 has the learner's own settings. Groups go by seat, and so survive turnover."""

    def __init__(
        self, groups: tuple[LearnerGroup, ...], learner: Learner, society: Society, streams: Streams
    ) -> None:
        self._groups, self._society = groups, society
        self.settings = ({}, *(group.settings for group in groups))
        self._by_seat = np.zeros(society.size, np.int32)
        for index, group in enumerate(groups):
            try:
                learner.variant(group.settings)
                members = group.who.select(society, streams.generator("learner groups", index))
            except ValueError as error:
                raise InputError(f"learner_groups.{index}: {error}") from error
            self._by_seat[society.seat[members]] = index + 1

    def admit(self, newcomers: NDArray[np.int32]) -> None:
        """A newcomer on a new seat joins a group that takes all of its community or role."""
        society, known = self._society, len(self._by_seat)
        if not self._groups or not len(new := newcomers[society.seat[newcomers] >= known]):
            return
        self._by_seat = np.pad(self._by_seat, (0, int(society.seat[new].max()) + 1 - known))
        for index, group in enumerate(self._groups):
            if group.who.labels is None and group.who.amount is None:
                members = new[group.who.members(society).fit(society.seat[new])]
                self._by_seat[society.seat[members]] = index + 1

    def by_agent(self) -> NDArray[np.int32]:
        """Each agent's group."""
        if not self._groups:
            return np.zeros(self._society.size, np.int32)
        return self._by_seat[self._society.seat]

    def with_names(self, agents: pl.DataFrame) -> pl.DataFrame:
        """Add each agent's `group`, if there are any: its position in the scenario, or null."""
        names = pl.Series([None, *map(str, range(len(self._groups)))], dtype=pl.String)
        return agents.with_columns(group=names.gather(self.by_agent())) if self._groups else agents

    def save(self) -> NDArray[np.int32] | None:
        return self._by_seat if self._groups else None

    def restore(self, saved: NDArray[np.int32] | None) -> None:
        if saved is not None:
            if not ((saved >= 0) & (saved < len(self.settings))).all():
                raise ValueError("an agent is in a group that the scenario lacks")
            self._by_seat = saved.astype(np.int32)
