"""The first layer's products, which are most of a network's arithmetic.

With few hidden units, a general matrix product spends its time converting and packing the inputs.
On the CPU these loops read the 16-bit inputs as they are. They also add up each entity's terms in
one order, so its result is the same in any batch.
"""

from typing import Any

import numpy as np
import torch
from numba import types
from numpy.typing import NDArray
from torch import Tensor

from learning.jit.compilation import entry

Inputs = NDArray[np.int16]
Floats = NDArray[np.float32]
ARGUMENTS = types.int16[:, :, ::1], types.float32[:, :, ::1], types.float32[:, :, ::1]


def weighted_sums(weight: Tensor, inputs: Tensor) -> Tensor:
    """Multiply agents × units × inputs by agents × entities × inputs: agents × units × entities."""
    if inputs.is_cpu and (inputs.dtype, weight.dtype) == (torch.int16, torch.float32):
        sums: Tensor = _Compiled.apply(weight, inputs.contiguous())  # type: ignore[no-untyped-call]
        return sums
    return weight @ inputs.to(weight.dtype).mT


class _Compiled(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, weight: Tensor, inputs: Tensor) -> Tensor:
        context.inputs = inputs.numpy()
        sums = np.empty((*weight.shape[:2], inputs.shape[1]), np.float32)
        loop = entry(_sums, *ARGUMENTS, reorder=True)
        loop(context.inputs, weight.detach().contiguous().numpy(), sums)
        return torch.from_numpy(sums)

    @staticmethod
    def backward(context: Any, *slopes: Tensor) -> tuple[Tensor, None]:
        (slope,) = slopes
        gradient = np.zeros((*slope.shape[:2], context.inputs.shape[2]), np.float32)
        loop = entry(_gradient, *ARGUMENTS, reorder=True)
        loop(context.inputs, slope.contiguous().numpy(), gradient)
        return torch.from_numpy(gradient), None


def _sums(inputs: Inputs, weight: Floats, sums: Floats) -> None:
    """Four units share each reading. Past the last unit, that one is done again."""
    agents, units, entities = sums.shape
    last = units - 1
    for agent in range(agents):
        weights, found = weight[agent], sums[agent]
        for entity in range(entities):
            readings = inputs[agent, entity]
            for a in range(0, units, 4):
                b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
                of_a, of_b, of_c, of_d = weights[a], weights[b], weights[c], weights[d]
                sum_a = sum_b = sum_c = sum_d = np.float32(0)
                for index in range(len(readings)):
                    reading = np.float32(readings[index])
                    sum_a += reading * of_a[index]
                    sum_b += reading * of_b[index]
                    sum_c += reading * of_c[index]
                    sum_d += reading * of_d[index]
                found[a, entity], found[b, entity] = sum_a, sum_b
                found[c, entity], found[d, entity] = sum_c, sum_d


def _gradient(inputs: Inputs, slopes: Floats, gradient: Floats) -> None:
    """A unit that the ReLU shut has no slope, and is skipped."""
    agents, units, entities = slopes.shape
    for agent in range(agents):
        for entity in range(entities):
            readings = inputs[agent, entity]
            for unit in range(units):
                slope, row = slopes[agent, unit, entity], gradient[agent, unit]
                if slope != 0:
                    for index in range(len(readings)):
                        row[index] += slope * np.float32(readings[index])
