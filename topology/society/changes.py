"""Choosing the edges that a change of society adds, cuts or moves. Everything is in agent ids.

Arrays of `agents` are in order, as `Who` selects them.
"""

import numpy as np

from sim.core.arrays import Ids, Integers, Mask, search
from topology.basics.edges import Ties, lookup, pair_keys
from topology.basics.limits import MAX_EDGES, MAX_GRAPH_AGENTS, refuse_above
from topology.basics.seats import NOBODY, TRAVELLER
from topology.basics.travel import Journeys, Travel
from topology.links.wiring import GraphWiring
from topology.society.population import are_few
from topology.society.society import Society

FEW_MOVES = 64
"""The most rewirings for the compiled loop, which slows down as it compares each with the rest."""
ATTEMPTS = 40
"""Rounds of drawing before a free pair is taken to be too rare to hit by chance."""


def _among(agents: Ids, wanted: Ids) -> Mask:
    return search(agents, wanted)[1]


def _can_play(society: Society, source: Ids, target: Ids) -> Mask:
    play = society.speaks[source] & society.listens[target]
    if not society.directed:
        play |= society.speaks[target] & society.listens[source]
    return play & np.not_equal(source, target)


def _unlinked(society: Society, source: Ids, target: Ids) -> Mask:
    linked = society.linked(source, target)
    if society.movement:
        linked &= society.movement.tied(society.seat[source], society.seat[target])
    return _can_play(society, source, target) & ~linked


def _divided(society: Society, source: Ids, target: Ids) -> Mask:
    part, seat = society.seats.part, society.seat
    return np.not_equal(part[seat[source]], part[seat[target]])


def _across(society: Society, source: Ids, target: Ids) -> Mask:
    differ = np.not_equal(society.community[source], society.community[target])
    return differ | _divided(society, source, target)


def _first_of_each(society: Society, source: Ids, target: Ids) -> Ids:
    keys = pair_keys(source, target, society.directed)
    return np.sort(np.unique(keys, return_index=True)[1]).astype(np.int32)


def new_ties(society: Society, source: Ids, target: Ids, weight: float) -> Ties:
    """Return edges for those pairs that lack one. They bridge any split, and any distance."""
    rows = _first_of_each(society, source, target)
    source, target = source[rows], target[rows]
    bridge = _divided(society, source, target) | bool(society.movement)
    ties = Ties.of(source, target, weight)._replace(bridge=bridge)
    here = society.present[source] & society.present[target]
    return ties.at(here & _unlinked(society, source, target))


def old_ties(society: Society, source: Ids, target: Ids) -> Ties:
    """Return those pairs that have an edge."""
    ties = Ties.of(source, target, 1.0).at(_first_of_each(society, source, target))
    return ties.at(society.linked(ties.source, ties.target))


