"""Turning encounters into games: a scene, a topic, and what each of the two agents perceives."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, repeat
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from learning import Block, Turn
from sim.errors import InputError
from sim.randomness import Streams
from sim.state.sensors import AgentSensors
from sim.state.worlds import ActiveWorlds
from sim.worlds.world import SplitName
from topology import Encounters

MAX_BLOCK_GAMES = 4096
MAX_BLOCK_GAMES_WITHOUT_SCENES = 16384
MAX_PERCEPTS = 2**21


class SampledGames(NamedTuple):
    """A block, with what the log knows of it and the agents do not."""

    block: Block
    world: NDArray[np.int16]
    scenes: NDArray[np.int32]
    topic: NDArray[np.int32]
    """The topic as an entity of its world."""


@dataclass
class GameSampler:
    """Draws the scenes, topics and percepts of games, from one split of the worlds."""

    stage: ActiveWorlds
    senses: AgentSensors
    streams: Streams
    split: SplitName = "train"

    @property
    def block_size(self) -> int:
        """As many games as stay in the processor's cache, and take a moment to play."""
        catalogue = self.stage.catalogue
        if not catalogue.worlds:
            return MAX_BLOCK_GAMES_WITHOUT_SCENES
        percepts = catalogue.largest * len(catalogue.channels)
        return min(max(MAX_PERCEPTS // percepts, 1), MAX_BLOCK_GAMES)

    def sample(self, first: int, encounters: Encounters, learns: NDArray[np.bool_]) -> SampledGames:
        """Prepare the games numbered from `first`. `learns` says it of each agent."""
        _, speaker, listener, place = encounters
        games, catalogue = len(speaker), self.stage.catalogue
        if catalogue.worlds:
            world = self.stage.worlds_at(place)
            scenes, readings = self._scenes(first, world)
            size = (scenes >= 0).sum(axis=1, dtype=np.int32)
            topic = (self.streams.uniforms("topics", first, games, 1)[:, 0] * size).astype(np.int32)
            entity = scenes[np.arange(games), topic]
            sensed = catalogue.sensed.take(world, axis=0)
            readable = [self.senses.working(agents) & sensed for agents in (speaker, listener)]
            errors = None
            if self.senses.noise.any:
                errors = self.streams.normals("noise", first, games, (2, *readings.shape[1:]))
            percepts = [
                self.senses.perceive(readings, agents, None if errors is None else errors[:, side])
                for side, agents in enumerate((speaker, listener))
            ]
        else:
            world, entity = np.full(games, -1, np.int16), np.full(games, -1, np.int32)
            scenes, size, topic = entity[:, None], -entity, np.zeros(games, np.int32)
            readable = [np.zeros((games, 0), bool)] * 2
            percepts = [np.zeros((games, 1, 0), np.float32)] * 2
        block = Block(
            first=first,
            speaker=speaker,
            listener=listener,
            speaker_learns=learns.take(speaker),
            listener_learns=learns.take(listener),
            place=place,
            size=size,
            topic=topic,
            speaker_percepts=percepts[0],
            listener_percepts=percepts[1],
            speaker_readable=readable[0],
            listener_readable=readable[1],
            draws=self.streams.uniforms("learner", first, games, 3),
        )
        return SampledGames(block, world, scenes, entity)

    def _scenes(
        self, first: int, world: NDArray[np.int16]
    ) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        catalogue = self.stage.catalogue
        scenes = np.full((len(world), catalogue.largest), -1, np.int32)
        readings = np.empty((*scenes.shape, len(catalogue.channels)), np.float32)
        for number in np.flatnonzero(np.bincount(world)):
            entities, here = catalogue.worlds[number], world == number
            if self.split not in entities.scenes:
                raise InputError(entities.lacking[self.split])
            sampler, features = entities.scenes[self.split], catalogue.features[number]
            draws = self.streams.uniforms("scenes", first, len(world), sampler.width)
            if here.all():
                scenes[:, : sampler.largest] = sampler.draw(draws)
                return scenes, features.take(scenes, axis=0)
            scenes[here, : sampler.largest] = sampler.draw(draws[here])
            readings[here] = features.take(scenes[here], axis=0)
        return scenes, readings


def turns(block: Block, speaking: bool) -> Iterator[Turn]:
    """The speakers' or the listeners' side of each game, made when the steps need it."""
    agents, learns, percepts, readable = (
        (block.speaker, block.speaker_learns, block.speaker_percepts, block.speaker_readable)
        if speaking
        else (
            block.listener,
            block.listener_learns,
            block.listener_percepts,
            block.listener_readable,
        )
    )
    games, largest, channels = percepts.shape
    # One slice of a flat array is the cheapest view that NumPy makes.
    starts = np.arange(games) * largest
    scenes = map(slice, starts.tolist(), (starts + block.size).tolist())
    return map(
        Turn,
        count(block.first),
        agents.tolist(),
        repeat(speaking),
        learns.tolist(),
        block.place.tolist(),
        map(percepts.reshape(games * largest, channels).__getitem__, scenes),
        readable,
        block.topic.tolist() if speaking else repeat(-1),
        block.draws[:, 0 if speaking else 1].tolist(),
    )
