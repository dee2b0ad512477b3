"""A running mean of the outcomes of each pair of agents who have played."""

from typing import Any

import numpy as np

from sim.core.arrays import Floats, Ids, Integers, Mask
from sim.core.compiling import called, loop

NEUTRAL = 0.5
"""The value of a pair that has not played yet."""
EMPTY = 0
"""The key of an unused slot. It would be that of agent 0 with itself."""


class PairValues:
    """A hash table whose arrays are kept in `memory`. No result depends on its layout."""

    def __init__(self, memory: dict[str, Any]) -> None:
        if not memory:
            memory.update(pairs=np.zeros(1, np.int64), values=np.zeros(1), used=0)
        pairs, values = memory["pairs"], memory["values"]
        if (pairs.dtype, values.dtype, pairs.ndim) != (np.int64, np.float64, 1) or not (
            len(pairs) and pairs.shape == values.shape
        ):
            raise ValueError("the stored values of pairs are damaged")
        self._memory = memory

    def move(
        self, one: Ids, other: Ids, targets: Floats, rate: float, present: Mask
    ) -> tuple[Ids, Ids, Floats]:
        """Move each pair's value towards its target in turn, and return the pairs and values.

        A row is skipped if its target is NaN or an agent has left. A pair that is repeated is
        returned as often, each time with its last value.
        """
        memory, count = self._memory, len(targets)
        if not len(one) == len(other) == count:
            raise ValueError("give one target for each pair of agents")
        if 2 * (memory["used"] + count) > len(memory["pairs"]):
            self._make_room(count, present)
        out = np.empty(count, np.int32), np.empty(count, np.int32), np.empty(count)
        table = memory["pairs"], memory["values"]
        moved, added = _move(table, one, other, targets, rate, present, out)
        memory["used"] += int(added)
        return out[0][:moved], out[1][:moved], out[2][:moved]

    def reset(self, one: Ids, other: Ids, present: Mask) -> None:
        """Let these pairs start afresh."""
        self.move(one, other, np.full(len(one), NEUTRAL), 1.0, present)

    def _make_room(self, count: int, present: Mask) -> None:
        """Move to a table of four times the size that is needed, without those who have left."""
        memory, pairs = self._memory, self._memory["pairs"]
        keep = (pairs != EMPTY) & present[pairs >> 32] & present[pairs & 0xFFFFFFFF]
        kept, used = (pairs[keep], memory["values"][keep]), int(keep.sum())
        table = np.zeros(4 * (used + count) + 1, np.int64), np.zeros(4 * (used + count) + 1)
        _copy(kept, table)
        memory.update(pairs=table[0], values=table[1], used=used)


@called
def _slot(pairs: Integers, key: int) -> int:
    """Return the slot that has this key, or else the one that it would take."""
    slot = ((key >> 32) * 2654435761 + (key & 0xFFFFFFFF) * 40503) % len(pairs)
    for _ in range(len(pairs)):
        if pairs[slot] == key or pairs[slot] == EMPTY:
            break
        slot = (slot + 1) % len(pairs)
    return slot


@loop(strided=True)
def _copy(source: tuple[Integers, Floats], target: tuple[Integers, Floats]) -> None:
    for row in range(len(source[0])):
        slot = _slot(target[0], source[0][row])
        target[0][slot], target[1][slot] = source[0][row], source[1][row]


@called
def _key(one: int, other: int) -> Any:
    return np.int64(min(one, other)) << 32 | np.int64(max(one, other))


@loop(strided=True)
def _move(
    table: tuple[Integers, Floats],
    one: Ids,
    other: Ids,
    targets: Floats,
    rate: float,
    present: Mask,
    out: tuple[Ids, Ids, Floats],
) -> tuple[int, int]:
    (pairs, values), moved, added = table, 0, 0
    for row in range(len(targets)):
        known = min(one[row], other[row]) >= 0 and max(one[row], other[row]) < len(present)
        if np.isnan(targets[row]) or not (known and present[one[row]] and present[other[row]]):
            continue
        key = _key(one[row], other[row])
        slot = _slot(pairs, key)
        if pairs[slot] != key:
            pairs[slot], values[slot], added = key, NEUTRAL, added + 1
        values[slot] += rate * (targets[row] - values[slot])
        out[0][moved], out[1][moved], moved = one[row], other[row], moved + 1
    for row in range(moved):
        out[2][row] = values[_slot(pairs, _key(out[0][row], out[1][row]))]
    return moved, added
