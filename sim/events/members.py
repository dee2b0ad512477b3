"""Events that change who is there."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from sim.errors import InputError
from sim.events.event import Firing, at_least_one
from sim.events.society import SocietyEvent, refuse_contacts, require_room_for_edges
from sim.settings.who import Who
from sim.state.simulation import Simulation
from topology import Travel
from topology.basics.limits import MAX_GRAPH_AGENTS
from topology.basics.seats import BOTH, TRAVELLER
from topology.society import changes


class RemoveAgents(SocietyEvent):
    """Agents leave for good, with their edges. To take them out for a while, cut those instead.

    Example::

        RemoveAgents(at_game=10_000, who=Who(count=3, best_connected=True))
    """

    kind: ClassVar[str] = "remove-agents"
    keeps_consensus: ClassVar[bool] = True

    _spares_some = at_least_one("who", ask="say `who` leaves, such as `who.count = 5`.")

    def apply(self, sim: Simulation, firing: Firing) -> str:
        sim.society.remove(firing.agents)
        return f"agents removed: {len(firing.agents):,}"


class Arrival(SocietyEvent):
    """An event that adds `count` agents. If it lasts, they leave at its end."""

    lasts: ClassVar[bool] = True
    recruits: ClassVar[bool] = True
    doses: ClassVar[tuple[str, ...]] = ("count",)

    count: int = Field(1, ge=0, le=MAX_GRAPH_AGENTS)
    """How many arrive."""

    def undo(self, sim: Simulation, firing: Firing) -> None:
        sim.society.remove(firing.agents)


class Newcomers(Arrival):
    """Agents who know no word settle beside hosts drawn from `who`. If it lasts, they leave.

    Example::

        Newcomers(at_game=10_000, count=5, neighbours=3, preferential=True)
    """

    kind: ClassVar[str] = "newcomers"

    neighbours: int | None = Field(None, ge=1)
    """Edges to this many hosts. By default, each meets one host and all whom that host meets."""
    preferential: bool = False
    """Whether hosts are drawn in proportion to their number of neighbours, plus one."""

    def check(self, sim: Simulation) -> None:
        society = sim.society
        refuse_contacts(society)
        if self.who.labels is None and not (self.who.has_region and society.moving):
            hosts = changes.hosts_among(society, self.who.select(society, np.random.default_rng(0)))
            if (self.neighbours or 0) > len(hosts):
                raise InputError(f"`neighbours` is above the {len(hosts)} hosts in `who`.")
        if self.neighbours and not np.isin(society.role, (BOTH, TRAVELLER)).all():
            raise InputError("`neighbours` needs agents who both speak and listen: leave it out.")
        if self.neighbours and not society.movement:
            require_room_for_edges(society)

    def apply(self, sim: Simulation, firing: Firing) -> str:
        society, random = sim.society, firing.random
        if self.who.has_region and (society.role[firing.agents] == TRAVELLER).all():
            firing.agents = firing.agents[:0]
            return "newcomers: 0, since only travellers are in the region"
        hosts = changes.hosts_among(society, firing.agents)
        if self.neighbours:
            firing.agents = changes.admit_among(
                society, hosts, self.count, self.neighbours, self.preferential, random
            )
        else:
            hosts = changes.draw_hosts(society, hosts, self.count, False, self.preferential, random)
            firing.agents = changes.admit_beside(society, hosts)
        return f"newcomers: {self.count:,}"


class AddTravellers(Arrival):
    """Travellers who know no word begin to visit all communities. If it lasts, they leave.

    Example::

        AddTravellers(at_game="fork", count=2, travel=Travel(stay=50))
    """

    kind: ClassVar[str] = "add-travellers"
    takes_who: ClassVar[bool] = False

    travel: Travel | None = None
    """Their journeys: by default the topology's. Without either, they are everywhere at once."""

    def _travel(self, sim: Simulation) -> Travel | None:
        return self.travel or sim.society.journeys.travel

    def check(self, sim: Simulation) -> None:
        refuse_contacts(sim.society)
        if not sim.society.communities:
            raise InputError("travellers need communities to visit, and this topology has none.")
        require_room_for_edges(sim.society)
        if travel := self._travel(sim):
            travel.routes(sim.society.communities, self.count)

    def apply(self, sim: Simulation, firing: Firing) -> str:
        firing.agents = changes.admit_travellers(
            sim.society, self.count, self._travel(sim), firing.random, sim.now
        )
        return f"travellers: {self.count:,}"


class Turnover(SocietyEvent):
    """Agents leave, and newcomers who know no word take their places. `every` makes it steady.

    Example::

        Turnover(every=1000, who=Who(count=2))
    """

    kind: ClassVar[str] = "turnover"
    recruits: ClassVar[bool] = True

    who: Who = Who(count=1)
    """The agents who are replaced each time: by default one, drawn at random."""

    def apply(self, sim: Simulation, firing: Firing) -> str:
        return self.detail(sim.society.replace(firing.agents)[0])

    @staticmethod
    def detail(first: int) -> str:
        """The words for the log, given the first newcomer."""
        return f"replaced from id {first}"
