"""How like a concept is to an entity (equation 1) and to another concept (equation 2)."""

import math

import numpy as np
from numpy.typing import NDArray

from learning import lanes
from learning.compiled import compiled
from learning.game import GAP
from learning.grounded.layout import ENTITIES, MEAN, SD, WEIGHT, Lexicons, View
from learning.lanes import WIDTH, Lanes

LOG2_E = math.log2(math.e)
TINY = 1e-30


@compiled
def look(
    view: View, percepts: NDArray[np.float32], size: int, readable: NDArray[np.bool_], topic: int
) -> None:
    """Lay a scene out channel by channel. The topic swaps places with the first entity."""
    scene = view.scene
    view.sizes[ENTITIES] = size
    for channel in range(len(scene)):
        view.readable[channel] = readable[channel]
        for start in range(0, size, WIDTH):
            lanes.store(scene, (channel, start), lanes.every(GAP))
        if readable[channel]:
            for entity in range(size):
                scene[channel, entity] = percepts[entity, channel]
            scene[channel, topic] = percepts[0, channel]
            scene[channel, 0] = percepts[topic, channel]


@compiled
def share(lexicons: Lexicons, slot: int, channel: int, category: float) -> float:
    """Return the add-one-smoothed share of a category among a concept's observations."""
    if category == GAP:
        return 0.0
    sensor = lexicons.sensors[channel]
    count = lexicons.counts[slot, sensor["first"] + int(category)]
    return float((count + 1.0) / (lexicons.concepts[slot, channel]["count"] + sensor["categories"]))


@compiled
def similarities(lexicons: Lexicons, view: View, slot: int, start: int) -> Lanes:
    """Equation 1 for eight entities from `start`, not yet divided by the `total_weight`."""
    word = lexicons.words[slot]
    sums = lanes.every(0.0)
    for place in range(word["numeric"]):
        term = lexicons.terms[slot, place]
        distance = lanes.magnitude(lanes.load(view.scene, (term["channel"], start)) - term["mean"])
        sums = sums + lanes.halved(distance * term["scale"]) * term["weight"]
    for place in range(word["numeric"], word["terms"]):
        term = lexicons.terms[slot, place]
        for lane in range(WIDTH):
            category = view.scene[term["channel"], start + lane]
            view.spare[0, lane] = share(lexicons, slot, term["channel"], category)
        sums = sums + lanes.load(view.spare, (0, 0)) * term["weight"]
    return sums


@compiled
def readable_weights(lexicons: Lexicons, view: View, slot: int, start: int) -> Lanes:
    weights = lanes.load(lexicons.profiles, (slot, WEIGHT, start))
    return weights * lanes.load(view.readable, (start,))


@compiled
def total_weight(lexicons: Lexicons, view: View, slot: int) -> float:
    """Return the sum of a concept's weights over the channels that the agent can read now."""
    sums = lanes.every(0.0)
    for start in range(0, len(view.readable), WIDTH):
        sums = sums + readable_weights(lexicons, view, slot, start)
    return float(lanes.total(sums))


@compiled
def margin(lexicons: Lexicons, view: View, slot: int) -> float:
    """Return the discriminative power, not yet divided by the `total_weight`."""
    leading = similarities(lexicons, view, slot, 0)
    others = lanes.rest(leading)
    for start in range(WIDTH, view.sizes[ENTITIES], WIDTH):
        others = lanes.larger(others, similarities(lexicons, view, slot, start))
    return float(lanes.first(leading) - lanes.largest(others))


@compiled
def normal_overlap(lexicons: Lexicons, one: int, other: int, start: int) -> Lanes:
    """Return one minus the Hellinger distance on eight channels; 0 where an sd is 0."""
    profiles = lexicons.profiles
    sd, other_sd = lanes.load(profiles, (one, SD, start)), lanes.load(profiles, (other, SD, start))
    apart = lanes.load(profiles, (one, MEAN, start)) - lanes.load(profiles, (other, MEAN, start))
    variances = lanes.larger(sd * sd + other_sd * other_sd, TINY)
    alike = lanes.root(2.0 * sd * other_sd / variances)
    coefficient = alike * lanes.halved(apart * apart * (LOG2_E / 4) / variances)
    return 1.0 - lanes.root(lanes.larger(1.0 - coefficient, 0.0))


@compiled
def category_overlap(lexicons: Lexicons, one: int, other: int, channel: int) -> float:
    """Return one minus the discrete Hellinger distance; 0 if either has seen no category."""
    sensor = lexicons.sensors[channel]
    seen = lexicons.concepts[one, channel]["count"]
    other_seen = lexicons.concepts[other, channel]["count"]
    if seen == 0 or other_seen == 0:
        return 0.0
    coefficient = 0.0
    for column in range(sensor["first"], sensor["first"] + sensor["categories"]):
        count, other_count = lexicons.counts[one, column], lexicons.counts[other, column]
        coefficient += math.sqrt((count + 1.0) * (other_count + 1.0))
    coefficient /= math.sqrt(
        float(seen + sensor["categories"]) * (other_seen + sensor["categories"])
    )
    return 1.0 - math.sqrt(max(1.0 - coefficient, 0.0))


@compiled
def concept_similarity(lexicons: Lexicons, view: View, one: int, other: int) -> float:
    """Equation 2, over the channels that the agent can read now."""
    weight = max(total_weight(lexicons, view, one), TINY)
    other_weight = max(total_weight(lexicons, view, other), TINY)
    sums = lanes.every(0.0)
    for start in range(0, len(view.readable), WIDTH):
        a = readable_weights(lexicons, view, one, start) / weight
        b = readable_weights(lexicons, view, other, start) / other_weight
        importance = (1.0 - lanes.magnitude(a - b)) * (a + b) * 0.5
        lanes.store(view.spare, (0, start), importance)
        sums = sums + importance * normal_overlap(lexicons, one, other, start)
    similarity = float(lanes.total(sums))
    if lexicons.counts.shape[1] > 0:
        for channel in range(len(lexicons.sensors)):
            if lexicons.sensors[channel]["categories"] > 0 and view.spare[0, channel] > 0:
                overlap = category_overlap(lexicons, one, other, channel)
                similarity += view.spare[0, channel] * overlap
    return similarity
