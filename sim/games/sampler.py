"""Turning encounters into games: a scene, a topic, and what each agent perceives."""

from functools import cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from learning import Games
from sim.core.arrays import Floats32, Ids, Integers, Mask
from sim.core.compiling import compiled, loop
from sim.core.draws import compiled_uniform
from sim.games.log import LogBuffer, LogColumns, log_starts
from sim.games.table import NOT_OVERHEARD, Bystanders, GameTable
from sim.randomness import Streams
from sim.state.sensors import AgentSensors
from sim.state.worlds import ActiveWorlds, scenes_in
from sim.worlds.scenes import FreshScenes
from sim.worlds.world import SplitName
from topology import Encounters

MAX_BLOCK_GAMES = 2048
MAX_BLOCK_GAMES_WITHOUT_SCENES = 16384
MAX_PERCEPTS = 2**21
SCENES_AHEAD = 1024
"""Scenes are drawn at least this many at a time, so that a short block finds its own ready."""
QUANTILE_BITS = 16


class Scenes(NamedTuple):
    """What consecutive games are about, one row each."""

    world: NDArray[np.int16]
    entities: Ids
    """Shape (games, largest scene): entities of that world, padded with -1. All -1 if fresh."""
    size: Ids
    topic: Ids
    """A position in the scene."""
    readings: Floats32
    """Shape (games, largest scene, sensors): those of fresh scenes. Empty if no world has any."""


class Perception(NamedTuple):
    """All that decides what an agent perceives of a scene."""

    starts: Integers
    """Where each world's rows begin among the table's readings, and last where they all end."""
    sensed: Mask
    """Shape (worlds, sensors): the sensors that a world gives readings for."""
    owned: Mask
    """Shape (agents, sensors), as are the next three."""
    broken: Mask
    noise: Floats32
    shift: Floats32
    quantiles: Floats32
    """Of the standard normal distribution. Empty if no sensor has noise."""
    errors: Floats32
    """Working space for the noise of one scene."""


