"""Choosing the edges that a change of society adds, cuts or moves. Everything is in agent ids.

Arrays of `agents` are in order, as `Who` selects them.
"""

import numpy as np

from sim.core.arrays import Floats, Ids, Integers, Mask, search
from sim.core.compiling import called, loop
from topology.basics.edges import Ties, lookup, pair_keys
from topology.basics.limits import MAX_EDGES, refuse_above
from topology.basics.seats import NOBODY, TRAVELLER
from topology.basics.travel import Travel
from topology.links.adjacency import DEGREE, LISTED, Adjacency, is_free
from topology.links.sum_tree import descend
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
        linked &= society.movement.tied(*society.seats_of(source, target))
    return _can_play(society, source, target) & ~linked


def _across(society: Society, source: Ids, target: Ids) -> Mask:
    differ = np.not_equal(society.community[source], society.community[target])
    return differ | society.seats.apart(*society.seats_of(source, target))


def _first_of_each(society: Society, source: Ids, target: Ids) -> Ids:
    keys = pair_keys(source, target, society.directed)
    return np.sort(np.unique(keys, return_index=True)[1]).astype(np.int32)


def new_ties(society: Society, source: Ids, target: Ids, weight: float) -> Ties:
    """Return edges for those pairs that lack one. They bridge any split, and any distance."""
    rows = _first_of_each(society, source, target)
    source, target = source[rows], target[rows]
    bridge = society.seats.apart(*society.seats_of(source, target)) | bool(society.movement)
    here = society.present[source] & society.present[target]
    return Ties.of(source, target, weight, bridge).at(here & _unlinked(society, source, target))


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
        ties = Ties.blank(len(numbers))
        _nth_edges(graph.arrays, numbers, occupant, ties)
        return ties

    def fitting(ties: Ties) -> Ties:
        ties = ties.at(_among(agents, ties.source) | _among(agents, ties.target))
        return ties.at(_across(society, ties.source, ties.target)) if across else ties

    def drawn(ties: Ties) -> Ties:
        ties = fitting(ties)
        return ties.at(draw(len(ties.source)))

    if society.mixed:
        return drawn(society.ties())
    graph, occupant = society.wired(), society.seats.occupant
    if count and not across and len(agents) == len(society.members()):
        return numbered(draw(graph.live_edges))
    if count and are_few(count, min(len(agents), graph.live_edges)):
        # Most likely a sample of all edges holds enough, and there is no need to list them.
        ties = fitting(numbered(random.choice(graph.live_edges, 64 * count, replace=False)))
        if len(ties.source) >= count:
            return ties.at(np.arange(count))
    if not are_few(len(agents), 16 * len(society.members())):
        return drawn(society.ties())
    source, target, weight, bridge = graph.around(society.seat[agents])
    ties = Ties(occupant[source], occupant[target], weight, bridge)
    return drawn(ties.at(graph.linked(source, target)))


@called
def _nth_edge(graph: Adjacency, number: int) -> tuple[int, int]:
    """Return the seat and the arc of the live edge that has this number in the list of all."""
    seat, left = descend(graph.tree, LISTED, float(number))
    at = graph.nodes[seat]["start"] - 1
    while left >= 0:
        at += 1
        if graph.arcs[at]["live"] and (graph.directed or seat < graph.others[at]):
            left -= 1
    return seat, at


@loop(strided=True)
def _nth_edges(graph: Adjacency, numbers: Integers, occupant: Ids, ties: Ties) -> None:
    for row in range(len(numbers)):
        seat, at = _nth_edge(graph, numbers[row])
        ties.source[row], ties.target[row] = occupant[seat], occupant[graph.others[at]]
        ties.weight[row] = graph.arcs[at]["weight"]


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
    ends, found, waiting = kept.copy(), NOBODY, np.arange(len(kept), dtype=np.int32)
    for _ in range(ATTEMPTS):
        ends[waiting] = drawn = everyone.take(random.integers(len(everyone), size=len(waiting)))
        pairs = kept.take(waiting), drawn
        free = _unlinked(society, *pairs) & ~society.seats.apart(*society.seats_of(*pairs))
        found = np.concatenate((found, waiting[free]))
        if len(found) > 1:
            found = found[_first_of_each(society, kept[found], ends[found])]
        if len(found) == len(kept):
            break
        waiting = np.setdiff1d(np.arange(len(kept), dtype=np.int32), found, assume_unique=True)
    return ties.at(found), Ties.of(kept[found], ends[found], ties.weight[found])


