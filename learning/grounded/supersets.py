"""The paper's choice of sensors to reward, by branch and bound.

A set of sensors has the power min(sum of leads) / (sum of weights), where the minimum is over the
other entities and a lead is weight x (the topic's similarity - that entity's). So it beats a power
p only if, against every entity, its sum of (lead - p x weight) is positive. The sensors still
undecided can add at most their positive terms to that sum, which bounds a branch.
"""

import math

import numpy as np
from numpy.typing import NDArray

from learning.grounded.categories import count_of
from learning.grounded.state_arrays import COUNT, ENTITIES, M2, MEAN, WEIGHT, Lexicons, View
from learning.turn import GAP
from sim.core.compiling import compiled

# The tables in `View.search`, by rows and entities. The topic's column holds the weight.
LEADS, SUMS, HOPES, NOTES = range(4)
CHANNEL, NEXT = range(2)
TIE = 1e-12

Tables = NDArray[np.float64]


@compiled
def channel_similarity(lexicons: Lexicons, slot: int, sensor: int, reading: float) -> float:
    moments, layout = lexicons.moments, lexicons.sensors[sensor]
    if 0 <= reading < layout["categories"]:
        count = count_of(lexicons, slot, sensor, int(reading))
        return float((count + 1) / (moments[slot, COUNT, sensor] + layout["categories"]))
    # A gap is infinitely far, on a categorical sensor too.
    sd = math.sqrt(moments[slot, M2, sensor] / moments[slot, COUNT, sensor])
    return math.exp(-abs(reading - moments[slot, MEAN, sensor]) / sd)


@compiled
def tabulate(lexicons: Lexicons, view: View, slot: int, tables: Tables) -> int:
    """Sum the rewarded sensors, list the others heaviest first, and return how many those are."""
    size = view.sizes[ENTITIES]
    for entity in range(size):
        tables[SUMS, 0, entity] = 0.0
    rows = 0
    for sensor in range(len(lexicons.sensors)):
        weight = float(lexicons.profiles[slot, WEIGHT, sensor])
        if weight == 0 or view.columns[sensor, 0] == GAP:
            continue
        row = rows
        while not view.rewarded[sensor] and row > 0 and tables[LEADS, row - 1, 0] < weight:
            tables[NOTES, row, CHANNEL] = tables[NOTES, row - 1, CHANNEL]
            for entity in range(size):
                tables[LEADS, row, entity] = tables[LEADS, row - 1, entity]
            row -= 1
        tables[NOTES, row, CHANNEL], tables[LEADS, row, 0] = sensor, weight
        topic = channel_similarity(lexicons, slot, sensor, view.columns[sensor, 0])
        for entity in range(1, size):
            other = channel_similarity(lexicons, slot, sensor, view.columns[sensor, entity])
            tables[LEADS, row, entity] = weight * (topic - other)
        if view.rewarded[sensor]:
            for entity in range(size):
                tables[SUMS, 0, entity] += tables[LEADS, row, entity]
        else:
            rows += 1
    return rows


@compiled
def power_at(tables: Tables, depth: int, size: int) -> float:
    weight = least = tables[SUMS, depth, 0]
    for entity in range(1, size):
        least = min(least, tables[SUMS, depth, entity])
    return float(least / weight) if weight > 0 else 0.0


@compiled
def set_hopes(tables: Tables, rows: int, size: int, power: float) -> None:
    """Tabulate the most that the sensors from each row on can add against each entity."""
    for entity in range(1, size):
        tables[HOPES, rows, entity] = 0.0
        for row in range(rows - 1, -1, -1):
            gain = tables[LEADS, row, entity] - power * tables[LEADS, row, 0]
            tables[HOPES, row, entity] = tables[HOPES, row + 1, entity] + max(gain, 0.0)


@compiled
def hope(tables: Tables, depth: int, row: int, size: int, power: float) -> float:
    """Return a bound on how far the set at `depth` can exceed `power` with rows from `row` on."""
    least, needed = math.inf, power * tables[SUMS, depth, 0]
    for entity in range(1, size):
        least = min(least, tables[SUMS, depth, entity] - needed + tables[HOPES, row, entity])
    return least


@compiled
def best_superset(lexicons: Lexicons, view: View, slot: int, tables: Tables) -> None:
    """Add the sensors that give the rewarded ones most power.

    Of equally powerful sets the smallest wins. The empty set does not compete.
    """
    size = view.sizes[ENTITIES]
    rows = tabulate(lexicons, view, slot, tables)
    best, best_depth, best_rows = -2.0, 0, 0
    for sensor in range(len(view.rewarded)):
        if view.rewarded[sensor]:
            best = power_at(tables, 0, size)
    set_hopes(tables, rows, size, best)
    depth, chosen = 0, 0
    tables[NOTES, 0, NEXT] = 0
    while depth >= 0:
        row = int(tables[NOTES, depth, NEXT])
        # A set no smaller than the best must beat it, while a smaller one need only tie.
        slack = (TIE if depth + 1 >= best_depth else -TIE) * tables[SUMS, depth, 0]
        if row == rows or hope(tables, depth, row, size, best) < slack:
            depth -= 1
            if depth >= 0:
                chosen ^= 1 << (int(tables[NOTES, depth, NEXT]) - 1)
            continue
        tables[NOTES, depth, NEXT] = tables[NOTES, depth + 1, NEXT] = row + 1
        for entity in range(size):
            tables[SUMS, depth + 1, entity] = (
                tables[SUMS, depth, entity] + tables[LEADS, row, entity]
            )
        depth, chosen = depth + 1, chosen | 1 << row
        power = power_at(tables, depth, size)
        if power > best + TIE or (power >= best - TIE and depth < best_depth):
            best, best_depth, best_rows = power, depth, chosen
            set_hopes(tables, rows, size, best)
    for row in range(rows):
        if best_rows >> row & 1:
            view.rewarded[int(tables[NOTES, row, CHANNEL])] = 1
