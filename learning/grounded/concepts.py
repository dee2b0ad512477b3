"""Concepts: how like one is to an entity or to another, how it starts, and how it moves.

Numbers move eight sensors at a time. A condition is a factor of 1 or 0 in each lane.
"""

import math
from typing import Any

import numpy as np

from learning.grounded import categories
from learning.grounded.state_arrays import COUNT, M2, MEAN, SD, TOPIC, WEIGHT, Lexicons, View
from learning.grounded.words import rules_of
from learning.jit import lanes
from learning.jit.lanes import WIDTH, Lanes
from learning.turn import GAP
from sim.core.arrays import Floats, Ids
from sim.core.compiling import called, compiled

END, NUMERIC, CATEGORICAL = range(3)
"""The kinds of term."""
LOG2_E, TINY, HUGE = math.log2(math.e), 1e-30, 1e30
# A rough similarity is too high by at most this factor, plus this much from sensors out of reach.
DOUBT, FAINT = 1.065, 1e-24
SATURATION = 17.5
"""Past this argument of the sigmoid, 35 steps at the paper's slope, a weight is exactly 0 or 1."""
# The tables in `View.search`, by rows and entities. The topic's column holds the weight.
LEADS, SUMS, HOPES, NOTES = range(4)
CHANNEL, NEXT = range(2)
TIE = 1e-12


@compiled
def similarities(
    lexicons: Lexicons, view: View, slot: int, start: int, rough: bool
) -> tuple[Lanes, float]:
    """Equation 1 for eight entities from `start`, and the readable weight to divide it by."""
    sums, weight, place = lanes.single(0.0), 0.0, 0
    while lexicons.terms[slot, place].kind == NUMERIC:
        term = lexicons.terms[slot, place]
        apart = lanes.load(view.columns, (term.sensor, start)) - term.mean
        halvings = lanes.magnitude(apart) * term.scale
        similarity = lanes.roughly_halved(halvings) if rough else lanes.halved(halvings)
        sums = lanes.multiply_add(similarity, term.weight, sums)
        weight += term.weight * view.readable[term.sensor]
        place += 1
    while lexicons.terms[slot, place].kind == CATEGORICAL:
        term = lexicons.terms[slot, place]
        similarity = categories.shares(lexicons, view, slot, term.sensor, start)
        sums = lanes.multiply_add(similarity, term.weight, sums)
        weight += term.weight * view.readable[term.sensor]
        place += 1
    return sums, weight


@compiled
def may_discriminate(lexicons: Lexicons, view: View, slot: int) -> bool:
    """Rule out most words cheaply: one of the first entities beats the topic beyond all doubt."""
    sums, _ = similarities(lexicons, view, slot, 0, True)
    return bool(lanes.at_least(sums, lanes.multiply_add(lanes.first(sums), DOUBT, FAINT)) == 0)


@compiled
def power(lexicons: Lexicons, view: View, slot: int) -> float:
    """Return the discriminative power: the topic's similarity less the closest other entity's."""
    leading, weight = similarities(lexicons, view, slot, 0, False)
    others = lanes.rest(leading)
    for start in range(WIDTH, view.now[0].size, WIDTH):
        others = lanes.larger(others, similarities(lexicons, view, slot, start, False)[0])
    return float((lanes.first(leading) - lanes.largest(others)) / max(weight, TINY))


@compiled
def readable_weights(lexicons: Lexicons, view: View, slot: int, start: int) -> Lanes:
    weights = lanes.load(lexicons.profiles, (slot, WEIGHT, start))
    return weights * lanes.load(view.readable, (start,))


@compiled
def total_weight(lexicons: Lexicons, view: View, slot: int) -> float:
    """Return the sum of a concept's weights over the sensors that the agent can read now."""
    sums = lanes.single(0.0)
    for start in range(0, len(view.readable), WIDTH):
        sums = sums + readable_weights(lexicons, view, slot, start)
    return float(lanes.total(sums))


