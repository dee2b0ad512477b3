"""Categorical sensors, on which a concept is a count of each category."""

import math

from learning.grounded.layout import COUNT, ENTITIES, TOPIC, Lexicons, View
from learning.jit import lanes
from learning.jit.compilation import compiled
from learning.jit.lanes import WIDTH, Lanes


@compiled
def has_categories(lexicons: Lexicons) -> bool:
    return bool(lexicons.counts.shape[1] > 0)


@compiled
def count_categories(lexicons: Lexicons, view: View, slot: int) -> None:
    for sensor in range(len(lexicons.sensors)):
        layout, category = lexicons.sensors[sensor], view.rows[TOPIC, sensor]
        fresh = lexicons.moments[slot, COUNT, sensor] == 0
        moves = fresh or lexicons.rules[0]["update_distributions"]
        if 0 <= category < layout["categories"] and moves:
            lexicons.counts[slot, layout["first_count"] + int(category)] += 1


@compiled
def derive_roots(lexicons: Lexicons, slot: int) -> None:
    for sensor in range(len(lexicons.sensors)):
        layout = lexicons.sensors[sensor]
        one = 1 / (lexicons.moments[slot, COUNT, sensor] + layout["categories"])
        for category in range(layout["categories"]):
            share = (lexicons.counts[slot, layout["first_count"] + category] + 1) * one
            lexicons.roots[slot, layout["first_root"] + category] = math.sqrt(share)


@compiled
def shares(lexicons: Lexicons, view: View, slot: int, sensor: int, start: int) -> Lanes:
    """Return the add-one-smoothed share of each of eight entities' categories; 0 for a gap."""
    layout = lexicons.sensors[sensor]
    codes = lanes.smaller(lanes.load(view.columns, (sensor, start)), layout["categories"])
    roots = lanes.pick(lexicons.roots, (slot, layout["first_root"]), lanes.larger(codes, 0.0))
    return roots * roots


@compiled
def mark_categories(lexicons: Lexicons, view: View, slot: int) -> None:
    """Mark the sensors on which the topic's category has a larger share than any other."""
    derive_roots(lexicons, slot)
    for sensor in range(len(lexicons.sensors)):
        if lexicons.sensors[sensor]["categories"] > 0:
            leading = shares(lexicons, view, slot, sensor, 0)
            others = lanes.rest(leading)
            for start in range(WIDTH, view.sizes[ENTITIES], WIDTH):
                others = lanes.larger(others, shares(lexicons, view, slot, sensor, start))
            view.rewarded[sensor] = lanes.first(leading) > lanes.largest(others)


@compiled
def category_overlap(lexicons: Lexicons, one: int, other: int, sensor: int) -> float:
    """Return one minus the discrete Hellinger distance; 0 if either has seen no category."""
    if min(lexicons.moments[one, COUNT, sensor], lexicons.moments[other, COUNT, sensor]) == 0:
        return 0.0
    roots, layout, squares = lexicons.roots, lexicons.sensors[sensor], lanes.single(0.0)
    for start in range(layout["first_root"], layout["first_root"] + layout["categories"], WIDTH):
        apart = lanes.load(roots, (one, start)) - lanes.load(roots, (other, start))
        squares = lanes.multiply_add(apart, apart, squares)
    return 1.0 - math.sqrt(lanes.total(squares) / 2)
