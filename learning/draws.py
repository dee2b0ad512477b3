"""Random numbers that are a function of a key and three counters, and need no generator.

So a number does not depend on how many were drawn before it, or in which order steps ran. Each is
two rounds of SplitMix64's mixer (Steele, Lea and Flood 2014). `learning.jit.draws` gives the same
bits in compiled code.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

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
    bits = _mix((key + game * GAME_STRIDE) & MASK)
    number: float = (_mix((bits + a * A_STRIDE + b * B_STRIDE) & MASK) >> 11) * UNIT
    return number


def uniforms(key: int, games: ArrayLike, a: ArrayLike, b: ArrayLike) -> NDArray[np.float64]:
    """Return `uniform` of each element of three arrays of integers, which are broadcast."""
    game, first, second = (np.asarray(counter).astype(np.uint64) for counter in (games, a, b))
    with np.errstate(over="ignore"):
        bits = _mix(np.uint64(key) + game * np.uint64(GAME_STRIDE))
        bits = _mix(bits + first * np.uint64(A_STRIDE) + second * np.uint64(B_STRIDE))
    return np.asarray((bits >> 11) * UNIT, np.float64)


def _mix(bits: Any) -> Any:
    bits = (bits ^ bits >> 30) * FIRST_FACTOR & MASK
    bits = (bits ^ bits >> 27) * SECOND_FACTOR & MASK
    return bits ^ bits >> 31