@compiled
def normal_overlap(lexicons: Lexicons, one: int, other: int, start: int) -> Lanes:
    """Return one minus the Hellinger distance on eight sensors; 0 where an sd is 0."""
    profiles = lexicons.profiles
    sd, other_sd = lanes.load(profiles, (one, SD, start)), lanes.load(profiles, (other, SD, start))
    apart = lanes.load(profiles, (one, MEAN, start)) - lanes.load(profiles, (other, MEAN, start))
    variances = lanes.larger(sd * sd + other_sd * other_sd, TINY)
    alike = lanes.root(2.0 * sd * other_sd / variances)
    coefficient = alike * lanes.halved(apart * apart * (LOG2_E / 4) / variances)
    return 1.0 - lanes.root(lanes.larger(1.0 - coefficient, 0.0))


@compiled
def concept_similarity(lexicons: Lexicons, view: View, one: int, other: int) -> float:
    """Equation 2, over the sensors that the agent can read now. 0 if either has no weight."""
    terms = lexicons.terms
    mature = terms[one, 1].kind == terms[other, 1].kind == END
    if mature and terms[one, 0].sensor != terms[other, 0].sensor:
        # Each rests on one sensor alone, so on every sensor one factor is 0.
        return 0.0
    weight, other_weight = total_weight(lexicons, view, one), total_weight(lexicons, view, other)
    if weight == 0 or other_weight == 0:
        return 0.0
    similarity = 0.0
    for start in range(0, len(view.readable), WIDTH):
        a = readable_weights(lexicons, view, one, start) / weight
        b = readable_weights(lexicons, view, other, start) / other_weight
        importance = (1.0 - lanes.magnitude(a - b)) * (a + b) * 0.5
        if lanes.at_least(importance, TINY):
            similarity += lanes.total(importance * normal_overlap(lexicons, one, other, start))
            lanes.store(view.spare, (0,), importance)
            bits = lanes.at_least(importance * (1.0 - lanes.load(lexicons.numeric, (start,))), TINY)
            while bits:
                lane = lanes.lowest_bit(bits)
                bits &= bits - 1
                overlap = categories.overlap(lexicons, one, other, start + lane)
                similarity += view.spare[lane] * overlap
    return similarity


@compiled
def sigmoid(x: Lanes) -> Lanes:
    distance = lanes.magnitude(x)
    tail = lanes.halved(distance * LOG2_E) * (1.0 - lanes.below(SATURATION, distance))
    return lanes.larger(tail, lanes.below(0.0, x)) / (1.0 + tail)


@compiled
def list_terms(lexicons: Lexicons, slot: int) -> None:
    profiles, place = lexicons.profiles, 0
    for kind in range(NUMERIC, CATEGORICAL + (len(lexicons.categorical) > 0)):
        for start in range(0, len(lexicons.numeric), WIDTH):
            numeric = lanes.load(lexicons.numeric, (start,))
            of_kind = numeric if kind == NUMERIC else 1.0 - numeric
            bits = lanes.at_least(lanes.load(profiles, (slot, WEIGHT, start)) * of_kind, TINY)
            while bits:
                sensor = start + lanes.lowest_bit(bits)
                bits &= bits - 1
                term = lexicons.terms[slot, place]
                term.kind, term.sensor, term.mean = kind, sensor, profiles[slot, MEAN, sensor]
                term.scale = np.float32(LOG2_E) / profiles[slot, SD, sensor]
                term.weight = profiles[slot, WEIGHT, sensor]
                place += 1
    lexicons.terms[slot, place].kind = END


@called
def derive(lexicons: Lexicons, slot: int, rules: Any) -> None:
    """Bring a word's `profiles`, `roots` and `terms` up to date with its concept."""
    moments, profiles = lexicons.moments, lexicons.profiles
    for start in range(0, len(lexicons.numeric), WIDTH):
        count = lanes.single(lanes.load(moments, (slot, COUNT, start)))
        variance = lanes.single(lanes.load(moments, (slot, M2, start))) / lanes.larger(count, 1.0)
        x = lanes.load(lexicons.positions, (slot, start)) * rules.sigmoid_slope
        lanes.store(profiles, (slot, MEAN, start), lanes.load(moments, (slot, MEAN, start)))
        lanes.store(profiles, (slot, SD, start), lanes.root(variance))
        lanes.store(profiles, (slot, WEIGHT, start), sigmoid(x) * lanes.below(0.0, count))
    categories.derive_roots(lexicons, slot)
    list_terms(lexicons, slot)


def derive_all(lexicons: Lexicons, slots: Ids) -> None:
    for slot in slots:
        derive(lexicons, slot, rules_of(lexicons, lexicons.words[slot].owner))


