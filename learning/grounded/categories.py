"""Categorical sensors, on which a concept is a count of each category.

A concept's counts on one sensor are a block of the flat arrays `codes`, `counts` and `roots`. A
block starts sparse, with only the categories seen, and doubles when it is full. Once that saves
little it becomes dense, with every category in order. No result depends on which it is.
"""

import math
from typing import Any

from numpy.typing import NDArray

from learning.grounded.state_arrays import COUNT, NO_ROOM, TOPIC, Lexicons, View
from learning.jit import lanes
from learning.jit.lanes import WIDTH, Lanes
from sim.core.compiling import compiled

FEW = 16
"""With no more categories than this, a block is dense from the start."""
SPARSE_ROOM, SAVING = 8, 8
"""A sparse block may always have this room, and more if a dense one is `SAVING` times as large."""


@compiled
def block_of(lexicons: Lexicons, slot: int, sensor: int) -> Any:
    return lexicons.blocks[slot, lexicons.block_numbers[sensor]]


@compiled
def find(lexicons: Lexicons, block: Any, category: int) -> int:
    """Return a category's place in a block, or the block's length if it has none."""
    if block.dense:
        return category
    place = 0
    while place < block.length and lexicons.codes[block.start + place] != category:
        place += 1
    return place


@compiled
def enlarge(lexicons: Lexicons, block: Any, categories: int) -> None:
    """Move a full block to the end of the flat arrays, which hold zeros there."""
    start, room = lexicons.pool[0].counted, max(2 * block.room, 2)
    dense = categories <= FEW or room > max(SPARSE_ROOM, categories // SAVING)
    # Zeros follow a dense block's categories, up to whole lanes. A gap picks the first of them.
    room = (categories // WIDTH + 1) * WIDTH if dense else room
    if start + room > len(lexicons.counts):
        raise MemoryError(NO_ROOM)
    for old in range(block.start, block.start + block.length):
        new = start + (int(lexicons.codes[old]) if dense else old - block.start)
        lexicons.codes[new], lexicons.counts[new] = lexicons.codes[old], lexicons.counts[old]
    block.start, block.room, block.dense = start, room, dense
    block.length = categories if dense else block.length
    lexicons.pool[0].counted += room


@compiled
def add_count(lexicons: Lexicons, slot: int, sensor: int, category: int, count: float) -> None:
    block = block_of(lexicons, slot, sensor)
    place = find(lexicons, block, category)
    if place == block.room:
        enlarge(lexicons, block, lexicons.categories[sensor])
        place = category if block.dense else place
    if lexicons.counts[block.start + place] == 0:
        lexicons.codes[block.start + place], block.length = category, max(block.length, place + 1)
    lexicons.counts[block.start + place] += count


def add_counts(lexicons: Lexicons, places: NDArray[Any], counts: NDArray[Any], first: int) -> int:
    """Add saved counts from the `first` on, and return the first that storage has no room for.

    The rows of `places` are the slots, the sensors and the categories.
    """
    for row in range(first, len(counts)):
        if lexicons.pool[0].counted + lexicons.pool[0].reserve > len(lexicons.counts):
            return row
        add_count(lexicons, places[0, row], places[1, row], places[2, row], counts[row])
    return len(counts)


@compiled
def clear(lexicons: Lexicons, slot: int) -> None:
    for sensor in lexicons.categorical:
        block = block_of(lexicons, slot, sensor)
        lexicons.counts[block.start : block.start + block.length] = 0
        block.length = block.length if block.dense else 0


@compiled
def observe(lexicons: Lexicons, view: View, slot: int, updates: bool) -> None:
    """Count the topic's categories. Without `updates`, only on sensors that have no count yet."""
    for sensor in lexicons.categorical:
        category, fresh = view.rows[TOPIC, sensor], lexicons.moments[slot, COUNT, sensor] == 0
        if 0 <= category < lexicons.categories[sensor] and (fresh or updates):
            add_count(lexicons, slot, sensor, int(category), 1.0)


@compiled
def derive_roots(lexicons: Lexicons, slot: int) -> None:
    for sensor in lexicons.categorical:
        block = block_of(lexicons, slot, sensor)
        one = 1 / (lexicons.moments[slot, COUNT, sensor] + lexicons.categories[sensor])
        block.unseen = math.sqrt(one)
        counts, roots = lexicons.counts[block.start :], lexicons.roots[block.start :]
        for place in range(block.length):
            roots[place] = math.sqrt((counts[place] + 1) * one)


@compiled
def shares(lexicons: Lexicons, view: View, slot: int, sensor: int, start: int) -> Lanes:
    """Return the add-one-smoothed share of each of eight entities' categories; 0 for a gap."""
    block, categories = block_of(lexicons, slot, sensor), lexicons.categories[sensor]
    codes = lanes.larger(lanes.smaller(lanes.load(view.columns, (sensor, start)), categories), 0.0)
    if block.dense:
        roots = lanes.pick(lexicons.roots, (block.start,), codes)
    else:
        roots = lanes.below(codes, categories) * block.unseen
        for place in range(block.start, block.start + block.length):
            same = lanes.below(lanes.magnitude(codes - lexicons.codes[place]), 0.5)
            roots = lanes.larger(roots, same * lexicons.roots[place])
    return roots * roots


@compiled
def mark(lexicons: Lexicons, view: View, slot: int) -> None:
    """Mark the sensors on which the topic's category has a larger share than any other."""
    derive_roots(lexicons, slot)
    for sensor in lexicons.categorical:
        leading = shares(lexicons, view, slot, sensor, 0)
        others = lanes.rest(leading)
        for start in range(WIDTH, view.now[0].size, WIDTH):
            others = lanes.larger(others, shares(lexicons, view, slot, sensor, start))
        view.rewarded[sensor] = lanes.first(leading) > lanes.largest(others)


@compiled
def dense_roots(lexicons: Lexicons, slot: int, sensor: int, spare: int) -> int:
    """Return where all of a block's roots lie in order. A sparse one is written out at `spare`."""
    block, end = block_of(lexicons, slot, sensor), spare + lexicons.categories[sensor]
    if block.dense:
        return int(block.start)
    for start in range(spare, end, WIDTH):
        lanes.store(lexicons.roots, (start,), block.unseen)
    lanes.store(lexicons.roots, (end,), 0.0)
    for place in range(block.start, block.start + block.length):
        lexicons.roots[spare + int(lexicons.codes[place])] = lexicons.roots[place]
    return spare


@compiled
def overlap(lexicons: Lexicons, one: int, other: int, sensor: int) -> float:
    """Return one minus the discrete Hellinger distance; 0 if either has seen no category."""
    if min(lexicons.moments[one, COUNT, sensor], lexicons.moments[other, COUNT, sensor]) == 0:
        return 0.0
    first = dense_roots(lexicons, one, sensor, 0)
    second = dense_roots(lexicons, other, sensor, lexicons.pool[0].widest)
    roots, squares = lexicons.roots, lanes.single(0.0)
    for start in range(0, lexicons.categories[sensor], WIDTH):
        apart = lanes.load(roots, (first + start,)) - lanes.load(roots, (second + start,))
        squares = lanes.multiply_add(apart, apart, squares)
    return 1.0 - math.sqrt(lanes.total(squares) / 2)
