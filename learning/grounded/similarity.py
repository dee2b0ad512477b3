"""How like a concept is to an entity (equation 1) and to another concept (equation 2)."""

import math

from learning.grounded.categories import category_overlap, shares
from learning.grounded.state_arrays import (
    CATEGORICAL,
    END,
    ENTITIES,
    MEAN,
    NUMERIC,
    SD,
    WEIGHT,
    Lexicons,
    View,
)
from learning.jit import lanes
from learning.jit.lanes import WIDTH, Lanes
from sim.core.compiling import compiled

LOG2_E = math.log2(math.e)
TINY = 1e-30
# A rough similarity is too high by at most this factor, plus this much from sensors out of reach.
DOUBT, FAINT = 1.065, 1e-24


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
