"""Positions in a society, as opposed to the agents who hold them.

Edges, rates and journeys belong to seats. A newcomer who replaces an agent takes its seat, so
turnover rebuilds nothing.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

Ids = NDArray[np.int32]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

ROLES = ("both", "speaker", "listener", "traveller")
BOTH, SPEAKER, LISTENER, TRAVELLER = range(4)


@dataclass
class Seats:
    """One entry per seat in each array. Seats are only ever added."""

    occupant: Ids
    """The agent's id, or -1 once the seat is vacant."""
    community: Ids
    role: NDArray[np.int8]
    rate: Floats
    travellers_listen: bool
    splits: dict[str, Ids] = field(default_factory=dict)
    """For each split in force, by name: the part that each seat is in."""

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
        return np.not_equal(self.role, LISTENER)

    @property
    def listens(self) -> Mask:
        """Whether each seat's role lets its agent listen."""
        return np.array([True, False, True, self.travellers_listen])[self.role]

    def parts(self) -> Ids:
        """Number the groups that no split divides, from 0."""
        part = np.zeros(len(self), np.int64)
        for name in sorted(self.splits):
            side = self.splits[name]
            part = np.unique(part * (int(side.max()) + 2) + side, return_inverse=True)[1]
        return part.astype(np.int32)

    def add_like(self, hosts: Ids, occupants: Ids) -> None:
        """Add a seat with the community, role, rate and parts of each of these seats."""
        self.occupant = np.append(self.occupant, occupants)
        self.community = np.append(self.community, self.community[hosts])
        self.role = np.append(self.role, self.role[hosts])
        self.rate = np.append(self.rate, self.rate[hosts])
        self.splits = {name: np.append(side, side[hosts]) for name, side in self.splits.items()}
