"""The agents of a society: the seat that each holds, and who has come and gone."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from sim.core.arrays import Floats, Ids, Mask, extended
from topology.basics.labels import Labels
from topology.basics.limits import MAX_MIXED_AGENTS, refuse_above
from topology.basics.seats import NOBODY, ROLES, Seats


def are_few(wanted: int, among: int) -> bool:
    """Whether drawing `wanted` items one by one is quicker than listing all `among` of them."""
    return 256 * wanted < among


class Members:
    """The present agents of some communities and one role. None stands for any."""

    def __init__(self, seats: Seats, communities: tuple[int, ...] | None, role: int | None) -> None:
        self._seats, self._communities, self._role = seats, communities, role
        taken = np.flatnonzero(seats.taken).astype(np.int32)
        self.seats = taken[self.fit(taken)]
        """Their seats in order, which a replacement leaves as they are."""
        self._ids: Ids | None = None

    def __len__(self) -> int:
        return len(self.seats)

    def fit(self, seats: Ids) -> Mask:
        """Return whether each of these seats has the community and role."""
        fits = np.ones(len(seats), np.bool_)
        if self._communities is not None:
            fits &= np.isin(self._seats.community[seats], self._communities)
        if self._role is not None:
            fits &= self._seats.role[seats] == self._role
        return fits

    @property
    def ids(self) -> Ids:
        """Their ids in order: one read-only array for as long as nobody comes or goes."""
        if self._ids is None:
            self._ids = np.sort(self._seats.occupant[self.seats])
        self._ids.flags.writeable = False
        return self._ids

    def add(self, seats: Ids) -> None:
        """Take in those of these new seats that fit."""
        seats = seats[self.fit(seats)]
        self.seats = extended(self.seats, seats)
        if self._ids is not None:
            self._ids = extended(self._ids, self._seats.occupant[seats])

    def follow(self, vacated: Ids) -> None:
        """Note that seats have other occupants, and leave out these, which now have none."""
        self._ids = None
        if len(vacated):
            self.seats = np.delete(self.seats, self.seats.searchsorted(vacated[self.fit(vacated)]))


class Population:
    """A society's first layer: arrays with an entry for every agent that there has been."""

    def __init__(
        self, seats: Seats, labels: Labels, communities: Sequence[str], values: Mapping[str, Floats]
    ) -> None:
        """`values` has each attribute's value for each founder."""
        self.seats, self._labels, self.communities = seats, labels, list(communities)
        self._values = {name: np.append(each, np.nan) for name, each in values.items()}
        self._populate(seats.occupant.copy())

    def _populate(self, seat: Ids) -> None:
        """Start from agents who hold, or held, these seats."""
        seats, self.seat, self.size = self.seats, seat, len(seat)
        self.present: Mask = seats.occupant[seat] == np.arange(self.size)
        self.community: Ids = seats.community[seat]
        self.role = seats.role[seat]
        self.speaks: Mask = seats.role_speaks[self.role]
        self.listens: Mask = seats.role_listens[self.role]
        self.attributes = {name: each[seats.home[seat]] for name, each in self._values.items()}
        self._members: dict[tuple[tuple[int, ...] | None, int | None], Members] = {}
        self._reported = self.size
        self._left: list[Ids] = []

    def _new_ids(self, count: int) -> Ids:
        refuse_above(self.size + count, MAX_MIXED_AGENTS, "agents in one run", "admit fewer")
        return np.arange(self.size, self.size + count, dtype=np.int32)

    def _add(self, seat: Ids) -> None:
        """Add an agent for each of these seats, who is present if the seat has its id."""
        seats, ids, role = self.seats, self._new_ids(len(seat)), self.seats.role.take(seat)
        self.seat, self.size = extended(self.seat, seat), self.size + len(seat)
        self.present = extended(self.present, seats.occupant.take(seat) == ids)
        self.community = extended(self.community, seats.community.take(seat))
        self.role = extended(self.role, role)
        self.speaks = extended(self.speaks, seats.role_speaks.take(role))
        self.listens = extended(self.listens, seats.role_listens.take(role))
        for name, each in self._values.items():
            self.attributes[name] = extended(self.attributes[name], each[seats.home[seat]])

    def hand_over(self, agents: Ids, newcomers: Ids) -> None:
        """Seat the absent newcomers who were added for these agents."""
        self.seats.occupant.put(self.seat.take(agents), newcomers)
        self.present.put(agents, False)
        self.present.put(newcomers, True)
        self._reseated()

    def _reseated(self, vacated: Ids = NOBODY) -> None:
        for members in self._members.values():
            members.follow(vacated)

    def take_changes(self) -> tuple[Ids, Ids]:
        """Return the agents who have joined, and those who have left, since the last call."""
        joined = left = NOBODY
        if self.size > self._reported:
            joined, self._reported = np.arange(self._reported, self.size, dtype=np.int32), self.size
        if self._left:
            left, self._left = np.sort(np.concatenate(self._left)), []
        return joined, left

    def members(
        self, communities: tuple[int, ...] | None = None, role: int | None = None
    ) -> Members:
        """Return the present agents of these communities and this role, by default of any."""
        if (communities, role) not in self._members:
            self._members[communities, role] = Members(self.seats, communities, role)
        return self._members[communities, role]

    def find(self, labels: Sequence[Hashable]) -> Ids:
        """Return the ids of these nodes or labels. An unknown one raises `ValueError`."""
        return np.array([self._labels.find(label, self.size) for label in labels], np.int32)

    def agents(self) -> pl.DataFrame:
        """Return every agent that there has been."""
        names = pl.Series([None, *self.communities], dtype=pl.String)
        return pl.DataFrame(
            {
                "agent": np.arange(self.size, dtype=np.int32),
                "label": self._labels.texts(self.size),
                "community": names.gather(self.community + 1),
                "role": pl.Series(ROLES).gather(self.role.astype(np.int32)),
            }
        )

    def _ids(self, agents: ArrayLike) -> Ids:
        """Return a user's agents as a flat array of its own, or raise `ValueError`."""
        ids = np.asarray(agents).reshape(-1)
        listed = ids.tolist()
        if listed and (ids.dtype.kind not in "iu" or min(listed) < 0 or max(listed) >= self.size):
            raise ValueError(
                f"agents are ids from 0 to {self.size - 1:,}: `find` gives those of labels"
            )
        return ids.astype(np.int32)

    def _pairs(self, sources: ArrayLike, targets: ArrayLike) -> tuple[Ids, Ids]:
        one, other = np.broadcast_arrays(self._ids(sources), self._ids(targets))
        return one.copy(), other.copy()

    def seats_of(self, sources: Ids, targets: Ids) -> tuple[Ids, Ids]:
        """Return the seats of these pairs of agents, in a form that is safe for the loops."""
        source, target = self.seat.take(sources), self.seat.take(targets)
        if source.ndim != 1 or source.shape != target.shape:
            raise ValueError("give two equally long, flat arrays of agents")
        return source, target
