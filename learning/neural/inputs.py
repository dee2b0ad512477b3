"""From percepts to the numbers that a network reads."""

import numpy as np
from numpy.typing import NDArray

from learning.game import GAP, Setup

UNIT = 1024
"""Inputs are 16-bit integers, and this many make one standard deviation."""
FARTHEST = 5
"""Readings are clipped at this many standard deviations."""
NUMERIC = -1


def input_columns(setup: Setup, known: NDArray[np.int32] | None = None) -> NDArray[np.int32]:
    """List each input's sensor and category. The `known` inputs keep their positions."""
    columns = [] if known is None else [tuple(column) for column in known.tolist()]
    for sensor, count in enumerate(setup.categories.tolist()):
        columns += [(sensor, category) for category in range(count) or [NUMERIC]]
    return np.array(list(dict.fromkeys(columns)), np.int32).reshape(-1, 2)


class Encoder:
    """Standardises numbers and one-hot encodes categories. What is not sensed reads as 0."""

    def __init__(self, setup: Setup, columns: NDArray[np.int32]) -> None:
        self.columns = columns
        self.sensor, self.category = columns.T
        self.categorical = np.flatnonzero(self.category != NUMERIC)
        self.centre = setup.centre[self.sensor]
        self.scale = (UNIT / setup.spread[self.sensor]).astype(np.float32)

    def __call__(
        self, percepts: NDArray[np.float32], readable: NDArray[np.bool_]
    ) -> NDArray[np.int16]:
        """Encode games by entities by sensors, given what is readable in each game."""
        if self.categorical.size:
            percepts, readable = percepts[..., self.sensor], readable[:, self.sensor]
        inputs = np.empty(percepts.shape, np.int16)
        # A few games at a time stay in the cache through all these passes.
        step = max(1, 2**16 // percepts[0].size)
        for first in range(0, len(percepts), step):
            games = slice(first, first + step)
            values = percepts[games] - self.centre
            values *= self.scale
            if self.categorical.size:
                codes = percepts[games][..., self.categorical]
                values[..., self.categorical] = UNIT * (codes == self.category[self.categorical])
            if values.max() == GAP:
                values[values == GAP] = 0
            inputs[games] = values.clip(-FARTHEST * UNIT, FARTHEST * UNIT, out=values)
        if not readable.all():
            inputs *= readable[:, None]
        return inputs
