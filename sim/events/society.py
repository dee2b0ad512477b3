"""Events that change who meets whom."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from sim.core.arrays import Ids
from sim.errors import InputError, suggest
from sim.events.event import Event, Firing, at_least_one, at_most_one
from sim.settings.who import EVERYONE
from sim.state.simulation import Simulation
from topology import Society, Ties
from topology.basics.limits import HEAVIEST, LIGHTEST, MAX_EDGES
from topology.links.mixing import check_complete
from topology.society import changes


def refuse_contacts(society: Society) -> None:
    """Raise `InputError` if the society is a contact sequence."""
    if society.recording is not None:
        raise InputError(
            "it does not apply to a contact sequence, where only the recorded pairs meet. Use "
            "cut-edges, split, remove-agents or turnover."
        )


def require_edges_to_move(society: Society) -> None:
    """Raise `InputError` if the society has no edges that could be moved."""
    refuse_contacts(society)
    if society.movement:
        raise InputError(
            "mobile agents meet whoever is within reach, so there is no edge to move. Pairs can "
            "be tied with add-edges, and kept apart with cut-edges or `rewire = false`."
        )


def require_room_for_edges(society: Society) -> None:
    """Raise `ValueError` if a fully mixed society is too large to be turned into a graph."""
    if society.mixed:
        check_complete(len(society.members()))


def recruits(sim: Simulation) -> bool:
    """Whether an event adds agents, so that not all of them are known beforehand."""
    return any(planned.event.recruits for planned in sim.plan.events)


def _counted(done: int, asked: int | None, things: str) -> str:
    return f"{things}: {done:,}" + (f" of {asked:,} asked for" if asked and done < asked else "")


def ends_of(ties: Ties) -> Ids:
    """Return in order the agents at the ends of these ties."""
    return np.array(sorted({*ties.source.tolist(), *ties.target.tolist()}), np.int32)


class SocietyEvent(Event):
    """An event that changes who is there or who can meet whom."""

    def is_alone(self, sim: Simulation) -> bool:
        """Whether nothing else is known to change the society, so that it can be judged now."""
        others = (other.event for other in sim.plan.events if other.event is not self)
        return not any(isinstance(event, SocietyEvent) for event in others)


class EdgeEvent(SocietyEvent):
    """A change of edges. If it lasts, its end puts back those edges as it found them."""

    lasts: ClassVar[bool] = True
    done: ClassVar[str]
    """What the log calls its result."""
    futile: ClassVar[str]
    """Why it may find too little to do, and the fix."""
    ties_per_edge: ClassVar[int] = 1

    @abstractmethod
    def plan(self, society: Society, agents: Ids, random: np.random.Generator) -> Ties:
        """Return the ties to set."""

    @property
    @abstractmethod
    def asked(self) -> int | None:
        """The number of edges to change, if the settings fix it."""

    def check(self, sim: Simulation) -> None:
        society, who = sim.society, self.who
        # Agents who move can be tied without a graph, by edges that are like any other.
        plain = isinstance(self, AddEdges) and self.weight == 1 and not self.across
        if not (society.movement and plain):
            require_room_for_edges(society)
        if (who.labels is not None and recruits(sim)) or (who.has_region and society.moving):
            return
        random = sim.streams.generator("check")
        found = len(self.plan(society, who.eligible(society), random).source)
        found //= self.ties_per_edge
        if found < (self.asked or 1) and self.is_alone(sim):
            raise InputError(f"{_counted(found, self.asked, self.done)}. {self.futile}")

    def apply(self, sim: Simulation, firing: Firing) -> str:
        ties = self.plan(sim.society, firing.agents, firing.random)
        before = sim.society.set_ties(ties)
        if firing.lasting:
            firing.memory.update(before._asdict())
        firing.agents = ends_of(ties)
        return _counted(len(ties.source) // self.ties_per_edge, self.asked, self.done)

    def undo(self, sim: Simulation, firing: Firing) -> None:
        sim.society.set_ties(Ties(**firing.memory))


class ListedEdgeEvent(EdgeEvent):
    """A change of edges that are listed or else drawn."""

    doses: ClassVar[tuple[str, ...]] = ("edges", "count")

    edges: tuple[tuple[str, str], ...] | None = None
    """The edges, as pairs of labels. By default they are drawn, with one end among `who`."""
    count: int | None = Field(None, ge=0, le=MAX_EDGES)
    """How many to draw."""
    across: bool = False
    """Whether to draw only between communities, or between the parts of a split."""

    @field_validator("edges", mode="before")
    @classmethod
    def _as_text(cls, edges: Any) -> Any:
        if not isinstance(edges, Iterable) or isinstance(edges, str):
            return edges
        return [tuple(map(str, edge)) if isinstance(edge, list | tuple) else edge for edge in edges]

    @model_validator(mode="after")
    def _listed_or_drawn(self) -> Self:
        if self.edges and (self.count is not None or self.across or self.who != EVERYONE):
            raise InputError("give `edges`, or `count`, `across` and `who` to draw them, not both.")
        if any(source == target for source, target in self.edges or ()):
            raise InputError("each of `edges` needs two different agents.")
        return self

    @property
    def asked(self) -> int | None:
        return self.count if self.edges is None else len(self.edges)

    def listed(self, society: Society) -> tuple[Ids, Ids]:
        """Return the ids of the two ends of each of `edges`."""
        ends = society.find([label for edge in self.edges or () for label in edge])
        return ends[::2], ends[1::2]

    def check(self, sim: Simulation) -> None:
        if self.across and not (sim.society.communities or _splits(sim)):
            raise InputError("`across` needs communities or a split.")
        if not (self.edges and recruits(sim)):
            super().check(sim)


class AddEdges(ListedEdgeEvent):
    """Agents who did not meet begin to. A new edge bridges any split that is in force.

    Example::

        AddEdges(at_game=50_000, count=3, across=True)
    """

    kind: ClassVar[str] = "add-edges"
    keeps_consensus: ClassVar[bool] = True
    done: ClassVar[str] = "edges added"
    futile: ClassVar[str] = "The other pairs already meet, or cannot: ask for fewer or others."

    weight: float = Field(1.0, ge=LIGHTEST, le=HEAVIEST)
    """The weight of each new edge."""

    _amount = at_least_one("edges", "count", ask="give `edges` or `count`.")

    def check(self, sim: Simulation) -> None:
        refuse_contacts(sim.society)
        super().check(sim)

    def plan(self, society: Society, agents: Ids, random: np.random.Generator) -> Ties:
        if self.count:
            pairs = changes.free_pairs(society, agents, self.count, self.across, random)
        else:
            pairs = self.listed(society)
        return changes.new_ties(society, *pairs, self.weight)


class CutEdges(ListedEdgeEvent):
    """Agents stop meeting. Without `edges`, `count` or `fraction`, all edges of `who` are cut.

    Example::

        CutEdges(at_game=10_000, until_game=20_000, edges=[("Ann", "Bo")])
    """

    kind: ClassVar[str] = "cut-edges"
    keeps_consensus: ClassVar[bool] = True
    done: ClassVar[str] = "edges cut"
    doses: ClassVar[tuple[str, ...]] = ("edges", "count", "fraction")
    futile: ClassVar[str] = "The graph has no more such edges: ask for fewer or others."

    fraction: float | None = Field(None, ge=0, le=1)
    """The share to draw, in place of `count`."""

    _amount = at_most_one("edges", "count", "fraction")

    def plan(self, society: Society, agents: Ids, random: np.random.Generator) -> Ties:
        if self.edges:
            ties = changes.old_ties(society, *self.listed(society))
        else:
            ties = changes.drawn_ties(
                society, agents, self.across, self.count, self.fraction, random
            )
        return Ties.of(ties.source, ties.target, 0.0)


class Rewire(EdgeEvent):
    """Edges of `who` keep that end and their weight, and move the other end at random.

    Example::

        Rewire(every=100, count=1)
    """

    kind: ClassVar[str] = "rewire"
    keeps_consensus: ClassVar[bool] = True
    done: ClassVar[str] = "edges rewired"
    futile: ClassVar[str] = "It needs that many edges, and pairs without one to move them to."
    ties_per_edge: ClassVar[int] = 2
    doses: ClassVar[tuple[str, ...]] = ("count", "fraction")

    count: int | None = Field(None, ge=0, le=MAX_EDGES)
    """How many edges move. By default, all."""
    fraction: float | None = Field(None, ge=0, le=1)
    """The share that moves, in place of `count`."""

    _amount = at_most_one("count", "fraction")

    @property
    def asked(self) -> int | None:
        return self.count

    def check(self, sim: Simulation) -> None:
        require_edges_to_move(sim.society)
        super().check(sim)

    def plan(self, society: Society, agents: Ids, random: np.random.Generator) -> Ties:
        return changes.drawn_moves(society, agents, self.count, self.fraction, random)


class Split(SocietyEvent):
    """The communities stop meeting each other. Given `who`, those agents and the rest do.

    Example::

        Split(at_game=10_000, until_game=50_000, parts=2)
    """

    kind: ClassVar[str] = "split"
    keeps_consensus: ClassVar[bool] = True
    lasts: ClassVar[bool] = True

    parts: int | None = Field(None, ge=2)
    """Divide everyone instead into this many equal parts, in the order of their labels."""

    _division = at_most_one("parts", "who")

    def check(self, sim: Simulation) -> None:
        society = sim.society
        if self.parts and self.parts > (agents := int(society.present.sum())):
            raise InputError(f"`parts` is {self.parts}, but there are only {agents} agents.")
        if not self.parts and self.who == EVERYONE and len(np.unique(society.community)) < 2:
            raise InputError("there are no communities to split: give `parts` or `who`.")

    def apply(self, sim: Simulation, firing: Firing) -> str:
        society, agents = sim.society, firing.agents
        part = np.zeros(society.size, np.int32)
        if self.parts:
            in_order = agents[np.argsort(society.seat[agents])]
            part[in_order] = np.arange(len(agents)) * self.parts // len(agents)
        elif self.who == EVERYONE:
            part = society.community
        else:
            part[agents] = 1
        society.split(firing.name, part)
        return f"parts: {len(np.unique(part[society.present]))}"

    def undo(self, sim: Simulation, firing: Firing) -> None:
        sim.society.rejoin(firing.name)


def _splits(sim: Simulation) -> list[str]:
    """Name the splits that are in force or to come."""
    planned = [entry.name for entry in sim.plan.events if isinstance(entry.event, Split)]
    return [*sim.society.seats.splits, *planned]


class Rejoin(SocietyEvent):
    """Splits end, and the edges that they severed are back.

    Example::

        Rejoin(at_game=50_000)
    """

    kind: ClassVar[str] = "rejoin"
    keeps_consensus: ClassVar[bool] = True
    takes_who: ClassVar[bool] = False

    split: str | None = None
    """The name of the split to end. By default, all."""

    def check(self, sim: Simulation) -> None:
        if not (splits := _splits(sim)):
            raise InputError(
                "there is no split to end. Add one, or join separate communities with add-edges."
            )
        if self.split is not None and self.split not in splits:
            raise InputError(f"there is no split {self.split!r}. {suggest(self.split, splits)}")

    def apply(self, sim: Simulation, firing: Firing) -> str:
        before = len(sim.society.seats.splits)
        sim.society.rejoin(self.split)
        return f"splits ended: {before - len(sim.society.seats.splits)}"
