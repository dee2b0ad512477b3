"""The two layers of the built-in networks and their gradients, as compiled loops.

With few hidden units and many agents, a general matrix product spends its time converting, packing
and dispatching. These loops also add up a row's terms in one order, whatever batch it is in.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from learning.neural.batch import Batch
from learning.neural.inputs import UNIT
from sim.core.arrays import Floats32, zeros
from sim.core.compiling import compiled, loop

BLOCK = 4
"""Entities whose terms are added to a gradient in one pass over it."""


class Layers(NamedTuple):
    """Parameters, or their gradients. The first axis of each is the networks."""

    weight: Floats32
    """(units, inputs)"""
    bias: Floats32
    place: Floats32
    """(cues, units): added to the hidden layer. It has no cues unless `community` is "added"."""
    head: Floats32
    """(heads, outputs, units)"""
    head_bias: Floats32


class Pass(NamedTuple):
    """A batch on its way through the layers."""

    heads: NDArray[np.int32]
    """Per row: the heads whose outputs are summed."""
    hidden: Floats32
    """(rows, entities, units)"""
    lowest: np.float32
    """The hidden units' values are clipped to this range."""
    highest: np.float32


def forward(layers: Layers, batch: Batch, through: Pass, wanted: int) -> Floats32:
    """Fill `through.hidden`, and return the first outputs, shape (outputs, entities, rows)."""
    rows, entities, _ = through.hidden.shape
    outputs = np.zeros((wanted, entities, rows), np.float32)
    _forward(layers, batch, through, outputs)
    return outputs


def backward(layers: Layers, batch: Batch, through: Pass, slopes: Floats32) -> Layers:
    """Return each agent's gradient, given the slopes of a loss by the outputs of `forward`."""
    agents, (_, units, inputs) = len(batch.slots), layers.weight.shape
    # Only the long rows gain more from starting on a cache line than it costs to put them there.
    short = (np.zeros((agents, *each.shape[1:]), np.float32) for each in layers[1:])
    gradient = Layers(zeros((agents, units, inputs)), *short)
    scratch = np.zeros((BLOCK, units), np.float32), zeros((BLOCK, inputs))
    _backward(layers, batch, through, slopes, gradient, *scratch)
    return gradient


@loop(reorder=True)
def _forward(layers: Layers, batch: Batch, through: Pass, outputs: Floats32) -> None:
    for agent, slot in enumerate(batch.slots):
        bias, place = layers.bias[slot], layers.place[slot]
        for row in range(batch.starts[agent], batch.starts[agent + 1]):
            for entity in range(batch.size[row]):
                hidden = through.hidden[row, entity]
                _weighted_sums(layers.weight[slot], batch.inputs[batch.at[row], entity], hidden)
                if len(place):
                    _add(hidden, np.float32(UNIT), place[batch.cue[row, 0]])
                for unit in range(len(hidden)):
                    value = hidden[unit] * np.float32(1 / UNIT) + bias[unit]
                    hidden[unit] = min(max(value, through.lowest), through.highest)
                for head in through.heads[row]:
                    for output in range(len(outputs)):
                        weights = layers.head[slot, head, output]
                        total = layers.head_bias[slot, head, output]
                        for unit in range(len(hidden)):
                            total += weights[unit] * hidden[unit]
                        outputs[output, entity, row] += total


@compiled
def _weighted_sums(weight: Floats32, readings: NDArray[np.int16], sums: Floats32) -> None:
    """Eight units share each reading. Past the last unit, that one is done again."""
    last = len(sums) - 1
    for a in range(0, len(sums), 8):
        b, c, d, e = min(a + 1, last), min(a + 2, last), min(a + 3, last), min(a + 4, last)
        f, g, h = min(a + 5, last), min(a + 6, last), min(a + 7, last)
        of_a, of_b, of_c, of_d = weight[a], weight[b], weight[c], weight[d]
        of_e, of_f, of_g, of_h = weight[e], weight[f], weight[g], weight[h]
        sum_a = sum_b = sum_c = sum_d = sum_e = sum_f = sum_g = sum_h = np.float32(0)
        for at in range(len(readings)):
            reading = np.float32(readings[at])
            sum_a += reading * of_a[at]
            sum_b += reading * of_b[at]
            sum_c += reading * of_c[at]
            sum_d += reading * of_d[at]
            sum_e += reading * of_e[at]
            sum_f += reading * of_f[at]
            sum_g += reading * of_g[at]
            sum_h += reading * of_h[at]
        sums[a], sums[b], sums[c], sums[d] = sum_a, sum_b, sum_c, sum_d
        sums[e], sums[f], sums[g], sums[h] = sum_e, sum_f, sum_g, sum_h


@loop(reorder=True)
def _backward(
    layers: Layers,
    batch: Batch,
    through: Pass,
    slopes: Floats32,
    gradient: Layers,
    by_unit: Floats32,
    readings: Floats32,
) -> None:
    """`by_unit` and `readings` hold the slopes and inputs of a block of entities."""
    for agent, slot in enumerate(batch.slots):
        held = 0
        for row in range(batch.starts[agent], batch.starts[agent + 1]):
            for entity in range(batch.size[row]):
                hidden, slope = through.hidden[row, entity], by_unit[held]
                slope[:] = 0
                for head in through.heads[row]:
                    for output in range(len(slopes)):
                        by_output = slopes[output, entity, row]
                        if not by_output:  # As for a baseline that the loss does not use.
                            continue
                        gradient.head_bias[agent, head, output] += by_output
                        _add(gradient.head[agent, head, output], by_output, hidden)
                        _add(slope, by_output, layers.head[slot, head, output])
                for unit in range(len(hidden)):
                    clipped = (hidden[unit] == through.lowest) | (hidden[unit] == through.highest)
                    slope[unit] = np.float32(0) if clipped else slope[unit]
                _add(gradient.bias[agent], np.float32(1), slope)
                if gradient.place.shape[1]:
                    _add(gradient.place[agent, batch.cue[row, 0]], np.float32(1), slope)
                inputs, copy = batch.inputs[batch.at[row], entity], readings[held]
                for at in range(len(inputs)):
                    copy[at] = np.float32(inputs[at]) * np.float32(1 / UNIT)
                held = (held + 1) % BLOCK
                if not held:
                    _add_block(gradient.weight[agent], by_unit, readings)
        if held:
            by_unit[held:] = 0
            _add_block(gradient.weight[agent], by_unit, readings)


@compiled
def _add(total: Floats32, factor: np.float32, values: Floats32) -> None:
    for at in range(len(total)):
        total[at] += factor * values[at]


@compiled
def _add_block(gradient: Floats32, by_unit: Floats32, readings: Floats32) -> None:
    first, second, third, fourth = readings[0], readings[1], readings[2], readings[3]
    for unit in range(len(gradient)):
        total = gradient[unit]
        a, b, c, d = by_unit[0, unit], by_unit[1, unit], by_unit[2, unit], by_unit[3, unit]
        for at in range(len(total)):
            total[at] += a * first[at] + b * second[at] + c * third[at] + d * fourth[at]
