"""A society while it runs: who is there, who can meet whom, and when they next do."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import asdict
from typing import Any, TypeVar

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from topology.advice import Advisees
from topology.edges import Edges, Keys, Ties, pair_keys
from topology.encounters import Encounters, fill_agents, fill_places
from topology.history import Changes
from topology.labels import Labels
from topology.loops import Compiler
from topology.pairing import Listeners, Pairing
from topology.population import Members
from topology.schedule import PoissonClock, Recording, fill_times
from topology.seats import NOBODY, ROLES, Floats, Ids, Mask, Seats
from topology.statistics import Statistics
from topology.stored import checked_count
from topology.structure import Structure, Wiring
from topology.travel import Journeys, Move
from topology.wiring import GraphWiring

Value = TypeVar("Value")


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
    ) -> None:
        """`attributes` has values by agent, and `edge_values` by row of `graph`."""
        self.recording, self.communities = recording, list(communities)
        self.notices: list[str] = []
        self._labels, self._pairing, self._journeys = labels, pairing, journeys
        self._edge_values = dict(edge_values or {})
        self.structure = Structure(seats, graph, pairing, journeys, attributes or {})
        self._loops, self._clock = self.structure.loops, PoissonClock()
        self._games, self._order = Encounters.blank(0), NOBODY
        self._cache: dict[str, tuple[int, Any]] = {}
        # The wiring adds the rates up in its own order, which may round otherwise.
        wiring = self.structure.wiring
        starting = seats.rate[wiring.can_start() & (seats.rate > 0)]
        self._first_rate = {wiring.rate: float(starting.sum())}
        self._follow_agents()

    def _follow_agents(self) -> None:
        agents = self.structure.agents
        self.seats, self.seat, self.size = agents.seats, agents.seat, agents.size
        self.present, self.community, self.role = agents.present, agents.community, agents.role
        self.speaks, self.listens, self.attributes = (
            agents.speaks,
            agents.listens,
            agents.attributes,
        )

    def _cached(self, name: str, version: int, make: Callable[[], Value]) -> Value:
        if self._cache.get(name, (-1,))[0] != version:
            self._cache[name] = version, make()
        value: Value = self._cache[name][1]
        return value

    # Following its changes

    def compile_with(self, compiler: Compiler) -> None:
        """Have the inner loops compiled by `compiler(function, *types)` when they are first run."""
        self._loops.compiler = compiler

    @property
    def version(self) -> int:
        """From 0, rises with every change of agents or edges, but not with a traveller's move."""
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

    def _contacts(self, recording: Recording) -> Keys:
        """Return the recorded contacts that can take place."""
        structure = self.structure
        return self._cached(
            "contacts", structure.wiring_version, lambda: recording.usable(structure.wiring.live)
        )

    def _everywhere(self) -> Wiring:
        """Return the wiring with each traveller in all communities at once."""
        if self._journeys is None:
            return self.structure.wiring
        graph = self.structure.graph()
        return self._cached("everywhere", self.structure.wiring_version, graph.everywhere)

    @property
    def rate(self) -> float:
        """Games per unit of time."""
        if self.recording is not None:
            return len(self._contacts(self.recording)) / self.recording.period
        rate = self.structure.wiring.rate
        return self._first_rate.get(rate, rate)

    @property
    def steady(self) -> bool:
        """Whether games come as a Poisson process whose rate only events can change."""
        return self.recording is None and self._journeys is None

    @property
    def exhausted(self) -> bool:
        """Whether, as things stand, no game will ever come."""
        if not self.rate or (recording := self.recording) is None:
            return not self.rate
        return recording.has_ended(self._contacts(recording), self._clock.now)

    def tick(self, now: float) -> None:
        """Tell the time, before any change or move."""
        if now > self._clock.now:
            self._clock.tick(now, self.rate)

    def upcoming(
        self, draws: Floats, waits: Floats | None = None, until: float = math.inf
    ) -> Encounters:
        """Return the games that start before `until` if nothing changes, at most one a row.

        A row of `draws` has three uniform numbers, and `waits` is `log(1 - draws[:, 0])`. The
        next call overwrites the result.
        """
        rate = self.rate
        if not rate or not len(draws):
            return self._games.head(0)
        if len(draws) > len(self._games.time):
            self._games = Encounters.blank(len(draws))
        if (recording := self.recording) is not None:
            usable = self._contacts(recording)
            time, contacts = recording.upcoming(usable, len(draws), self._clock.now)
            games = self._games.head(count := int(time.searchsorted(until)))
            games.time[:] = time[:count]
            return self._recorded(games, recording, contacts[:count], draws)
        waits = np.log(1.0 - draws[:, 0]) if waits is None else waits[: len(draws)]
        first = self._clock.next_time(waits.item(0), rate)
        count = self._loops(fill_times, float(first), waits, rate, float(until), self._games.time)
        return self._drawn(self._games.head(count), self.structure.wiring, draws)

    def advance(self, encounters: Encounters, played: int) -> None:
        """Note that the first `played` games that `upcoming` last returned have started."""
        self._clock.played(encounters.time.item(played - 1), self.rate)
        if self.recording is not None:
            self.recording.advance(played)

    def sample(self, draws: Floats) -> Encounters:
        """Return pairs for an evaluation, at time 0 and with travellers everywhere."""
        games, wiring = Encounters.blank(len(draws)), self._everywhere()
        if not wiring.rate:
            return games.head(0)
        if (recording := self.recording) is None:
            return self._drawn(games, wiring, draws)
        usable = self._contacts(recording)
        contacts = usable[(draws[:, 1] * len(usable)).astype(np.intp)]
        return self._recorded(games, recording, contacts, draws)

    def _recorded(
        self, games: Encounters, recording: Recording, contacts: Keys, draws: Floats
    ) -> Encounters:
        coins = draws[: len(contacts), 2]
        games.speaker[:], games.listener[:] = recording.pairs(contacts, coins, self.directed)
        return self._seated(games)

    def _drawn(self, games: Encounters, wiring: Wiring, draws: Floats) -> Encounters:
        if self._pairing == "listener-first":
            wiring.draw(draws, games.listener, games.speaker)
        else:
            wiring.draw(draws, games.speaker, games.listener)
        return self._seated(games)

    def _seated(self, games: Encounters) -> Encounters:
        seats = self.seats
        if self.communities:
            self._loops(fill_places, games, seats.community, seats.role)
        if self.size > len(seats.occupant):  # until somebody is replaced, a seat is its agent's id
            self._loops(fill_agents, games, seats.occupant)
        return games

    def bystanders(
        self, speakers: Ids, listeners: Ids, count: int | None, draws: Floats | None
    ) -> tuple[Keys, Ids]:
        """Return the row and the id of each other neighbour of a speaker who overhears its game.

        They are `count` for each game, drawn with a row of that many uniform numbers, or all.
        """
        wiring, (speakers, listeners) = self.structure.wiring, self._seats_of(speakers, listeners)
        wanted = len(self.seats) if count is None else int(count)
        most = np.minimum(wiring.most_neighbours(speakers), wanted)
        if count is None or draws is None:
            draws = np.empty((len(speakers), 0))
        if count is not None and draws.shape != (len(speakers), count):
            raise ValueError("bystanders need a row of `count` uniform numbers for each game")
        if len(self._order) < len(self.seats):
            self._order = np.arange(2 * len(self.seats), dtype=np.int32)
        room = int(most.sum())
        out = Listeners(wanted, self._order, np.empty(room, np.int64), np.empty(room, np.int32))
        filled = wiring.overhear(speakers, listeners, draws, out)
        return out.rows[:filled], self.seats.occupant.take(out.seats[:filled])

    def advisees(self, agents: Ids, places: Ids, speaking: bool) -> tuple[Keys, Ids]:
        """Return the row and the recipient of each piece of advice after these successes.

        Advice goes to the agents of that place who can take the same side, and to travellers who
        can (Verma 2020, section 4.2). Outside any community it goes to such neighbours.
        """
        advisees = self._cached(
            "speakers" if speaking else "listeners",
            self.structure.seats_version,
            lambda: Advisees(self.seats, len(self.communities), speaking),
        )
        return advisees.of(self.seat[agents], places, self.structure.wiring)

    def edge_values(self, name: str, speakers: Ids, listeners: Ids) -> Floats | None:
        """Return each pair's `latency` or `loss`: NaN if its edge has none, None if no edge has."""
        if name not in self._edge_values or (graph := self.structure.first_graph) is None:
            return None
        source, target = map(self.seats.home.take, self._seats_of(speakers, listeners))
        keys = pair_keys(source, target, graph.directed)
        rows = graph.keys.searchsorted(keys)
        found = graph.keys.take(rows, mode="clip") == keys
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
    def graph(self) -> Edges | None:
        """The edges between seats, with those that a split severs, or None under full mixing."""
        return None if self.mixed else self.structure.wiring.edges

    @property
    def everyone_meets(self) -> bool:
        """Whether each speaker can be paired with each listener."""
        count, seats = self.structure.agents.by_role, self.seats
        speak, listen = int(count @ seats.role_speaks), int(count @ seats.role_listens)
        both = int(count @ (seats.role_speaks & seats.role_listens))
        return self._everywhere().playing_pairs == speak * listen - both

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

    def _seats_of(self, sources: Ids, targets: Ids) -> tuple[Ids, Ids]:
        source, target = self.seat.take(sources), self.seat.take(targets)
        if source.ndim != 1 or source.shape != target.shape:
            raise ValueError("give two equally long, flat arrays of agents")
        return source, target

    def members(
        self, communities: tuple[int, ...] | None = None, role: int | None = None
    ) -> Members:
        """Return the present agents of these communities and this role, by default of any."""
        return self.structure.agents.members(communities, role)

    def linked(self, speakers: Ids, listeners: Ids) -> Mask:
        """Whether both of each pair are present and the edge between them is there."""
        source, target = self._seats_of(speakers, listeners)
        here: Mask = self.present.take(speakers) & self.present.take(listeners) & (source != target)
        return here & self.structure.wiring.linked(source, target)

    def weights(self, sources: ArrayLike, targets: ArrayLike) -> Floats:
        """Return the weight of the edge from each source to its target: 0 if they cannot meet.

        Either side may be one agent. For example, `society.weights(3, [4, 5])`.
        """
        pairs = self._pairs(sources, targets)
        weights = self.linked(*pairs).astype(np.float64)
        if not self.mixed:
            weights *= self.structure.graph().read(*self._seats_of(*pairs))[0].weight
        return weights

    def neighbours(self, agent: int) -> Ids:
        """Return in order the agents to whom an edge leads from this one: none if it has left."""
        agents = self._ids(agent)
        seats = self.structure.wiring.neighbours(self.seat[agents[self.present[agents]]])[1]
        return np.sort(self.seats.occupant[seats])

    def degrees(self) -> Keys:
        """Return each agent's number of neighbours, in either direction."""
        return np.multiply(self.structure.wiring.degrees(self.seat), self.present)

    def find(self, labels: Sequence[Hashable]) -> Ids:
        """Return the ids of these nodes or labels. An unknown one raises `ValueError`."""
        return np.array([self._labels.find(label, self.size) for label in labels], np.int32)

    def fragments(self) -> tuple[int, int]:
        """Count the isolates, and the components with the isolates among them."""
        return self.structure.wiring.fragments()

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

    def edges(self) -> pl.DataFrame | None:
        """Return the edges, each weight times its affinity, or None under full mixing."""
        if self.mixed:
            return None
        source, target, weight, _ = self.ties()
        keys, values = self.structure.graph().affinities()
        if len(keys):
            pairs = pair_keys(*self._seats_of(source, target), directed=False)
            rows = np.minimum(keys.searchsorted(pairs), len(keys) - 1)
            weight *= np.where(keys[rows] == pairs, values[rows], 1)
        directed = np.full(len(source), self.directed)
        return pl.DataFrame(
            {"source": source, "target": target, "weight": weight, "directed": directed}
        )

    def statistics(self, random: np.random.Generator) -> Statistics:
        """Return degree, clustering, path length, modularity and components."""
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
        weight = np.broadcast_to(np.asarray(weights, np.float64), source.shape)
        if self.recording is not None and weight.any():
            raise ValueError("the edges of a contact sequence can only be cut, with weight 0")
        return self.set_ties(Ties(source, target, weight, bridge))

    def set_ties(self, ties: Ties) -> Ties:
        """Add, reweigh or (with weight 0) cut edges, and return the ties that undo it.

        An agent who was replaced stands for its successor. Of a repeated pair, the last holds.
        """
        return self.structure.set_ties(ties)

    def set_affinities(self, sources: Ids, targets: Ids, affinities: ArrayLike) -> None:
        """Set the factor by which the weights between each pair are multiplied, both ways.

        It starts at 1, outlasts a cut, and returns to 1 when either agent is replaced.
        """
        self.structure.set_affinities(sources, targets, np.asarray(affinities, np.float32))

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

    def admit(self, hosts: ArrayLike) -> Ids:
        """Add an agent of each host's community, role and rate. On a graph it has no edges yet."""
        newcomers = self.structure.admit(self._ids(hosts))
        self._follow_agents()
        return newcomers

    # Travel

    @property
    def travellers(self) -> Ids:
        """The present agents who make journeys. A successor continues the one under way."""
        agents = NOBODY if self._journeys is None else self.seats.occupant[self._journeys.seats]
        return agents[agents >= 0]

    def _journey(self, agent: int) -> tuple[Journeys, int]:
        assert self._journeys is not None
        return self._journeys, self._journeys.numbers[self.seat.item(agent)]

    def next_move(self, agent: int) -> float:
        """Return the time of a traveller's next move: infinite if it has left."""
        journeys, traveller = self._journey(agent)
        return journeys.due.item(traveller) if self.present.item(agent) else math.inf

    def moves_made(self, agent: int) -> int:
        """Count a traveller's departures and arrivals so far."""
        journeys, traveller = self._journey(agent)
        return journeys.moves.item(traveller)

    def move(self, agent: int, random: np.random.Generator) -> tuple[Move, int]:
        """Make a traveller's move that is due, and return it and its place."""
        journeys, traveller = self._journey(agent)
        move = journeys.move(traveller, random)
        self.structure.graph().relocate(self.seat.item(agent), journeys.location(traveller))
        return move

    # Checkpoints

    def save(self) -> dict[str, Any]:
        """Return what may differ from a freshly built society."""
        saved: dict[str, Any] = {"clock": asdict(self._clock), **self.structure.save()}
        if self.recording is not None:
            saved["position"] = self.recording.position
        if self._journeys is not None:
            saved["journeys"] = self._journeys.save()
        return saved

    def restore(self, saved: dict[str, Any]) -> None:
        """Bring a freshly built society to the state that `save` gave, or raise `ValueError`."""
        self._clock = PoissonClock(**saved["clock"])
        if self.recording is not None:
            self.recording.position = checked_count(saved["position"], "contact position")
        if self._journeys is not None:
            self._journeys.restore(saved["journeys"])
        self.structure.restore(saved, len(self.communities))
        self._follow_agents()