def drawn_ties(
    society: Society,
    agents: Ids,
    across: bool,
    count: int | None,
    fraction: float | None,
    random: np.random.Generator,
) -> Ties:
    """Draw a `count`, a `fraction` or all of the edges that have an end among these agents.

    With `across`, only those between communities or parts count.
    """

    def draw(there: int) -> Integers:
        amount = min(count or int((fraction or 1) * there + 0.5), there)
        return random.choice(there, amount, replace=False)

    def numbered(numbers: Integers) -> Ties:
        source, target, weight = society.structure.graph().nth_edges(numbers)
        occupant = society.seats.occupant
        return Ties.of(occupant.take(source), occupant.take(target), weight)

    def fitting(ties: Ties) -> Ties:
        ties = ties.at(_among(agents, ties.source) | _among(agents, ties.target))
        return ties.at(_across(society, ties.source, ties.target)) if across else ties

    if society.mixed:
        ties = fitting(society.ties())
        return ties.at(draw(len(ties.source)))
    graph = society.structure.graph()
    if count and not across and len(agents) == len(society.members()):
        return numbered(draw(graph.live_edges))
    if count and are_few(count, min(len(agents), graph.live_edges)):
        # Most likely a sample of all edges holds enough, and there is no need to list them.
        ties = fitting(numbered(random.choice(graph.live_edges, 64 * count, replace=False)))
        if len(ties.source) >= count:
            return ties.at(np.arange(count))
    if are_few(len(agents), 16 * len(society.members())):
        ties, occupant = graph.around(society.seat[agents]), society.seats.occupant
        ties = ties._replace(source=occupant[ties.source], target=occupant[ties.target])
        ties = fitting(ties.at(society.linked(ties.source, ties.target)))
    else:
        ties = fitting(society.ties())
    return ties.at(draw(len(ties.source)))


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

    everyone, source, target = society.members().ids, NOBODY, NOBODY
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
    kept, everyone = ties.source, society.members().ids
    if society.mixed:
        return ties.at(NOBODY), ties.at(NOBODY)
    if not society.directed:
        swap = random.random(len(kept)) < 0.5
        if len(agents) < len(everyone):
            swap = _among(agents, ties.target) & (swap | ~_among(agents, ties.source))
        kept = np.where(swap, ties.target, ties.source)
    graph, seat = society.structure.graph(), society.seat
    ends, found, waiting = kept.copy(), NOBODY, np.arange(len(kept), dtype=np.int32)
    for _ in range(ATTEMPTS):
        ends[waiting] = drawn = everyone.take(random.integers(len(everyone), size=len(waiting)))
        free = graph.could_link(seat.take(kept.take(waiting)), seat.take(drawn))
        found = np.concatenate((found, waiting[free]))
        if len(found) > 1:
            found = found[_first_of_each(society, kept[found], ends[found])]
        if len(found) == len(kept):
            break
        waiting = np.setdiff1d(np.arange(len(kept), dtype=np.int32), found, assume_unique=True)
    found = found.astype(np.intp)
    old = ties.at(found)
    return old, Ties.of(kept[found], ends[found], old.weight)


def drawn_moves(
    society: Society,
    agents: Ids,
    count: int | None,
    fraction: float | None,
    random: np.random.Generator,
) -> Ties:
    """Return a new tie and a cut for each of the drawn edges of these agents that can move."""
    everyone, graph = society.members(), society.structure.wiring
    few = count and count <= FEW_MOVES and are_few(count, graph.live_edges)
    if count and few and len(agents) == len(everyone) and isinstance(graph, GraphWiring):
        # The spare rows stand in for edges that are drawn twice.
        draws = random.random((1 if count == 1 else count + 6, 2 + ATTEMPTS))
        return graph.draw_moves(count, everyone.seats, draws)
    ties = drawn_ties(society, agents, False, count, fraction, random)
    old, new = rewired(society, ties, agents, random)
    return Ties.joined(new, Ties.of(old.source, old.target, 0.0))


def hosts_among(society: Society, agents: Ids) -> Ids:
    """Return the agents beside whom a newcomer can settle."""
    if society.structure.agents.by_role[TRAVELLER]:
        agents = agents[society.role[agents] != TRAVELLER]
    if not len(agents):
        raise ValueError("newcomers settle beside local agents, but `who` holds only travellers")
    return agents


def draw_hosts(
    society: Society,
    hosts: Ids,
    count: int,
    distinct: bool,
    preferential: bool,
    random: np.random.Generator,
) -> Ids:
    """Draw hosts alike or, if `preferential`, in proportion to their degree plus one."""
    if not preferential:
        return random.choice(hosts, count, not distinct)
    if not (society.mixed or society.movement) and are_few(count, len(hosts)):
        # Most likely a sample of all agents holds enough, and there is no need to weigh each.
        seats = society.structure.graph().draw_by_degree(random.random(8 * count))
        drawn = society.seats.occupant[seats]
        drawn = drawn[_among(hosts, drawn)]
        if distinct:
            drawn = drawn[np.sort(np.unique(drawn, return_index=True)[1])]
    else:
        drawn = NOBODY
    if len(drawn) >= count:
        return drawn[:count]
    # Keeping those drawn so far leaves the chances exact.
    rest = hosts[~np.isin(hosts, drawn)] if distinct else hosts
    chance = society.degrees(rest) + 1.0
    more = random.choice(rest, count - len(drawn), not distinct, chance / chance.sum())
    return np.append(drawn, more)


