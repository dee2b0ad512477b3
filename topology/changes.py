"""Choosing the edges that a change of society adds, cuts or moves. Everything is in agent ids."""

import numpy as np

from topology.edges import Ties, pair_keys
from topology.limits import MAX_EDGES, MAX_GRAPH_AGENTS, refuse_above
from topology.seats import TRAVELLER, Floats, Ids, Mask
from topology.society import NOBODY, Society
from topology.wiring import lookup

ATTEMPTS = 40
"""Rounds of drawing before a free pair is taken to be too rare to hit by chance."""


def _present(society: Society) -> Ids:
    return np.flatnonzero(society.present).astype(np.int32)


def _can_play(society: Society, source: Ids, target: Ids) -> Mask:
    play = society.speaks[source] & society.listens[target]
    if not society.directed:
        play |= society.speaks[target] & society.listens[source]
    return play & np.not_equal(source, target)


def _unlinked(society: Society, source: Ids, target: Ids) -> Mask:
    return _can_play(society, source, target) & ~society.linked(source, target)


def _divided(society: Society, source: Ids, target: Ids) -> Mask:
    part = society.wiring.part[society.seat]
    return np.not_equal(part[source], part[target])


def _across(society: Society, source: Ids, target: Ids) -> Mask:
    differ = np.not_equal(society.community[source], society.community[target])
    return differ | _divided(society, source, target)


def _first_of_each(society: Society, source: Ids, target: Ids) -> Ids:
    keys = pair_keys(source, target, society.directed)
    return np.sort(np.unique(keys, return_index=True)[1]).astype(np.int32)


def new_ties(society: Society, source: Ids, target: Ids, weight: float) -> Ties:
    """Return edges for those pairs that lack one. They bridge any split in force."""
    rows = _first_of_each(society, source, target)
    source, target = source[rows], target[rows]
    ties = Ties.of(source, target, weight)._replace(bridge=_divided(society, source, target))
    here = society.present[source] & society.present[target]
    return ties.at(here & _unlinked(society, source, target))


def old_ties(society: Society, source: Ids, target: Ids) -> Ties:
    """Return those pairs that have an edge."""
    ties = Ties.of(source, target, 1.0).at(_first_of_each(society, source, target))
    return ties.at(society.linked(ties.source, ties.target))


def touching(society: Society, agents: Ids, across: bool) -> Ties:
    """Return the edges with an end among these agents, or only those between communities."""
    ties = society.ties()
    chosen = np.zeros(society.size, np.bool_)
    chosen[agents] = True
    ties = ties.at(chosen[ties.source] | chosen[ties.target])
    return ties.at(_across(society, ties.source, ties.target)) if across else ties


def free_pairs(
    society: Society, agents: Ids, count: int, across: bool, random: np.random.Generator
) -> tuple[Ids, Ids]:
    """Draw pairs without an edge, from these agents to any: `count`, or all that there are."""

    def free(source: Ids, target: Ids) -> tuple[Ids, Ids]:
        keep = _unlinked(society, source, target)
        if across:
            keep &= _across(society, source, target)
        rows = _first_of_each(society, source[keep], target[keep])[:count]
        return source[keep][rows], target[keep][rows]

    everyone, source, target = _present(society), NOBODY, NOBODY
    pairs, batch = len(agents) * len(everyone), 2 * count + 16
    for _ in range(ATTEMPTS):
        last = batch >= pairs  # trying every pair is no dearer than drawing again
        drawn = random.permutation(pairs) if last else random.integers(pairs, size=batch)
        row, column = np.divmod(drawn, len(everyone))
        source, target = free(np.append(source, agents[row]), np.append(target, everyone[column]))
        if last or len(source) == count:
            break
        batch = min(4 * batch, max(MAX_EDGES, 2 * count))
    return source, target


