"""From percepts to the numbers that a network reads."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from learning.turn import GAP, Setup
from sim.core.arrays import Floats32, Ids, Integers, Mask
from sim.core.compiling import compiled, loop

UNIT = 1024
"""Inputs are 16-bit integers, and this many make one standard deviation."""
FARTHEST = 5
"""Readings are clipped at this many standard deviations."""
NUMERIC = -1
WORLD_OFF_SCALE = 2, 4
"""A world is on another scale if most of its means are this many standard deviations away, or
most of its standard deviations are this many times larger or smaller."""
SENSOR_OFF_SCALE = FARTHEST, 32
"""The same for a single sensor. It is wider, since classes differ this much on a few sensors."""
Inputs = NDArray[np.int16]


class Percepts(NamedTuple):
    """What one side perceives of some games. The arrays after the first have a row per game."""

    readings: Floats32
    """Shape (any, sensors)."""
    scene: Ids
    """Rows of `readings`, shape (games, entities)."""
    size: Ids
    readable: Mask
    world: NDArray[np.int16]


class Code(NamedTuple):
    """Per input: the sensor that it reads, and the category that it stands for or its scale."""

    sensor: Ids
    category: Floats32
    centre: Floats32
    """Shape (worlds, inputs), like `scale`."""
    scale: Floats32
    numeric: bool
    """Whether input i is simply the number on sensor i, which is quicker to read."""


def input_columns(setup: Setup, known: Ids | None = None) -> Ids:
    """List each input's sensor and category. The `known` inputs keep their positions."""
    columns = [] if known is None else [tuple(column) for column in known.tolist()]
    for sensor, count in enumerate(setup.categories.tolist()):
        columns += [(sensor, category) for category in range(count) or [NUMERIC]]
    return np.array(list(dict.fromkeys(columns)), np.int32).reshape(-1, 2)


def scales(setup: Setup) -> tuple[Floats32, Floats32]:
    """The mean and standard deviation to standardise with, shape (worlds, sensors) each.

    Worlds share them, so that what was learnt carries over, unless that would leave a world's
    readings all clipped or all but constant. Such a world is standardised by itself.
    """
    if setup.world_moments is None or len(setup.world_moments) < 2:
        return setup.centre[None], setup.spread[None]
    centre, spread = setup.world_moments.transpose(1, 0, 2)
    shift = abs(centre - setup.centre) / setup.spread
    stretch = np.maximum(spread / setup.spread, setup.spread / spread)
    # The moments of a sensor that a world lacks, or that is constant in it, say nothing.
    varies = (setup.categories == 0) & (spread != 1)
    far, very_far = (
        varies & ((shift > away) | (stretch > factor))
        for away, factor in (WORLD_OFF_SCALE, SENSOR_OFF_SCALE)
    )
    own = very_far | varies & (2 * far.sum(1) > varies.sum(1))[:, None]
    return np.where(own, centre, setup.centre), np.where(own, spread, setup.spread)


def input_code(setup: Setup, columns: Ids) -> Code:
    """Return how these inputs are computed in the setup's worlds."""
    sensor, category = columns.T
    centre, spread = (np.ascontiguousarray(part[:, sensor], np.float32) for part in scales(setup))
    numeric = bool((category == NUMERIC).all() and (sensor == range(len(sensor))).all())
    return Code(sensor.copy(), category.astype("f4"), centre, np.divide(UNIT, spread), numeric)


@loop()
def encode(code: Code, percepts: Percepts, inputs: Inputs, rows: Integers) -> None:
    """Write game i to `inputs[rows[i]]`: numbers standardised, categories one-hot, gaps as 0."""
    for game in range(len(rows)):
        world = min(max(percepts.world[game], 0), len(code.centre) - 1)
        centre, scale, readable = code.centre[world], code.scale[world], percepts.readable[game]
        for entity in range(inputs.shape[1]):
            found = inputs[rows[game], entity]
            if entity >= percepts.size[game]:
                found[:] = 0
                continue
            readings = percepts.readings[percepts.scene[game, entity]]
            if code.numeric:
                for at in range(len(found)):
                    value = _standardised(readings[at], centre[at], scale[at])
                    found[at] = value if readable[at] & (readings[at] != GAP) else np.int32(0)
                continue
            for at in range(len(found)):
                reading = readings[code.sensor[at]]
                if not readable[code.sensor[at]] or reading == GAP:
                    found[at] = 0
                elif code.category[at] == NUMERIC:
                    found[at] = _standardised(reading, centre[at], scale[at])
                else:
                    found[at] = UNIT * (reading == code.category[at])


@compiled
def _standardised(reading: np.float32, centre: np.float32, scale: np.float32) -> np.int32:
    value, limit = (reading - centre) * scale, np.float32(FARTHEST * UNIT)
    value = value if value < limit else limit
    return np.int32(value if value > -limit else -limit)
