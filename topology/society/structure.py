"""A society as it stands: who can meet whom, who overhears them, and where they are."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from sim.core.arrays import Floats, Ids, Integers, Mask
from sim.core.space import PLANE, Space
from sim.core.trail import Trail
from topology import measures
from topology.basics.edges import Edges, Ties, lookup, pair_keys
from topology.basics.encounters import Clock, Encounters, Recording
from topology.basics.labels import Labels, some
from topology.basics.limits import MAX_EDGES, refuse_above
from topology.basics.seats import NOBODY, TRAVELLER, Seats
from topology.basics.travel import Journeys
from topology.links.adjacency import Adjacency
from topology.links.mixing import MixedWiring
from topology.links.pairing import Audience, Pairing
from topology.links.reach import Crowd, Movement, overhear_in_reach
from topology.links.wiring import Affinities, GraphWiring
from topology.society.population import Population

Wiring = GraphWiring | MixedWiring


@dataclass
class Plan:
    """All that a society starts from, as a topology gathers it."""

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
    pairing: Pairing = "speaker-first"
    recording: Recording | None = None
    journeys: Journeys | None = None
    movement: Movement | None = None

    def note_count(self, what: str, count: Any) -> None:
        """Add a notice of how many of these there are, if there are any."""
        if count:
            self.notices.append(f"{what}: {count:,}.")

    def note_agents(self, who: str, marked: Mask) -> None:
        """Add a notice that counts the marked agents and names a few, if there are any."""
        if marked.any():
            labels = self.labels.texts(len(marked)).filter(marked)
            self.notices.append(f"{who}: {len(labels):,} ({some(labels)}).")


class Structure(Population):
    """A society's second layer: the rest of its state, and the questions that this answers."""

    def __init__(self, plan: Plan) -> None:
        seats, graph = plan.seats, plan.edges
        super().__init__(seats, plan.labels, plan.communities, plan.attributes)
        self._first_graph, self._edge_values, self._pairing = graph, plan.edge_values, plan.pairing
        self._homes, self.space, self.movement = plan.homes, plan.space, plan.movement
        self.recording, self.journeys = plan.recording, plan.journeys or Journeys(self.communities)
        self.notices = plan.notices
        self.version = self.ties_version = self.travellers_version = 0
        """These rise with any change but a traveller's move, whenever a pair may have stopped
        being `linked`, and when other agents travel."""
        self._history: list[Any] = []
        self._clock, self._trail = Clock(), Trail()
        self._games, self._order, self._deserted = Encounters.blank(0), NOBODY, False
        self._wire(graph, Affinities())
        # Until the total rate changes, use NumPy's sum for it, on which a seed's times depend.
        # The wiring adds the rates in another order, so its sum can differ in the last bit.
        starting = seats.rate[self._wiring.can_start() & (seats.rate > 0)]
        self._first_rate = self._wiring.rate, float(starting.sum())

    def _wire(self, edges: Edges | None, affinities: Affinities) -> None:
        self._wiring: Wiring = (
            MixedWiring(self.seats, self._pairing)
            if edges is None
            else GraphWiring(self.seats, edges, self._pairing, self.journeys, affinities)
        )

    def _forget(self, *names: str) -> None:
        """Have these cached properties worked out anew."""
        for name in names:
            vars(self).pop(name, None)

    # Edges

    @property
    def directed(self) -> bool:
        """Whether an edge lets only its source speak to its target."""
        return self._wiring.directed

    @property
    def mixed(self) -> bool:
        """Whether it is fully mixed, but for splits, and has no graph."""
        return isinstance(self._wiring, MixedWiring)

    @property
    def adapted(self) -> bool:
        """Whether affinities have been set, so that a replacement may change who meets whom."""
        return self._wiring.adapted

    @property
    def graph(self) -> Edges | None:
        """The edges between seats, with those that a split severs, or None under full mixing."""
        return None if self.mixed else self._wiring.edges

    @cached_property
    def typical_weight(self) -> float:
        """The median weight at the start, which newcomers' own edges get."""
        return float(np.median(self._first_graph.weight)) if self._first_graph else 1.0

    def linked(self, speakers: Ids, listeners: Ids) -> Mask:
        """Whether both of each pair are present and the edge between them is there."""
        source, target = self.seats_of(speakers, listeners)
        here: Mask = self.present.take(speakers) & self.present.take(listeners) & (source != target)
        return here & self._wiring.linked(source, target)

    def weights(self, sources: ArrayLike, targets: ArrayLike) -> Floats:
        """Return the weight of the edge from each source to its target: 0 if they cannot meet.

        Either side may be one agent. For example, `society.weights(3, [4, 5])`.
        """
        pairs = self._pairs(sources, targets)
        weights = self.linked(*pairs).astype(np.float64)
        if isinstance(self._wiring, GraphWiring):
            weights *= self._wiring.read(*self.seats_of(*pairs))["weight"]
        return weights

    def edge_values(self, name: str, speakers: Ids, listeners: Ids) -> Floats | None:
        """Return each pair's `latency` or `loss`: NaN if its edge has none, None if no edge has."""
        if name not in self._edge_values or self._first_graph is None:
            return None
        homes = map(self.seats.home.take, self.seats_of(speakers, listeners))
        rows, found = self._first_graph.locate(*homes)
        return np.where(found, self._edge_values[name].take(rows, mode="clip"), np.nan)

    def ties(self) -> Ties:
        """Return the edges between present agents, spelling out full mixing if need be."""
        live, occupant = self._wiring.edges.live(self.seats), self.seats.occupant
        return Ties.of(occupant[live.source], occupant[live.target], live.weight, live.bridge)

    def ties_now(self) -> Ties:
        """Like `ties`, but of agents who move, only those who are within reach now."""
        if not self.movement:
            return self.ties()
        agents = self.seats.occupant[self.members().seats]
        rows, near = self._neighbours(agents)
        ties = Ties.of(agents[rows], near, self.weights(agents[rows], near))
        return ties.at(self.seat[ties.source] < self.seat[ties.target])

    def edges(self) -> pl.DataFrame | None:
        """Return the edges, each weight times its affinity, or None if there is no graph."""
        if isinstance(self._wiring, MixedWiring) or self.movement:
            return None
        source, target, weight, _ = self.ties()
        if self.adapted:
            weight *= self._wiring.read(*self.seats_of(source, target))["affinity"]
        frame = pl.DataFrame({"source": source, "target": target, "weight": weight})
        return frame.with_columns(directed=self.directed)

    def fragments(self) -> tuple[int, int]:
        """Count the isolates, and the components with the isolates among them."""
        return self._wiring.fragments()

    def lasting_fragments(self) -> tuple[int, int]:
        """Like `fragments`, but a traveller joins all the communities that it can visit."""
        return self._everywhere.fragments()

    @cached_property
    def _everywhere(self) -> Wiring:
        """The wiring with each traveller in all communities at once."""
        if isinstance(wiring := self._wiring, MixedWiring) or not self.journeys:
            return wiring
        edges, affinities = wiring.edges, wiring.affinities()
        return GraphWiring(self.seats, edges, self._pairing, Journeys([]), affinities)

    def statistics(self, random: np.random.Generator) -> measures.Statistics:
        """Return degree, clustering, path length, modularity and components: `{}` in motion."""
        if self.movement:
            return {}
        degrees, (isolates, components) = self.degrees()[self.present], self.fragments()
        if isinstance(wiring := self._wiring, MixedWiring):
            edges, shape = wiring.playing_pairs // 2, measures.of_cliques(wiring.sizes)
        else:
            live = wiring.edges.live(self.seats)
            edges, shape = len(live), measures.of_graph(live, self.seats, random)
        return {
            "agents": len(degrees),
            "edges": edges,
            "degree": float(degrees.mean()) if len(degrees) else None,
            "max_degree": int(degrees.max(initial=0)),
            **shape,
            "components": components,
            "isolates": isolates,
        }

    # Neighbours

    def neighbours(self, agent: int) -> Ids:
        """Return in order the agents to whom an edge leads from this one: none if it has left."""
        agents = self._ids(agent)
        return np.sort(self._neighbours(agents[self.present[agents]])[1])

    def _neighbours(self, agents: Ids, times: Floats | None = None) -> tuple[Integers, Ids]:
        """Return a row of `agents` and an id for each of their neighbours, now or at `times`."""
        if self.movement:
            return self.bystanders(agents, agents, None, None, times=times)
        rows, seats = self._wiring.neighbours(self.seat[agents])
        return rows, self.seats.occupant[seats]

    def degrees(self, agents: Ids | slice = slice(None)) -> Integers:
        """Return each agent's number of neighbours, in either direction, or that of these."""
        seats = self.seat[agents]
        if self.movement:
            counts: Any = self._overhear((seats, seats), 0, None, 0, None).counts
        else:
            counts = self._wiring.degrees(seats)
        return np.asarray(counts * self.present[agents], np.int64)

    @cached_property
    def links(self) -> Mapping[str, Any]:
        """The arrays behind `turn.neighbours`: the same mapping until something changes."""
        motion = self.movement.motion._asdict() if self.movement else {}
        rows = self._wiring.rows() | self._trail._asdict() | motion
        return {"seat": self.seat, "occupant": self.seats.occupant, **rows}

    def bystanders(
        self,
        speakers: Ids,
        listeners: Ids,
        count: int | None,
        draws: Floats | None,
        first: int = 0,
        times: Floats | None = None,
    ) -> tuple[Integers, Ids]:
        """Return the row and the id of each other neighbour of a speaker who overhears its game.

        They are `count` for each game, drawn with a row of that many uniform numbers, or all.
        `first` is the number of the first game. Agents who move need the games' `times`.
        """
        if count and (draws is None or draws.shape != (len(speakers), count)):
            raise ValueError("bystanders need a row of `count` uniform numbers for each game")
        pairs, draws = self.seats_of(speakers, listeners), draws if count else None
        out = self._overhear(pairs, len(speakers) * (count or 16), draws, first, times)
        if (total := int(out.counts.sum())) > len(out.seats):
            if self.movement:
                refuse_above(total, 10 * MAX_EDGES, "pairs within reach", "lower reach")
            out = self._overhear(pairs, total, draws, first, times)
        return out.rows[:total], self.seats.occupant.take(out.seats[:total])

    def _overhear(
        self, pairs: tuple[Ids, Ids], room: int, draws: Floats | None, first: int, times: Any
    ) -> Audience:
        """Count the bystanders of games between these seats, and list as many as have room."""
        if len(self._order) < len(self.seats):
            self._order = np.arange(2 * len(self.seats), dtype=np.int32)
        (speakers, listeners), games = pairs, len(pairs[0])
        times = np.full(games, self._clock.now) if times is None else times.astype(np.float64)
        draws = np.empty((games, 0)) if draws is None else draws.copy()
        found = np.empty(games, np.int32), np.empty(room, np.int64), np.empty(room, np.int32)
        out = Audience(speakers, listeners, times, draws, first, self._trail, self._order, *found)
        if self.movement:
            overhear_in_reach(*self._in_motion, out)
        else:
            self._wiring.overhear(out)
        return out

    @cached_property
    def _in_motion(self) -> tuple[Any, Crowd, Adjacency | None]:
        """What the loops for agents who move take first."""
        assert self.movement
        seats, wiring = self.seats, self._wiring
        starters = np.flatnonzero(wiring.can_start() & (seats.rate > 0)).astype(np.int32)
        rates, part = seats.rate[starters], np.where(seats.taken, seats.part, -1)
        totals = rates.cumsum() if (rates != rates[:1]).any() else np.empty(0)
        crowd = Crowd(part if part.any() else part[:0], starters, totals)
        graph = wiring.arrays if isinstance(wiring, GraphWiring) else None
        return self.movement.motion, crowd, graph

    def advisees(
        self, agents: Ids, places: Ids, speaking: bool, times: Floats | None = None
    ) -> tuple[Integers, Ids]:
        """Return in order the row and the recipient of each piece of advice after these successes.

        Advice goes to the agents of that place who can take the same side, and to travellers who
        can (Verma 2020, section 4.2). Outside any community it goes to such neighbours.
        """
        rows, seats = lookup(self._by_place.source, self._by_place.target, places)
        told = self.seats.occupant[seats]
        if len(outside := np.flatnonzero(places < 0)):
            among, near = self._neighbours(agents[outside], times)
            rows, told = np.append(rows, outside[among]), np.append(told, near)
        able = (told >= 0) & (self.speaks if speaking else self.listens)[told]
        able &= self.seat[told] != self.seat[agents][rows]
        keys = np.sort(pair_keys(rows[able], told[able], directed=True), kind="stable")
        return keys >> 32, (keys & 0xFFFFFFFF).astype(np.int32)

    @cached_property
    def _by_place(self) -> Edges:
        """An edge from each community to each of its seats, and to every traveller's."""
        travels, places = self.seats.role == TRAVELLER, np.arange(len(self.communities))
        local = np.flatnonzero(~travels & (self.seats.community >= 0))
        travellers = np.flatnonzero(travels)
        source: Integers = np.append(
            self.seats.community[local], np.repeat(places, len(travellers))
        )
        return Edges.of(source, np.append(local, np.tile(travellers, len(places))), None, True)

    # Positions

    @property
    def has_positions(self) -> bool:
        """Whether agents are anywhere, if not all of them."""
        return self._homes is not None or self.movement is not None

    @property
    def moving(self) -> bool:
        """Whether positions change with time."""
        return bool(self.journeys or self.movement)

    @property
    def travellers(self) -> Ids:
        """The present agents who make journeys. A successor continues the one under way."""
        agents = self.seats.occupant[self.journeys.seats]
        return agents[agents >= 0]

    def homes(self) -> Floats | None:
        """Return each seat's x and y at the start: NaN if it has none, and None if no seat has."""
        if self._homes is None:
            return self.movement.positions(0.0) if self.movement else None
        homes = np.append(self._homes, [[np.nan, np.nan]], axis=0).take(self.seats.home, axis=0)
        if self.journeys.travel:
            homes[self.journeys.seats] = self.journeys.sites[0][self.journeys.starts]
        return homes

    def positions(self, time: float | None = None) -> Floats | None:
        """Like `homes`, but where they are now, or at a `time` before the next move."""
        time = self._clock.now if time is None else time
        positions = self.movement.positions(time) if self.movement else self.homes()
        if positions is not None and self.journeys.travel:
            positions[self.journeys.seats] = self.journeys.positions(time)
        return positions
