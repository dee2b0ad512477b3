"""A society while it runs: who is there, who can meet whom, and when they next do."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from sim.core.arrays import Floats, Ids, Integers, Mask, search
from sim.core.space import PLANE, Space
from sim.core.stored import checked_count
from topology.basics.edges import Edges, Ties, pair_keys
from topology.basics.labels import Labels
from topology.basics.seats import NOBODY, ROLES, Seats
from topology.basics.travel import Journeys
from topology.links.pairing import Pairing
from topology.links.wiring import GraphWiring
from topology.measures.statistics import Statistics
from topology.society.change_log import Changes
from topology.society.meetings import Meetings
from topology.society.movement import Movement
from topology.society.moves import Moves
from topology.society.population import Members
from topology.society.schedule import PoissonClock, Recording
from topology.society.structure import Structure


class Society:
    """A society while it runs: its agents, who can meet whom, and when they next do.

    Agents have ids from 0 that are never reused. The arrays by agent, `present`, `community`,
    `role`, `speaks`, `listens` and `seat`, have `size` entries and include those who left. They
    are for reading. An event reaches the society as `sim.society`.

    Example::

        agent = firing.agents[0]
        sim.society.set_weights(agent, sim.society.neighbours(agent), 2.0)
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
        homes: Floats | None = None,
        space: Space = PLANE,
        movement: Movement | None = None,
    ) -> None:
        """`attributes` has values by agent, `edge_values` by row of `graph`, `homes` x and y."""
        self._homes, self.space, self.movement = homes, space, movement
        self.recording, self.communities = recording, list(communities)
        self.notices: list[str] = []
        self._labels = labels
        self._edge_values = dict(edge_values or {})
        self.structure = Structure(seats, graph, pairing, journeys, attributes or {})
        self._meetings = meetings = Meetings(
            self.structure, len(self.communities), recording, movement
        )
        self.tick, self.upcoming, self.advance = meetings.tick, meetings.upcoming, meetings.advance
        self.sample, self.bystanders = meetings.sample, meetings.bystanders
        self.advisees, self.moves = meetings.advisees, Moves(self.structure, meetings)
        self._follow_agents()

    def _follow_agents(self) -> None:
        """Take up the arrays by agent, which are new objects once they have grown."""
        agents = self.structure.agents
        self.seats, self.seat, self.size = agents.seats, agents.seat, agents.size
        self.present, self.community, self.role = agents.present, agents.community, agents.role
        self.speaks, self.listens = agents.speaks, agents.listens
        self.attributes = agents.attributes

    # Following its changes

    @property
    def version(self) -> int:
        """A count of the changes to agents and edges. A traveller's move is not one."""
        return self.structure.version

    @property
    def ties_version(self) -> int:
        """Rises whenever a pair may have stopped being `linked`."""
        return self.structure.ties_version

    def take_changes(self) -> tuple[Ids, Ids]:
        """Return the agents who have joined, and those who have left, since the last call."""
        return self.structure.agents.take_changes()

    def take_history(self) -> list[Changes]:
        """Return the changes to the graph since the last call."""
        history, self.structure.history = self.structure.history, []
        return history

    # Encounters

    @property
    def rate(self) -> float:
        """Games per unit of time."""
        return self._meetings.rate

    @property
    def steady(self) -> bool:
        """Whether games come as a Poisson process whose rate only events can change."""
        return self.recording is None and self._journeys is None and self.movement is None

    @property
    def exhausted(self) -> bool:
        """Whether, as things stand, no game will ever come."""
        return self._meetings.exhausted

    def edge_values(self, name: str, speakers: Ids, listeners: Ids) -> Floats | None:
        """Return each pair's `latency` or `loss`: NaN if its edge has none, None if no edge has."""
        if name not in self._edge_values or (graph := self.structure.first_graph) is None:
            return None
        source, target = self.structure.agents.seats_of(speakers, listeners)
        rows, found = graph.locate(self.seats.home.take(source), self.seats.home.take(target))
        return np.where(found, self._edge_values[name].take(rows, mode="clip"), np.nan)

    # Questions

    @property
    def directed(self) -> bool:
        """Whether an edge lets only its source speak to its target."""
        return self.structure.wiring.directed

    @property
    def mixed(self) -> bool:
        """Whether it is fully mixed, but for splits, and has no graph."""
        return not isinstance(self.structure.wiring, GraphWiring)

    @property
    def plays_on_graph(self) -> bool:
        """Whether its pairs are drawn along the edges of a graph."""
        return not (self.recording or self.movement or self.mixed)

    @property
    def graph(self) -> Edges | None:
        """The edges between seats, with those that a split severs, or None under full mixing."""
        return None if self.mixed else self.structure.wiring.edges

    @property
    def everyone_meets(self) -> bool:
        """Whether each speaker can be paired with each listener."""
        count, seats = self.structure.agents.by_role, self.seats
        speak, listen = int(count @ seats.role_speaks), int(count @ seats.role_listens)
        both = int(count @ (seats.role_speaks & seats.role_listens))
        return self._meetings.everywhere().playing_pairs == speak * listen - both

    @property
    def speaks_evenly(self) -> bool:
        """Whether all present agents speak and listen, and each speaks as often as any other."""
        return self._meetings.cached("speaks evenly", self.version, self._speaks_evenly)

    def _speaks_evenly(self) -> bool:
        seats = self.seat[self.present]
        if not (self.steady and self.structure.pairing == "speaker-first" and self.rate):
            return False
        able = (self.speaks & self.listens)[self.present] & self.structure.wiring.can_start()[seats]
        return bool(able.all() and not np.ptp(self.seats.rate[seats]))

    @property
    def evenly_mixed(self) -> bool:
        """Whether each pair of a speaker and a listener is as likely to play as any other."""
        return self._meetings.cached("evenly mixed", self.version, self._evenly_mixed)

    def _evenly_mixed(self) -> bool:
        if not (self.steady and self.everyone_meets):
            return False
        rates = self.seats.rate[self.seat[self.present]]
        both = (self.speaks & self.listens)[self.present]
        weights = () if (edges := self.edges()) is None else edges["weight"].to_numpy()
        return all(len(np.unique(values)) <= 1 for values in (rates, both, weights))

    def _ids(self, agents: ArrayLike) -> Ids:
        """Return a user's agents as a flat array of its own, or raise `ValueError`."""
        ids = np.asarray(agents).reshape(-1)
        listed = ids.tolist()
        if listed and (ids.dtype.kind not in "iu" or min(listed) < 0 or max(listed) >= self.size):
            raise ValueError(
                f"agents are ids from 0 to {self.size - 1:,}: `find` gives those of labels"
            )
        return ids.astype(np.int32)

    def _pairs(self, sources: ArrayLike, targets: ArrayLike) -> tuple[Ids, Ids]:
        one, other = np.broadcast_arrays(self._ids(sources), self._ids(targets))
        return one.copy(), other.copy()

    def members(
        self, communities: tuple[int, ...] | None = None, role: int | None = None
    ) -> Members:
        """Return the present agents of these communities and this role, by default of any."""
        return self.structure.agents.members(communities, role)

    def linked(self, speakers: Ids, listeners: Ids) -> Mask:
        """Whether both of each pair are present and the edge between them is there."""
        source, target = self.structure.agents.seats_of(speakers, listeners)
        here: Mask = self.present.take(speakers) & self.present.take(listeners) & (source != target)
        return here & self.structure.wiring.linked(source, target)

    def weights(self, sources: ArrayLike, targets: ArrayLike) -> Floats:
        """Return the weight of the edge from each source to its target: 0 if they cannot meet.

        Either side may be one agent. For example, `society.weights(3, [4, 5])`.
        """
        pairs = self._pairs(sources, targets)
        weights = self.linked(*pairs).astype(np.float64)
        if not self.mixed:
            seats = self.structure.agents.seats_of(*pairs)
            weights *= self.structure.graph().read(*seats)[0].weight
        return weights

    def neighbours(self, agent: int) -> Ids:
        """Return in order the agents to whom an edge leads from this one: none if it has left."""
        agents = self._ids(agent)
        seats = self._meetings.neighbours(self.seat[agents[self.present[agents]]])[1]
        return np.sort(self.seats.occupant[seats])

    def links(self) -> Mapping[str, Any]:
        """Return the arrays behind `turn.neighbours`: the same mapping until something changes."""
        return self._meetings.cached("links", self.version, self._links)

    def _links(self) -> Mapping[str, Any]:
        rows = self.structure.wiring.rows() | self._meetings.trail._asdict()
        if self.movement:
            rows |= self.movement.motion._asdict()
        return {"seat": self.seat, "occupant": self.seats.occupant, **rows}

    @property
    def has_positions(self) -> bool:
        """Whether agents are anywhere, if not all of them."""
        return self._homes is not None or self.movement is not None

    @property
    def moving(self) -> bool:
        """Whether positions change with time."""
        return self._journeys is not None or self.movement is not None

    def homes(self) -> Floats | None:
        """Return each seat's x and y at the start: NaN if it has none, and None if no seat has."""
        if self.movement:
            return self.movement.positions(0.0)
        if self._homes is None:
            return None
        homes = np.append(self._homes, [[np.nan, np.nan]], axis=0).take(self.seats.home, axis=0)
        if (journeys := self._journeys) and journeys.travel:
            homes[journeys.seats] = journeys.sites[journeys.starts]
        return homes

    def positions(self, time: float | None = None) -> Floats | None:
        """Like `homes`, but where they are now, or at a `time` before the next move."""
        time = self._meetings.clock.now if time is None else time
        if self.movement:
            return self.movement.positions(time)
        positions, journeys = self.homes(), self._journeys
        if positions is not None and journeys is not None and journeys.travel:
            positions[journeys.seats] = journeys.positions(time)
        return positions

    def degrees(self, agents: Ids | slice = slice(None)) -> Integers:
        """Return each agent's number of neighbours, in either direction, or that of these."""
        seats, now = self.seat[agents], float(self._meetings.clock.now)
        if self.movement:
            counts = self.movement.degrees(self.structure, seats, now).astype(np.int64)
        else:
            counts = self.structure.wiring.degrees(seats)
        return np.multiply(counts, self.present[agents])

    def find(self, labels: Sequence[Hashable]) -> Ids:
        """Return the ids of these nodes or labels. An unknown one raises `ValueError`."""
        return np.array([self._labels.find(label, self.size) for label in labels], np.int32)

    def fragments(self) -> tuple[int, int]:
        """Count the isolates, and the components with the isolates among them."""
        return self.structure.wiring.fragments()

    def lasting_fragments(self) -> tuple[int, int]:
        """Like `fragments`, but a traveller joins all the communities that it can visit."""
        return self._meetings.everywhere().fragments()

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
        live, occupant = self.structure.wiring.live, self.seats.occupant
        ends = occupant[live.source], occupant[live.target]
        return Ties(*ends, live.weight.copy(), live.bridge.copy())

    def ties_now(self) -> Ties:
        """Like `ties`, but of agents who move, only those who are within reach now."""
        if not self.movement:
            return self.ties()
        seats, occupant = self.members().seats, self.seats.occupant
        rows, near = self._meetings.neighbours(seats)
        source, target = (occupant[end[seats[rows] < near]] for end in (seats[rows], near))
        return Ties.of(source, target, self.weights(source, target))

    def edges(self) -> pl.DataFrame | None:
        """Return the edges, each weight times its affinity, or None if there is no graph."""
        if self.mixed or self.movement:
            return None
        source, target, weight, _ = self.ties()
        keys, values = self.structure.graph().affinities()
        if len(keys):
            pairs = pair_keys(*self.structure.agents.seats_of(source, target), directed=False)
            rows, found = search(keys, pairs)
            weight[found] *= values[rows[found]]
        directed = np.full(len(source), self.directed)
        return pl.DataFrame(
            {"source": source, "target": target, "weight": weight, "directed": directed}
        )

    def statistics(self, random: np.random.Generator) -> Statistics:
        """Return degree, clustering, path length, modularity and components: `{}` in motion."""
        if self.movement:
            return {}
        wiring, degrees = self.structure.wiring, self.degrees()[self.present]
        isolates, components = wiring.fragments()
        return {
            "agents": len(degrees),
            "edges": wiring.live_edges,
            "degree": float(degrees.mean()) if len(degrees) else None,
            "max_degree": int(degrees.max(initial=0)),
            **wiring.shape(random),
            "components": components,
            "isolates": isolates,
        }

    # Changes

    def set_weights(self, sources: ArrayLike, targets: ArrayLike, weights: ArrayLike) -> Ties:
        """Add, reweigh or (with weight 0) cut edges, and return what `set_ties` needs to undo it.

        Each argument is one value or one for each edge. The edges bridge any split in force.

        Example::

            society.set_weights([0, 0], [1, 7], [0.0, 2.5])
        """
        source, target = self._pairs(sources, targets)
        part = self.seats.part
        bridge = part[self.seat[source]] != part[self.seat[target]]
        if self.movement:
            bridge |= self.movement.tied(self.seat[source], self.seat[target])
        weight = np.broadcast_to(np.asarray(weights, np.float64), source.shape)
        if self.recording is not None and weight.any():
            raise ValueError("the edges of a contact sequence can only be cut, with weight 0")
        return self.set_ties(Ties(source, target, weight, bridge))

    def set_ties(self, ties: Ties) -> Ties:
        """Add, reweigh or (with weight 0) cut edges, and return the ties that undo it.

        An agent who was replaced stands for its successor. Of a repeated pair, the last holds.
        """
        if self.movement:
            return self.movement.set_ties(self.structure, ties)
        return self.structure.set_ties(ties)

    def set_affinities(self, sources: Ids, targets: Ids, affinities: ArrayLike) -> None:
        """Set the factor by which the weights between each pair are multiplied, both ways.

        It starts at 1, outlasts a cut, and returns to 1 when either agent is replaced.
        """
        self.structure.set_affinities(sources, targets, np.array(affinities, np.float32))

    def split(self, name: str, part: Ids) -> None:
        """Keep apart the agents whose entries of `part` differ, until `rejoin`."""
        side = part[self.seats.occupant].astype(np.int32)
        self.structure.divide(self.seats.splits | {name: side}, side)

    def rejoin(self, name: str | None = None) -> None:
        """End the split of this name, or all splits."""
        splits = self.seats.splits
        self.structure.divide({key: splits[key] for key in splits if name not in (None, key)})

    def remove(self, agents: ArrayLike) -> None:
        """Let these agents leave for good."""
        self.structure.remove(self._ids(agents))

    def replace(self, agents: ArrayLike) -> Ids:
        """Give the seats of these present agents to newcomers, and return their ids."""
        newcomers = self.structure.replace(self._ids(agents))
        self._follow_agents()
        return newcomers

    def expect(self, choices: Iterable[Ids]) -> tuple[Ids, Ids]:
        """For the engine: add absent newcomers for these choices. Return who goes and comes."""
        left, joined = self.structure.agents.expect(choices)
        self.structure.count_edits(len(left), cut=True, wiring=False)
        self._follow_agents()
        return left, joined

    def admit(self, hosts: ArrayLike, travellers: bool = False) -> Ids:
        """Add an agent of each host's community, role and rate. On a graph it has no edges yet.

        `travellers` take only their hosts' rates.
        """
        hosts, now = self._ids(hosts), self._meetings.clock.now
        newcomers = self.structure.admit(hosts, travellers)
        if self.movement:
            self.movement.add(self.movement.positions(now)[self.seat[hosts]], now)
        self._follow_agents()
        return newcomers

    # Travel

    @property
    def _journeys(self) -> Journeys | None:
        return self.structure.journeys

    @property
    def travellers(self) -> Ids:
        """The present agents who make journeys. A successor continues the one under way."""
        agents = NOBODY if self._journeys is None else self.seats.occupant[self._journeys.seats]
        return agents[agents >= 0]

    def _journey(self, agent: int) -> Any:
        assert self._journeys is not None
        return self._journeys.each[self._journeys.numbers[self.seat.item(agent)]]

    def next_move(self, agent: int) -> float:
        """Return the time of a traveller's next move: infinite if it has left."""
        return float(self._journey(agent)["due"]) if self.present.item(agent) else math.inf

    def moves_made(self, agent: int) -> int:
        """Count a traveller's departures and arrivals so far."""
        return int(self._journey(agent)["moves"])

    # Checkpoints

    def rewind(self) -> bool:
        """Go back to the start for another run, and say whether that could be done."""
        if unchanged := self.steady and not self.version:
            self._meetings.clock = PoissonClock()
        return unchanged

    def save(self) -> dict[str, Any]:
        """Return what may differ from a freshly built society."""
        saved: dict[str, Any] = {"clock": asdict(self._meetings.clock), **self.structure.save()}
        if self.recording is not None:
            saved["position"] = self.recording.position
        if self.movement:
            saved["movement"] = self.movement.save()
        if self._journeys is not None:
            saved["journeys"] = self._journeys.save()
        return saved

    def restore(self, saved: dict[str, Any]) -> None:
        """Bring a freshly built society to the state that `save` gave, or raise `ValueError`."""
        self._meetings.clock = PoissonClock(**saved["clock"])
        if self.recording is not None:
            self.recording.position = checked_count(saved["position"], "contact position")
        if self._journeys or "journeys" in saved:
            journeys = self.structure.journeys = self._journeys or Journeys(self.communities)
            journeys.restore(saved["journeys"], len(saved.get("seats", {}).get("role", ())))
        self.structure.restore(saved, len(self.communities))
        if self.movement:
            self.movement.restore(saved["movement"], len(self.structure.agents.seats))
        self._meetings.cache.clear()
        self._follow_agents()
