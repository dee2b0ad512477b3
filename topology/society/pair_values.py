"""A number for each pair of agents who have played, in a hash table that loops can change."""

from typing import Any, NamedTuple

import numpy as np

from sim.core.arrays import Floats, Integers, Mask
from sim.core.compiling import called, loop

NEUTRAL = 0.5
"""The value of a pair that has not played yet."""
EMPTY = 0
"""The key of an unused slot. It would be that of agent 0 with itself."""


class PairValues(NamedTuple):
    """The table, by `pair_keys`. No result depends on its layout."""

    pairs: Integers
    values: Floats
    used: Integers
    """One number: the slots that have a pair."""


def values_in(memory: dict[str, Any], count: int, present: Mask) -> PairValues:
    """Return the table that is kept in `memory`, with room for `count` more pairs."""
    if not memory:
        memory.update(pairs=np.zeros(1, np.int64), values=np.zeros(1), used=0)
    pairs, values = memory["pairs"], memory["values"]
    if (pairs.dtype, values.dtype, pairs.ndim) != (np.int64, np.float64, 1) or not (
        len(pairs) and pairs.shape == values.shape
    ):
        raise ValueError("the stored values of pairs are damaged")
    table = PairValues(pairs, values, np.array(memory["used"], np.int64).reshape(1))
    if 2 * (table.used.item() + count) > len(pairs):
        # Move to a table of four times the size that is needed, without those who have left.
        keep = (pairs != EMPTY) & present[pairs >> 32] & present[pairs & 0xFFFFFFFF]
        size = 4 * (int(keep.sum()) + count) + 1
        table = PairValues(np.zeros(size, np.int64), np.zeros(size), np.zeros(1, np.int64))
        _copy(pairs[keep], values[keep], table)
    memory.update(table._asdict())
    return table


@called
def find_slot(pairs: Integers, key: int) -> int:
    """Return the slot that has this key, or else the one that it would take."""
    slot = ((key >> 32) * 2654435761 + (key & 0xFFFFFFFF) * 40503) % len(pairs)
    for _ in range(len(pairs)):
        if pairs[slot] == key or pairs[slot] == EMPTY:
            break
        slot = (slot + 1) % len(pairs)
    return slot


@called
def take_slot(table: PairValues, key: int) -> int:
    """Return the slot of a pair's value, which is `NEUTRAL` if the pair is new."""
    slot = find_slot(table.pairs, key)
    if table.pairs[slot] != key:
        table.pairs[slot], table.values[slot] = key, NEUTRAL
        table.used[0] += 1
    return slot


@loop(strided=True)
def _copy(pairs: Integers, values: Floats, table: PairValues) -> None:
    for row in range(len(pairs)):
        table.values[take_slot(table, pairs[row])] = values[row]
