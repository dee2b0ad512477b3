"""Fitting the agents' true positions into a picture, upright and to scale."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from sim.analysis.plots.positions import MAX_DISCS, Disc, first_holders, spread
from sim.core.arrays import Floats, Integers
from sim.core.space import Space


class Map:
    """Turns the positions of some agents into places in the unit square."""

    def __init__(self, agents: pl.DataFrame, positions: Sequence[Floats], space: Space) -> None:
        """Fit the agents' `positions` at each moment."""
        self._space, sphere = space, space.kind == "sphere"
        seen = np.concatenate(positions)
        seen = seen[np.isfinite(seen[:, 0])]
        self._west = _west(seen[:, 0]) if sphere else None
        seen = self._unwrapped(seen)
        low, high = seen.min(0), seen.max(0)
        names = ("longitude", "latitude") if sphere else ("x", "y")
        digits = max(2 - int(np.floor(np.log10((high - low).max() or 1))), 0)
        spans = zip(names, low.round(digits) + 0, high.round(digits) + 0, strict=True)
        told = (f"{name} from {start:.10g} to {end:.10g}" for name, start, end in spans)
        self.note = f"The map shows {', and '.join(told)}."
        self._middle = (low + high) / 2
        # Away from the equator, a degree of longitude is shorter than one of latitude.
        aspect = np.array([np.cos(np.radians(self._middle[1])) if sphere else 1, 1])
        self._scale = aspect / (((high - low) * aspect).max() or 1)
        self._offsets = np.zeros((agents.height, 2))
        self.discs: list[Disc] = []
        self.cell = 0.0
        """The side of each agent's cell, if they stand on a grid."""
        stays = agents["role"].ne_missing("traveller").to_numpy()[:, None]
        homes, last = (np.where(stays, positions[at], np.nan) for at in (0, -1))
        if np.isfinite(homes).any() and np.array_equal(homes, last, equal_nan=True):
            self._arrange(agents, homes)

    def places(self, positions: Floats) -> Floats:
        """Where the agents are drawn. Those who share a position stand around it."""
        centred = self._unwrapped(positions) - self._middle
        return np.asarray(0.5 + centred * self._scale + self._offsets)

    def uncut(self, places: Floats, edges: Integers) -> Integers:
        """The edges whose shortest way does not leave the map on one side to return opposite."""
        around = (360, np.inf) if self._west is not None else self._space.sides or np.inf
        spans = np.abs(places[edges[:, 0]] - places[edges[:, 1]]) / self._scale
        return np.asarray(edges[(2 * spans <= np.multiply(around, 1 + 1e-9)).all(axis=1)])

    def _unwrapped(self, positions: Floats) -> Floats:
        if self._west is None:
            return positions
        return positions + np.outer(positions[:, 0] < self._west, [360, 0])

    def _arrange(self, agents: pl.DataFrame, homes: Floats) -> None:
        """Find the cells of a grid, or make room for the agents who share a position."""
        rows = np.flatnonzero(np.isfinite(homes[:, 0]))
        _, first, spot = np.unique(homes[rows] @ [1, 1j], return_index=True, return_inverse=True)
        holders = first_holders(agents[rows], pl.Series(spot))
        held = np.unique(holders)
        spots, counts = self.places(homes)[rows[first]], np.bincount(spot[held])
        if counts.max() == 1:
            self.cell = _cell(spots)
            self._scale /= 1 + self.cell
            self.cell /= 1 + self.cell
            return
        radii = _gap(spots, counts) * np.sqrt(counts)
        shrink = 1 / (1 + 2 * radii.max())
        self._scale, radii = self._scale * shrink, radii * shrink
        centres = 0.5 + (spots - 0.5) * shrink
        members = np.split(rows[held[np.argsort(spot[held], kind="stable")]], counts.cumsum())
        for at in np.flatnonzero(counts > 1):
            self._offsets[members[at]] = 0.9 * radii[at] * spread(counts[at], 6)
        self._offsets[rows] = self._offsets[rows[holders]]
        if len(spots) <= MAX_DISCS:
            names = agents["community"].gather(rows[first]).fill_null("")
            for name, centre, radius in zip(names, centres, radii, strict=True):
                side = [0, 1 if centre[1] >= 0.5 else -1]
                label = centre + np.multiply(side, radius + 0.05)
                self.discs.append(Disc(name, centre, radius, label))


def _west(longitudes: Floats) -> float:
    """The longitude after the widest empty stretch, so that the date line cuts no society."""
    taken = np.unique(longitudes)
    return float(taken[np.diff(taken, prepend=taken[-1] - 360).argmax()])


def _cell(spots: Floats) -> float:
    """The side of the square cells of which these spots fill at least half, or else 0."""
    steps = np.concatenate([np.diff(np.unique(axis)) for axis in spots.T])
    side = float(steps.min(initial=1))
    cells = (spots - spots.min(0)) / side
    on_grid = np.allclose(cells, cells.round(), atol=0.01)
    return side if on_grid and 2 < (cells.max(0) + 1).prod() <= 2 * len(spots) else 0.0


def _gap(spots: Floats, counts: Integers) -> float:
    """The room for each agent, by which crowds stay apart unless that makes them tiny."""
    from scipy.spatial import KDTree

    nearest = np.asarray(KDTree(spots).query(spots[counts > 1], k=2)[0])[:, 1]
    roomy = 0.3 / np.sqrt(counts.sum())
    return float(np.clip((0.35 * nearest / np.sqrt(counts[counts > 1])).min(), roomy / 3, roomy))
