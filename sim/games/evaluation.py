"""Games on a perfect channel with learning off, which measure a population and change nothing."""

import copy
import re
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from learning import code
from learning.mixed import kinds_of
from learning.sequence import LAST_STEP
from sim.core.arrays import Ids
from sim.folder import write_table
from sim.games.log import LogBuffer
from sim.games.sampler import GameSampler
from sim.games.step_player import StepPlayer
from sim.games.table import GameTable
from sim.metrics.inventory import is_quorum
from sim.metrics.log import Columns, as_frame
from sim.metrics.scores import scores
from sim.state.knowledge import grow
from sim.state.simulation import Simulation
from sim.worlds import World
from sim.worlds.world import SplitName
from topology import Encounters

MAX_EVALUATION_GAMES = 50_000_000
"""An evaluation's games are held in memory."""
MAX_ANY_TWO_GAMES = 20_000
MAX_STEP_GAMES = 256
"""Games prepared at once, when steps are in Python."""


class EvaluationStopped(BaseException):
    """The run was asked to stop during an evaluation, which has left no trace."""


class Evaluation(NamedTuple):
    """What an evaluation is called, and what its games are about."""

    name: str
    world: World | None = None
    split: SplitName = "test"
    greedy: bool = False
    pairs: Literal["society", "any", "all"] = "society"
    """Who plays: pairs that meet as in training, any two agents, or all pairs of the `sample`."""
    sample: Ids = np.empty(0, np.int32)


def final_test(sim: Simulation, games: int) -> dict[str, Any]:
    """The summary's `test` and `any_two`. In an evenly mixed society they are one evaluation."""
    if not games:
        return {"test": None}
    any_two = None
    if not sim.society.evenly_mixed:
        some = min(games, MAX_ANY_TWO_GAMES)
        any_two = _foregone(sim, some) or evaluate(sim, Evaluation("any two", pairs="any"), some)
    test = _foregone(sim, games) or evaluate(sim, Evaluation("test"), games)
    return {"test": test, "any_two": any_two or test}


def _foregone(sim: Simulation, games: int) -> dict[str, Any] | None:
    """The scores of a test whose games nobody keeps, if consensus leaves no doubt about them.

    Each game then succeeds with the one word, and only the filling of the windows is chance.
    """
    society, window = sim.society, sim.plan.inventory_window
    if sim.evaluations.folder or sim.stage.in_use or not sim.settled() or games < 100:
        return None
    is_ours = all(code.has_only_built_in_steps(type(kind)) for kind in kinds_of(sim.learner))
    if not (is_ours and society.speaks_evenly):
        return None
    agents = int(np.count_nonzero(society.present))
    said = games * (1 + sim.learner.replies)
    turns = said / agents * (1 - 1 / agents if games <= MAX_ANY_TWO_GAMES else 1)
    # Counts do not stray ten standard deviations.
    if (full := turns - 10 * turns**0.5 > window) or not is_quorum(said // window, agents):
        inventory = 1.0 if full else None
        return {"success": 1.0, "coherence": 1.0, "inventory": inventory, "chance": None}
    return None


def _meet(sim: Simulation, about: Evaluation, games: int) -> Encounters:
    society, repeats = sim.society, 1
    agents = about.sample if about.pairs == "all" else np.flatnonzero(society.present)
    speakers, listeners = (
        agents[side[agents]].astype(np.int32) for side in (society.speaks, society.listens)
    )
    if about.pairs == "all":
        (speakers, listeners), repeats = np.meshgrid(speakers, listeners), games
    else:
        draws = sim.streams.within(f"evaluation {about.name}").uniforms("encounters", 0, games, 3)
        if about.pairs == "society":
            return society.sample(draws)
        draws = draws[: games * (len(speakers) * len(listeners) > 0)]
        speakers = speakers[(draws[:, 1] * len(speakers)).astype(np.intp)]
        listeners = listeners[(draws[:, 2] * len(listeners)).astype(np.intp)]
    speaker, listener = (
        np.tile(side[speakers != listeners], repeats) for side in (speakers, listeners)
    )
    return Encounters(np.zeros(len(speaker)), speaker, listener, society.community[listener])


def evaluate(sim: Simulation, about: Evaluation, count: int) -> dict[str, Any]:
    """Play this many games, or as many for each of all pairs, store them, and return the scores."""
    if not sim.evaluations.played:
        return {}
    name, pairs = about.name, about.pairs
    with sim.neighbourhoods.frozen(sim.now):
        games, new_world = _play(sim, about, _meet(sim, about, count))
    number = sim.event_log.count("evaluations")
    table = name if name == "test" else f"{number:04d}-{re.sub('[^A-Za-z0-9]+', '-', name)[:40]}"
    if folder := sim.evaluations.folder:
        frame = as_frame(0, games, ()).drop("time", "duration")
        if new_world:  # A world that the run has not played in has no number in its folder.
            frame = frame.with_columns(world=pl.lit(None, pl.Int16))
        write_table(folder / "evaluations" / f"{table}.parquet", frame)
        if pairs == "all" and (edges := sim.society.edges()) is not None:
            write_table(folder / "evaluations" / f"{table}.graph.parquet", edges)
    # All pairs are those of a sample, for which the inventory then speaks.
    speakers = None if pairs == "all" else sim.society.present & sim.speaks
    result = scores(games, sim.plan.inventory_window, speakers)
    moment = {"game": sim.game, "time": sim.now}
    row = {"name": name, "pairs": pairs, "split": about.split, "table": table}
    sim.event_log.note("evaluations", **moment, **row, games=len(games["time"]), **result)
    return result


def _play(sim: Simulation, about: Evaluation, encounters: Encounters) -> tuple[Columns, bool]:
    """The games, and whether they were in a world that the run has not played in."""
    worlds, sensors, state, learner = sim.stage, sim.senses, sim.state, sim.learner
    if about.world is not None:
        worlds = worlds.everywhere(about.world, about.split)
    setup = sim.setup(worlds.catalogue)
    if new_world := worlds.catalogue is not sim.stage.catalogue:
        # Played on copies, so that the run does not gain its sensors.
        sensors = copy.deepcopy(sensors)
        sensors.equip(sim.society, worlds.catalogue)
        state = learner.load(sim.setup(sim.stage.catalogue), copy.deepcopy(learner.save(state)))
        state = grow(learner, state, setup)
    streams = sim.streams.within(f"evaluation {about.name}")
    sampler = GameSampler(worlds, sensors, streams, about.split)
    log = LogBuffer(learner.gauges, learner.replies)
    table = GameTable(worlds.catalogue, len(learner.gauges), sim.neighbourhoods)
    table.games.key[0] = streams.key("steps")
    table.set_agents(np.zeros(sim.society.size, bool), sim.speaks)
    rules = learner.variant({"greedy": True}) if about.greedy else learner
    player = (sim.plan.blocks and rules.player(setup)) or StepPlayer(rules, setup, table)
    size = min(sampler.block_size, MAX_STEP_GAMES if isinstance(player, StepPlayer) else 2**31)
    rows, through = np.arange(size, dtype=np.int32), np.full(size, LAST_STEP, np.int8)
    game, total = 0, len(encounters.time)
    log.reserve(0, total // 2 + 1)
    while game < total:
        if sim.evaluations.stopping():
            raise EvaluationStopped
        met = Encounters._make(np.ascontiguousarray(c[game : game + size]) for c in encounters)
        sampler.start(table, log, game, met, None)
        count = player.play(state, table.games, rows[: table.used], through[: table.used])
        log.note_instant_results(game, table.games, count)
        table.drop_from(0)
        game += count
    return log.between(0, game), new_world
