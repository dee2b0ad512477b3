"""The worlds of one run, on common sensors that are matched by name."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from learning.turn import GAP
from sim.errors import InputError, listing
from sim.worlds.scale import Scale
from sim.worlds.world import Entities

NO_MOMENTS = 0.5, 1.0


class Catalogue:
    """Percepts for every entity of every world. Sensors and categories are only appended."""

    def __init__(self, starting: Sequence[Entities]) -> None:
        """The worlds at the start share one scale, which spans the training rows of them all."""
        self.worlds: list[Entities] = []
        self.channels: tuple[str, ...] = ()
        self.categories: NDArray[np.int32] = np.empty(0, np.int32)
        self.centre: NDArray[np.float32] = np.empty(0, np.float32)
        self.spread: NDArray[np.float32] = np.empty(0, np.float32)
        self.moments: NDArray[np.float32] = np.empty((0, 2, 0), np.float32)
        """Each world's own centre and spread in training, shape (worlds, 2, sensors)."""
        self.features: list[NDArray[np.float32]] = []
        """Per world: entities by sensors, and a last row of `GAP` so that entity -1 pads."""
        self.sensed: NDArray[np.bool_] = np.empty((0, 0), np.bool_)
        self.largest = 1
        self.fresh = False
        """Whether any of the worlds draws its scenes anew."""
        self.scales: dict[str, Scale] = {}
        if starting:
            self._take_in(starting)

    def added(self, entities: Entities) -> "Catalogue":
        """Return a catalogue with one more world, in which earlier percepts stay as they were."""
        catalogue = copy(self)
        if flat := [s.name for s in entities.readings if self._flattens(s)]:
            notice = (
                f"The ranks of an earlier world squeeze a later one's readings of {listing(flat)} "
                "into under 5% of the scale. Give the sensor another name there, or do not rank it."
            )
            entities = replace(entities, notices=(*entities.notices, notice))
        catalogue._take_in([entities])
        return catalogue

    def sensors_table(self) -> pl.DataFrame:
        """The content of `sensors.parquet`: each sensor's scale."""
        rows = [
            (at, name, s.categories and [*s.categories], [*s.scaled] or None, [*s.raw] or None)
            for at, (name, s) in enumerate(self.scales.items())
        ]
        names, knots = ["channel", "sensor", "categories", "scaled", "raw"], pl.List(pl.Float64)
        types = [pl.Int32(), pl.String(), pl.List(pl.String), knots, knots]
        return pl.DataFrame(rows, dict(zip(names, types, strict=True)), orient="row")

    def entities_table(self, world: int) -> pl.DataFrame:
        """The content of `worlds/N.parquet`: each entity's split and labels."""
        entities = self.worlds[world]
        seen = np.zeros_like(entities.training) if entities.seen is None else entities.seen
        return pl.DataFrame(
            [
                pl.Series("entity", np.arange(len(entities.training), dtype=np.int32)),
                pl.Series("split", ["test", "train"]).gather(entities.training.astype(np.uint32)),
                pl.Series("seen", seen),
                *(label.alias(f"label:{label.name}") for label in entities.labels),
            ]
        ).head(0 if entities.fresh else len(seen))

    def percepts(self, world: int, scenes: NDArray[np.float64]) -> NDArray[np.float32]:
        """Put fresh scenes of a world on the sensors of the run. A missing reading is `GAP`."""
        percepts = np.full((*scenes.shape[:2], len(self.channels)), GAP, np.float32)
        for sensor, name in enumerate(self.worlds[world].readings.columns):
            scaled = self.scales[name].percepts(pl.Series(scenes[:, :, sensor].ravel()))
            percepts[:, :, self.channels.index(name)] = scaled.reshape(scenes.shape[:2])
        return percepts

    def _flattens(self, readings: pl.Series) -> bool:
        """Whether a known scale by rank leaves the middle 80% of these readings almost alike."""
        scale = self.scales.get(readings.name)
        if not (scale and scale.ranked and readings.dtype.is_numeric() and readings.count()):
            return False
        ends = pl.Series([readings.quantile(0.1), readings.quantile(0.9)])
        return bool(ends[0] < ends[1] and np.ptp(scale.percepts(ends)) < 0.05)

    def _take_in(self, worlds: Sequence[Entities]) -> None:
        """Rebind every attribute and change none in place, since `added` shares them."""
        known = len(self.channels)
        self.scales = self._scales_with(worlds)
        self.channels = tuple(self.scales)
        self.categories = np.array(
            [len(scale.categories or ()) for scale in self.scales.values()], np.int32
        )
        more = ((0, 0), (0, len(self.channels) - known))
        earlier = [np.pad(features, more, constant_values=GAP) for features in self.features]
        position = {name: sensor for sensor, name in enumerate(self.channels)}
        shapes = [(len(world.training) + 1, len(position)) for world in worlds]
        features = [np.full(shape, GAP, np.float32) for shape in shapes]
        sensed = np.zeros((len(worlds), len(position)), np.bool_)
        moments = np.zeros((2, len(position)), np.float32)
        own = np.empty((len(self.worlds) + len(worlds), 2, len(position)), np.float32)
        own[:, 0], own[:, 1] = NO_MOMENTS
        own[: len(self.worlds), :, :known] = self.moments
        columns = [world.readings.to_dict() for world in worlds]
        for name, sensor in position.items():
            trained = []
            for number, world in enumerate(worlds):
                if name in columns[number]:
                    percepts = self.scales[name].percepts(columns[number][name])
                    features[number][:-1, sensor] = percepts
                    sensed[number, sensor] = True
                    trained.append(percepts[world.training & (percepts != GAP)])
                    last = own[len(self.worlds) + number, :, sensor] = _moments(trained[-1])
            if sensor >= known:
                moments[:, sensor] = _moments(np.concatenate(trained)) if trained[1:] else last
        self.moments = own
        self.centre = np.concatenate([self.centre, moments[0, known:]])
        self.spread = np.concatenate([self.spread, moments[1, known:]])
        self.features = earlier + features
        self.sensed = np.vstack([np.pad(self.sensed, more), sensed])
        self.worlds = [*self.worlds, *worlds]
        self.fresh = any(world.fresh for world in self.worlds)
        sizes = (scenes.largest for world in worlds for scenes in world.scenes.values())
        self.largest = max([self.largest, *sizes])

    def _scales_with(self, worlds: Sequence[Entities]) -> dict[str, Scale]:
        """Fit a scale for each new sensor. Held-out rows have no say in it."""
        parts: dict[str, list[tuple[pl.Series, pl.Series]]] = {}
        stored: dict[str, Scale] = {}
        for world in worlds:
            fitted = pl.Series(world.training)
            stored |= world.scales
            for readings in world.readings:
                parts.setdefault(readings.name, []).append((readings, readings.filter(fitted)))
        ranked = frozenset[str]().union(*(world.ranked for world in worlds))
        scales = dict(self.scales)
        for name, columns in parts.items():
            textual = {readings.dtype == pl.String for readings, _ in columns}
            if name in scales:
                textual.add(scales[name].categories is not None)
            if len(textual) > 1:
                raise InputError(
                    f"The sensor {name!r} holds numbers in one world and categories in another. "
                    "List it under `categories` in both, or give it another name in one."
                )
            every, trained = (pl.concat(series) for series in zip(*columns, strict=True))
            if name not in scales:
                # A world that is only tested on has no training rows to go by.
                fitting = trained if len(trained) else every
                scales[name] = stored.get(name) or Scale.of(fitting, name in ranked)
            scales[name] = scales[name].extended(trained).extended(every)
        return scales


def _moments(percepts: NDArray[np.float32]) -> tuple[float, float]:
    """The mean, and a standard deviation that is safe to divide by."""
    if not len(percepts):
        return NO_MOMENTS
    spread = float(percepts.std(dtype=np.float64))
    return float(percepts.mean(dtype=np.float64)), spread if spread > 1e-6 else 1.0
