"""Games on a perfect channel with learning off, which measure a population and change nothing."""

import copy
import re
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from learning import NO_WORD, Block, Outcome, Played
from sim.folder import write_table
from sim.games.judge import judge
from sim.games.log import LogBuffer
from sim.games.sampler import GameSampler, turns
from sim.games.steps import checked_steps
from sim.metrics.scores import scores
from sim.state.knowledge import grow
from sim.state.simulation import Simulation
from sim.worlds import World
from sim.worlds.world import SplitName
from topology import Encounters

# An evaluation's games are held in memory.
MAX_EVALUATION_GAMES = 50_000_000


def evaluate(
    sim: Simulation, name: str, games: int, world: World | None = None, split: SplitName = "test"
) -> dict[str, Any]:
    """Play games between pairs that meet as in training, store them, and return the scores."""
    draws = sim.streams.within(f"evaluation {name}").uniforms("encounters", 0, games, 3)
    return _record(sim, name, "society", sim.society.sample(draws), world, split)


def evaluate_pairs(
    sim: Simulation, name: str, agents: NDArray[np.int32], games: int, split: SplitName
) -> dict[str, Any]:
    """Let each of these agents who speaks play this many games with each who listens."""
    society = sim.society
    pairs = np.meshgrid(agents[society.speaks[agents]], agents[society.listens[agents]])
    speaker, listener = (np.tile(side[pairs[0] != pairs[1]], games) for side in pairs)
    encounters = Encounters(np.zeros(len(speaker)), speaker, listener, society.community[listener])
    return _record(sim, name, "all", encounters, None, split)


def _record(
    sim: Simulation,
    name: str,
    pairs: str,
    encounters: Encounters,
    world: World | None,
    split: SplitName,
) -> dict[str, Any]:
    if sim.folder is None:
        return {}
    sampler, state = _sampler(sim, name, world, split)
    games = _play(sim, sampler, state, encounters)
    number = sim.event_log.count("evaluations")
    table = name if name == "test" else f"{number:04d}-{re.sub('[^A-Za-z0-9]+', '-', name)[:40]}"
    if sampler.stage.in_use != sim.stage.in_use:
        # The run has not played in this world, so the world has no number in its folder.
        games = games.with_columns(world=pl.lit(None, pl.Int16))
    write_table(sim.folder / "evaluations" / f"{table}.parquet", games)
    if pairs == "all" and (edges := sim.society.edges()) is not None:
        write_table(sim.folder / "evaluations" / f"{table}.graph.parquet", edges)
    result = scores(games, sim.plan.inventory_window)
    moment = {"game": sim.game, "time": sim.now}
    about = {"name": name, "pairs": pairs, "split": split, "table": table, "games": len(games)}
    sim.event_log.note("evaluations", **moment, **about, **result)
    return result


def _sampler(
    sim: Simulation, name: str, world: World | None, split: SplitName
) -> tuple[GameSampler, Any]:
    """What is needed to play in a world. One that is new to the run is played on copies."""
    stage, senses, state, learner = sim.stage, sim.senses, sim.state, sim.learner
    if world is not None:
        stage = copy.copy(stage)
        stage.world = copy.deepcopy(stage.world)
        stage.world.set(np.arange(len(stage.world.values)), stage.number(world, split))
        if stage.catalogue is not sim.stage.catalogue:
            senses = copy.deepcopy(senses)
            senses.equip(sim.society, stage.catalogue)
            state = learner.load(sim.setup(sim.stage.catalogue), copy.deepcopy(learner.save(state)))
            state = grow(learner, state, sim.setup(stage.catalogue))
    return GameSampler(stage, senses, sim.streams.within(f"evaluation {name}"), split), state


def _play(
    sim: Simulation, sampler: GameSampler, state: Any, encounters: Encounters
) -> pl.DataFrame:
    log, nobody, game = LogBuffer(sim.learner.gauges), np.zeros(sim.society.size, bool), 0
    while game < len(encounters.time):
        soon = Encounters._make(column[game : game + sampler.block_size] for column in encounters)
        sampled = sampler.sample(game, soon, learns=nobody)
        played = log.enter(sampled, soon.time)
        if sim.plan.blocks:
            game += sim.learner.play_block(state, sampled.block, played)
        else:
            game += _play_steps(sim, state, sampled.block, played)
    return log.frame(0, game).drop("time", "duration", *sim.learner.gauges)


def _play_steps(sim: Simulation, state: Any, block: Block, played: Played) -> int:
    speak, interpret = checked_steps(sim.learner)
    for row, (speaker, listener) in enumerate(
        zip(turns(block, True), turns(block, False), strict=True)
    ):
        word, outcome, own = speak(state, speaker), Outcome.NO_WORD, None
        speaks = sim.speaks[listener.agent]
        if word != NO_WORD:
            outcome = judge(interpret(state, listener, word), speaker.topic)
            listener.topic, listener.draw = speaker.topic, float(block.draws[row, 2])
            own = speak(state, listener) if speaks else None
        played.word[row], played.outcome[row] = word, outcome
        played.coherent[row] = own == word if speaks else -1
    return len(block.speaker)
