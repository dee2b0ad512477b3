"""The bases of all topologies, and the survey of the society that each builds."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, field_validator

from sim.core.settings import FrozenSettings
from topology.basics.labels import as_text
from topology.basics.limits import FASTEST, LIGHTEST
from topology.links.pairing import Pairing
from topology.measures import ranked_communities
from topology.society.society import Society
from topology.society.structure import Plan


class Topology(FrozenSettings, arbitrary_types_allowed=True, coerce_numbers_to_str=True):
    """Who can meet whom. A new kind declares its settings as fields and overrides `build`."""

    kind: ClassVar[str] = ""

    @abstractmethod
    def build(self, random: np.random.Generator) -> Society:
        """Return the society at the start of a run, or raise `ValueError`."""


class Poisson(Topology):
    """A topology whose games are drawn, at the sum of the agents' rates."""

    pairing: Pairing = "speaker-first"
    """Who is drawn first: a speaker or a listener, by its rate, or an edge, by its weight."""
    rate: float = Field(1.0, ge=1 / FASTEST, le=FASTEST)
    """The games that each agent starts per unit of time."""
    rates: dict[str, Annotated[float, Field(ge=0, le=FASTEST)]] = Field(default_factory=dict)
    """The rates of the agents that differ, by label. With 0 an agent only answers."""

    @field_validator("rates", mode="before")
    @classmethod
    def _by_text(cls, rates: object) -> object:
        if isinstance(rates, Mapping):
            return {as_text(label): rate for label, rate in rates.items()}
        return rates

    def _society(self, plan: Plan) -> Society:
        """Return the plan's society, with these settings' rates and pairing."""
        plan.pairing, plan.seats.rate[:] = self.pairing, self.rate
        for label, rate in self.rates.items():
            if 0 < rate < LIGHTEST:
                raise ValueError(f"rates: give {label!r} the rate 0, or at least {LIGHTEST:g}")
            try:
                plan.seats.rate[plan.labels.find(label, len(plan.seats))] = rate
            except ValueError as error:
                raise ValueError(f"rates: {error}") from None
        return surveyed(plan)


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
        if self.detect and plan.edges:
            plan.seats.community = ranked_communities(plan.edges, len(plan.seats), random)
            plan.communities = [str(place) for place in range(plan.seats.community.max() + 1)]
            plan.note_count("Communities detected", len(plan.communities))
        return self._society(plan)


def surveyed(plan: Plan) -> Society:
    """Return the plan's society, noting who is left out of the games. Refuse one without any."""
    graph = plan.edges
    if graph is not None and not len(graph):
        raise ValueError("the graph has no edge between two different agents, so nobody can meet")
    society = Society(plan)
    if not society.rate:
        raise ValueError(
            "nobody can start a game: give an agent with a rate above 0 an edge that leads from "
            "somebody who speaks to somebody who listens"
        )
    if graph is None:
        return society
    isolates, components = society.fragments()
    if isolates:
        alone = society.degrees() == 0
        plan.note_agents("Agents without an edge, who are kept but play no game", alone)
    if components - isolates > 1:
        plan.notices.append(
            f"The graph has {components - isolates:,} separate components. No word can pass "
            "between them, so success does not imply a shared language."
        )
    if graph.directed:
        for verb, ends in ("speak", graph.source), ("listen", graph.target):
            never = society.size - isolates - np.count_nonzero(np.bincount(ends))
            plan.note_count(f"Agents whose edges never let them {verb}", never)
    return society