def drawn_moves(
    society: Society,
    agents: Ids,
    count: int | None,
    fraction: float | None,
    random: np.random.Generator,
) -> Ties:
    """Return a new tie and a cut for each of the drawn edges of these agents that can move."""
    everyone = society.members()
    few = count and count <= FEW_MOVES and not society.mixed and len(agents) == len(everyone)
    if count and few and are_few(count, (graph := society.wired()).live_edges):
        # The spare rows stand in for edges that are drawn twice.
        draws = random.random((1 if count == 1 else count + 6, 2 + ATTEMPTS))
        ties = Ties.blank(2 * count)
        rows = _draw_moves(graph.arrays, everyone.seats, society.seats.occupant, draws, ties)
        return ties if rows == 2 * count else ties.at(np.arange(rows))
    ties = drawn_ties(society, agents, False, count, fraction, random)
    old, new = rewired(society, ties, agents, random)
    return Ties.joined(new, Ties.of(old.source, old.target, 0.0))


@called
def _is_listed(ties: Ties, rows: int, one: int, other: int, directed: bool) -> bool:
    listed, key = False, pair_keys(one, other, directed)
    for row in range(rows):
        listed |= pair_keys(ties.source[row], ties.target[row], directed) == key
    return listed


@loop(strided=True)
def _draw_moves(graph: Adjacency, partners: Ids, occupant: Ids, draws: Floats, ties: Ties) -> int:
    """Fill in a new edge and a cut for each of a few edges, and return how many rows that took.

    A row of `draws` is one try: it picks an edge, the end that stays, and partners in turn.
    """
    rows = tried = 0
    for row in range(len(draws)):
        seat, at = _nth_edge(graph, int(draws[row, 0] * graph.tree[1, LISTED]))
        kept, left = seat, int(graph.others[at])
        if not graph.directed and draws[row, 1] < 0.5:
            kept, left = left, kept
        if _is_listed(ties, rows, occupant[kept], occupant[left], graph.directed):
            continue
        for column in range(2, draws.shape[1]):
            partner = partners[int(draws[row, column] * len(partners))]
            new = not _is_listed(ties, rows, occupant[kept], occupant[partner], graph.directed)
            if new and is_free(graph, kept, partner):
                ties.source[rows], ties.target[rows] = occupant[kept], occupant[partner]
                ties.source[rows + 1], ties.target[rows + 1] = occupant[kept], occupant[left]
                ties.weight[rows], rows = graph.arcs[at]["weight"], rows + 2
                break
        tried += 1
        if 2 * tried == len(ties.source):
            break
    return rows


def hosts_among(society: Society, agents: Ids) -> Ids:
    """Return the agents beside whom a newcomer can settle."""
    if len(society.members(role=TRAVELLER)):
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
    drawn = NOBODY
    if not (society.mixed or society.movement) and are_few(count, len(hosts)):
        # Most likely a sample of all agents holds enough, and there is no need to weigh each.
        seats = np.empty(8 * count, np.int32)
        _draw_by_degree(society.wired().arrays, random.random(8 * count), seats)
        drawn = society.seats.occupant[seats]
        drawn = drawn[_among(hosts, drawn)]
        if distinct:
            drawn = drawn[np.sort(np.unique(drawn, return_index=True)[1])]
    if len(drawn) >= count:
        return drawn[:count]
    # Keeping those drawn so far leaves the chances exact.
    rest = hosts[~np.isin(hosts, drawn)] if distinct else hosts
    chance = society.degrees(rest) + 1.0
    more = random.choice(rest, count - len(drawn), not distinct, chance / chance.sum())
    return np.append(drawn, more)


@loop(strided=True)
def _draw_by_degree(graph: Adjacency, draws: Floats, seats: Ids) -> None:
    for row in range(len(seats)):
        seats[row] = descend(graph.tree, DEGREE, draws[row] * graph.tree[1, DEGREE])[0]


def admit_beside(society: Society, hosts: Ids) -> Ids:
    """Add for each host a newcomer who meets the host and whomever the host meets."""
    if society.mixed:
        return society.admit(hosts)
    graph, first, homes = society.wired(), len(society.seats), society.seat[hosts]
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
    weight = np.append(around.weight, np.full(len(own), society.typical_weight))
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
    if not society.movement:
        society.wired()  # or under full mixing the newcomers would meet everyone
    met = np.array(
        [draw_hosts(society, hosts, neighbours, True, preferential, random) for _ in range(count)]
    )
    newcomers = admit_beside(society, met[:, 0]) if society.movement else society.admit(met[:, 0])
    _join(society, np.repeat(newcomers, neighbours), met.ravel())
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
    society.wired()  # or under full mixing the travellers would meet each other
    typical = speakers[np.argsort(society.seats.rate[society.seat[speakers]])[len(speakers) // 2]]
    travellers = society.admit(np.full(count, typical), travellers=True)
    _join(society, np.repeat(travellers, len(members)), np.tile(members, count))
    if travel:
        society.send(travellers, travel, random, now)
    return travellers


def _join(society: Society, source: Ids, target: Ids) -> None:
    both_ways = np.append(source, target), np.append(target, source)
    society.set_ties(new_ties(society, *both_ways, society.typical_weight))
