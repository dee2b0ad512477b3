"""Concepts: how like one is to an entity or to another, how it starts, and how it moves.

Numbers move eight sensors at a time. A condition is a factor of 1 or 0 in each lane.
"""

import math

import numpy as np

from learning.grounded.categories import (
    category_overlap,
    clear_counts,
    count_categories,
    derive_roots,
    has_categories,
    mark_categories,
    shares,
)
from learning.grounded.state_arrays import (
    CATEGORICAL,
    COUNT,
    END,
    ENTITIES,
    M2,
    MEAN,
    NOBODY,
    NUMERIC,
    SD,
    TOPIC,
    WEIGHT,
    Lexicons,
    View,
)
from learning.grounded.supersets import Tables, best_superset
from learning.grounded.words import follow_rules
from learning.jit import lanes
from learning.jit.lanes import WIDTH, Lanes
from learning.turn import GAP
from sim.core.compiling import called, compiled

LOG2_E = math.log2(math.e)
TINY = 1e-30
# A rough similarity is too high by at most this factor, plus this much from sensors out of reach.
DOUBT, FAINT = 1.065, 1e-24
SATURATION = 17.5
"""Past this argument of the sigmoid, 35 steps at the paper's slope, a weight is exactly 0 or 1."""
HUGE = 1e30


@compiled
def similarities(
    lexicons: Lexicons, view: View, slot: int, start: int, rough: bool
) -> tuple[Lanes, float]:
    """Equation 1 for eight entities from `start`, and the readable weight to divide it by."""
    sums, weight, place = lanes.single(0.0), 0.0, 0
    while lexicons.terms[slot, place]["kind"] == NUMERIC:
        term = lexicons.terms[slot, place]
        apart = lanes.load(view.columns, (term["sensor"], start)) - term["mean"]
        halvings = lanes.magnitude(apart) * term["scale"]
        similarity = lanes.roughly_halved(halvings) if rough else lanes.halved(halvings)
        sums = lanes.multiply_add(similarity, term["weight"], sums)
        weight += term["weight"] * view.readable[term["sensor"]]
        place += 1
    while lexicons.terms[slot, place]["kind"] == CATEGORICAL:
        term = lexicons.terms[slot, place]
        similarity = shares(lexicons, view, slot, term["sensor"], start)
        sums = lanes.multiply_add(similarity, term["weight"], sums)
        weight += term["weight"] * view.readable[term["sensor"]]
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
    for start in range(WIDTH, view.sizes[ENTITIES], WIDTH):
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
    mature = terms[one, 1]["kind"] == terms[other, 1]["kind"] == END
    if mature and terms[one, 0]["sensor"] != terms[other, 0]["sensor"]:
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
                overlap = category_overlap(lexicons, one, other, start + lane)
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
    for kind in range(NUMERIC, CATEGORICAL + has_categories(lexicons)):
        for start in range(0, len(lexicons.numeric), WIDTH):
            numeric = lanes.load(lexicons.numeric, (start,))
            of_kind = numeric if kind == NUMERIC else 1.0 - numeric
            bits = lanes.at_least(lanes.load(profiles, (slot, WEIGHT, start)) * of_kind, TINY)
            while bits:
                sensor = start + lanes.lowest_bit(bits)
                bits &= bits - 1
                term = lexicons.terms[slot, place]
                term["kind"], term["sensor"] = kind, sensor
                term["mean"] = profiles[slot, MEAN, sensor]
                term["scale"] = np.float32(LOG2_E) / profiles[slot, SD, sensor]
                term["weight"] = profiles[slot, WEIGHT, sensor]
                place += 1
    lexicons.terms[slot, place]["kind"] = END


@called
def derive(lexicons: Lexicons, slot: int) -> None:
    """Bring a word's `profiles`, `roots` and `terms` up to date with its concept."""
    moments, profiles = lexicons.moments, lexicons.profiles
    for start in range(0, len(lexicons.numeric), WIDTH):
        count = lanes.single(lanes.load(moments, (slot, COUNT, start)))
        variance = lanes.single(lanes.load(moments, (slot, M2, start))) / lanes.larger(count, 1.0)
        x = lanes.load(lexicons.positions, (slot, start)) * lexicons.rules[0]["sigmoid_slope"]
        lanes.store(profiles, (slot, MEAN, start), lanes.load(moments, (slot, MEAN, start)))
        lanes.store(profiles, (slot, SD, start), lanes.root(variance))
        lanes.store(profiles, (slot, WEIGHT, start), sigmoid(x) * lanes.below(0.0, count))
    if has_categories(lexicons):
        derive_roots(lexicons, slot)
    list_terms(lexicons, slot)