@cache
def _normal_quantiles(count: int) -> Floats32:
    """Noise is drawn among these equally likely values, eight times faster than NumPy draws it."""
    upper = [NormalDist().inv_cdf((rank + 0.5) / count) for rank in range(count // 2, count)]
    return np.concatenate([upper, np.negative(upper)], dtype=np.float32)


@compiled
def draw_errors(sensing: Perception, key: int, game: int, agent: int, count: int) -> None:
    """Fill the working space with standard normal numbers, three from each uniform one."""
    mask = (1 << QUANTILE_BITS) - 1
    for triple in range((count + 2) // 3):
        bits = np.int64(compiled_uniform(key, game, agent, triple) * (1 << 3 * QUANTILE_BITS))
        for part in range(3):
            quantile = np.uint64(bits >> part * QUANTILE_BITS & mask)
            sensing.errors[np.uint64(3 * triple + part)] = sensing.quantiles[quantile]


@compiled
def distort(games: Games, row: int, side: int, agent: int, sensing: Perception, key: int) -> None:
    """Give one side of a row readings of its own, with the agent's noise and offsets added."""
    sensors, size = games.readings.shape[1], games.size[row]
    noisy = len(sensing.quantiles) > 0
    if noisy:
        draw_errors(sensing, key, games.game[row], agent, size * sensors)
    own = sensing.starts[-1] + (2 * row + side) * games.scene.shape[2]
    noise, shift = sensing.noise[agent], sensing.shift[agent]
    for entity in range(size):
        true, seen = games.readings[games.scene[row, side, entity]], games.readings[own + entity]
        errors = sensing.errors[entity * sensors :]
        for sensor in range(sensors):
            error = errors[sensor] * noise[sensor] if noisy else np.float32(0)
            seen[sensor] = error + true[sensor] + shift[sensor]
        games.scene[row, side, entity] = own + entity


@loop()
def show_scenes(
    games: Games, start: int, end: int, scenes: Scenes, sensing: Perception, key: int, exact: bool
) -> None:
    """Let the agents of these new rows perceive their scenes. `exact` sensors add nothing."""
    first = games.game[start]
    for row in range(start, end):
        index = games.game[row] - first
        world, entities = scenes.world[index], scenes.entities[index]
        games.size[row], games.topic[row] = scenes.size[index], scenes.topic[index]
        games.world[row] = world
        offset, gap = sensing.starts[world], sensing.starts[world + 1] - 1
        for side in range(0 if games.source[row] == NOT_OVERHEARD else 1, 2):
            agent = games.listener[row] if side else games.speaker[row]
            scene, readable = games.scene[row, side], games.readable[row, side]
            owned, broken = sensing.owned[agent], sensing.broken[agent]
            sensed = sensing.sensed[world]
            for place in range(len(scene)):
                scene[place] = gap if entities[place] < 0 else offset + entities[place]
            for sensor in range(len(readable)):
                readable[sensor] = owned[sensor] & sensed[sensor] & ~broken[sensor]
            if entities[0] < 0:
                own = sensing.starts[-1] + (2 * row + side) * len(scene)
                for place in range(scenes.size[index]):
                    scene[place] = own + place
                    for sensor in range(len(readable)):
                        games.readings[own + place, sensor] = scenes.readings[index, place, sensor]
            if not exact:
                distort(games, row, side, agent, sensing, key)


@loop()
def log_scenes(log: LogColumns, row: int, scenes: Scenes) -> None:
    """Note in the log, from this row on, what games are about."""
    for index in range(len(scenes.world)):
        log.world[row + index], log.size[row + index] = scenes.world[index], scenes.size[index]
        log.topic[row + index] = scenes.entities[index, scenes.topic[index]]


class GameSampler:
    """Puts games into a table and the log, with scenes from one split of the worlds."""

    def __init__(
        self, worlds: ActiveWorlds, sensors: AgentSensors, streams: Streams, split: SplitName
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
        self, table: GameTable, log: LogBuffer, first: int, met: Encounters, near: Bystanders | None
    ) -> int:
        """Add the games numbered from `first` to the table, and return the row of that one."""
        count, sensors, catalogue = len(met.time), self._sensors, table.catalogue
        exact = not (sensors.noise.any or sensors.shift.any)
        draws = self._streams.uniforms("learner", first, count, 3)
        row = table.add(first, met, draws, near, not exact or catalogue.fresh)
        logged = log.reserve(first, count)
        log_starts(log.columns, logged, met)
        if catalogue.worlds:
            scenes = self._scenes(first, met.place)
            sensing = Perception(
                table.starts,
                catalogue.sensed,
                sensors.owned.values,
                sensors.broken.values,
                sensors.noise.values,
                sensors.shift.values,
                _normal_quantiles(2**QUANTILE_BITS if sensors.noise.any else 0),
                np.empty(catalogue.largest * len(catalogue.channels) + 2, np.float32),
            )
            log_scenes(log.columns, logged, scenes)
            show_scenes(table.games, row, table.used, scenes, sensing, self._noise_key, exact)
        return row

    def _scenes(self, first: int, places: Ids) -> Scenes:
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
        drawn = self._scenes(game, np.array([place], np.int32))
        world, size = self._worlds.catalogue.worlds[int(drawn.world[0])], drawn.size[0]
        if isinstance(fresh := world.scenes[self._split], FreshScenes):
            scene = fresh.of_games(self._streams, game, 1)[0, :size]
            return pl.DataFrame(scene, world.readings.columns, orient="row").fill_nan(None)
        labels = world.labels.rename(lambda name: f"label:{name}")
        rows: Ids = drawn.entities[0, :size]
        return world.readings.hstack(labels.get_columns())[rows]

    def _draw(self, first: int, world: NDArray[np.int16]) -> Scenes:
        catalogue, count = self._worlds.catalogue, len(world)
        scenes = np.full((count, catalogue.largest), -1, np.int32)
        numbers, topic_first = np.flatnonzero(np.bincount(world)), np.zeros(count, bool)
        size = np.empty(count, np.int32)
        shape = count, catalogue.largest * catalogue.fresh, len(catalogue.channels)
        readings = np.empty(shape, np.float32)
        for number in numbers:
            sampler = scenes_in(catalogue.worlds[number], self._split)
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