def rewired(
    society: Society, ties: Ties, agents: Ids, random: np.random.Generator
) -> tuple[Ties, Ties]:
    """Return the edges that found a new end, and what they become. None crosses a split.

    A directed edge keeps its source. Any other keeps an end that is among the agents.
    """
    kept = ties.source
    if not society.directed:
        coin = random.random(len(kept)) < 0.5
        swap = np.isin(ties.target, agents) & (coin | ~np.isin(ties.source, agents))
        kept = np.where(swap, ties.target, ties.source)
    everyone, found, ends = _present(society), NOBODY, kept.copy()
    for _ in range(ATTEMPTS):
        waiting = np.setdiff1d(np.arange(len(kept), dtype=np.int32), found, assume_unique=True)
        if not len(waiting):
            break
        ends[waiting] = random.choice(everyone, len(waiting))
        pairs = kept[waiting], ends[waiting]
        found = np.append(found, waiting[_unlinked(society, *pairs) & ~_divided(society, *pairs)])
        found = found[_first_of_each(society, kept[found], ends[found])]
    return ties.at(found), Ties.of(kept[found], ends[found], ties.weight[found])


def hosts_among(society: Society, agents: Ids) -> Ids:
    """Return the agents beside whom a newcomer can settle."""
    hosts: Ids = agents[society.role[agents] != TRAVELLER]
    if not len(hosts):
        raise ValueError("newcomers settle beside local agents, but `who` holds only travellers")
    return hosts


def attachment_chances(society: Society, hosts: Ids) -> Floats:
    """Return each host's chance under preferential attachment. Isolates keep a small one."""
    chance: Floats = society.degrees()[hosts].astype(np.float64) + 1
    chance /= chance.sum()
    return chance


def admit_beside(society: Society, hosts: Ids) -> Ids:
    """Add for each host a newcomer who meets the host and whomever the host meets."""
    graph = society.graph
    if graph is None:
        return society.admit(hosts)
    refuse_above(len(society.seats) + len(hosts), MAX_GRAPH_AGENTS, "agents", "admit fewer")
    seats, arcs = society.seat[hosts], graph.arcs
    guests = np.bincount(seats, minlength=len(society.seats)) + 1
    edges = (guests[graph.source] * guests[graph.target]).sum() + (guests * (guests - 1)).sum() / 2
    refuse_above(edges, MAX_EDGES, "edges", "admit fewer, or set `neighbours`")

    # A host and its newcomers form a household, whose members all get the host's edges.
    first = len(society.seats)
    newcomers = society.admit(hosts)
    home = np.append(np.arange(first, dtype=np.int32), seats)
    members = np.argsort(home, kind="stable").astype(np.int32)
    arcs = arcs.where((guests[arcs.source] > 1) | (guests[arcs.target] > 1))
    own = np.unique(seats)
    weight = np.append(arcs.weight, np.full(len(own), _typical_weight(society)))
    arc, source = lookup(home[members], members, np.append(arcs.source, own))
    rows, target = lookup(home[members], members, np.append(arcs.target, own)[arc])
    source, occupant = source[rows], society.seats.occupant
    ties = Ties.of(occupant[source], occupant[target], weight[arc][rows])
    ties = ties.at((np.maximum(source, target) >= first) & (ties.source >= 0) & (ties.target >= 0))
    society.set_ties(ties.at(_can_play(society, ties.source, ties.target)))
    return newcomers


def admit_among(
    society: Society,
    hosts: Ids,
    count: int,
    neighbours: int,
    preferential: bool,
    random: np.random.Generator,
) -> Ids:
    """Add newcomers with edges to hosts drawn at random. Each joins its first host's community."""
    neighbours = min(neighbours, len(hosts))
    refuse_above(count * neighbours, MAX_EDGES, "new edges", "lower `count` or `neighbours`")
    refuse_above(len(society.seats) + count, MAX_GRAPH_AGENTS, "agents", "admit fewer")
    if society.graph is None:
        society.set_ties(Ties.of(NOBODY, NOBODY, 0.0))  # or the newcomers would meet everyone
    chance = attachment_chances(society, hosts) if preferential else None
    met = np.array([random.choice(hosts, neighbours, False, chance) for _ in range(count)])
    newcomers = society.admit(met[:, 0])
    source, target = np.repeat(newcomers, neighbours), met.ravel()
    both_ways = np.append(source, target), np.append(target, source)
    society.set_ties(new_ties(society, *both_ways, _typical_weight(society)))
    return newcomers


def _typical_weight(society: Society) -> float:
    graph = society.graph
    return float(np.median(graph.weight)) if graph is not None and len(graph) else 1.0
