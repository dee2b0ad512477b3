"""The two layers of the built-in networks, their gradients and Adam, as compiled loops.

With few hidden units and many agents, a general matrix product spends its time converting, packing
and dispatching. These loops also add up a row's terms in one order, whatever batch it is in.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from learning.neural.inputs import UNIT, Inputs
from learning.neural.side import Batch
from sim.core.arrays import Floats, Floats32, Ids, Integers
from sim.core.compiling import compiled, loop

BLOCK = 4
"""Entities whose terms are added to a gradient in one pass over it."""
EPSILON, TINY = 1e-8, np.float32(1e-30)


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

    layers: Layers
    heads: Ids
    """Per row: the heads whose outputs are summed."""
    hidden: Floats32
    """(rows, entities, units)"""
    outputs: Floats32
    """(outputs, entities, rows). For `backward`, the slopes of a loss by them."""
    lowest: np.float32
    """The hidden units' values are clipped to this range."""
    highest: np.float32


@loop(reorder=True)
def forward(batch: Batch, through: Pass) -> None:
    """Fill in the hidden units, and add up the outputs."""
    layers, outputs = through.layers, through.outputs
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
def _weighted_sums(weight: Floats32, readings: Inputs, sums: Floats32) -> None:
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
def backward(
    batch: Batch, through: Pass, gradient: Layers, by_unit: Floats32, readings: Floats32
) -> None:
    """Add up each agent's gradient. The last two hold the slopes and inputs of a block."""
    layers, slopes = through.layers, through.outputs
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


@loop()
def adam(
    held: tuple[Floats32, ...],
    gradients: Floats32,
    slots: Integers,
    steps: Integers,
    rates: Floats,
    decay: float,
    betas: tuple[float, float],
) -> None:
    """One step of AdamW for these slots of a parameter, which is `held` with its two moments."""
    new_mean, new_square = np.float32(1 - betas[0]), np.float32(1 - betas[1])
    for agent, slot in enumerate(slots):
        correction = sqrt(1 - betas[1] ** steps[slot])
        stride = np.float32(rates[agent] * correction / (1 - betas[0] ** steps[slot]))
        floor, kept = np.float32(EPSILON * correction), np.float32(1 - rates[agent] * decay)
        parameter, mean, square = held[0][slot], held[1][slot], held[2][slot]
        gradient = gradients[agent]
        for at in range(len(gradient)):
            first = mean[at] + new_mean * (gradient[at] - mean[at])
            second = square[at] + new_square * (gradient[at] * gradient[at] - square[at])
            # Arithmetic on the denormal numbers that idle moments decay to is very slow.
            mean[at] = first if abs(first) > TINY else np.float32(0)
            square[at] = second if second > TINY else np.float32(0)
            parameter[at] = kept * parameter[at] - stride * first / (np.sqrt(second) + floor)