@called
def observe(lexicons: Lexicons, view: View, slot: int, rules: Any) -> None:
    """Add the topic to the distributions, by Welford's rule. A sensor starts when first seen."""
    categories.observe(lexicons, view, slot, rules.update_distributions)
    moments = lexicons.moments
    for start in range(0, len(view.readable), WIDTH):
        reading = lanes.smaller(lanes.load(view.rows, (TOPIC, start)), HUGE)
        numeric = lanes.load(lexicons.numeric, (start,))
        count = lanes.load(moments, (slot, COUNT, start))
        seen = lanes.below(reading, HUGE)
        fresh = seen * lanes.below(lanes.single(count), 1.0)
        taken = seen if rules.update_distributions else fresh
        count = count + taken
        mean = lanes.load(moments, (slot, MEAN, start))
        deviation = (reading - mean) * (taken * numeric)
        mean = mean + deviation / lanes.larger(count, 1.0)
        m2 = lanes.load(moments, (slot, M2, start)) + deviation * (reading - mean)
        position = lanes.load(lexicons.positions, (slot, start))
        lanes.store(moments, (slot, COUNT, start), count)
        lanes.store(moments, (slot, MEAN, start), mean)
        lanes.store(moments, (slot, M2, start), m2 + count * rules.initial_m2 * (fresh * numeric))
        lanes.store(lexicons.positions, (slot, start), position + fresh * rules.initial_position)


@called
def conceive(lexicons: Lexicons, view: View, slot: int, rules: Any) -> None:
    """Start a concept from the topic alone."""
    lexicons.moments[slot] = lexicons.positions[slot] = 0
    categories.clear(lexicons, slot)
    observe(lexicons, view, slot, rules)
    derive(lexicons, slot, rules)


@compiled
def mark_discriminating(lexicons: Lexicons, view: View, slot: int) -> None:
    """Mark the sensors on which the topic is more like the concept than any other entity is."""
    for start in range(0, len(view.readable), WIDTH):
        mean = lanes.single(lanes.load(lexicons.moments, (slot, MEAN, start)))
        nearest = lanes.single(GAP)
        for entity in range(1, view.now[0].size):
            distance = lanes.magnitude(lanes.load(view.rows, (entity, start)) - mean)
            nearest = lanes.smaller(nearest, distance)
        distance = lanes.magnitude(lanes.load(view.rows, (TOPIC, start)) - mean)
        lanes.store(view.rewarded, (start,), lanes.below(distance, nearest))
    categories.mark(lexicons, view, slot)


@compiled
def reweigh(lexicons: Lexicons, view: View, slot: int, rules: Any) -> None:
    """Step the rewarded sensors up the sigmoid, and the other readable ones down."""
    mark_discriminating(lexicons, view, slot)
    if rules.search:
        derive(lexicons, slot, rules)
        best_superset(lexicons, view, slot, view.search)
    marked = 0
    for start in range(0, len(view.readable), WIDTH):
        marked |= lanes.at_least(lanes.load(view.rewarded, (start,)), 1.0)
    for start in range(0, len(view.readable), WIDTH):
        seen = lanes.below(lanes.load(view.rows, (TOPIC, start)), GAP)
        rewarded = lanes.load(view.rewarded, (start,)) if marked else seen
        step = rewarded * rules.weight_reward + (1.0 - rewarded) * rules.weight_punishment
        count = lanes.single(lanes.load(lexicons.moments, (slot, COUNT, start)))
        moves = lanes.load(view.readable, (start,)) * lanes.below(0.0, count)
        position = lanes.load(lexicons.positions, (slot, start))
        lanes.store(lexicons.positions, (slot, start), position + step * moves)


@compiled
def senses_topic(view: View) -> bool:
    sensor = 0
    while sensor < len(view.readable) and view.rows[TOPIC, sensor] == GAP:
        sensor += 1
    return sensor < len(view.readable)


@compiled
def shift(lexicons: Lexicons, view: View, slot: int, rules: Any) -> None:
    """Move a concept toward the topic: first its distributions, then its weights."""
    if senses_topic(view):
        observe(lexicons, view, slot, rules)
        if rules.update_weights:
            reweigh(lexicons, view, slot, rules)
        derive(lexicons, slot, rules)


