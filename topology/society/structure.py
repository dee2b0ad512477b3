"""Who is in a society and who can meet whom, and the changes that events make to that."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.core.arrays import Floats, Ids
from sim.core.compiling import loop
from sim.core.stored import checked, checked_count
from topology.basics.edges import Edges, Ties, checked_pairs
from topology.basics.limits import (
    HEAVIEST,
    HEAVIEST_SUM,
    LIGHTEST,
    MAX_EDGES,
    MAX_MIXED_AGENTS,
    STRONGEST,
    WEAKEST,
    refuse_above,
)
from topology.basics.seats import TRAVELLER, Seats
from topology.basics.travel import Journeys
from topology.links.mixing import MixedWiring
from topology.links.pairing import Pairing
from topology.links.rebuilding import Affinities
from topology.links.wiring import GraphWiring
from topology.society.change_log import AFFINITY, EDGE, PART, REPLACE, RESTART, TIE, UNMIX, Changes
from topology.society.population import Population

Wiring = GraphWiring | MixedWiring


class Structure:
    """Keeps the agents, their wiring and the record of changes in step. It takes agent ids."""

    def __init__(
        self,
        seats: Seats,
        graph: Edges | None,
        pairing: Pairing,
        journeys: Journeys | None,
        attributes: Mapping[str, Floats],
    ) -> None:
        self.first_graph = graph
        self.pairing, self.journeys, self._attributes = pairing, journeys, attributes
        self.version = self.ties_version = 0
        self.wiring_version = self.seats_version = self.travellers_version = 0
        """These rise with a change of edges or splits, of seats, and of those who travel."""
        self.history: list[Changes] = []
        self.agents = Population(seats, seats.occupant.copy(), attributes)
        self._wire(graph, Affinities())

    def _wire(self, edges: Edges | None, affinities: Affinities) -> None:
        seats, rule = self.agents.seats, self.pairing
        self.wiring: Wiring = (
            MixedWiring(seats, rule)
            if edges is None
            else GraphWiring(seats, edges, rule, self.journeys, affinities)
        )

    def _changed(self, *, cut: bool, wiring: bool = True, seats: bool = False) -> None:
        self.version += 1
        self.ties_version += bool(cut)
        self.wiring_version += wiring
        self.seats_version += seats

    def graph(self) -> GraphWiring:
        """Return the wiring, having spelt out full mixing as a graph if need be."""
        if isinstance(self.wiring, MixedWiring):
            self._wire(self.wiring.edges, Affinities())
            self.history.append(Changes(UNMIX, np.array([self.agents.size], np.int32)))
            self._changed(cut=False)
        assert isinstance(self.wiring, GraphWiring)
        return self.wiring

    # Edges

    @cached_property
    def typical_weight(self) -> float:
        """The median weight at the start, which newcomers' own edges get."""
        graph = self.first_graph
        return float(np.median(graph.weight)) if graph is not None and len(graph) else 1.0

    def set_ties(self, ties: Ties) -> Ties:
        """Set these edges, and return the ties that undo it."""
        seats, weight = self.agents.seats, np.array(ties.weight, np.float64)
        source, target = self.agents.seats_of(ties.source, ties.target)
        bridge = np.asarray(ties.bridge, np.bool_)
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
        graph = self.graph()
        before = graph.read(source, target)[0]
        if graph.stored_edges + len(source) > MAX_EDGES:
            added = int(((before.weight == 0) & (weight > 0)).sum())
            refuse_above(graph.stored_edges + added, MAX_EDGES, "edges", "add fewer")
        new = Ties(source, target, weight, bridge)
        if vacant:
            new = new.at((seats.occupant[source] >= 0) & (seats.occupant[target] >= 0))
        graph.set_edges(new)
        weight = new.weight
        if seats.splits:
            weight = weight * (new.bridge | (seats.part[new.source] == seats.part[new.target]))
        self._note(EDGE, new.source, new.target, weight)
        self._changed(cut=cuts or bool(seats.splits))
        return Ties(ties.source, ties.target, before.weight, before.bridge)

    def set_affinities(self, sources: Ids, targets: Ids, values: NDArray[np.float32]) -> None:
        """Set the factors on these pairs' weights. It overwrites `values`."""
        source, target = self.agents.seats_of(sources, targets)
        if values.shape != source.shape:
            raise ValueError("give one affinity for each pair of agents")
        new = self.graph().set_affinities(source, target, values)
        self._note(AFFINITY, source[:new], target[:new], values[:new])
        self._changed(cut=False)

    def count_edits(self, count: int, cut: bool, wiring: bool = True) -> None:
        """Note that a block has made this many changes to the arrays, and recorded them."""
        if count:
            self.version += count - 1
            self._changed(cut=cut, wiring=wiring)

    def note_ties(self, source: Ids, target: Ids, tied: NDArray[np.bool_]) -> None:
        """Record whether these pairs of seats, which move, now meet at any distance."""
        here = self.agents.seats.taken[source] & self.agents.seats.taken[target]
        self._note(TIE, source[here], target[here], tied[here].astype(np.float64))
        self._changed(cut=False)

    def _note(self, kind: int, source: Ids, target: Ids, values: NDArray[Any]) -> None:
        occupant = self.agents.seats.occupant
        self.history.append(Changes(kind, occupant.take(source), occupant.take(target), values))

    # Splits

    def divide(self, splits: dict[str, Ids], new: Ids | None = None) -> None:
        """Put these splits in force. A `new` one, as a side by seat, severs older bridges."""
        seats, wiring = self.agents.seats, self.wiring
        if isinstance(wiring, MixedWiring):
            before = seats.part
            seats.divide(splits)
            self._wire(None, Affinities())
            self._note_parts(np.flatnonzero(seats.taken & (seats.part != before)))
        else:
            edges, was_live = wiring.edges, wiring.live_rows()
            if new is not None:
                spared = edges.bridge & (new[edges.source] == new[edges.target])
                edges = Edges(edges.keys, edges.weight, spared, edges.directed)
            seats.divide(splits)
            self._wire(edges, wiring.affinities())
            live = self.graph().live_rows()
            rows = np.flatnonzero(live != was_live)
            self._note(EDGE, edges.source[rows], edges.target[rows], (edges.weight * live)[rows])
        self._changed(cut=new is not None)

    def _note_parts(self, seats: NDArray[Any]) -> None:
        occupant, part = self.agents.seats.occupant, self.agents.seats.part
        self.history.append(Changes(PART, occupant[seats], value=part[seats]))

    # Agents

    def remove(self, agents: Ids) -> None:
        """Vacate the seats of those of these agents who are present."""
        agents = np.unique(agents[self.agents.present[agents]])
        self.wiring.remove(self.agents.seat[agents])
        self.agents.remove(agents)
        self._note_departures(agents)
        self._changed(cut=True, seats=True)

    @property
    def adapted(self) -> bool:
        """Whether affinities have been set, so that a replacement may change who meets whom."""
        return isinstance(self.wiring, GraphWiring) and self.wiring.adapted

    def replace(self, agents: Ids) -> Ids:
        """Give the seats of these present agents to newcomers, and return their ids."""
        if np.count_nonzero(self.agents.present.take(agents)) < len(agents) or (
            len(agents) > 1 and len(np.unique(agents)) < len(agents)
        ):
            raise ValueError("only agents who are present can be replaced, and each only once")
        newcomers = self.agents.replace(agents)
        if self.adapted:
            self.graph().reset_affinities(self.agents.seat[agents])
            self.wiring_version += 1
        self.history.append(Changes(REPLACE, agents, newcomers))
        self._note_departures(agents)
        self._changed(cut=True, wiring=False)
        return newcomers

    def _note_departures(self, agents: Ids) -> None:
        if self.journeys is not None and (self.agents.role[agents] == TRAVELLER).any():
            self.travellers_version += 1

    def admit(self, hosts: Ids, travellers: bool = False) -> Ids:
        """Add an agent like each host, without edges on a graph, and return their ids."""
        seats = self.agents.seats
        first, newcomers = len(seats), self.agents.admit(hosts, travellers)
        self.wiring.admit(first)
        if seats.splits and isinstance(self.wiring, MixedWiring):
            self._note_parts(np.arange(first, len(seats)))
        self._changed(cut=False, seats=True)
        return newcomers

    def follow(self, journeys: Journeys) -> None:
        """Keep each traveller of these journeys, which have gained some, where it is."""
        graph, self.journeys = self.graph(), journeys
        self._wire(graph.edges, graph.affinities())
        self._changed(cut=False)
        self.travellers_version += 1

    # Checkpoints

    def save(self) -> dict[str, Any]:
        """Return what may differ from the start of the run."""
        saved: dict[str, Any] = {"version": self.version}
        if self.version:
            saved |= {"seats": self.agents.seats.save(), "seat": self.agents.seat.copy()}
        if isinstance(wiring := self.wiring, GraphWiring):
            if wiring.edges is not self.first_graph:
                saved["graph"] = wiring.edges.save()
            if wiring.adapted:
                saved["affinities"] = wiring.affinities()._asdict()
        return saved

    def restore(self, saved: dict[str, Any], communities: int) -> None:
        """Bring the structure from the start of the run to the state that `save` described."""
        if "seats" in saved:
            self.agents = self._restored_agents(saved, communities)
        seats, edges, affinities = self.agents.seats, self.first_graph, Affinities()
        if "graph" in saved:
            edges = Edges.restored(saved["graph"], len(seats), self.wiring.directed)
        if edges is not None:
            edges = edges.where(seats.taken[edges.source] & seats.taken[edges.target])
        if stored := saved.get("affinities"):
            keys = checked_pairs(stored["keys"], "pairs", len(seats), directed=False)
            values = checked(
                stored["values"], "affinities", np.float32, keys.shape, WEAKEST, STRONGEST
            )
            affinities = Affinities(keys, values)
        self._wire(edges, affinities)
        self._changed(cut=True, seats=True)
        self.travellers_version += 1
        self.version, self.history = checked_count(saved["version"], "version"), []
        if saved.get("unrecorded"):
            self._restart_history()

    def _restored_agents(self, saved: dict[str, Any], communities: int) -> Population:
        size = len(checked(saved["seat"], "agents' seats", np.int32, (None,)))
        refuse_above(size, MAX_MIXED_AGENTS, "stored agents", "the checkpoint is damaged")
        seats = self.agents.seats.restored(saved["seats"], size, communities)
        seat = checked(saved["seat"], "agents' seats", np.int32, (None,), 0, len(seats) - 1)
        taken = np.flatnonzero(seats.taken)
        if size < len(seats) or (seat[seats.occupant[taken]] != taken).any():
            raise ValueError("the stored agents and their seats do not agree")
        if size == len(seats) and (seat != np.arange(size)).any():
            raise ValueError("the stored agents have changed seats, though nobody was replaced")
        return Population(seats, seat, self._attributes)

    def _restart_history(self) -> None:
        """Record the society as it stands, for a run whose earlier changes were not recorded."""
        self.history.append(Changes(RESTART, np.array([self.agents.size], np.int32)))
        if isinstance(self.wiring, MixedWiring):
            self._note_parts(np.flatnonzero(self.agents.seats.taken))
        else:
            live = self.wiring.live
            self.history.append(Changes(UNMIX, np.zeros(1, np.int32)))
            self._note(EDGE, live.source, live.target, live.weight)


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
