"""How a concept starts from a topic, and how it moves toward later ones.

Numbers move eight sensors at a time. A condition is a factor of 1 or 0 in each lane.
"""

import numpy as np

from learning.grounded.categories import (
    clear_counts,
    count_categories,
    derive_roots,
    has_categories,
    mark_categories,
)
from learning.grounded.similarity import LOG2_E, TINY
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

SATURATION = 17.5
"""Past this argument of the sigmoid, 35 steps at the paper's slope, a weight is exactly 0 or 1."""
HUGE = 1e30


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