def derive_all(lexicons: Lexicons) -> None:
    """`derive` every word of every agent."""
    for slot in range(lexicons.pool[0]["used"]):
        if lexicons.words[slot]["owner"] != NOBODY:
            follow_rules(lexicons, lexicons.words[slot]["owner"])
            derive(lexicons, slot)


@called
def observe(lexicons: Lexicons, view: View, slot: int) -> None:
    """Add the topic to the distributions, by Welford's rule. A sensor starts when first seen."""
    rules, moments = lexicons.rules[0], lexicons.moments
    if has_categories(lexicons):
        count_categories(lexicons, view, slot)
    for start in range(0, len(view.readable), WIDTH):
        reading = lanes.smaller(lanes.load(view.rows, (TOPIC, start)), HUGE)
        numeric = lanes.load(lexicons.numeric, (start,))
        count = lanes.load(moments, (slot, COUNT, start))
        seen = lanes.below(reading, HUGE)
        fresh = seen * lanes.below(lanes.single(count), 1.0)
        taken = seen if rules["update_distributions"] else fresh
        count = count + taken
        mean = lanes.load(moments, (slot, MEAN, start))
        deviation = (reading - mean) * (taken * numeric)
        mean = mean + deviation / lanes.larger(count, 1.0)
        m2 = lanes.load(moments, (slot, M2, start)) + deviation * (reading - mean)
        position = lanes.load(lexicons.positions, (slot, start))
        lanes.store(moments, (slot, COUNT, start), count)
        lanes.store(moments, (slot, MEAN, start), mean)
        lanes.store(
            moments, (slot, M2, start), m2 + count * rules["initial_m2"] * (fresh * numeric)
        )
        lanes.store(lexicons.positions, (slot, start), position + fresh * rules["initial_position"])


@called
def conceive(lexicons: Lexicons, view: View, slot: int) -> None:
    """Start a concept from the topic alone."""
    for start in range(0, len(view.readable), WIDTH):
        lanes.store(lexicons.positions, (slot, start), 0.0)
        for moment in (MEAN, M2, COUNT):
            lanes.store(lexicons.moments, (slot, moment, start), 0.0)
    if has_categories(lexicons):
        clear_counts(lexicons, slot)
    observe(lexicons, view, slot)
    derive(lexicons, slot)


@compiled
def mark_discriminating(lexicons: Lexicons, view: View, slot: int) -> None:
    """Mark the sensors on which the topic is more like the concept than any other entity is."""
    size = view.sizes[ENTITIES]
    for start in range(0, len(view.readable), WIDTH):
        mean = lanes.single(lanes.load(lexicons.moments, (slot, MEAN, start)))
        nearest = lanes.single(GAP)
        for entity in range(1, size):
            distance = lanes.magnitude(lanes.load(view.rows, (entity, start)) - mean)
            nearest = lanes.smaller(nearest, distance)
        distance = lanes.magnitude(lanes.load(view.rows, (TOPIC, start)) - mean)
        lanes.store(view.rewarded, (start,), lanes.below(distance, nearest))
    if has_categories(lexicons):
        mark_categories(lexicons, view, slot)


@called
def widen(lexicons: Lexicons, view: View, slot: int, tables: Tables | None) -> None:
    """Mark the best superset of the sensors. Without `tables`, the search is not even compiled."""
    if tables is not None:
        derive(lexicons, slot)
        best_superset(lexicons, view, slot, tables)


@compiled
def reweigh(lexicons: Lexicons, view: View, slot: int) -> None:
    """Step the rewarded sensors up the sigmoid, and the other readable ones down."""
    rules = lexicons.rules[0]
    mark_discriminating(lexicons, view, slot)
    if rules["search"]:
        widen(lexicons, view, slot, view.search)
    marked = 0
    for start in range(0, len(view.readable), WIDTH):
        marked |= lanes.at_least(lanes.load(view.rewarded, (start,)), 1.0)
    for start in range(0, len(view.readable), WIDTH):
        seen = lanes.below(lanes.load(view.rows, (TOPIC, start)), GAP)
        rewarded = lanes.load(view.rewarded, (start,)) if marked else seen
        step = rewarded * rules["weight_reward"] + (1.0 - rewarded) * rules["weight_punishment"]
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
def shift(lexicons: Lexicons, view: View, slot: int) -> None:
    """Move a concept toward the topic: first its distributions, then its weights."""
    if senses_topic(view):
        observe(lexicons, view, slot)
        if lexicons.rules[0]["update_weights"]:
            reweigh(lexicons, view, slot)
        derive(lexicons, slot)
