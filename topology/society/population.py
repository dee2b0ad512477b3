"""The agents of a society: the seat that each holds, and who has come and gone."""

from collections.abc import Iterable, Mapping

import numpy as np

from sim.core.arrays import Floats, Ids, Mask, extended
from topology.basics.limits import MAX_MIXED_AGENTS, refuse_above
from topology.basics.seats import NOBODY, ROLES, TRAVELLER, Seats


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

    def drop(self, seats: Ids) -> None:
        """Leave out these seats, which were occupied until now."""
        self.seats = np.delete(self.seats, self.seats.searchsorted(seats[self.fit(seats)]))
        self._ids = None

    def reseated(self) -> None:
        """Note that some seat has a new occupant."""
        self._ids = None


class Population:
    """Arrays with an entry for every agent that there has been, present or not."""

    def __init__(self, seats: Seats, seat: Ids, attributes: Mapping[str, Floats]) -> None:
        """`seat` has each agent's seat, and `attributes` a value for each founder."""
        self.seats, self.seat, self.size = seats, seat, len(seat)
        self.present: Mask = seats.occupant[seat] == np.arange(self.size)
        self.community: Ids = seats.community[seat]
        self.role = seats.role[seat]
        self.speaks: Mask = seats.role_speaks[self.role]
        self.listens: Mask = seats.role_listens[self.role]
        self.attributes = {
            name: np.append(values, np.nan)[seats.home[seat]] for name, values in attributes.items()
        }
        self.by_role = np.bincount(self.role[self.present], minlength=len(ROLES))
        """The number of present agents of each role."""
        self._members: dict[tuple[tuple[int, ...] | None, int | None], Members] = {}
        self._reported = self.size
        self._left: list[Ids] = []

    def members(self, communities: tuple[int, ...] | None, role: int | None) -> Members:
        """Return the present agents of these communities and this role, kept up to date."""
        if (communities, role) not in self._members:
            self._members[communities, role] = Members(self.seats, communities, role)
        return self._members[communities, role]

    def seats_of(self, sources: Ids, targets: Ids) -> tuple[Ids, Ids]:
        """Return the seats of these pairs of agents, in a form that is safe for the loops."""
        source, target = self.seat.take(sources), self.seat.take(targets)
        if source.ndim != 1 or source.shape != target.shape:
            raise ValueError("give two equally long, flat arrays of agents")
        return source, target

    def take_changes(self) -> tuple[Ids, Ids]:
        """Return the agents who have joined, and those who have left, since the last call."""
        joined = left = NOBODY
        if self.size > self._reported:
            joined, self._reported = np.arange(self._reported, self.size, dtype=np.int32), self.size
        if self._left:
            left, self._left = np.concatenate(self._left), []
            left.sort()
        return joined, left

    def _add_like(self, models: Ids, seats: Ids) -> Ids:
        """Add an agent like each model, in these seats, and return their ids."""
        size = self.size + len(models)
        refuse_above(size, MAX_MIXED_AGENTS, "agents in one run", "admit fewer")
        models = models.astype(np.intp)
        self.seat = extended(self.seat, seats)
        self.present = extended(self.present, np.ones(len(models), np.bool_))
        self.community = extended(self.community, self.community[models])
        self.role = extended(self.role, self.role[models])
        self.speaks = extended(self.speaks, self.speaks[models])
        self.listens = extended(self.listens, self.listens[models])
        for name, values in self.attributes.items():
            self.attributes[name] = extended(values, values[models])
        newcomers, self.size = np.arange(self.size, size, dtype=np.int32), size
        return newcomers

    def replace(self, agents: Ids) -> Ids:
        """Give the seats of these distinct, present agents to newcomers, and return their ids."""
        newcomers = self._add_like(agents, self.seat.take(agents))
        self.hand_over(agents, newcomers)
        self._left.append(agents)
        return newcomers

    def expect(self, choices: Iterable[Ids]) -> tuple[Ids, Ids]:
        """Add absent newcomers for a series of equally large replacements, which `hand_over` makes.

        Each choice is made among those whom the earlier ones have seated. Return who leaves and
        who joins, with a row for each replacement.
        """
        occupant, first, left = self.seats.occupant, self.size, []
        seats: list[int] = []
        for agents in choices:
            left.append(agents)
            for agent in agents.tolist():
                seats.append(self.seat.item(agent) if agent < first else seats[agent - first])
                occupant[seats[-1]] = first + len(seats) - 1
            self._reseated()
        old, taken = np.array(left), np.array(seats, np.int32)
        occupant[self.seat[old[old < first]]] = old[old < first]
        newcomers = self._add_like(occupant[taken], taken)
        self.present[first:] = False
        self._reseated()
        return old, newcomers.reshape(old.shape)

    def hand_over(self, agents: Ids, newcomers: Ids) -> None:
        """Seat the newcomers who were added for these agents."""
        self.seats.occupant.put(self.seat.take(agents), newcomers)
        self.present.put(agents, False)
        self.present.put(newcomers, True)
        self._reseated()

    def _reseated(self) -> None:
        for members in self._members.values():
            members.reseated()

    def admit(self, hosts: Ids, travellers: bool = False) -> Ids:
        """Add an agent like each host, or else travellers, in new seats, and return their ids."""
        seats = np.arange(len(self.seats), len(self.seats) + len(hosts), dtype=np.int32)
        newcomers = self._add_like(hosts, seats)
        self.seats.add_like(self.seat[hosts], newcomers)
        if travellers:
            own, new = self.seats, newcomers
            own.role[seats] = self.role[new] = TRAVELLER
            own.community[seats] = own.home[seats] = self.community[new] = -1
            self.speaks[new], self.listens[new] = True, own.travellers_listen
            for values in self.attributes.values():
                values[new] = np.nan
        self.by_role += np.bincount(self.role[newcomers], minlength=len(ROLES))
        for members in self._members.values():
            members.add(seats)
        return newcomers

    def remove(self, agents: Ids) -> None:
        """Vacate the seats of these distinct, present agents."""
        seats = self.seat[agents]
        self.seats.occupant[seats], self.present[agents] = -1, False
        self.by_role -= np.bincount(self.role[agents], minlength=len(ROLES))
        self._left.append(agents)
        for members in self._members.values():
            members.drop(seats)
