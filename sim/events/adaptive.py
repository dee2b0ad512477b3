"""Events that change the edges according to how the games along them went."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from sim.errors import InputError
from sim.events.event import Event, Firing, at_least_one
from sim.events.society import (
    SocietyEvent,
    ends_of,
    refuse_contacts,
    require_edges_to_move,
    require_room_for_edges,
)
from sim.games.tie_rules import CUT, MOVE, WEIGH, Rule, Work, choose_ties, move_values
from sim.state.simulation import Simulation
from topology import Ties
from topology.basics.seats import NOBODY
from topology.society.pair_values import NEUTRAL, values_in


class OutcomeEvent(Event):
    """An event that follows each pair's value: a running mean of its successes, from 0.5."""

    takes_who: ClassVar[bool] = False
    reads_games: ClassVar[bool] = True
    doses: ClassVar[tuple[str, ...]] = ("rate",)

    rate: float = Field(0.05, ge=0, le=1)
    """The share of the way to 1 after a success, or else to 0, that a pair's value moves."""

    _repeats = at_least_one("every", ask="say how often it looks at games, such as `every = 100`.")

    @property
    @abstractmethod
    def action(self) -> tuple[int, float]:
        """Its rule's `action` and `strength`."""

    @abstractmethod
    def respond(self, sim: Simulation, firing: Firing, rule: Rule, counted: int, work: Work) -> int:
        """Act on the pairs whose values have moved, and return the count for the log."""

    def rule(self, sim: Simulation, name: str, memory: dict[str, Any], games: int) -> Rule:
        """Return the event as compiled code takes it, with room to read this many games."""
        society, (action, strength) = sim.society, self.action
        table, key = values_in(memory, games, society.present), sim.streams.key(f"event {name}")
        agents = society.seat, society.present, society.seats.occupant, society.members().seats
        return Rule(action, float(self.rate), float(strength), key, table, *agents)

    def detail(self, count: int) -> str:
        """Return the words for the log."""
        things = {WEIGH: "games counted", MOVE: "edges rewired", CUT: "edges cut"}
        return f"{things[self.action[0]]}: {count:,}"

    def apply(self, sim: Simulation, firing: Firing) -> str:
        games, rows, firing.agents = firing.games, np.arange(len(firing.games.game)), NOBODY
        rule = self.rule(sim, firing.name, firing.memory, len(rows))
        work = Work.for_games(len(rows))
        counted = move_values(rule, games.speaker, games.listener, games.outcome, rows, work)
        return self.detail(self.respond(sim, firing, rule, counted, work))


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

    @property
    def action(self) -> tuple[int, float]:
        return WEIGH, self.preference

    def respond(self, sim: Simulation, firing: Firing, rule: Rule, counted: int, work: Work) -> int:
        one, other = (rule.occupant.take(seats[:counted]) for seats in (work.one, work.other))
        sim.society.set_affinities(one, other, work.affinity[:counted])
        return counted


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
            require_edges_to_move(society)
            if society.everyone_meets and self.is_alone(sim):
                raise InputError(
                    "everyone already meets everyone, so no edge can move. Use a sparser "
                    "topology, or set `rewire = false` to cut only."
                )
        else:
            require_room_for_edges(society)

    @property
    def action(self) -> tuple[int, float]:
        return MOVE if self.rewire else CUT, self.below

    def respond(self, sim: Simulation, firing: Firing, rule: Rule, counted: int, work: Work) -> int:
        if sim.society.mixed and self.rewire:
            return 0
        graph = sim.society.wired().arrays
        edges, rows = choose_ties(rule, graph, sim.game, counted, work)
        if edges:
            source, target, weight, _ = work.ties.at(np.arange(rows))
            ties = Ties.of(rule.occupant[source], rule.occupant[target], weight)
            sim.society.set_ties(ties)
            firing.agents = ends_of(ties)
        return edges