def admit_beside(society: Society, hosts: Ids) -> Ids:
    """Add for each host a newcomer who meets the host and whomever the host meets."""
    if society.mixed:
        return society.admit(hosts)
    graph, first, homes = society.structure.graph(), len(society.seats), society.seat[hosts]
    refuse_above(first + len(hosts), MAX_GRAPH_AGENTS, "agents", "admit fewer")
    own, guests = np.unique(homes, return_counts=True)
    around = graph.around(own)

    # A host and its newcomers form a household, whose members all get the host's edges.
    residents = np.unique(np.concatenate((own, around.source, around.target)))
    home = np.append(residents, homes)
    order = np.argsort(home, kind="stable")
    members: Ids = np.append(residents, first + np.arange(len(hosts)))[order].astype(np.int32)
    home = home[order]
    one, other = (home.searchsorted(end, "right") - home.searchsorted(end) for end in around[:2])
    added = (one * other - 1).sum() + (guests * (guests + 1)).sum() / 2
    refuse_above(graph.stored_edges + added, MAX_EDGES, "edges", "admit fewer, or set `neighbours`")

    newcomers = society.admit(hosts)
    weight = np.append(around.weight, np.full(len(own), society.structure.typical_weight))
    edge, source = lookup(home, members, np.append(around.source, own))
    rows, target = lookup(home, members, np.append(around.target, own)[edge])
    source, occupant = source[rows], society.seats.occupant
    ties = Ties.of(occupant[source], occupant[target], weight[edge][rows])
    new = np.maximum(source, target) >= first
    society.set_ties(ties.at(new & _can_play(society, ties.source, ties.target)))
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
    if not society.movement:
        society.structure.graph()  # or under full mixing the newcomers would meet everyone
    met = np.array(
        [draw_hosts(society, hosts, neighbours, True, preferential, random) for _ in range(count)]
    )
    newcomers = admit_beside(society, met[:, 0]) if society.movement else society.admit(met[:, 0])
    source, target = np.repeat(newcomers, neighbours), met.ravel()
    both_ways = np.append(source, target), np.append(target, source)
    society.set_ties(new_ties(society, *both_ways, society.structure.typical_weight))
    return newcomers


def admit_travellers(
    society: Society, count: int, travel: Travel | None, random: np.random.Generator, now: float
) -> Ids:
    """Add travellers who meet the members of all communities, at their median speaker's rate."""
    members = society.members().ids
    members = members[society.community[members] >= 0]
    speakers = members[society.speaks[members]] if society.speaks[members].any() else members
    if not len(members):
        raise ValueError("no community has a member left for travellers to visit")
    refuse_above(count * len(members), MAX_EDGES, "new edges", "lower `count`")
    refuse_above(len(society.seats) + count, MAX_GRAPH_AGENTS, "agents", "admit fewer")
    structure = society.structure
    structure.graph()  # or under full mixing the travellers would meet each other
    typical = speakers[np.argsort(society.seats.rate[society.seat[speakers]])[len(speakers) // 2]]
    travellers = society.admit(np.full(count, typical), travellers=True)
    source, target = np.repeat(travellers, len(members)), np.tile(members, count)
    both_ways = np.append(source, target), np.append(target, source)
    society.set_ties(new_ties(society, *both_ways, structure.typical_weight))
    if travel:
        journeys = structure.journeys or Journeys(society.communities)
        journeys.add(travel, society.seat[travellers], random, now)
        structure.follow(journeys)
    return travellers
