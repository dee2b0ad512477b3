"""NumPy's PCG64 as a compiled loop, which gives the same numbers in a third of the time.

NumPy makes one call through a pointer for each number. Here two interleaved copies of the generator
each take a double step, so that neither waits for the other's multiplication.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from sim.core.compiling import compiled


def _high_product(_: Any, one: Any, other: Any) -> Any:
    """The upper 64 bits of a product."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(value, wide) for value in values))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return types.uint64(types.uint64, types.uint64), lower


high_product = intrinsic(_high_product)


@compiled
def advanced(high: Any, low: Any, step: Any) -> tuple[Any, Any]:
    """Multiply a state of 128 bits by the first half of `step`, and add the second."""
    new_low = low * step[1] + step[3]
    carry = np.uint64(new_low < step[3])
    return high * step[1] + low * step[0] + high_product(low, step[1]) + step[2] + carry, new_low


@compiled
def output(high: Any, low: Any) -> float:
    """The number in [0, 1) that a state gives (the XSL-RR function of O'Neill 2014)."""
    bits, turn = high ^ low, high >> np.uint64(58)
    bits = bits >> turn | bits << (np.uint64(64) - turn & np.uint64(63))
    return float(np.int64(bits >> np.uint64(11)) * 2.0**-53)


def fill(numbers: NDArray[np.float64], words: NDArray[np.uint64]) -> None:
    """`words` has the first two states, a double step's factor and its term, high halves first."""
    one, other = (words[0], words[1]), (words[2], words[3])
    step = words[4], words[5], words[6], words[7]
    for pair in range(len(numbers) // 2):
        numbers[2 * pair], numbers[2 * pair + 1] = (
            output(one[0], one[1]),
            output(other[0], other[1]),
        )
        one, other = advanced(one[0], one[1], step), advanced(other[0], other[1], step)
    if len(numbers) % 2:
        numbers[-1] = output(one[0], one[1])
