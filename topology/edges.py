"""Edges as sorted integer arrays, whose order owes nothing to networkx or the hash seed."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from topology.seats import Floats, Ids, Mask

Keys = NDArray[np.int64]
Integers = NDArray[np.integer[Any]]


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
    def of(cls, source: Ids, target: Ids, weight: float | Floats, bridge: bool = False) -> Self:
        """Return ties between these pairs, with one weight for all or one for each."""
        return cls(source, target, np.full(len(source), weight), np.full(len(source), bridge))

    def at(self, rows: Mask | Integers) -> "Ties":
        """Return the ties in these rows, given as a mask or as indices."""
        return Ties(self.source[rows], self.target[rows], self.weight[rows], self.bridge[rows])


def pair_keys(source: Integers, target: Integers, directed: bool) -> Keys:
    """Pack each pair into one number that sorts by source, then target."""
    if not directed:
        source, target = np.minimum(source, target), np.maximum(source, target)
    keys: Keys = source.astype(np.int64) << 32 | target.astype(np.int64)
    return keys


def spans(starts: Integers, lengths: Integers) -> tuple[Keys, Keys]:
    """Unroll ranges: return each element's range number and its index."""
    rows = np.repeat(np.arange(len(starts)), lengths)
    before = np.cumsum(lengths) - lengths
    return rows, np.arange(len(rows)) + (starts - before)[rows]


@dataclass(frozen=True)
class Edges:
    """A simple weighted graph over seats. A change returns a new one."""

    keys: Keys
    weight: Floats
    bridge: Mask
    directed: bool

    @classmethod
    def of(cls, source: Integers, target: Integers, weight: Floats | None, directed: bool) -> Self:
        """Merge parallel edges by adding their weights, 1 each by default."""
        keys, index = np.unique(pair_keys(source, target, directed), return_inverse=True)
        total = np.bincount(index, weight, len(keys)).astype(np.float64)
        return cls(keys, total, np.zeros(len(keys), np.bool_), directed)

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

    def locate(self, source: Integers, target: Integers) -> tuple[Keys, Mask]:
        """Return the row of each pair, and whether it is an edge at all."""
        keys = pair_keys(source, target, self.directed)
        rows = self.keys.searchsorted(keys)
        return rows, self.keys.searchsorted(keys, "right") > rows

    def between(self, source: Ids, target: Ids) -> Ties:
        """Return what lies between these pairs."""
        rows, found = self.locate(source, target)
        ties = Ties.of(source, target, 0.0)
        ties.weight[found] = self.weight[rows[found]]
        ties.bridge[found] = self.bridge[rows[found]]
        return ties

    def changed(self, ties: Ties) -> "Edges":
        """Return the graph with these pairs set to these weights."""
        rows, found = self.locate(ties.source, ties.target)
        keep = np.ones(len(self), np.bool_)
        keep[rows[found]] = False
        rest = self.where(keep)
        new = ties.at(ties.weight > 0)
        keys, first = np.unique(pair_keys(new.source, new.target, self.directed), return_index=True)
        at = rest.keys.searchsorted(keys)
        return Edges(
            np.insert(rest.keys, at, keys),
            np.insert(rest.weight, at, new.weight[first]),
            np.insert(rest.bridge, at, new.bridge[first]),
            self.directed,
        )

    @cached_property
    def arcs(self) -> "Edges":
        """Every way in which an edge can be crossed."""
        if self.directed:
            return self
        source, target = np.append(self.source, self.target), np.append(self.target, self.source)
        return Edges.of(source, target, np.tile(self.weight, 2), directed=True)

    @cached_property
    def reverse(self) -> "Edges":
        """The arcs, turned round."""
        arcs = self.arcs
        return Edges.of(arcs.target, arcs.source, arcs.weight, True) if self.directed else arcs

    @cached_property
    def undirected(self) -> "Edges":
        """The graph without direction, in which opposite edges add their weights."""
        return Edges.of(self.source, self.target, self.weight, False) if self.directed else self

    def degrees(self, seats: int) -> Keys:
        """Count each seat's neighbours, in either direction."""
        simple = self.undirected
        return np.bincount(np.append(simple.source, simple.target), minlength=seats)
