"""The bases of all topologies, and the plan from which each builds its society."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field, field_validator

from sim.core.arrays import Floats, Mask
from sim.core.settings import FrozenSettings
from sim.core.space import PLANE, Space
from topology.basics.edges import Edges
from topology.basics.labels import Labels, as_text, some
from topology.basics.limits import FASTEST, LIGHTEST
from topology.basics.seats import Seats
from topology.links.pairing import Pairing
from topology.measures import ranked_communities
from topology.society.society import Society


@dataclass
class Plan:
    """The arguments of a `Society` while they are gathered, and the notices about them."""

    seats: Seats
    labels: Labels
    edges: Edges | None = None
    """A clean graph, or None for full mixing."""
    communities: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    attributes: dict[str, Floats] = field(default_factory=dict)
    """Numeric node attributes by name, one value for each agent: NaN where it has none."""
    edge_values: dict[str, Floats] = field(default_factory=dict)
    """`latency` and `loss`, one value for each row of `edges`: NaN where it has none."""
    homes: Floats | None = None
    """Each agent's x and y: NaN where it has none."""
    space: Space = PLANE

    def note_count(self, what: str, count: Any) -> None:
        """Add a notice of how many of these there are, if there are any."""
        if count:
            self.notices.append(f"{what}: {count:,}.")

    def note_agents(self, who: str, marked: Mask) -> None:
        """Add a notice that counts the marked agents and names a few, if there are any."""
        if marked.any():
            labels = self.labels.texts(len(marked)).filter(marked)
            self.notices.append(f"{who}: {len(labels):,} ({some(labels)}).")

    def society(self, **options: Any) -> Society:
        """Return the society, given further arguments. Refuse one in which no game is possible."""
        if self.edges is not None and not len(self.edges):
            raise ValueError(
                "the graph has no edge between two different agents, so nobody can meet"
            )
        options |= vars(self)
        del options["notices"]
        society = Society(graph=options.pop("edges"), **options)
        if not society.rate:
            raise ValueError(
                "nobody can start a game: give an agent with a rate above 0 an edge that leads "
                "from somebody who speaks to somebody who listens"
            )
        if self.edges is not None:
            self._note_gaps(society, self.edges)
        society.notices += self.notices
        return society

    def _note_gaps(self, society: Society, edges: Edges) -> None:
        """Note whom the graph leaves out of the games, or keeps apart."""
        isolates, components = society.fragments()
        if isolates:
            alone = society.degrees() == 0
            self.note_agents("Agents without an edge, who are kept but play no game", alone)
        if components - isolates > 1:
            self.notices.append(
                f"The graph has {components - isolates:,} separate components. No word can pass "
                "between them, so success does not imply a shared language."
            )
        if edges.directed:
            for verb, ends in ("speak", edges.source), ("listen", edges.target):
                never = society.size - isolates - np.count_nonzero(np.bincount(ends))
                self.note_count(f"Agents whose edges never let them {verb}", never)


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

    def _society(self, plan: Plan, **options: Any) -> Society:
        """Return the plan's society, with these settings' rates and pairing."""
        plan.seats.rate[:] = self.rate
        for label, rate in self.rates.items():
            if 0 < rate < LIGHTEST:
                raise ValueError(f"rates: give {label!r} the rate 0, or at least {LIGHTEST:g}")
            try:
                plan.seats.rate[plan.labels.find(label, len(plan.seats))] = rate
            except ValueError as error:
                raise ValueError(f"rates: {error}") from None
        return plan.society(pairing=self.pairing, **options)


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
