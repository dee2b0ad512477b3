"""The space in which agents have their positions, and how distance is measured in it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from sim.core.arrays import Floats

EARTH_RADIUS = 6371.0088
"""The mean radius, in kilometres."""


@dataclass(frozen=True)
class Space:
    """A plane, a torus, or the earth, on which x and y are longitude and latitude in degrees."""

    kind: Literal["plane", "torus", "sphere"] = "plane"
    sides: tuple[float, float] | None = None
    """A torus's width and height. Its x and y run from 0 up to them."""

    def distances(self, one: Floats, other: Floats) -> Floats:
        """Return the length of the shortest way between points, whose last axis is x and y.

        On the earth it is in kilometres. It is NaN where a position is.
        """
        apart = np.abs(one - other)
        if self.kind == "sphere":
            haversines = np.sin(np.radians(apart) / 2) ** 2
            widths = np.cos(np.radians(one[..., 1])) * np.cos(np.radians(other[..., 1]))
            chord = np.sqrt((haversines[..., 1] + widths * haversines[..., 0]).clip(0, 1))
            return np.asarray(2 * EARTH_RADIUS * np.arcsin(chord))
        if self.sides:
            apart = np.minimum(apart % self.sides, -apart % self.sides)
        return np.asarray(np.hypot(apart[..., 0], apart[..., 1]))


PLANE, EARTH = Space(), Space("sphere")