# The paper's choice of sensors to reward, by branch and bound. A set of sensors has the power
# min(sum of leads) / (sum of weights), where the minimum is over the other entities and a lead is
# weight x (the topic's similarity - that entity's). So it beats a power p only if, against every
# entity, its sum of (lead - p x weight) is positive. The sensors still undecided can add at most
# their positive terms to that sum, which bounds a branch.


@compiled
def channel_similarity(lexicons: Lexicons, slot: int, sensor: int, reading: float) -> float:
    moments, options = lexicons.moments, lexicons.categories[sensor]
    if 0 <= reading < options:
        block = categories.block_of(lexicons, slot, sensor)
        place = categories.find(lexicons, block, int(reading))
        count = lexicons.counts[block.start + place] if place < block.length else 0.0
        return float((count + 1) / (moments[slot, COUNT, sensor] + options))
    # A gap is infinitely far, on a categorical sensor too.
    sd = math.sqrt(moments[slot, M2, sensor] / moments[slot, COUNT, sensor])
    return math.exp(-abs(reading - moments[slot, MEAN, sensor]) / sd)


@compiled
def tabulate(lexicons: Lexicons, view: View, slot: int, tables: Floats) -> int:
    """Sum the rewarded sensors, list the others heaviest first, and return how many those are."""
    size, rows = view.now[0].size, 0
    tables[SUMS, 0] = 0.0
    for sensor in range(len(lexicons.categories)):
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
def power_at(tables: Floats, depth: int, size: int) -> float:
    sums = tables[SUMS, depth, :size]
    return float(min(sums) / sums[0]) if sums[0] > 0 else 0.0


@compiled
def set_hopes(tables: Floats, rows: int, size: int, power: float) -> None:
    """Tabulate the most that the sensors from each row on can add against each entity."""
    for entity in range(1, size):
        tables[HOPES, rows, entity] = 0.0
        for row in range(rows - 1, -1, -1):
            gain = tables[LEADS, row, entity] - power * tables[LEADS, row, 0]
            tables[HOPES, row, entity] = tables[HOPES, row + 1, entity] + max(gain, 0.0)


@compiled
def hope(tables: Floats, depth: int, row: int, size: int, power: float) -> float:
    """Return a bound on how far the set at `depth` can exceed `power` with rows from `row` on."""
    least, needed = math.inf, power * tables[SUMS, depth, 0]
    for entity in range(1, size):
        least = min(least, tables[SUMS, depth, entity] - needed + tables[HOPES, row, entity])
    return least


@called
def best_superset(lexicons: Lexicons, view: View, slot: int, tables: Floats | None) -> None:
    """Add the sensors that give the rewarded ones most power.

    Of equally powerful sets the smallest wins. The empty set does not compete.
    """
    if tables is None:  # Then the search is not even compiled.
        return
    size, rows, sums = view.now[0].size, tabulate(lexicons, view, slot, tables), tables[SUMS]
    best = power_at(tables, 0, size) if view.rewarded.any() else -2.0
    set_hopes(tables, rows, size, best)
    depth = chosen = best_depth = best_rows = tables[NOTES, 0, NEXT] = 0
    while depth >= 0:
        row = int(tables[NOTES, depth, NEXT])
        # A set no smaller than the best must beat it, while a smaller one need only tie.
        slack = (TIE if depth + 1 >= best_depth else -TIE) * sums[depth, 0]
        if row == rows or hope(tables, depth, row, size, best) < slack:
            depth -= 1
            if depth >= 0:
                chosen ^= 1 << (int(tables[NOTES, depth, NEXT]) - 1)
            continue
        tables[NOTES, depth, NEXT] = tables[NOTES, depth + 1, NEXT] = row + 1
        for entity in range(size):
            sums[depth + 1, entity] = sums[depth, entity] + tables[LEADS, row, entity]
        depth, chosen = depth + 1, chosen | 1 << row
        power = power_at(tables, depth, size)
        if power > best + TIE or (power >= best - TIE and depth < best_depth):
            best, best_depth, best_rows = power, depth, chosen
            set_hopes(tables, rows, size, best)
    for row in range(rows):
        if best_rows >> row & 1:
            view.rewarded[int(tables[NOTES, row, CHANNEL])] = 1
