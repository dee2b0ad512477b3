"""The worlds of one run, on common sensors that are matched by name."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from learning.game import GAP
from sim.errors import InputError
from sim.worlds.world import Entities

MAX_KNOTS = 1024
FARTHEST = 1e6
"""How many ranges away a later world's reading may lie. Its square must fit in 32 bits."""


@dataclass(frozen=True)
class Scale:
    """How one sensor's readings become percepts: a list of categories, or a line through knots."""

    categories: tuple[str, ...] | None = None
    raw: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))
    scaled: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))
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

    def percepts(self, readings: pl.Series) -> NDArray[np.float32]:
        """Scale readings. A missing one becomes `GAP`."""
        if self.categories is not None:
            codes = readings.cast(pl.Enum(self.categories)).to_physical().cast(pl.Float32)
            return codes.fill_null(float(GAP)).to_numpy()
        values = readings.to_numpy()
        known = np.isfinite(values)
        with np.errstate(over="ignore"):
            scaled = self._interpolate(np.where(known, values, self.raw[0]))
        bounds = (0.0, 1.0) if self.ranked else (-FARTHEST, FARTHEST)
        return np.where(known, scaled.clip(*bounds), GAP).astype(np.float32)

    def _interpolate(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        raw = self.raw
        if len(raw) == 1:
            return values - raw[0]  # type: ignore[no-any-return]
        left = np.searchsorted(raw, values).clip(1, len(raw) - 1) - 1 if self.ranked else 0
        # The distance between two huge numbers can overflow, but half of it cannot.
        factor = np.where(np.isinf(raw[left + 1] - raw[left]), 0.5, 1.0)
        low, high = raw[left] * factor, raw[left + 1] * factor
        along = (values * factor - low) / (high - low)
        return self.scaled[left] + along * (self.scaled[left + 1] - self.scaled[left])  # type: ignore[no-any-return]


class Catalogue:
    """Percepts for every entity of every world. Sensors and categories are only appended."""

    def __init__(self, starting: Sequence[Entities]) -> None:
        """The worlds at the start share one scale, which spans them all."""
        self.worlds: list[Entities] = []
        self.channels: tuple[str, ...] = ()
        self.categories: NDArray[np.int32] = np.empty(0, np.int32)
        self.centre: NDArray[np.float32] = np.empty(0, np.float32)
        self.spread: NDArray[np.float32] = np.empty(0, np.float32)
        self.features: list[NDArray[np.float32]] = []
        """Per world: entities by sensors, and a last row of `GAP` so that entity -1 pads."""
        self.sensed: NDArray[np.bool_] = np.empty((0, 0), np.bool_)
        self.largest = 1
        self._scales: dict[str, Scale] = {}
        if starting:
            self._take_in(starting)

    def added(self, entities: Entities) -> "Catalogue":
        """Return a catalogue with one more world, in which earlier percepts stay as they were."""
        catalogue = copy(self)
        catalogue._take_in([entities])
        return catalogue

    def sensors_table(self) -> pl.DataFrame:
        """The content of `sensors.parquet`: each sensor's scale."""
        scales = self._scales.values()
        return pl.DataFrame(
            {
                "channel": range(len(self.channels)),
                "sensor": self.channels,
                "categories": [scale.categories and list(scale.categories) for scale in scales],
                "scaled": [scale.scaled.tolist() or None for scale in scales],
                "raw": [scale.raw.tolist() or None for scale in scales],
            },
            schema={
                "channel": pl.Int32,
                "sensor": pl.String,
                "categories": pl.List(pl.String),
                "scaled": pl.List(pl.Float64),
                "raw": pl.List(pl.Float64),
            },
        )

    def entities_table(self, world: int) -> pl.DataFrame:
        """The content of `worlds/N.parquet`: each entity's split and labels."""
        entities = self.worlds[world]
        return pl.DataFrame(
            [
                pl.Series("entity", np.arange(len(entities.training), dtype=np.int32)),
                pl.Series("split", ["test", "train"]).gather(entities.training.astype(np.uint32)),
                *(label.alias(f"label:{label.name}") for label in entities.labels),
            ]
        )

    def _take_in(self, worlds: Sequence[Entities]) -> None:
        """Rebind every attribute and change none in place, since `added` shares them."""
        known = len(self.channels)
        self._scales = self._scales_with(worlds)
        self.channels = tuple(self._scales)
        self.categories = np.array(
            [len(scale.categories or ()) for scale in self._scales.values()], np.int32
        )
        more = ((0, 0), (0, len(self.channels) - known))
        earlier = [np.pad(features, more, constant_values=GAP) for features in self.features]
        position = {name: sensor for sensor, name in enumerate(self.channels)}
        shapes = [(len(world.training) + 1, len(position)) for world in worlds]
        features = [np.full(shape, GAP, np.float32) for shape in shapes]
        sensed = np.zeros((len(worlds), len(position)), np.bool_)
        moments = np.zeros((2, len(position)), np.float32)
        columns = [world.readings.to_dict() for world in worlds]
        for name, sensor in position.items():
            trained = []
            for number, world in enumerate(worlds):
                if name in columns[number]:
                    percepts = self._scales[name].percepts(columns[number][name])
                    features[number][:-1, sensor] = percepts
                    sensed[number, sensor] = True
                    trained.append(percepts[world.training & (percepts != GAP)])
            if sensor >= known:
                moments[:, sensor] = _moments(np.concatenate(trained))
        self.centre = np.concatenate([self.centre, moments[0, known:]])
        self.spread = np.concatenate([self.spread, moments[1, known:]])
        self.features = earlier + features
        self.sensed = np.vstack([np.pad(self.sensed, more), sensed])
        self.worlds = [*self.worlds, *worlds]
        sizes = (scenes.largest for world in worlds for scenes in world.scenes.values())
        self.largest = max([self.largest, *sizes])

    def _scales_with(self, worlds: Sequence[Entities]) -> dict[str, Scale]:
        parts: dict[str, list[pl.Series]] = {}
        for world in worlds:
            for readings in world.readings:
                parts.setdefault(readings.name, []).append(readings)
        ranked = frozenset[str]().union(*(world.ranked for world in worlds))
        scales = dict(self._scales)
        for name, columns in parts.items():
            textual = {column.dtype == pl.String for column in columns}
            if name in scales:
                textual.add(scales[name].categories is not None)
            if len(textual) > 1:
                raise InputError(
                    f"The sensor {name!r} holds numbers in one world and categories in another. "
                    "List it under `categories` in both, or give it another name in one."
                )
            joined = pl.concat(columns)
            scales[name] = (
                scales[name].extended(joined)
                if name in scales
                else Scale.of(joined, name in ranked)
            )
        return scales


def _moments(percepts: NDArray[np.float32]) -> tuple[float, float]:
    """The mean, and a standard deviation that is safe to divide by."""
    if not len(percepts):
        return 0.5, 1.0
    spread = float(percepts.std(dtype=np.float64))
    return float(percepts.mean(dtype=np.float64)), spread if spread > 1e-6 else 1.0
