"""Positions in a society, as opposed to the agents who hold them.

Edges, rates and journeys belong to seats. A newcomer who replaces an agent takes its seat, so
turnover rebuilds nothing.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.core.arrays import Ids, Mask, checked, extended
from topology.basics.limits import FASTEST, LIGHTEST

ROLES = ("both", "speaker", "listener", "traveller")
BOTH, SPEAKER, LISTENER, TRAVELLER = range(4)
NOBODY: Ids = np.empty(0, np.int32)


class Seats:
    """One entry per seat in each array. Seats are only ever added."""

    def __init__(
        self, count: int, community: Ids | None = None, role: NDArray[np.int8] | None = None
    ) -> None:
        """Seat agents 0, 1, ... Travellers also listen if there are agents who do both."""
        self.occupant: Ids = np.arange(count, dtype=np.int32)
        """The agent's id, or -1 once the seat is vacant."""
        self.community = np.full(count, -1, np.int32) if community is None else community
        self.role = np.zeros(count, np.int8) if role is None else role
        self.rate = np.ones(count)
        self.home = self.occupant.copy()
        """The founder from whom the seat takes its attributes, and its edges' latency and loss."""
        self.role_speaks: Mask = np.array([True, True, False, True])
        self.role_listens: Mask = np.array([True, False, True, (self.role == BOTH).any()])
        self.divide({})

    def __len__(self) -> int:
        return len(self.occupant)

    @property
    def taken(self) -> Mask:
        """Whether an agent holds each seat."""
        return self.occupant >= 0

    def divide(self, splits: dict[str, Ids]) -> None:
        """Put these splits in force, each with its name and the side that every seat is on."""
        part = np.zeros(len(self), np.int64)
        for name in sorted(splits):
            sides, side = np.unique(splits[name], return_inverse=True)
            part = np.unique(part * len(sides) + side, return_inverse=True)[1]
        self.splits = splits
        self.part: Ids = part.astype(np.int32)
        """The same for seats that no split keeps apart."""

    def apart(self, source: Ids, target: Ids) -> Mask:
        """Return whether a split lies between each pair of seats."""
        return np.not_equal(self.part[source], self.part[target])

    def add_like(self, hosts: Ids, occupants: Ids) -> None:
        """Add a seat with the community, role, rate and part of each of these seats."""
        self.occupant = extended(self.occupant, occupants)
        for name in "community", "role", "rate", "home", "part":
            column = getattr(self, name)
            setattr(self, name, extended(column, column[hosts]))
        self.splits = {name: extended(side, side[hosts]) for name, side in self.splits.items()}

    def save(self) -> dict[str, Any]:
        """Return copies of the arrays, for a checkpoint."""
        names = "occupant", "community", "role", "rate", "home"
        splits = [[name, side.copy()] for name, side in self.splits.items()]
        return {name: getattr(self, name).copy() for name in names} | {"splits": splits}

    def restore(self, saved: dict[str, Any], agents: int, communities: int) -> None:
        """Make the founders' seats what they had become when they were saved."""
        founders, roles, home = len(self), self.role, saved["home"]
        self.occupant = checked(saved["occupant"], "occupants", np.int32, (None,), -1, agents - 1)
        shape, last = self.occupant.shape, communities - 1
        self.community = checked(saved["community"], "communities", np.int32, shape, -1, last)
        self.role = checked(saved["role"], "roles", np.int8, shape, 0, len(ROLES) - 1)
        self.rate = checked(saved["rate"], "rates", np.float64, shape, 0, FASTEST)
        if not np.array_equal(self.role[:founders], roles):
            raise ValueError("the stored seats do not begin with those of the topology")
        if ((self.rate > 0) & (self.rate < LIGHTEST)).any():
            raise ValueError(f"the stored rates must be 0 or at least {LIGHTEST:g}")
        if home is None:
            home = np.pad(self.home, (0, len(self) - founders), constant_values=-1)
        self.home = checked(home, "homes", np.int32, shape, -1, founders - 1)
        splits = saved["splits"]
        self.divide({name: checked(side, "splits", np.int32, shape) for name, side in splits})
