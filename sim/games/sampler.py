"""Turning encounters into games: a scene, a topic, and what each agent perceives."""

from functools import cache
from statistics import NormalDist

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sim.errors import InputError
from sim.games import filling
from sim.games.filling import Perception, Scenes
from sim.games.log import LogBuffer
from sim.games.table import GameTable
from sim.randomness import Streams
from sim.state.sensors import AgentSensors
from sim.state.worlds import ActiveWorlds
from sim.worlds.scenes import FreshScenes
from sim.worlds.world import SplitName
from topology import Encounters

MAX_BLOCK_GAMES = 2048
MAX_BLOCK_GAMES_WITHOUT_SCENES = 16384
MAX_PERCEPTS = 2**21
SCENES_AHEAD = 1024
"""Scenes are drawn at least this many at a time, so that a short block finds its own ready."""
QUANTILES = 2**16

Bystanders = tuple[NDArray[np.int64], NDArray[np.int32]]
"""For each bystander: which of the new games it overhears, in order, and who it is."""


@cache
def _normal_quantiles(count: int) -> NDArray[np.float32]:
    """Noise is drawn among these equally likely values, eight times faster than NumPy draws it."""
    upper = [NormalDist().inv_cdf((rank + 0.5) / count) for rank in range(count // 2, count)]
    return np.concatenate([upper, np.negative(upper)], dtype=np.float32)


class GameSampler:
    """Puts games into a table and the log, with scenes from one split of the worlds."""

    def __init__(
        self,
        worlds: ActiveWorlds,
        sensors: AgentSensors,
        streams: Streams,
        split: SplitName = "train",
    ) -> None:
        self._worlds, self._sensors, self._streams, self._split = worlds, sensors, streams, split
        self._noise_key = streams.key("noise")
        self._ahead: tuple[tuple[object, int], int, Scenes] | None = None

    @property
    def block_size(self) -> int:
        """As many games as stay in the processor's cache, and take a moment to play."""
        catalogue = self._worlds.catalogue
        if not catalogue.worlds:
            return MAX_BLOCK_GAMES_WITHOUT_SCENES
        percepts = catalogue.largest * len(catalogue.channels)
        return min(max(MAX_PERCEPTS // percepts, 1), MAX_BLOCK_GAMES)

    def start(
        self,
        table: GameTable,
        log: LogBuffer,
        first: int,
        met: Encounters,
        bystanders: Bystanders | None = None,
    ) -> int:
        """Add the games numbered from `first` to the table, and return the row of that one."""
        count, sensors = len(met.time), self._sensors
        exact = not (sensors.noise.any or sensors.shift.any)
        own_readings = not exact or table.catalogue.fresh
        row = table.take_rows(count + (len(bystanders[1]) if bystanders else 0), own_readings)
        games, logged = table.games, log.reserve(first, count)
        filling.log_starts(log.columns, logged, met)
        draws = self._streams.uniforms("learner", first, count, 3)
        filling.start_games(games, row, first, met, draws)
        if bystanders:
            filling.seat_bystanders(games, row, count, *bystanders)
        if table.catalogue.worlds:
            scenes, sensing = self.scenes(first, met.place), self._perception(table)
            filling.log_scenes(log.columns, logged, scenes)
            filling.show_scenes(games, row, table.used, scenes, sensing, self._noise_key, exact)
        return row

    def _perception(self, table: GameTable) -> Perception:
        sensors, catalogue = self._sensors, table.catalogue
        noisy = sensors.noise.any
        return Perception(
            table.starts,
            catalogue.sensed,
            sensors.owned.values,
            sensors.broken.values,
            sensors.noise.values,
            sensors.shift.values,
            _normal_quantiles(QUANTILES if noisy else 0),
            np.empty(catalogue.largest * len(catalogue.channels) + 2, np.float32),
        )

    def scenes(self, first: int, places: NDArray[np.int32]) -> Scenes:
        """The scenes and topics of the games numbered from `first`, played in these places."""
        count, world = len(places), self._worlds.only_world
        if world is None:
            return self._draw(first, self._worlds.worlds_at(places))
        drawn_for = self._worlds.catalogue, world
        if self._ahead and self._ahead[0] == drawn_for:
            start, ready = first - self._ahead[1], self._ahead[2]
            if start >= 0 and (end := start + count) <= len(ready.world):
                return Scenes._make([column[start:end] for column in ready])
        ahead = max(count, min(SCENES_AHEAD, self.block_size))
        ready = self._draw(first, np.full(ahead, world, np.int16))
        self._ahead = drawn_for, first, ready
        return Scenes._make([column[:count] for column in ready])

    def scene_table(self, game: int, place: int) -> pl.DataFrame:
        """The entities of one game's scene, with their labels and in the world's own units."""
        drawn = self.scenes(game, np.array([place], np.int32))
        world, size = self._worlds.catalogue.worlds[int(drawn.world[0])], drawn.size[0]
        if isinstance(fresh := world.scenes[self._split], FreshScenes):
            scene = fresh.of_games(self._streams, game, 1)[0, :size]
            return pl.DataFrame(scene, world.readings.columns, orient="row").fill_nan(None)
        labels = world.labels.rename(lambda name: f"label:{name}")
        rows: NDArray[np.int32] = drawn.entities[0, :size]
        return world.readings.hstack(labels.get_columns())[rows]

    def _draw(self, first: int, world: NDArray[np.int16]) -> Scenes:
        catalogue, count = self._worlds.catalogue, len(world)
        scenes = np.full((count, catalogue.largest), -1, np.int32)
        numbers, topic_first = np.flatnonzero(np.bincount(world)), np.zeros(count, bool)
        size = np.empty(count, np.int32)
        shape = count, catalogue.largest * catalogue.fresh, len(catalogue.channels)
        readings = np.empty(shape, np.float32)
        for number in numbers:
            entities = catalogue.worlds[number]
            if self._split not in entities.scenes:
                raise InputError(entities.lacking[self._split])
            sampler = entities.scenes[self._split]
            here = world == number if len(numbers) > 1 else slice(None)
            if isinstance(sampler, FreshScenes):
                fresh = sampler.of_games(self._streams, first, count)[here]
                readings[here, : sampler.largest] = catalogue.percepts(int(number), fresh)
                size[here] = np.isfinite(fresh).any(axis=2).sum(axis=1)
                continue
            draws = self._streams.uniforms("scenes", first, count, sampler.width)
            scenes[here, : sampler.largest] = drawn = sampler.draw(draws[here])
            size[here] = (drawn >= 0).sum(axis=1, dtype=np.int32)
            topic_first[here] = getattr(sampler, "topic_first", False)
        topic = (self._streams.uniforms("topics", first, count, 1)[:, 0] * size).astype(np.int32)
        if len(rows := np.flatnonzero(topic_first)):
            scenes[rows, 0], scenes[rows, topic[rows]] = scenes[rows, topic[rows]], scenes[rows, 0]
        return Scenes(world, scenes, size, topic, readings)
