"""What the topologies with a graph share: a pinned seed, and detected communities."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pydantic import Field

from sim.core.arrays import Floats
from sim.core.space import PLANE, Space
from topology.basics.edges import Edges
from topology.basics.labels import Labels
from topology.basics.seats import Seats
from topology.kinds.topology import Poisson, surveyed
from topology.measures.louvain import ranked_communities
from topology.society.society import Society


@dataclass
class Plan:
    """A clean graph and its agents."""

    seats: Seats
    labels: Labels
    edges: Edges
    communities: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    attributes: dict[str, Floats] = field(default_factory=dict)
    """Numeric node attributes by name, one value for each agent: NaN where it has none."""
    edge_values: dict[str, Floats] = field(default_factory=dict)
    """`latency` and `loss`, one value for each row of `edges`: NaN where it has none."""
    homes: Floats | None = None
    """Each agent's x and y: NaN where it has none."""
    space: Space = PLANE

    def society(self, **options: Any) -> Society:
        """Return the society on this graph, with these further arguments of `Society`."""
        society = Society(
            self.seats,
            self.labels,
            self.edges,
            communities=self.communities,
            attributes=self.attributes,
            edge_values=self.edge_values,
            homes=self.homes,
            space=self.space,
            **options,
        )
        society.notices += self.notices
        return surveyed(society)


class GraphTopology(Poisson):
    """A topology whose games follow the edges of a graph."""

    seed: int | None = Field(None, ge=0)
    """Pins the graph and its detected communities. By default each run draws its own."""
    detect: bool = False
    """Whether to find the communities by the Louvain method, in place of any given."""

    @abstractmethod
    def plan(self, random: np.random.Generator) -> Plan:
        """Return the graph, or raise `ValueError`."""

    def build(self, random: np.random.Generator) -> Society:
        if self.seed is not None:
            random = np.random.default_rng(self.seed)
        plan = self.plan(random)
        self._set_rates(plan.seats, plan.labels)
        if self.detect and len(plan.edges):
            plan.seats.community = ranked_communities(plan.edges, len(plan.seats), random)
            plan.communities = [str(place) for place in range(plan.seats.community.max() + 1)]
            plan.notices.append(f"Communities detected: {len(plan.communities):,}.")
        return plan.society(pairing=self.pairing)
