"""Positions in a society, as opposed to the agents who hold them.

Edges, rates and journeys belong to seats. A newcomer who replaces an agent takes its seat, so
turnover rebuilds nothing.
"""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sim.core.arrays import Floats, Ids, Mask, extended
from sim.core.stored import checked
from topology.basics.limits import FASTEST, LIGHTEST

ROLES = ("both", "speaker", "listener", "traveller")
BOTH, SPEAKER, LISTENER, TRAVELLER = range(4)
NOBODY: Ids = np.empty(0, np.int32)


@dataclass
class Seats:
    """One entry per seat in each array. Seats are only ever added."""

    occupant: Ids
    """The agent's id, or -1 once the seat is vacant."""
    community: Ids
    role: NDArray[np.int8]
    rate: Floats
    home: Ids
    """The founder from whom the seat takes its attributes, and its edges' latency and loss."""
    travellers_listen: bool
    splits: dict[str, Ids] = field(default_factory=dict)
    """For each split in force, by name: the side that each seat is on."""

    def __post_init__(self) -> None:
        self.role_speaks: Mask = np.array([True, True, False, True])
        self.role_listens: Mask = np.array([True, False, True, self.travellers_listen])
        self.divide(self.splits)

    @classmethod
    def of(
        cls, count: int, community: Ids | None = None, role: NDArray[np.int8] | None = None
    ) -> Self:
        """Seat agents 0, 1, ... Travellers also listen if there are agents who do both."""
        role = np.zeros(count, np.int8) if role is None else role
        return cls(
            occupant=np.arange(count, dtype=np.int32),
            community=np.full(count, -1, np.int32) if community is None else community,
            role=role,
            rate=np.ones(count),
            home=np.arange(count, dtype=np.int32),
            travellers_listen=bool((role == BOTH).any()),
        )

    def __len__(self) -> int:
        return len(self.occupant)

    @property
    def taken(self) -> Mask:
        """Whether an agent holds each seat."""
        return self.occupant >= 0

    @property
    def speaks(self) -> Mask:
        """Whether each seat's role lets its agent speak."""
        return self.role_speaks[self.role]

    @property
    def listens(self) -> Mask:
        """Whether each seat's role lets its agent listen."""
        return self.role_listens[self.role]

    def divide(self, splits: dict[str, Ids]) -> None:
        """Put these splits in force. Seats get the same `part` if no split keeps them apart."""
        part = np.zeros(len(self), np.int64)
        for name in sorted(splits):
            sides, side = np.unique(splits[name], return_inverse=True)
            part = np.unique(part * len(sides) + side, return_inverse=True)[1]
        self.splits = splits
        self.part: Ids = part.astype(np.int32)

    def add_like(self, hosts: Ids, occupants: Ids) -> None:
        """Add a seat with the community, role, rate and part of each of these seats."""
        self.occupant = extended(self.occupant, occupants)
        for name in "community", "role", "rate", "home", "part":
            column = getattr(self, name)
            setattr(self, name, extended(column, column[hosts]))
        for name, side in self.splits.items():
            self.splits[name] = extended(side, side[hosts])

    def save(self) -> dict[str, Any]:
        """Return copies of the arrays, for a checkpoint."""
        names = "occupant", "community", "role", "rate", "home"
        splits = [[name, side.copy()] for name, side in self.splits.items()]
        return {name: getattr(self, name).copy() for name in names} | {"splits": splits}

    def restored(self, saved: dict[str, Any], agents: int, communities: int) -> "Seats":
        """Return what these founders' seats had become when they were saved."""
        occupant = checked(saved["occupant"], "occupants", np.int32, (None,), -1, agents - 1)
        shape = occupant.shape
        home = np.where(np.arange(len(occupant)) < len(self), np.arange(len(occupant)), -1)
        home = home.astype(np.int32) if saved["home"] is None else saved["home"]
        seats = Seats(
            occupant,
            checked(saved["community"], "communities", np.int32, shape, -1, communities - 1),
            checked(saved["role"], "roles", np.int8, shape, 0, len(ROLES) - 1),
            checked(saved["rate"], "rates", np.float64, shape, 0, FASTEST),
            checked(home, "homes", np.int32, shape, -1, len(self) - 1),
            self.travellers_listen,
            {name: checked(side, "splits", np.int32, shape) for name, side in saved["splits"]},
        )
        if not np.array_equal(seats.role[: len(self)], self.role):
            raise ValueError("the stored seats do not begin with those of the topology")
        if ((seats.rate > 0) & (seats.rate < LIGHTEST)).any():
            raise ValueError(f"the stored rates must be 0 or at least {LIGHTEST:g}")
        return seats
