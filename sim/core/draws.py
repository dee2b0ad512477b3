"""Random numbers that are a function of a key and three counters, and need no generator.

So a number does not depend on how many were drawn before it, or in which order steps ran. Each is
two rounds of SplitMix64's mixer (Steele, Lea and Flood 2014). Python, NumPy and compiled code get
the same bits.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sim.core.compiling import compiled

MASK = 2**64 - 1
GAME_STRIDE, A_STRIDE, B_STRIDE = 0x9E3779B97F4A7C15, 0xD1B54A32D192ED03, 0x8CB92BA72F3D8DD7
FIRST_FACTOR, SECOND_FACTOR = 0xBF58476D1CE4E5B9, 0x94D049BB133111EB
UNIT = 2.0**-53

# A turn's draws take the negative values of `b`, which leaves the others to the engine.
SHARED = -1
"""The `b` of a game's shared draw."""
FIRST_OWN, PHASES = -2, 4
"""Draw n of an agent's phase has `b = FIRST_OWN - phase - PHASES * n`."""


def uniform(key: int, game: int, a: int, b: int) -> float:
    """Return the number in [0, 1) that belongs to this key, game and two further counters."""
    number: float = _top_bits(key, game, a, b) * UNIT
    return number


def uniforms(key: int, games: ArrayLike, a: ArrayLike, b: ArrayLike) -> NDArray[np.float64]:
    """Return `uniform` of each element of three arrays of integers, which are broadcast."""
    counters = (np.asarray(counter).astype(np.uint64) for counter in (games, a, b))
    with np.errstate(over="ignore"):
        return np.asarray(_top_bits(np.uint64(key), *counters) * UNIT, np.float64)


@compiled
def compiled_uniform(key: int, game: int, a: int, b: int) -> float:
    """`uniform` for compiled code, whose whole numbers have 64 bits."""
    first, second = np.uint64(np.int64(a)), np.uint64(np.int64(b))
    return float(np.int64(_top_bits(np.uint64(key), np.uint64(game), first, second)) * UNIT)


@compiled
def _top_bits(key: Any, game: Any, a: Any, b: Any) -> Any:
    """The 53 random bits of Python's whole numbers, or of unsigned ones with 64 bits."""
    bits = _mix((key + game * GAME_STRIDE) & MASK)
    return _mix((bits + a * A_STRIDE + b * B_STRIDE) & MASK) >> 11


@compiled
def _mix(bits: Any) -> Any:
    bits = (bits ^ bits >> 30) * FIRST_FACTOR & MASK
    bits = (bits ^ bits >> 27) * SECOND_FACTOR & MASK
    return bits ^ bits >> 31
