"""The space in which agents have their positions, and how distance is measured in it."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from sim.core.arrays import Floats, Integers, Mask

EARTH_RADIUS = 6371.0088
"""The mean radius, in kilometres."""


@dataclass(frozen=True)
class Space:
    """A plane, a torus, or the earth, on which x and y are longitude and latitude in degrees."""

    kind: Literal["plane", "torus", "sphere"] = "plane"
    sides: tuple[float, float] | None = None
    """A torus's width and height. Its x and y run from 0 up to them."""

    @property
    def periods(self) -> tuple[float | None, float | None]:
        """How far it is once round along x and along y, or None where there is no way round."""
        return self.sides or (360.0 if self.kind == "sphere" else None, None)

    def in_box(self, points: Floats, *spans: tuple[float, float] | None) -> Mask:
        """Whether each point's x and y are within their spans, which may cross a seam."""
        inside = np.ones(len(points), np.bool_)
        for values, span, period in zip(points.T, spans, self.periods, strict=True):
            if span and period:
                width = span[1] - span[0]
                inside &= (values - span[0]) % period <= (width if width >= 0 else width % period)
            elif span:
                inside &= (span[0] <= values) & (values <= span[1])
        return inside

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

    def nearest(self, points: Floats, among: Floats, rank: int = 1) -> Integers:
        """Return the row of `among` that is nearest to each point, or second nearest, and so on."""
        from scipy.spatial import KDTree

        both = np.concatenate([among, points])
        if self.kind == "sphere":  # Chords are in the same order as arcs.
            east, north = np.radians(both).T
            both = np.c_[np.cos(east) * np.cos(north), np.sin(east) * np.cos(north), np.sin(north)]
        elif self.sides:
            both %= self.sides
        sides: Any = self.sides
        tree = KDTree(both[: len(among)], boxsize=sides)
        return np.asarray(tree.query(both[len(among) :], [rank])[1])[:, 0]


PLANE, EARTH = Space(), Space("sphere")
