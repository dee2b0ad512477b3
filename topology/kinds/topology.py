"""Topologies are settings. Each builds the society in which a run starts."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, field_validator

from sim.core.settings import FrozenSettings
from topology.basics.labels import Labels, as_text, some
from topology.basics.limits import FASTEST, LIGHTEST, MAX_MIXED_AGENTS
from topology.basics.seats import Seats
from topology.links.pairing import Pairing
from topology.society.society import Society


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

    def _set_rates(self, seats: Seats, labels: Labels) -> None:
        seats.rate[:] = self.rate
        for label, rate in self.rates.items():
            if 0 < rate < LIGHTEST:
                raise ValueError(f"rates: give {label!r} the rate 0, or at least {LIGHTEST:g}")
            try:
                seats.rate[labels.find(label, len(seats))] = rate
            except ValueError as error:
                raise ValueError(f"rates: {error}") from None


class Full(Poisson):
    """Full mixing: anyone meets anyone. No graph is built.

    Example::

        Full(agents=1000, rates={0: 5.0})
    """

    kind: ClassVar[str] = "full"

    agents: int = Field(10, ge=2, le=MAX_MIXED_AGENTS)
    """The size of the population."""

    def build(self, random: np.random.Generator) -> Society:
        seats, labels = Seats(self.agents), Labels(self.agents)
        self._set_rates(seats, labels)
        return surveyed(Society(seats, labels, None, pairing=self.pairing))


def surveyed(society: Society) -> Society:
    """Refuse a society in which no game is possible, and note who is left out of the games."""
    graph = society.graph
    if graph is not None and not len(graph):
        raise ValueError("the graph has no edge between two different agents, so nobody can meet")
    if not society.rate:
        raise ValueError(
            "nobody can start a game: give an agent with a rate above 0 an edge that leads from "
            "somebody who speaks to somebody who listens"
        )
    if graph is None:
        return society
    isolates, components = society.fragments()
    if isolates:
        alone = society.agents().filter(society.degrees() == 0)["label"]
        society.notices.append(
            f"Agents without an edge, who are kept but play no game: {isolates:,} ({some(alone)})."
        )
    if components - isolates > 1:
        society.notices.append(
            f"The graph has {components - isolates:,} separate components. No word can pass "
            "between them, so success does not imply a shared language."
        )
    if society.directed:
        sides = {"speak": graph.source, "listen": graph.target}
        for verb, ends in sides.items():
            if never := society.size - isolates - np.count_nonzero(np.bincount(ends)):
                society.notices.append(f"Agents whose edges never let them {verb}: {never:,}.")
    return society
