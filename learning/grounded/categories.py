"""Categorical channels, on which a concept is a count of each category."""

import math

from learning.game import GAP
from learning.grounded.layout import COUNT, ENTITIES, TOPIC, Lexicons, View
from learning.jit import lanes
from learning.jit.compilation import compiled
from learning.jit.lanes import WIDTH, Lanes


@compiled
def has_categories(lexicons: Lexicons) -> bool:
    return bool(lexicons.counts.shape[1] > 0)


@compiled
def count_categories(lexicons: Lexicons, view: View, slot: int) -> None:
    for channel in range(len(lexicons.sensors)):
        sensor, category = lexicons.sensors[channel], view.rows[TOPIC, channel]
        fresh = lexicons.moments[slot, COUNT, channel] == 0
        moves = fresh or lexicons.rules[0]["update_distributions"]
        if sensor["categories"] > 0 and category != GAP and moves:
            lexicons.counts[slot, sensor["first_count"] + int(category)] += 1


@compiled
def derive_roots(lexicons: Lexicons, slot: int) -> None:
    for channel in range(len(lexicons.sensors)):
        sensor = lexicons.sensors[channel]
        one = 1 / (lexicons.moments[slot, COUNT, channel] + sensor["categories"])
        for category in range(sensor["categories"]):
            share = (lexicons.counts[slot, sensor["first_count"] + category] + 1) * one
            lexicons.roots[slot, sensor["first_root"] + category] = math.sqrt(share)


@compiled
def shares(lexicons: Lexicons, view: View, slot: int, channel: int, start: int) -> Lanes:
    """Return the add-one-smoothed share of each of eight entities' categories; 0 for a gap."""
    sensor = lexicons.sensors[channel]
    codes = lanes.smaller(lanes.load(view.columns, (channel, start)), sensor["categories"])
    roots = lanes.pick(lexicons.roots, (slot, sensor["first_root"]), codes)
    return roots * roots


@compiled
def mark_categories(lexicons: Lexicons, view: View, slot: int) -> None:
    """Mark the channels on which the topic's category has a larger share than any other."""
    derive_roots(lexicons, slot)
    for channel in range(len(lexicons.sensors)):
        if lexicons.sensors[channel]["categories"] > 0:
            leading = shares(lexicons, view, slot, channel, 0)
            others = lanes.rest(leading)
            for start in range(WIDTH, view.sizes[ENTITIES], WIDTH):
                others = lanes.larger(others, shares(lexicons, view, slot, channel, start))
            view.rewarded[channel] = lanes.first(leading) > lanes.largest(others)


@compiled
def category_overlap(lexicons: Lexicons, one: int, other: int, channel: int) -> float:
    """Return one minus the discrete Hellinger distance; 0 if either has seen no category."""
    if min(lexicons.moments[one, COUNT, channel], lexicons.moments[other, COUNT, channel]) == 0:
        return 0.0
    roots, sensor, squares = lexicons.roots, lexicons.sensors[channel], lanes.single(0.0)
    for start in range(sensor["first_root"], sensor["first_root"] + sensor["categories"], WIDTH):
        apart = lanes.load(roots, (one, start)) - lanes.load(roots, (other, start))
        squares = lanes.multiply_add(apart, apart, squares)
    return 1.0 - math.sqrt(lanes.total(squares) / 2)
