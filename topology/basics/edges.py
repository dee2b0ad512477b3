"""Edges as sorted integer arrays, whose order owes nothing to networkx or the hash seed."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from sim.core.arrays import Floats, Ids, Indices, Integers, Mask, checked, search
from sim.core.compiling import called
from topology.basics.limits import HEAVIEST_SUM, LIGHTEST
from topology.basics.seats import Seats


class Ties(NamedTuple):
    """Pairs of agents and the edge between each, as equally long arrays. Weight 0 is no edge.

    Example::

        society.set_ties(Ties.of(np.array([0, 1]), np.array([5, 6]), weight=2.0))
    """

    source: Ids
    target: Ids
    weight: Floats
    bridge: Mask
    """Whether the edge was added after the splits in force, which therefore do not sever it."""

    @classmethod
    def of(cls, source: Ids, target: Ids, weight: ArrayLike, bridge: ArrayLike = False) -> Self:
        """Return ties between these pairs, with one weight for all or one for each."""
        weights, bridges = np.empty(len(source)), np.empty(len(source), np.bool_)
        weights[:], bridges[:] = weight, bridge
        return cls(source, target, weights, bridges)

    @classmethod
    def blank(cls, count: int) -> Self:
        """Return room for this many ties."""
        source, target = np.empty((2, count), np.int32)
        return cls(source, target, np.zeros(count), np.zeros(count, np.bool_))

    @classmethod
    def joined(cls, *parts: "Ties") -> Self:
        """Return these ties one after the other."""
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))

    def at(self, rows: Mask | Indices) -> "Ties":
        """Return the ties in these rows, given as a mask or as indices."""
        return Ties(self.source[rows], self.target[rows], self.weight[rows], self.bridge[rows])


@called
def pair_keys(source: Any, target: Any, directed: bool) -> Any:
    """Pack a pair, or arrays of pairs, into a number that sorts by source, then target."""
    if directed:
        return np.int64(source) << 32 | np.int64(target)
    return np.int64(np.minimum(source, target)) << 32 | np.int64(np.maximum(source, target))


def pair_ends(keys: Integers) -> tuple[Ids, Ids]:
    """Unpack what `pair_keys` packed."""
    return (keys >> 32).astype(np.int32), (keys & 0xFFFFFFFF).astype(np.int32)


def checked_pairs(stored: Any, name: str, seats: int, directed: bool) -> Integers:
    """Return stored keys, or raise `ValueError` unless they are distinct pairs in order."""
    keys = checked(stored, name, np.int64, (None,), 0, (seats << 32) - 1)
    source, target = keys >> 32, keys & 0xFFFFFFFF
    unfit = (target >= seats) | (source == target if directed else source >= target)
    if unfit.any() or (np.diff(keys) <= 0).any():
        raise ValueError(f"the stored {name} must be distinct pairs of {seats:,} seats, in order")
    return keys


def spans(starts: Indices, lengths: Indices) -> tuple[Integers, Integers]:
    """List all the indices in these ranges. Return the range that each is in, and the indices."""
    rows = np.repeat(np.arange(len(starts)), lengths)
    before = np.cumsum(lengths) - lengths
    return rows, np.arange(len(rows)) + (starts - before)[rows]


def lookup(sorted_keys: Indices, values: Ids, wanted: Indices) -> tuple[Integers, Ids]:
    """Find all entries under the wanted keys. Return each one's row of `wanted`, and its value."""
    starts = sorted_keys.searchsorted(wanted)
    rows, entries = spans(starts, sorted_keys.searchsorted(wanted, "right") - starts)
    return rows, values[entries]


@dataclass(frozen=True)
class Edges:
    """A simple weighted graph over seats. A change returns a new one."""

    keys: Integers
    weight: Floats
    bridge: Mask
    directed: bool

    @classmethod
    def of(cls, source: Indices, target: Indices, weight: Floats | None, directed: bool) -> Self:
        """Merge parallel edges by adding their weights, 1 each by default."""
        keys = pair_keys(source, target, directed)
        if weight is None:  # Counting needs no `argsort`, which takes most of the time.
            keys, total = np.unique(keys, return_counts=True)
        else:
            keys, index = np.unique(keys, return_inverse=True)
            total = np.bincount(index, weight, len(keys))
        return cls(keys, total.astype(np.float64), np.zeros(len(keys), np.bool_), directed)

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def source(self) -> Ids:
        """Each edge's first seat: without direction, the lower one."""
        return (self.keys >> 32).astype(np.int32)

    @cached_property
    def target(self) -> Ids:
        """Each edge's second seat."""
        return (self.keys & 0xFFFFFFFF).astype(np.int32)

    def where(self, keep: Mask) -> "Edges":
        """Return the graph of the marked edges."""
        if keep.all():
            return self
        return Edges(self.keys[keep], self.weight[keep], self.bridge[keep], self.directed)

    def spared(self, seats: Seats) -> Mask:
        """Return whether each edge is one that no split severs."""
        return self.bridge | ~seats.apart(self.source, self.target)

    def live(self, seats: Seats) -> "Edges":
        """Return the graph of the edges that no split severs."""
        return self.where(self.spared(seats)) if seats.splits else self

    def locate(self, source: Indices, target: Indices) -> tuple[Integers, Mask]:
        """Return the row of each pair, and whether it is an edge at all."""
        return search(self.keys, pair_keys(source, target, self.directed))

    def changed(self, ties: Ties) -> "Edges":
        """Return the graph with these pairs set. Of a pair that is listed twice, the last holds."""
        keys = pair_keys(ties.source, ties.target, self.directed)
        keys, last = np.unique(np.append(self.keys, keys)[::-1], return_index=True)
        weight = np.append(self.weight, ties.weight)[::-1][last]
        bridge = np.append(self.bridge, ties.bridge)[::-1][last]
        return Edges(keys, weight, bridge, self.directed).where(weight > 0)

    def save(self) -> dict[str, Any]:
        """Return the arrays, for a checkpoint."""
        return {"keys": self.keys, "weight": self.weight, "bridge": self.bridge}

    @classmethod
    def restored(cls, saved: dict[str, Any], seats: int, directed: bool) -> "Edges":
        """Return the graph that was saved, or raise `ValueError` if it is none over these seats."""
        keys = checked_pairs(saved["keys"], "edges", seats, directed)
        weight = checked(saved["weight"], "weights", np.float64, keys.shape, LIGHTEST, HEAVIEST_SUM)
        return cls(keys, weight, checked(saved["bridge"], "bridges", bool, keys.shape), directed)

    @cached_property
    def arcs(self) -> "Edges":
        """Every way in which an edge can be crossed."""
        if self.directed:
            return self
        keys = np.concatenate([self.keys, pair_keys(self.target, self.source, directed=True)])
        weight = np.tile(self.weight, 2)
        if len(self) and np.ptp(self.weight):  # `argsort` takes three times as long as sorting.
            weight = weight[keys.argsort()]
        return Edges(np.sort(keys), weight, np.zeros(len(keys), bool), True)

    @cached_property
    def undirected(self) -> "Edges":
        """The graph without direction, in which opposite edges add their weights."""
        return Edges.of(self.source, self.target, self.weight, False) if self.directed else self

    def degrees(self, seats: int) -> Integers:
        """Count each seat's neighbours, in either direction."""
        simple = self.undirected
        return np.bincount(np.concatenate([simple.source, simple.target]), minlength=seats)
