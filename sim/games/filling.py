"""Compiled loops that put new games into the table, and their results into the log."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from learning import NO_WORD, Games
from learning.open_games import NEVER_LOST, OPEN
from learning.sequence import OVERHEAR, SPEAK
from sim.core.compiling import compiled, loop
from sim.core.draws import compiled_uniform
from topology import Encounters

NOT_OVERHEARD = -1
"""The `source` of a row that is a game of its own, and not a bystander's view of one."""
QUANTILE_BITS = 16


class LogColumns(NamedTuple):
    """The log's buffer, one row per game. An open game has the outcome `OPEN`."""

    time: NDArray[np.float64]
    duration: NDArray[np.float64]
    speaker: NDArray[np.int32]
    listener: NDArray[np.int32]
    place: NDArray[np.int32]
    world: NDArray[np.int16]
    size: NDArray[np.int16]
    topic: NDArray[np.int32]
    word: NDArray[np.int32]
    reply: NDArray[np.int32]
    outcome: NDArray[np.uint8]
    coherent: NDArray[np.int8]
    gauges: NDArray[np.int32]


class Scenes(NamedTuple):
    """What consecutive games are about, one row each."""

    world: NDArray[np.int16]
    entities: NDArray[np.int32]
    """Shape (games, largest scene): entities of that world, padded with -1. All -1 if fresh."""
    size: NDArray[np.int32]
    topic: NDArray[np.int32]
    """A position in the scene."""
    readings: NDArray[np.float32]
    """Shape (games, largest scene, sensors): those of fresh scenes. Empty if no world has any."""


class Perception(NamedTuple):
    """All that decides what an agent perceives of a scene."""

    starts: NDArray[np.int64]
    """Where each world's rows begin among the table's readings, and last where they all end."""
    sensed: NDArray[np.bool_]
    """Shape (worlds, sensors): the sensors that a world gives readings for."""
    owned: NDArray[np.bool_]
    """Shape (agents, sensors), as are the next three."""
    broken: NDArray[np.bool_]
    noise: NDArray[np.float32]
    shift: NDArray[np.float32]
    quantiles: NDArray[np.float32]
    """Of the standard normal distribution. Empty if no sensor has noise."""
    errors: NDArray[np.float32]
    """Working space for the noise of one scene."""


@compiled
def copy_into(target: NDArray[np.generic], start: int, source: NDArray[np.generic]) -> None:
    """Indices that cannot be negative let this be vectorised."""
    part = target[start : start + len(source)]
    for index in range(len(source)):
        part[index] = source[index]


@loop()
def log_starts(log: LogColumns, row: int, met: Encounters) -> None:
    """Note in the log, from this row on, when and between whom games start."""
    copy_into(log.time, row, met.time)
    copy_into(log.speaker, row, met.speaker)
    copy_into(log.listener, row, met.listener)
    copy_into(log.place, row, met.place)
    rows = slice(row, row + len(met.time))
    log.duration[rows], log.word[rows], log.outcome[rows] = 0.0, NO_WORD, OPEN
    log.reply[rows] = NO_WORD


@loop()
def start_games(
    games: Games, row: int, first: int, met: Encounters, draws: NDArray[np.float64]
) -> None:
    """Fill consecutive rows with the games numbered from `first`."""
    rows = slice(row, row + len(met.time))
    numbers = games.game[rows]
    for index in range(len(numbers)):
        numbers[index] = first + index
    copy_into(games.speaker, row, met.speaker)
    copy_into(games.listener, row, met.listener)
    copy_into(games.place, row, met.place)
    own = games.draws[rows]
    for index in range(len(own)):
        for column in range(3):
            own[index, column] = draws[index, column]
    games.step[rows], games.outcome[rows], games.reply[rows] = SPEAK, OPEN, NO_WORD
    games.lost_after[rows], games.source[rows] = NEVER_LOST, NOT_OVERHEARD


@loop()
def seat_bystanders(
    games: Games, row: int, count: int, heard: NDArray[np.int64], agents: NDArray[np.int32]
) -> None:
    """Spread `count` new games from this row, so that each is followed by its bystanders.

    `agents[i]` overhears the game `heard[i]` among them, and `heard` is sorted.
    """
    left = len(agents)
    for index in range(count - 1, -1, -1):
        after = left
        while left and heard[left - 1] == index:
            left -= 1
        old, source = row + index, row + index + left
        for new in range(source + after - left, source - 1, -1):
            games.game[new], games.place[new] = games.game[old], games.place[old]
            games.speaker[new], games.outcome[new] = games.speaker[old], OPEN
            games.lost_after[new], games.reply[new] = NEVER_LOST, NO_WORD
            if new == source:
                games.listener[new] = games.listener[old]
                games.step[new], games.source[new] = SPEAK, NOT_OVERHEARD
                for column in range(3):
                    games.draws[new, column] = games.draws[old, column]
            else:
                agent = agents[left + new - source - 1]
                games.listener[new] = agent
                games.step[new], games.source[new] = OVERHEAR, source
                for column in range(3):
                    games.draws[new, column] = compiled_uniform(
                        games.key[0], games.game[new], agent, column
                    )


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


@loop()
def log_instant_results(log: LogColumns, row: int, games: Games, count: int) -> None:
    """Copy the results of the table's first games, which took no time, to the log from this row."""
    copy_into(log.word, row, games.word[:count])
    copy_into(log.reply, row, games.reply[:count])
    copy_into(log.outcome, row, games.outcome[:count])
    copy_into(log.coherent, row, games.coherent[:count])
    gauges = log.gauges[row : row + count]
    for gauge in range(gauges.shape[1]):
        for index in range(count):
            gauges[index, gauge] = games.gauges[index, gauge]


@loop()
def log_results(
    log: LogColumns, first: int, games: Games, arrival: NDArray[np.float64], rows: NDArray[np.int32]
) -> None:
    """Copy what these rows have come to into the log, whose buffer begins with game `first`."""
    for row in rows:
        index = games.game[row] - first
        if games.source[row] != NOT_OVERHEARD or index < 0 or games.step[row] == SPEAK:
            continue
        log.word[index], log.outcome[index] = games.word[row], games.outcome[row]
        log.reply[index] = games.reply[row]
        if games.outcome[row] != OPEN:
            log.coherent[index] = games.coherent[row]
            log.duration[index] = arrival[row, games.step[row] - 1] - arrival[row, SPEAK]
            for gauge in range(log.gauges.shape[1]):
                log.gauges[index, gauge] = games.gauges[row, gauge]


@loop()
def first_open(outcome: NDArray[np.uint8], start: int, end: int) -> int:
    """The first of these rows that is open, or `end`."""
    while start < end and outcome[start] != OPEN:
        start += 1
    return start
