"""A society while it runs: the changes that events make to it, their record, and checkpoints."""

from collections.abc import Iterable
from sys import float_info
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sim.core.arrays import Floats, Ids, checked, checked_count
from sim.core.compiling import loop
from topology.basics import limits
from topology.basics.edges import Edges, Ties, checked_pairs
from topology.basics.encounters import Clock
from topology.basics.limits import HEAVIEST, HEAVIEST_SUM, LIGHTEST, MAX_EDGES, refuse_above
from topology.basics.seats import TRAVELLER
from topology.basics.travel import Travel
from topology.links.wiring import Affinities, GraphWiring
from topology.society.meetings import Meetings

CHANGES = ("edge", "affinity", "replace", "part", "unmix", "restart", "tie")
EDGE, AFFINITY, REPLACE, PART, UNMIX, RESTART, TIE = range(len(CHANGES))


class Changes(NamedTuple):
    """Changes of one kind, one for each entry of `source`. See docs/reference/topologies.md."""

    kind: int
    source: Ids
    target: Ids | None = None
    value: NDArray[Any] | None = None


class Society(Meetings):
    """A society while it runs: its agents, who can meet whom, and when they next do.

    Agents have ids from 0 that are never reused. The arrays by agent, `present`, `community`,
    `role`, `speaks`, `listens` and `seat`, have `size` entries and include those who left. They
    are for reading. An event reaches the society as `sim.society`.

    Example::

        agent = firing.agents[0]
        sim.society.set_weights(agent, sim.society.neighbours(agent), 2.0)
    """

    # The record

    def count_edits(self, count: int, cut: bool, wiring: bool = True) -> None:
        """Note this many changes. With `wiring`, they may have changed which seats can meet."""
        if count:
            self.version += count
            self.ties_version += bool(cut)
            self._forget("links", "speaks_evenly", "evenly_mixed")
            if wiring:
                self._forget("_contacts", "_everywhere", "_in_motion")
                self._deserted = False

    def take_history(self) -> list[Changes]:
        """Return the changes to the graph since the last call."""
        history, self._history = self._history, []
        return history

    def _note(self, kind: int, source: Ids, target: Ids, values: NDArray[Any]) -> None:
        occupant = self.seats.occupant
        self._history.append(Changes(kind, occupant.take(source), occupant.take(target), values))

    def _note_parts(self, seats: NDArray[Any]) -> None:
        occupant, part = self.seats.occupant, self.seats.part
        self._history.append(Changes(PART, occupant[seats], value=part[seats]))

    def _note_size(self, kind: int, size: int) -> None:
        self._history.append(Changes(kind, np.array([size], np.int32)))

    # Edges

    def wired(self) -> GraphWiring:
        """Return the wiring, having spelt out full mixing as a graph if need be."""
        if not isinstance(self._wiring, GraphWiring):
            self._wire(self._wiring.edges, Affinities())
            self._note_size(UNMIX, self.size)
            self.count_edits(1, cut=False)
        assert isinstance(self._wiring, GraphWiring)
        return self._wiring

    def set_weights(self, sources: ArrayLike, targets: ArrayLike, weights: ArrayLike) -> Ties:
        """Add, reweigh or (with weight 0) cut edges, and return what `set_ties` needs to undo it.

        Each argument is one value or one for each edge. The edges bridge any split in force.

        Example::

            society.set_weights([0, 0], [1, 7], [0.0, 2.5])
        """
        source, target = self._pairs(sources, targets)
        bridge = self.seats.apart(*(seats := self.seats_of(source, target)))
        if self.movement:
            bridge |= self.movement.tied(*seats)
        weight = np.broadcast_to(np.asarray(weights, np.float64), source.shape)
        if self.recording and weight.any():
            raise ValueError("the edges of a contact sequence can only be cut, with weight 0")
        return self.set_ties(Ties(source, target, weight, bridge))

    def set_ties(self, ties: Ties) -> Ties:
        """Add, reweigh or (with weight 0) cut edges, and return the ties that undo it.

        An agent who was replaced stands for its successor. Of a repeated pair, the last holds.
        """
        if not self.movement:
            return self._set_edges(ties)
        # Among agents who move, a bridge also spans any distance, which needs no graph.
        source, target = self.seats_of(ties.source, ties.target)
        was_tied, tied = self.movement.tied(source, target), ties.bridge & (ties.weight > 0)
        inner = ties._replace(bridge=ties.bridge & self.seats.apart(source, target))
        is_usual = (ties.weight == 1) & ~inner.bridge & (source != target)
        before = inner if self.mixed and is_usual.all() else self._set_edges(inner)
        if (new := tied != was_tied).any():
            self.movement.tie(source[new], target[new], tied[new])
            new &= self.seats.taken[source] & self.seats.taken[target]
            self._note(TIE, source[new], target[new], tied[new].astype(np.float64))
            self.count_edits(1, cut=False)
        return before._replace(bridge=was_tied)

    def _set_edges(self, ties: Ties) -> Ties:
        seats, (source, target) = self.seats, self.seats_of(ties.source, ties.target)
        weight, bridge = np.array(ties.weight, np.float64), np.asarray(ties.bridge, np.bool_)
        if not source.shape == weight.shape == bridge.shape:
            raise ValueError("give one weight for each pair of agents")
        flaw, cuts, vacant = _inspect(source, target, weight, seats.occupant)
        if flaw >= 0 and source[flaw] == target[flaw]:
            raise ValueError("an edge needs two different agents")
        if flaw >= 0:
            raise ValueError(
                f"a weight must be a number from {LIGHTEST:g} to {HEAVIEST:g}, or 0 for no edge, "
                f"not {weight[flaw]}"
            )
        graph, new = self.wired(), Ties(source, target, weight, bridge)
        before = graph.read(source, target)
        if graph.stored_edges + len(source) > MAX_EDGES:
            added = int(((before["weight"] == 0) & (weight > 0)).sum())
            refuse_above(graph.stored_edges + added, MAX_EDGES, "edges", "add fewer")
        if vacant:
            new = new.at((seats.occupant[source] >= 0) & (seats.occupant[target] >= 0))
        graph.set_edges(new)
        spared = new.bridge | ~seats.apart(new.source, new.target) if seats.splits else True
        self._note(EDGE, new.source, new.target, new.weight * spared)
        self.count_edits(1, cut=cuts or bool(seats.splits))
        return Ties(ties.source, ties.target, before["weight"].copy(), before["bridge"].copy())

    def set_affinities(self, sources: Ids, targets: Ids, affinities: ArrayLike) -> None:
        """Set the factor by which the weights between each pair are multiplied, both ways.

        It starts at 1, outlasts a cut, and returns to 1 when either agent is replaced.
        """
        (source, target), values = self.seats_of(sources, targets), np.array(affinities, np.float32)
        if values.shape != source.shape:
            raise ValueError("give one affinity for each pair of agents")
        new = self.wired().set_affinities(source, target, values)
        self._note(AFFINITY, source[:new], target[:new], values[:new])
        self.count_edits(1, cut=False)

    # Splits

    def split(self, name: str, part: Ids) -> None:
        """Keep apart the agents whose entries of `part` differ, until `rejoin`."""
        side = part[self.seats.occupant].astype(np.int32)
        self._divide(self.seats.splits | {name: side}, side)

    def rejoin(self, name: str | None = None) -> None:
        """End the split of this name, or all splits."""
        splits = self.seats.splits
        self._divide({key: splits[key] for key in splits if name not in (None, key)})

    def _divide(self, splits: dict[str, Ids], new: Ids | None = None) -> None:
        """Put these splits in force. A `new` one, as a side by seat, severs older bridges."""
        seats, before = self.seats, self.seats.part
        if (edges := self.graph) is None:
            seats.divide(splits)
            self._wire(None, Affinities())
            self._note_parts(np.flatnonzero(seats.taken & (seats.part != before)))
        else:
            was_live = edges.spared(seats)
            if new is not None:
                bridge = edges.bridge & (new[edges.source] == new[edges.target])
                edges = Edges(edges.keys, edges.weight, bridge, edges.directed)
            seats.divide(splits)
            self._wire(edges, self.wired().affinities())
            rows = np.flatnonzero((live := edges.spared(seats)) != was_live)
            self._note(EDGE, edges.source[rows], edges.target[rows], (edges.weight * live)[rows])
        self.count_edits(1, cut=new is not None)

    # Agents

    def remove(self, agents: ArrayLike) -> None:
        """Let these agents leave for good."""
        agents = np.unique(self._ids(agents))
        agents = agents[self.present[agents]]
        seats = self.seat[agents]
        self.seats.occupant[seats], self.present[agents] = -1, False
        self._reseated(seats)
        self._wiring.remove(seats)
        self._have_left(agents, wiring=True)

    def replace(self, agents: ArrayLike) -> Ids:
        """Give the seats of these present agents to newcomers, and return their ids."""
        agents = self._ids(agents)
        if len(set(agents[self.present.take(agents)].tolist())) < len(agents):
            raise ValueError("only agents who are present can be replaced, and each only once")
        newcomers, seats = self._new_ids(len(agents)), self.seat.take(agents)
        self._add(seats)
        self.hand_over(agents, newcomers)
        if self.adapted:
            self.wired().reset_affinities(seats)
        self._history.append(Changes(REPLACE, agents, newcomers))
        self._have_left(agents, wiring=self.adapted)
        return newcomers

    def _have_left(self, agents: Ids, wiring: bool) -> None:
        self._left.append(agents)
        self.count_edits(1, cut=True, wiring=wiring)
        if self.journeys and (self.role[agents] == TRAVELLER).any():
            self._others_travel()

    def _others_travel(self) -> None:
        self.travellers_version += 1
        self._forget("_roads")

    def expect(self, choices: Iterable[Ids]) -> tuple[Ids, Ids]:
        """Add absent newcomers for a series of equally large replacements, which `hand_over` makes.

        Each choice is made among those whom the earlier ones have seated. Return who leaves and
        who joins, with a row for each replacement.
        """
        occupant, first, left = self.seats.occupant, self.size, []
        seats: list[int] = []
        for agents in choices:
            left.append(agents)
            for agent in agents.tolist():
                seats.append(self.seat.item(agent) if agent < first else seats[agent - first])
                occupant[seats[-1]] = first + len(seats) - 1
            self._reseated()
        old, newcomers = np.array(left), self._new_ids(len(seats))
        occupant[self.seat[old[old < first]]] = old[old < first]
        self._add(np.array(seats, np.int32))
        self._reseated()
        self.count_edits(len(old), cut=True, wiring=False)
        return old, newcomers.reshape(old.shape)

    def admit(self, hosts: ArrayLike, travellers: bool = False) -> Ids:
        """Add an agent of each host's community, role and rate. On a graph it has no edges yet.

        `travellers` take only their hosts' rates.
        """
        seats, homes, now = self.seats, self.seat[self._ids(hosts)], self._clock.now
        if not self.mixed:
            refuse_above(len(seats) + len(homes), limits.MAX_GRAPH_AGENTS, "agents", "admit fewer")
        newcomers = self._new_ids(len(homes))
        added = np.arange(len(seats), len(seats) + len(homes), dtype=np.int32)
        seats.add_like(homes, newcomers)
        if travellers:
            seats.role[added], seats.community[added], seats.home[added] = TRAVELLER, -1, -1
        self._add(added)
        for follower in self._members.values():
            follower.add(added)
        self._wiring.admit(added)
        if self.movement:
            self.movement.add(self.movement.positions(now)[homes], now)
        if seats.splits and self.mixed:
            self._note_parts(added)
        self.count_edits(1, cut=False)
        self._forget("_by_place")
        return newcomers

    def send(self, agents: Ids, travel: Travel, random: np.random.Generator, now: float) -> None:
        """Let these travellers, who were everywhere at once, begin their journeys."""
        self.journeys.add(travel, self.seat[agents], random, now)
        self._wire(self.wired().edges, self.wired().affinities())
        self.count_edits(1, cut=False)
        self._others_travel()

    # Checkpoints

    def rewind(self) -> bool:
        """Go back to the start for another run, and say whether that could be done."""
        if unchanged := self.steady and not self.version:
            self._clock = Clock()
        return unchanged

    def save(self) -> dict[str, Any]:
        """Return what may differ from a freshly built society."""
        saved: dict[str, Any] = {"clock": self._clock._asdict(), "version": self.version}
        if self.version:
            saved |= {"seats": self.seats.save(), "seat": self.seat.copy()}
        if (edges := self.graph) is not None and edges is not self._first_graph:
            saved["graph"] = edges.save()
        if self.adapted:
            saved["affinities"] = self.wired().affinities()._asdict()
        if self.recording:
            saved["position"] = self.recording.position
        if self.movement:
            saved["movement"] = self.movement.save()
        if self.journeys:
            saved["journeys"] = self.journeys.save()
        return saved

    def restore(self, saved: dict[str, Any]) -> None:
        """Bring a freshly built society to the state that `save` gave, or raise `ValueError`."""
        clock = np.array(Clock(**saved["clock"]), np.float64)
        self._clock = Clock(*checked(clock, "clock", np.float64, (4,), 0, float_info.max).tolist())
        if "seats" in saved:
            self._restore_agents(saved)
        if self.recording:
            self.recording.position = checked_count(saved["position"], "contact position")
        if self.movement:
            self.movement.restore(saved["movement"], len(self.seats))
        if self.journeys or "journeys" in saved:
            self.journeys.restore(saved["journeys"], len(self.seats))
        self._restore_wiring(saved)
        self.count_edits(1, cut=True)
        self._others_travel()
        self._forget("_by_place")
        self.version, self._history = checked_count(saved["version"], "version"), []
        if saved.get("unrecorded"):  # Its earlier changes were not recorded, so record their sum.
            self._note_size(RESTART, self.size)
            if (edges := self.graph) is None:
                self._note_parts(np.flatnonzero(self.seats.taken))
            else:
                live = edges.live(self.seats)
                self._note_size(UNMIX, 0)
                self._note(EDGE, live.source, live.target, live.weight)

    def _restore_agents(self, saved: dict[str, Any]) -> None:
        seats, size = self.seats, len(checked(saved["seat"], "agents' seats", np.int32, (None,)))
        refuse_above(size, limits.MAX_MIXED_AGENTS, "stored agents", "the checkpoint is damaged")
        seats.restore(saved["seats"], size, len(self.communities))
        seat = checked(saved["seat"], "agents' seats", np.int32, (None,), 0, len(seats) - 1)
        taken = np.flatnonzero(seats.taken)
        if size < len(seats) or (seat[seats.occupant[taken]] != taken).any():
            raise ValueError("the stored agents and their seats do not agree")
        if size == len(seats) and (seat != np.arange(size)).any():
            raise ValueError("the stored agents have changed seats, though nobody was replaced")
        self._populate(seat)

    def _restore_wiring(self, saved: dict[str, Any]) -> None:
        seats, edges, affinities = self.seats, self._first_graph, Affinities()
        if "graph" in saved:
            edges = Edges.restored(saved["graph"], len(seats), self.directed)
        if edges is not None:
            edges = edges.where(seats.taken[edges.source] & seats.taken[edges.target])
        if stored := saved.get("affinities"):
            keys = checked_pairs(stored["keys"], "pairs", len(seats), directed=False)
            bounds = limits.WEAKEST, limits.STRONGEST
            values = checked(stored["values"], "affinities", np.float32, keys.shape, *bounds)
            affinities = Affinities(keys, values)
        self._wire(edges, affinities)


@loop(strided=True)
def _inspect(source: Ids, target: Ids, weight: Floats, occupant: Ids) -> tuple[int, bool, bool]:
    """Return the first row that is no edge or -1, whether any cuts, and whether a seat is empty."""
    cuts = vacant = False
    for row in range(len(source)):
        fits = weight[row] == 0 or LIGHTEST <= weight[row] <= HEAVIEST_SUM
        if source[row] == target[row] or not fits:
            return row, cuts, vacant
        cuts = cuts or weight[row] == 0
        vacant = vacant or occupant[source[row]] < 0 or occupant[target[row]] < 0
    return -1, cuts, vacant
