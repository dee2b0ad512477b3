"""How a concept starts from a topic, and how it moves toward later ones."""

import math

import numpy as np

from learning import lanes
from learning.compiled import compiled
from learning.game import GAP
from learning.grounded.layout import ENTITIES, MEAN, SD, WEIGHT, Lexicons, View
from learning.grounded.similarity import LOG2_E, share
from learning.grounded.supersets import best_superset
from learning.lanes import WIDTH

SATURATION = 17.5
"""Past this argument of the sigmoid, 35 steps at the paper's slope, a weight is exactly 0 or 1."""
MOST_OBSERVATIONS = 2**32 - 1


@compiled
def sigmoid(x: float) -> float:
    if x < -SATURATION:
        return 0.0
    return 1.0 if x > SATURATION else 1.0 / (1.0 + math.exp(-x))


@compiled
def derive(lexicons: Lexicons, slot: int) -> None:
    """Bring a word's `terms` and `profiles` up to date with its concept."""
    slope = lexicons.rules[0]["sigmoid_slope"]
    profiles = lexicons.profiles
    terms = 0
    for channel in range(len(lexicons.sensors)):
        known = lexicons.concepts[slot, channel]
        observed = known["count"] > 0
        numeric = observed and lexicons.sensors[channel]["categories"] == 0
        weight = sigmoid(known["position"] * slope) if observed else 0.0
        sd = np.sqrt(np.float32(known["m2"]) / np.float32(known["count"]))
        profiles[slot, MEAN, channel] = known["mean"]
        profiles[slot, SD, channel] = sd if numeric else np.float32(0)
        profiles[slot, WEIGHT, channel] = weight
        if numeric and weight > 0:
            term = lexicons.terms[slot, terms]
            term["channel"], term["weight"] = channel, weight
            term["mean"], term["scale"] = known["mean"], np.float32(LOG2_E) / sd
            terms += 1
    lexicons.words[slot]["numeric"] = terms
    if lexicons.counts.shape[1] > 0:
        for channel in range(len(lexicons.sensors)):
            if lexicons.sensors[channel]["categories"] > 0 and profiles[slot, WEIGHT, channel] > 0:
                term = lexicons.terms[slot, terms]
                term["channel"], term["weight"] = channel, profiles[slot, WEIGHT, channel]
                terms += 1
    lexicons.words[slot]["terms"] = terms


@compiled
def observe(lexicons: Lexicons, view: View, slot: int) -> None:
    """Add the topic to the distributions, by Welford's rule. A channel starts when first seen."""
    rules = lexicons.rules[0]
    for channel in range(len(lexicons.sensors)):
        reading = view.scene[channel, 0]
        known, sensor = lexicons.concepts[slot, channel], lexicons.sensors[channel]
        if reading == GAP:
            continue
        if known["count"] == 0:
            known["m2"], known["position"] = rules["initial_m2"], rules["initial_position"]
        elif not rules["update_distributions"] or known["count"] == MOST_OBSERVATIONS:
            continue
        known["count"] += 1
        if sensor["categories"] > 0:
            lexicons.counts[slot, sensor["first"] + int(reading)] += 1
        else:
            deviation = reading - known["mean"]
            known["mean"] += deviation / known["count"]
            known["m2"] += deviation * (reading - known["mean"])


@compiled
def conceive(lexicons: Lexicons, view: View, slot: int) -> None:
    """Start a concept from the topic alone."""
    for channel in range(len(lexicons.sensors)):
        known = lexicons.concepts[slot, channel]
        known["mean"], known["m2"], known["count"], known["position"] = 0.0, 0.0, 0, 0.0
    for column in range(lexicons.counts.shape[1]):
        lexicons.counts[slot, column] = 0
    observe(lexicons, view, slot)
    derive(lexicons, slot)


@compiled
def discriminates(lexicons: Lexicons, view: View, slot: int, channel: int) -> bool:
    """Whether the topic is more like the concept on this channel than any other entity is."""
    scene, size = view.scene, view.sizes[ENTITIES]
    if lexicons.sensors[channel]["categories"] > 0:
        rival = 0.0
        for entity in range(1, size):
            rival = max(rival, share(lexicons, slot, channel, scene[channel, entity]))
        return share(lexicons, slot, channel, scene[channel, 0]) > rival
    mean = np.float32(lexicons.concepts[slot, channel]["mean"])
    distance = abs(scene[channel, 0] - mean)
    as_near = lanes.at_least(distance, lanes.magnitude(lanes.load(scene, (channel, 0)) - mean)) >> 1
    for start in range(WIDTH, size, WIDTH):
        others = lanes.magnitude(lanes.load(scene, (channel, start)) - mean)
        as_near |= lanes.at_least(distance, others)
    return bool((as_near == 0) & (distance != GAP))


@compiled
def reweigh(lexicons: Lexicons, view: View, slot: int) -> None:
    """Step the rewarded channels up the sigmoid, and the other readable ones down."""
    rules = lexicons.rules[0]
    channels, found = len(lexicons.sensors), False
    for channel in range(channels):
        view.rewarded[channel] = discriminates(lexicons, view, slot, channel)
        found |= view.rewarded[channel]
    if rules["search"]:
        derive(lexicons, slot)
        found |= best_superset(lexicons, view, slot)
    if not found:
        for channel in range(channels):
            view.rewarded[channel] = view.scene[channel, 0] != GAP
    up, down = rules["weight_reward"], rules["weight_punishment"]
    for channel in range(channels):
        known = lexicons.concepts[slot, channel]
        if view.readable[channel] > 0 and known["count"] > 0:
            known["position"] += up if view.rewarded[channel] else down


@compiled
def senses_topic(view: View) -> bool:
    channel = 0
    while channel < len(view.scene) and view.scene[channel, 0] == GAP:
        channel += 1
    return channel < len(view.scene)


@compiled
def shift(lexicons: Lexicons, view: View, slot: int) -> None:
    """Move a concept toward the topic: first its distributions, then its weights."""
    if senses_topic(view):
        observe(lexicons, view, slot)
        if lexicons.rules[0]["update_weights"]:
            reweigh(lexicons, view, slot)
        derive(lexicons, slot)
