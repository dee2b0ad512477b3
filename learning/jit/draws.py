"""`learning.draws.uniform` for compiled code."""

from typing import Any

import numpy as np

from learning import draws
from learning.draws import UNIT
from sim.core.compiling import compiled

GAME_STRIDE, A_STRIDE, B_STRIDE = map(
    np.uint64, (draws.GAME_STRIDE, draws.A_STRIDE, draws.B_STRIDE)
)
FIRST_FACTOR, SECOND_FACTOR = np.uint64(draws.FIRST_FACTOR), np.uint64(draws.SECOND_FACTOR)


@compiled
def _mix(bits: Any) -> Any:
    bits = (bits ^ bits >> np.uint64(30)) * FIRST_FACTOR
    bits = (bits ^ bits >> np.uint64(27)) * SECOND_FACTOR
    return bits ^ bits >> np.uint64(31)


@compiled
def uniform(key: int, game: int, a: int, b: int) -> float:
    """Return the number in [0, 1) that belongs to this key, game and two further counters."""
    bits = _mix(np.uint64(key) + np.uint64(game) * GAME_STRIDE)
    bits = _mix(bits + np.uint64(np.int64(a)) * A_STRIDE + np.uint64(np.int64(b)) * B_STRIDE)
    return float(np.int64(bits >> np.uint64(11)) * UNIT)
