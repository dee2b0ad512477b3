"""The edges of the families of graphs, as arrays of their two ends.

networkx takes half a minute and gigabytes for a million agents. A small world, a random graph and
a scattering use Python's generator as networkx does, so that a seed gives the graph that it gives.
"""

import math
import random
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.core.arrays import Floats, Ids, Indices, Integers
from sim.core.compiling import compiled, loop

Ends = tuple[Indices, Indices]
Words = NDArray[np.uint32]


def ring(agents: int, reach: int) -> Ends:
    """Join each agent to the next on a circle, then each to the one after that, and so on."""
    ids = np.arange(agents, dtype=np.int32)
    return np.tile(ids, reach), np.concatenate([np.roll(ids, -step - 1) for step in range(reach)])


def grid(rows: int, columns: int, corners: bool, periodic: bool) -> Ends:
    """Join the cells of a grid that touch. A narrow torus lists some pairs twice."""
    steps = np.array([(0, 1), (1, 0), (1, 1), (1, -1)][: 4 if corners else 2])
    row, column = np.divmod(np.arange(rows * columns), columns)
    row, column = row + steps[:, :1], column + steps[:, 1:]
    step, source = np.nonzero(periodic | ((row < rows) & (column >= 0) & (column < columns)))
    return source, row[step, source] % rows * columns + column[step, source] % columns


def small_world(agents: int, reach: int, chance: float, seed: int) -> Ends:
    """Move the far end of each edge of a ring with this chance (Watts and Strogatz)."""
    count = int(agents * reach * (2 + 2.5 * chance)) + 64
    while True:
        source, target = ring(agents, reach)
        far = target.reshape(reach, agents).T.astype(np.int32, order="C")
        degree = np.full(agents, 2 * reach)
        if _rewire(far, degree, float(chance), 32 - agents.bit_length(), _words(seed, count)):
            return source, far.T.ravel()
        count *= 2


@loop()
def _rewire(far: Ids, degree: Integers, chance: float, shift: int, words: Words) -> bool:
    """Move edges, of which `far` has each agent's own. Return whether the `words` sufficed."""
    agents, used = len(far), 0
    for step in range(far.shape[1]):
        for agent in range(agents):
            used += 2
            if used > len(words):
                return False
            if _uniform(words[used - 2], words[used - 1]) >= chance:
                continue
            refused = 0
            while refused < 2 or degree[agent] < agents - 1:  # or nobody is left to join
                used += 1
                if used > len(words):
                    return False
                other = words[used - 1] >> shift
                if other >= agents:
                    continue
                taken = other == agent
                for own in range(far.shape[1]):
                    taken |= (far[agent, own] == other) | (far[other, own] == agent)
                if not taken:
                    degree[far[agent, step]] -= 1
                    degree[other] += 1
                    far[agent, step] = other
                    break
                refused += 1
    return True


def scale_free(agents: int, arriving: int, seed: int) -> Ends:
    """Grow a star by agents who join so many others, drawn by degree (Barabási and Albert)."""
    ends = np.zeros(2 * arriving * (agents - arriving), np.int32)
    ends[1 : 2 * arriving : 2] = np.arange(1, arriving + 1)
    count = len(ends) * 3 // 5 + 256
    while not _attach(ends, arriving, np.zeros(agents, np.int32), _words(seed, 2 * count)):
        count *= 2
    return ends[::2], ends[1::2]


@loop()
def _attach(ends: Ids, arriving: int, last_joined: Ids, words: Words) -> bool:
    """Fill in the `ends` of all edges after the star's. Return whether the `words` sufficed."""
    agent, filled = arriving + 1, 2 * arriving
    for used in range(0, len(words), 2):
        if filled == len(ends):
            return True
        older = 2 * arriving * (agent - arriving)
        other = ends[int(_uniform(words[used], words[used + 1]) * older)]
        if last_joined[other] != agent:
            last_joined[other] = ends[filled] = agent
            ends[filled + 1] = other
            filled += 2
            agent += filled == older + 2 * arriving
    return False


def random_pairs(agents: int, chance: float, seed: int) -> Ends:
    """Join each pair with this chance, by drawing the gaps between those that are joined."""
    pairs = math.comb(agents, 2)
    picked = np.arange(pairs) if chance >= 1 else np.zeros(0)
    if chance < 1:
        count = int(pairs * chance + 10 * math.sqrt(pairs * chance)) + 50
        gaps = np.log(1 - _uniforms(seed, count)) / math.log1p(-chance)
        picked = np.cumsum(np.floor(gaps) + 1) - 1
        picked = picked[picked < pairs].astype(np.int64)
    source = ((1 + np.sqrt(1 + 8 * picked)) / 2).astype(np.int64)
    return source, picked - source * (source - 1) // 2


def scattered(agents: int, radius: float, seed: int) -> tuple[Floats, Ends]:
    """Draw points in the unit square. Return them, and the pairs that are within the radius."""
    from scipy.spatial import KDTree

    points = _uniforms(seed, 2 * agents).reshape(agents, 2)
    # Points that are near in the square are then near in memory, which halves the search.
    order = np.argsort((points[:, 0] * 256).astype(np.uint8), kind="stable")
    tree = KDTree(points[order], balanced_tree=False, compact_nodes=False)
    source, target = order[tree.query_pairs(radius, output_type="ndarray").T]
    return points, (source, target)


def _words(seed: int, count: int) -> Words:
    """The first 32-bit numbers of Python's generator."""
    source, most = random.Random(seed), 2**20
    parts = (source.randbytes(4 * min(most, count - start)) for start in range(0, count, most))
    return np.frombuffer(b"".join(parts), "<u4")


@compiled
def _uniform(high: Any, low: Any) -> Any:
    """The number from 0 to 1 that Python's generator makes of two words."""
    return ((high >> 5) * 2.0**26 + (low >> 6)) / 2.0**53


def _uniforms(seed: int, count: int) -> Floats:
    return np.asarray(_uniform(*_words(seed, 2 * count).reshape(count, 2).T))
