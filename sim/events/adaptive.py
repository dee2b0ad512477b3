"""Events that change the edges according to how the games along them went."""

from abc import abstractmethod
from typing import ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from learning import Outcome
from sim.core.arrays import Floats, Ids
from sim.errors import InputError
from sim.events.event import Event, Firing
from sim.events.society import SocietyEvent, ends_of, refuse_contacts, require_room_for_edges
from sim.state.simulation import Simulation
from topology import Society, Ties
from topology.basics.seats import NOBODY
from topology.society import changes
from topology.society.pair_values import NEUTRAL, PairValues

TARGETS = np.zeros(len(Outcome))
"""By outcome, what a pair's value moves towards. A lost message says nothing about the pair."""
TARGETS[Outcome.SUCCESS], TARGETS[Outcome.LOST] = 1.0, np.nan


class OutcomeEvent(Event):
    """An event that follows each pair's value: a running mean of its successes, from 0.5."""

    takes_who: ClassVar[bool] = False
    reads_games: ClassVar[bool] = True
    doses: ClassVar[tuple[str, ...]] = ("rate",)

    rate: float = Field(0.05, ge=0, le=1)
    """The share of the way to 1 after a success, or else to 0, that a pair's value moves."""

    @model_validator(mode="after")
    def _is_repeated(self) -> Self:
        if self.every is None:
            raise InputError("say how often it looks at the games, such as `every = 100`.")
        return self

    @abstractmethod
    def respond(self, society: Society, firing: Firing, one: Ids, other: Ids, value: Floats) -> str:
        """Act on the pair of each game and its value now, and return words for the log."""

    def apply(self, sim: Simulation, firing: Firing) -> str:
        society, games, firing.agents = sim.society, firing.games, NOBODY
        values = PairValues(firing.memory)
        targets = TARGETS.take(games.outcome)
        moved = values.move(games.speaker, games.listener, targets, self.rate, society.present)
        return self.respond(society, firing, *moved)


class AdaptTies(OutcomeEvent):
    """Agents choose their partners by how well they have understood each other.

    A partner is drawn in proportion to the edge's weight times exp(`preference` × value).

    Example::

        AdaptTies(every=100, rate=0.05, preference=-10)
    """

    kind: ClassVar[str] = "adapt-ties"
    keeps_consensus: ClassVar[bool] = True

    preference: float = Field(5.0, ge=-100, le=100)
    """Above 0, agents seek those with whom they succeed; below 0, those with whom they fail."""

    def check(self, sim: Simulation) -> None:
        refuse_contacts(sim.society)
        require_room_for_edges(sim.society)

    def respond(self, society: Society, firing: Firing, one: Ids, other: Ids, value: Floats) -> str:
        society.set_affinities(one, other, np.exp(self.preference * (value - NEUTRAL)))
        return f"games counted: {len(value):,}"


class RewireFailing(OutcomeEvent, SocietyEvent):
    """Edges along which games keep failing are cut, and one end takes a new partner at random.

    Example::

        RewireFailing(every=100, rate=0.05, below=0.25)
    """

    kind: ClassVar[str] = "rewire-failing"
    keeps_consensus: ClassVar[bool] = True
    doses: ClassVar[tuple[str, ...]] = ("rate", "below")

    below: float = Field(0.25, ge=0, le=NEUTRAL)
    """An edge goes once its pair's value is below this. By default that takes 14 failures."""
    rewire: bool = True
    """Whether the edge moves, and so stays if there is no free partner. If not, it is only cut."""

    def check(self, sim: Simulation) -> None:
        society = sim.society
        if self.rewire:
            refuse_contacts(society)
            if society.everyone_meets and self.is_alone(sim):
                raise InputError(
                    "everyone already meets everyone, so no edge can move. Use a sparser "
                    "topology, or set `rewire = false` to cut only."
                )
        else:
            require_room_for_edges(society)

    def respond(self, society: Society, firing: Firing, one: Ids, other: Ids, value: Floats) -> str:
        done, failing = "edges rewired" if self.rewire else "edges cut", value < self.below
        if not failing.any():
            return f"{done}: 0"
        one, other = np.unique(np.sort([one[failing], other[failing]], axis=0), axis=1)
        if society.directed:
            one, other = np.append(one, other), np.append(other, one)
        old = Ties.of(one, other, society.weights(one, other))
        old, new = old.at(old.weight > 0), Ties.of(NOBODY, NOBODY, 0.0)
        if self.rewire:
            old, new = changes.rewired(society, old, society.members().ids, firing.random)
        if len(old.source):
            cut = Ties.of(old.source, old.target, 0.0)
            society.set_ties(ties := Ties.joined(new, cut))
            firing.agents = ends_of(ties)
            values = PairValues(firing.memory)
            values.reset(old.source, old.target, society.present)
        return f"{done}: {len(old.source):,}"
