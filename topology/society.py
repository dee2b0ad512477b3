"""A society while it runs: who is there, who can meet whom, and when they next do."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from topology.edges import Edges, Keys, Ties
from topology.labels import Labels
from topology.limits import MAX_EDGES, MAX_MIXED_AGENTS, refuse_above
from topology.pairing import GraphPairs, MixedPairs, Pairing
from topology.schedule import PoissonClock, Recording
from topology.seats import ROLES, TRAVELLER, Floats, Ids, Mask, Seats
from topology.statistics import Statistics
from topology.travel import Journeys, Move
from topology.wiring import Wiring, complete, lookup

NOBODY: Ids = np.empty(0, np.int32)


class Encounters(NamedTuple):
    """Games, one row each."""

    time: Floats
    speaker: Ids
    listener: Ids
    place: Ids
    """The listener's community (the speaker's, if a traveller listens), or -1."""


class Society:
    """A society while it runs: its agents, who can meet whom, and when they next do.

    Agents have ids from 0 that are never reused. Arrays by agent include those who left.
    An event reaches it as `sim.society`, as in `sim.society.remove(firing.agents)`.
    """

    def __init__(
        self,
        seats: Seats,
        labels: Labels,
        graph: Edges | None,
        *,
        communities: Sequence[str] = (),
        pairing: Pairing = "speaker-first",
        recording: Recording | None = None,
        journeys: Journeys | None = None,
        attributes: Mapping[str, Floats] | None = None,
        edge_values: Mapping[str, Floats] | None = None,
    ) -> None:
        self.seats, self.graph, self.recording = seats, graph, recording
        self.communities = list(communities)
        self.notices: list[str] = []
        self.version = -1
        """From 0, rises with every change of agents or edges, but not with a traveller's move."""
        self.seat: Ids = seats.occupant.copy()
        """The seat that each agent holds or held."""
        self._labels, self._pairing, self._journeys = labels, pairing, journeys
        self._first_graph = graph
        self._attributes, self._edge_values = dict(attributes or {}), dict(edge_values or {})
        self._home: Ids = self.seat.copy()
        self._known = np.ones(len(seats), np.bool_)
        self._clock = PoissonClock()
        self._rewired()

    def _reseated(self) -> None:
        self.version += 1
        self.size = len(self.seat)
        self.present: Mask = self.seats.occupant[self.seat] == np.arange(self.size)
        self.community: Ids = self.seats.community[self.seat]
        self.role = self.seats.role[self.seat]
        self.speaks: Mask = self.seats.speaks[self.seat]
        self.listens: Mask = self.seats.listens[self.seat]
        self._visitors = self.seats.travellers_listen and bool((self.role == TRAVELLER).any())
        self._fellows: dict[bool, tuple[Ids, Ids]] = {}

    @property
    def ties_version(self) -> int:
        """Rises whenever a pair may have stopped being `linked`."""
        return self.version

    @property
    def attributes(self) -> dict[str, Floats]:
        """Numeric node attributes by agent. A newcomer has its predecessor's or its host's."""
        return {name: values[self._home[self.seat]] for name, values in self._attributes.items()}

    def take_changes(self) -> tuple[Ids, Ids]:
        """Return the agents who have joined, and those who have left, since the last call."""
        joined = np.arange(len(self._known), self.size, dtype=np.int32)
        known = np.append(self._known, np.ones(len(joined), np.bool_))
        self._known = self.present.copy()
        return joined, np.flatnonzero(known & ~self.present).astype(np.int32)

    def compile_with(self, entry: Any) -> None:
        """Hand over the function that compiles the society's loops."""

    def edge_values(self, name: str, speakers: Ids, listeners: Ids) -> Floats | None:
        """Return each pair's `latency` or `loss`: NaN if its edge has none, None if no edge has."""
        if name not in self._edge_values or self._first_graph is None:
            return None
        ends = self._home[self.seat[speakers]], self._home[self.seat[listeners]]
        rows, found = self._first_graph.locate(*ends)
        return np.where(found, self._edge_values[name].take(rows, mode="clip"), np.nan)

    @property
    def everyone_meets(self) -> bool:
        """Whether each speaker can be paired with each listener."""
        speaks, listens = self.present & self.speaks, self.present & self.listens
        if self.graph is None:
            return self.fragments()[1] <= 1
        pairs = int(speaks.sum()) * int(listens.sum()) - int((speaks & listens).sum())
        return len(self.wiring.arcs) == pairs

    @property
    def exhausted(self) -> bool:
        """Whether, as things stand, no game will ever come."""
        return not len(self.upcoming(np.zeros((1, 3))).time)

    def bystanders(
        self, speakers: Ids, listeners: Ids, count: int | None, draws: Floats | None
    ) -> tuple[Keys, Ids]:
        """Return the row and the id of each neighbour of a speaker who overhears its game."""
        rows, seats = self.wiring.neighbours(self.seat[speakers])
        agents = self.seats.occupant[seats]
        keep = self.listens[agents] & (agents != listeners[rows])
        rows, agents = rows[keep], agents[keep]
        if count is None or draws is None:
            return rows, agents
        sizes = np.bincount(rows, minlength=len(speakers))
        starts = np.cumsum(sizes) - sizes
        for taken in range(min(count, int(sizes.max(initial=0)))):
            more = np.flatnonzero(sizes > count)
            here = starts[more] + taken
            there = here + (draws[more, taken] * (sizes[more] - taken)).astype(np.intp)
            agents[here], agents[there] = agents[there], agents[here]
        keep = np.arange(len(rows)) - starts[rows] < count
        return rows[keep], agents[keep]

    def _rewired(self) -> None:
        self.wiring = Wiring(self.seats, self.graph, self._pairing, self.recording)
        self._travelling: GraphPairs | None = None
        self._reseated()

    # Encounters

    def _pairs(self) -> GraphPairs | MixedPairs:
        if self._journeys is None:
            return self.wiring.pairs
        if self._travelling is None:
            self._travelling = self.wiring.pairs_during(self._journeys)
        return self._travelling

    @property
    def rate(self) -> float:
        """Games per unit of time."""
        if self.recording is not None:
            return len(self.wiring.contacts) / self.recording.period
        return self._pairs().rate

    @property
    def steady(self) -> bool:
        """Whether games come as a Poisson process whose rate only events can change."""
        return self.recording is None and self._journeys is None

    def tick(self, now: float) -> None:
        """Tell the time, before any change or move."""
        if now > self._clock.now:
            self._clock.tick(now, self.rate)

    def upcoming(
        self, draws: Floats, waits: Floats | None = None, until: float = math.inf
    ) -> Encounters:
        """Return the games that start before `until` if nothing changes, at most one a row.

        A row of `draws` has three uniform numbers, and `waits` is `log(1 - draws[:, 0])`.
        """
        rate = self.rate
        if not rate or not len(draws):
            return Encounters(np.empty(0), NOBODY, NOBODY, NOBODY)
        if self.recording is None:
            time = self._clock.times(np.log(1.0 - draws[:, 0]) if waits is None else waits, rate)
            count = time.searchsorted(until)
            return self._drawn(time[:count], self._pairs(), draws[:count])
        time, contacts = self.recording.upcoming(self.wiring.contacts, len(draws), self._clock.now)
        count = time.searchsorted(until)
        pairs = self.recording.pairs(contacts[:count], draws[:count, 2], self.directed)
        return self._seated(time[:count], *pairs)

    def advance(self, encounters: Encounters, played: int) -> None:
        """Note that the first `played` games that `upcoming` last returned have started."""
        self._clock.played(float(encounters.time[played - 1]), self.rate)
        if self.recording is not None:
            self.recording.advance(played)

    def sample(self, draws: Floats) -> Encounters:
        """Return pairs for an evaluation, at time 0 and with travellers everywhere."""
        time = np.zeros(len(draws))
        if self.recording is not None and len(usable := self.wiring.contacts):
            contacts = usable[(draws[:, 1] * len(usable)).astype(np.intp)]
            return self._seated(time, *self.recording.pairs(contacts, draws[:, 2], self.directed))
        if not self.wiring.pairs.rate:
            return Encounters(np.empty(0), NOBODY, NOBODY, NOBODY)
        return self._drawn(time, self.wiring.pairs, draws)

    def _drawn(self, time: Floats, pairs: GraphPairs | MixedPairs, draws: Floats) -> Encounters:
        first, second = pairs.draw(draws[:, 1], draws[:, 2])
        if self._pairing == "listener-first":
            return self._seated(time, second, first)
        return self._seated(time, first, second)

    def _seated(self, time: Floats, speaker: Ids, listener: Ids) -> Encounters:
        if self.size > len(self.seats):  # until somebody is replaced, a seat is its agent's id
            speaker, listener = self.seats.occupant[speaker], self.seats.occupant[listener]
        if not self.communities:
            return Encounters(time, speaker, listener, np.full(len(time), -1, np.int32))
        host = listener
        if self._visitors:
            host = np.where(self.role[listener] == TRAVELLER, speaker, listener)
        return Encounters(time, speaker, listener, self.community.take(host))

    # Questions

    @property
    def directed(self) -> bool:
        """Whether an edge lets only its source speak to its target."""
        return self.graph is not None and self.graph.directed

    def linked(self, speakers: Ids, listeners: Ids) -> Mask:
        """Whether both of each pair are present and the edge between them is there."""
        here = self.present[speakers] & self.present[listeners] & np.not_equal(speakers, listeners)
        return here & self.wiring.linked(self.seat[speakers], self.seat[listeners])

    def degrees(self) -> Keys:
        """Return each agent's number of neighbours."""
        return self.wiring.degrees[self.seat] * self.present

    def find(self, labels: Sequence[Hashable]) -> Ids:
        """Return the ids of these nodes or labels. An unknown one raises `ValueError`."""
        return np.array([self._labels.find(label, self.size) for label in labels], np.int32)

    def fragments(self) -> tuple[int, int]:
        """Count the isolates, and the components with the isolates among them."""
        return self.wiring.fragments

    def advisees(self, agents: Ids, places: Ids, speaking: bool) -> tuple[Keys, Ids]:
        """Return the row and the recipient of each piece of advice after these successes.

        Advice goes to the agents of that place who can take the same side, and to travellers who
        can (Verma 2020, section 4.2). Outside any community it goes to such neighbours.
        """
        able = self.present & (self.speaks if speaking else self.listens)
        if speaking not in self._fellows:
            self._fellows[speaking] = self._by_place(able)
        rows, recipients = lookup(*self._fellows[speaking], places)
        if len(outside := np.flatnonzero(places < 0)):
            among, seats = self.wiring.neighbours(self.seat[agents[outside]])
            rows = np.append(rows, outside[among])
            recipients = np.append(recipients, self.seats.occupant[seats])
            order = np.argsort(rows << 32 | recipients, kind="stable")
            rows, recipients = rows[order], recipients[order]
        keep = able[recipients] & (recipients != agents[rows])
        return rows[keep], recipients[keep]

    def _by_place(self, able: Mask) -> tuple[Ids, Ids]:
        travels = self.role == TRAVELLER
        local = np.flatnonzero(able & ~travels & (self.community >= 0))
        travellers, places = np.flatnonzero(able & travels), np.arange(len(self.communities))
        table = Edges.of(
            np.append(self.community[local], np.repeat(places, len(travellers))),
            np.append(local, np.tile(travellers, len(places))),
            None,
            directed=True,
        )
        return table.source, table.target

    def agents(self) -> pl.DataFrame:
        """Return every agent that there has been."""
        names = pl.Series([None, *self.communities], dtype=pl.String)
        return pl.DataFrame(
            {
                "agent": np.arange(self.size, dtype=np.int32),
                "label": self._labels.texts(self.size),
                "community": names.gather(self.community + 1),
                "role": pl.Series(ROLES).gather(self.role.astype(np.int32)),
            }
        )

    def ties(self) -> Ties:
        """Return the edges between present agents, spelling out full mixing if need be."""
        live, occupant = self.wiring.live, self.seats.occupant
        return Ties(occupant[live.source], occupant[live.target], live.weight, live.bridge)

    def edges(self) -> pl.DataFrame | None:
        """Return the edges between present agents, or None under full mixing."""
        if self.graph is None:
            return None
        source, target, weight, _ = self.ties()
        directed = np.full(len(source), self.directed)
        return pl.DataFrame(
            {"source": source, "target": target, "weight": weight, "directed": directed}
        )

    def statistics(self, random: np.random.Generator) -> Statistics:
        """Return degree, clustering, path length, modularity and components."""
        return self.wiring.statistics(random)

    # Changes

    def set_ties(self, ties: Ties) -> Ties:
        """Add, reweigh or (with weight 0) cut edges, and return the ties that undo it.

        An agent who was replaced stands for its successor.
        """
        graph = complete(self.seats) if self.graph is None else self.graph
        source, target = self.seat[ties.source], self.seat[ties.target]
        if (source == target).any():
            raise ValueError("an edge needs two different agents")
        before = graph.between(source, target)
        added = int(((before.weight == 0) & (ties.weight > 0)).sum())
        refuse_above(len(graph) + added, MAX_EDGES, "edges", "add fewer")
        self.graph = graph.changed(ties._replace(source=source, target=target))
        self._rewired()
        return before._replace(source=ties.source, target=ties.target)

    def split(self, name: str, part: Ids) -> None:
        """Keep apart the agents whose entries of `part` differ, until `rejoin`."""
        side = part[self.seats.occupant].astype(np.int32)
        self.seats.splits[name] = side
        if (graph := self.graph) is not None and graph.bridge.any():
            spared = graph.bridge & (side[graph.source] == side[graph.target])
            self.graph = Edges(graph.keys, graph.weight, spared, graph.directed)
        self._rewired()

    def rejoin(self, name: str | None = None) -> None:
        """End the split of this name, or all splits."""
        splits = self.seats.splits
        self.seats.splits = {key: splits[key] for key in splits if name not in (None, key)}
        self._rewired()

    def remove(self, agents: Ids) -> None:
        """Let these agents leave for good."""
        self.seats.occupant[self.seat[agents[self.present[agents]]]] = -1
        self._rewired()

    def replace(self, agents: Ids) -> Ids:
        """Give the seats of these present agents to newcomers, and return their ids."""
        newcomers = self._new_ids(len(agents))
        self.seats.occupant[self.seat[agents]] = newcomers
        self.seat = np.append(self.seat, self.seat[agents])
        self._reseated()
        return newcomers

    def admit(self, hosts: Ids) -> Ids:
        """Add an agent of each host's community, role and rate. On a graph it has no edges yet."""
        newcomers, first = self._new_ids(len(hosts)), len(self.seats)
        self._home = np.append(self._home, self._home[self.seat[hosts]])
        self.seats.add_like(self.seat[hosts], newcomers)
        self.seat = np.append(self.seat, np.arange(first, len(self.seats), dtype=np.int32))
        self._rewired()
        return newcomers

    def _new_ids(self, count: int) -> Ids:
        refuse_above(self.size + count, MAX_MIXED_AGENTS, "agents in one run", "admit fewer")
        return np.arange(self.size, self.size + count, dtype=np.int32)

    # Travel

    @property
    def travellers(self) -> Ids:
        """The present agents who make journeys. A successor continues the one under way."""
        agents = NOBODY if self._journeys is None else self.seats.occupant[self._journeys.seats]
        return agents[agents >= 0]

    def _journey(self, agent: int) -> tuple[Journeys, int]:
        assert self._journeys is not None
        return self._journeys, int(self._journeys.seats.searchsorted(self.seat[agent]))

    def next_move(self, agent: int) -> float:
        """Return the time of a traveller's next move: infinite if it has left."""
        if agent not in self.travellers:
            return math.inf
        journeys, traveller = self._journey(agent)
        return float(journeys.due[traveller])

    def moves_made(self, agent: int) -> int:
        """Count a traveller's departures and arrivals so far."""
        journeys, traveller = self._journey(agent)
        return int(journeys.moves[traveller])

    def move(self, agent: int, random: np.random.Generator) -> tuple[Move, int]:
        """Make a traveller's move that is due, and return it and its place."""
        journeys, traveller = self._journey(agent)
        self._travelling = None
        return journeys.move(traveller, random)

    # Checkpoints

    def save(self) -> dict[str, Any]:
        """Return what may differ from a freshly built society."""
        saved: dict[str, Any] = {"clock": asdict(self._clock), "version": self.version}
        if self.version:
            seats = asdict(self.seats)
            seats["splits"] = [[name, side] for name, side in seats["splits"].items()]
            saved |= {"seats": seats, "seat": self.seat, "home": self._home}
        if self.graph is not None and self.graph is not self._first_graph:
            saved["graph"] = asdict(self.graph)
        if self.recording is not None:
            saved["position"] = self.recording.position
        if self._journeys is not None:
            saved["journeys"] = self._journeys.save()
        return saved

    def restore(self, saved: dict[str, Any]) -> None:
        """Return a freshly built society to the state that `save` described."""
        self._clock = PoissonClock(**saved["clock"])
        if seats := saved.get("seats"):
            own = {"occupant": np.array(seats["occupant"]), "splits": dict(seats["splits"])}
            self.seats, self.seat = Seats(**(seats | own)), saved["seat"]
            self._home = saved.get("home", np.zeros(len(self.seats), np.int32))
        if "graph" in saved:
            self.graph = Edges(**saved["graph"])
        if self.recording is not None:
            self.recording.position = saved["position"]
        if self._journeys is not None:
            self._journeys.restore(saved["journeys"])
        self._rewired()
        self.version, self._known = saved["version"], self.present.copy()
