"""The worlds of one run, on common sensors that are matched by name."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from learning.turn import GAP
from sim.core.arrays import Floats, Floats32
from sim.errors import InputError, listing
from sim.worlds.scale import Scale
from sim.worlds.world import Entities

NO_MOMENTS = np.array([[0.5], [1.0]], np.float32)
"""The centre and spread of a sensor that reads nothing in training."""


class Catalogue:
    """Percepts for every entity of every world. Sensors and categories are only appended."""

    def __init__(self, worlds: Sequence[Entities], known: Mapping[str, Scale] = {}) -> None:
        """A sensor's scale is the `known` one, or spans the training rows of all these worlds."""
        self.worlds = list(worlds)
        self.scales = _scales(worlds, known)
        self.channels = tuple(self.scales)
        self._position = {name: sensor for sensor, name in enumerate(self.channels)}
        counts = [len(scale.categories or ()) for scale in self.scales.values()]
        self.categories = np.array(counts, np.int32)
        self.largest = max((s.largest for w in worlds for s in w.scenes.values()), default=1)
        self.fresh = any(world.fresh for world in worlds)
        """Whether any of the worlds draws its scenes anew."""
        scaled = [self._scaled(world.readings, len(world.training) + 1) for world in worlds]
        self.features = [percepts.T.copy() for percepts in scaled]
        """Per world: entities by sensors, and a last row of `GAP` so that entity -1 pads."""
        self.sensed = np.zeros((len(worlds), len(self.channels)), np.bool_)
        self.moments = np.empty((len(worlds), 2, len(self.channels)), np.float32)
        """Each world's own centre and spread in training, shape (worlds, 2, sensors)."""
        for number, world in enumerate(worlds):
            self.sensed[number, [self._position[name] for name in world.readings.columns]] = True
            self.moments[number] = _moments([world], [scaled[number]])
        pooled = _moments(worlds, scaled) if worlds[1:] else self.moments.reshape(2, -1).copy()
        self.centre, self.spread = pooled

    def added(self, entities: Entities) -> "Catalogue":
        """Return a catalogue with one more world, in which earlier percepts stay as they were."""
        if flat := [s.name for s in entities.readings if self._flattens(s)]:
            notice = (
                f"The ranks of an earlier world squeeze a later one's readings of {listing(flat)} "
                "into under 5% of the scale. Give the sensor another name there, or do not rank it."
            )
            entities = replace(entities, notices=(*entities.notices, notice))
        new, known = Catalogue([entities], self.scales), len(self.channels)
        more = (0, 0), (0, len(new.channels) - known)
        moments = np.tile(NO_MOMENTS, (len(self.worlds), 1, len(new.channels)))
        moments[:, :, :known] = self.moments
        new.worlds[:0] = self.worlds
        new.features[:0] = [np.pad(rows, more, constant_values=GAP) for rows in self.features]
        new.sensed = np.vstack([np.pad(self.sensed, more), new.sensed])
        new.moments = np.vstack([moments, new.moments])
        new.centre[:known], new.spread[:known] = self.centre, self.spread
        new.largest, new.fresh = max(self.largest, new.largest), self.fresh or new.fresh
        return new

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
        split = pl.Series(["test", "train"]).gather(entities.training.astype(np.uint32))
        columns = {"entity": np.arange(len(seen), dtype=np.int32), "split": split, "seen": seen}
        labels = {f"label:{label.name}": label for label in entities.labels}
        return pl.DataFrame(columns | labels).head(0 if entities.fresh else len(seen))

    def percepts(self, world: int, scenes: Floats) -> Floats32:
        """Put fresh scenes of a world on the sensors of the run. A missing reading is `GAP`."""
        rows = scenes.reshape(-1, scenes.shape[2])
        readings = map(pl.Series, self.worlds[world].readings.columns, rows.T)
        return self._scaled(readings, len(rows)).T.reshape(*scenes.shape[:2], len(self.channels))

    def _scaled(self, readings: Iterable[pl.Series], rows: int) -> Floats32:
        """The sensors of the run by rows, with `GAP` wherever these readings have nothing."""
        percepts = np.full((len(self.channels), rows), GAP, np.float32)
        for sensor in readings:
            scaled = self.scales[sensor.name].percepts(sensor)
            percepts[self._position[sensor.name], : len(scaled)] = scaled
        return percepts

    def _flattens(self, readings: pl.Series) -> bool:
        """Whether a known scale by rank leaves the middle 80% of these readings almost alike."""
        scale = self.scales.get(readings.name)
        if not (scale and scale.ranked and readings.dtype.is_numeric() and readings.count()):
            return False
        ends = pl.Series([readings.quantile(0.1), readings.quantile(0.9)])
        return bool(ends[0] < ends[1] and np.ptp(scale.percepts(ends)) < 0.05)


def _scales(worlds: Sequence[Entities], known: Mapping[str, Scale]) -> dict[str, Scale]:
    """The known scales, and one fitted for each new sensor. Held-out rows have no say in it."""
    stored = {name: scale for world in worlds for name, scale in world.scales.items()}
    whole = [world.readings.to_dict() for world in worlds]
    trained = [world.readings.filter(world.training).to_dict() for world in worlds]
    scales = dict(known)
    for name in dict.fromkeys(name for table in whole for name in table):
        columns = [table[name] for table in whole if name in table]
        textual = {column.dtype == pl.String for column in columns}
        if name in known:
            textual.add(known[name].categories is not None)
        if len(textual) > 1:
            raise InputError(
                f"The sensor {name!r} holds numbers in one world and categories in another. "
                "List it under `categories` in both, or give it another name in one."
            )
        every, fitted = pl.concat(columns), pl.concat(t[name] for t in trained if name in t)
        ranked = any(name in world.ranked for world in worlds)
        # A world that is only tested on has no training rows to go by.
        fitting = fitted if len(fitted) else every
        scale = known.get(name) or stored.get(name) or Scale.of(fitting, ranked)
        scales[name] = scale.extended(fitted).extended(every)
    return scales


def _moments(worlds: Sequence[Entities], scaled: Sequence[Floats32]) -> Floats32:
    """Each sensor's mean in training, and a standard deviation that is safe to divide by."""
    moments = np.tile(NO_MOMENTS, len(scaled[0]))
    training = np.concatenate([np.append(world.training, False) for world in worlds])
    for sensor, percepts in enumerate(map(np.concatenate, zip(*scaled, strict=True))):
        if len(trained := percepts[training & (percepts != GAP)]):
            mean, spread = trained.mean(dtype=np.float64), trained.std(dtype=np.float64)
            moments[:, sensor] = mean, spread if spread > 1e-6 else 1.0
    return moments
