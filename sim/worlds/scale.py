"""How a sensor's readings become percepts."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from learning.turn import GAP
from sim.core.arrays import Floats, Floats32

MAX_KNOTS = 1024
FARTHEST = 1e6
"""How many ranges away a reading may lie. Its square must fit in 32 bits."""


@dataclass(frozen=True)
class Scale:
    """How one sensor's readings become percepts: a list of categories, or a line through knots."""

    categories: tuple[str, ...] | None = None
    raw: Floats = field(default_factory=lambda: np.empty(0))
    scaled: Floats = field(default_factory=lambda: np.empty(0))
    ranked: bool = False

    @classmethod
    def of(cls, readings: pl.Series, ranked: bool) -> "Scale":
        """Fit a scale that takes these readings to 0..1, by their range or by their rank."""
        if readings.dtype == pl.String:
            return cls(categories=()).extended(readings)
        values = readings.to_numpy()
        values = values[np.isfinite(values)]
        if not len(values) or values.min() == values.max():
            return cls(raw=np.array([values[0] if len(values) else 0.0]), scaled=np.zeros(1))
        if not ranked:
            return cls(raw=np.array([values.min(), values.max()]), scaled=np.array([0.0, 1.0]))
        distinct, counts = np.unique(values, return_counts=True)
        middle = np.cumsum(counts) - counts / 2
        ranks = (middle - middle[0]) / (middle[-1] - middle[0])
        if len(distinct) > MAX_KNOTS:
            after = np.searchsorted(ranks, np.linspace(0, 1, MAX_KNOTS // 2))
            knots = np.union1d(after, np.maximum(after - 1, 0))
            distinct, ranks = distinct[knots], ranks[knots]
        return cls(raw=distinct, scaled=ranks, ranked=True)

    def extended(self, readings: pl.Series) -> "Scale":
        """Append the categories that are new. A numeric scale stays as it is."""
        if self.categories is None:
            return self
        new = set(readings.drop_nulls().unique()) - set(self.categories)
        return replace(self, categories=(*self.categories, *sorted(new)))

    def percepts(self, readings: pl.Series) -> Floats32:
        """Scale readings. A missing one becomes `GAP`."""
        if self.categories is not None:
            codes = readings.cast(pl.Enum(self.categories)).to_physical().cast(pl.Float32)
            return codes.fill_null(float(GAP)).to_numpy()
        values = readings.to_numpy()
        known = np.isfinite(values)
        with np.errstate(over="ignore"):
            scaled = self._interpolate(np.where(known, values, self.raw[0]))
        return np.where(known, scaled.clip(-FARTHEST, FARTHEST), GAP).astype(np.float32)

    def _interpolate(self, values: Floats) -> Floats:
        raw = self.raw
        if len(raw) == 1:
            return values - raw[0]  # type: ignore[no-any-return]
        left: Any = 0
        right: Any = len(raw) - 1
        if self.ranked:
            # Beyond its ends, a ranked scale goes on as one by range does.
            after = raw.searchsorted(values).clip(1)
            outside = (values < raw[0]) | (values > raw[-1])
            left, right = np.where(outside, left, after - 1), np.where(outside, right, after)
        # The distance between two huge numbers can overflow, but half of it cannot.
        factor = np.where(np.isinf(raw[right] - raw[left]), 0.5, 1.0)
        low, high = raw[left] * factor, raw[right] * factor
        along = (values * factor - low) / (high - low)
        return self.scaled[left] + along * (self.scaled[right] - self.scaled[left])  # type: ignore[no-any-return]
