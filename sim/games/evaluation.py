"""Games on a perfect channel with learning off, which measure a population and change nothing."""

import copy
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from learning import code
from learning.mixed import kinds_of
from learning.sequence import LAST_STEP
from sim.errors import InputError
from sim.folder import write_table
from sim.games import filling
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


def require_split(sim: Simulation, split: SplitName) -> None:
    """Raise `InputError` unless each of the run's worlds has scenes in this split."""
    for entities in sim.stage.catalogue.worlds:
        if split not in entities.scenes:
            raise InputError(entities.lacking[split])


def evaluate(sim: Simulation, about: Evaluation, games: int) -> dict[str, Any]:
    """Play games between pairs that meet as in training, store them, and return the scores."""
    return _record(sim, about, "society", lambda: sim.society.sample(_draws(sim, about, games)))


def final_test(sim: Simulation, games: int) -> dict[str, Any]:
    """The summary's `test` and `any_two`. In an evenly mixed society they are one evaluation."""
    if not games:
        return {"test": None}
    any_two = None
    if not sim.society.evenly_mixed:
        some = min(games, MAX_ANY_TWO_GAMES)
        any_two = _foregone(sim, some) or _evaluate_any_two(sim, Evaluation("any two"), some)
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
        return {
            "success": 1.0,
            "coherence": 1.0,
            "inventory": 1.0 if full else None,
            "chance": None,
        }
    return None


def _evaluate_any_two(sim: Simulation, about: Evaluation, games: int) -> dict[str, Any]:
    """Play games between any agent who speaks and any other who listens, met or not."""
    society = sim.society
    speakers, listeners = (
        np.flatnonzero(society.present & side).astype(np.int32)
        for side in (society.speaks, society.listens)
    )
    draws = _draws(sim, about, games)[: games * (len(speakers) * len(listeners) > 0)]
    speaker = speakers[(draws[:, 1] * len(speakers)).astype(np.intp)]
    listener = listeners[(draws[:, 2] * len(listeners)).astype(np.intp)]
    return _record(sim, about, "any", lambda: _between(sim, speaker, listener, 1))


def evaluate_pairs(
    sim: Simulation, about: Evaluation, agents: NDArray[np.int32], games: int
) -> dict[str, Any]:
    """Let each of these agents who speaks play this many games with each who listens."""
    society = sim.society
    speaker, listener = np.meshgrid(agents[society.speaks[agents]], agents[society.listens[agents]])
    return _record(sim, about, "all", lambda: _between(sim, speaker, listener, games))


def _draws(sim: Simulation, about: Evaluation, games: int) -> NDArray[np.float64]:
    return sim.streams.within(f"evaluation {about.name}").uniforms("encounters", 0, games, 3)


def _between(sim: Simulation, speakers: Any, listeners: Any, games: int) -> Encounters:
    speaker, listener = (
        np.tile(side[speakers != listeners], games) for side in (speakers, listeners)
    )
    return Encounters(np.zeros(len(speaker)), speaker, listener, sim.society.community[listener])


def _record(
    sim: Simulation, about: Evaluation, pairs: str, meet: Callable[[], Encounters]
) -> dict[str, Any]:
    if not sim.evaluations.played:
        return {}
    with sim.neighbourhoods.frozen(sim.now):
        (games, new_world), name = _play(sim, about, meet()), about.name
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
    log = LogBuffer(learner.gauges, replies=learner.replies)
    table = GameTable(worlds.catalogue, len(learner.gauges), streams.key("steps"))
    table.neighbourhoods = sim.neighbourhoods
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
        sampler.start(table, log, game, met)
        count = player.play(state, table.games, rows[: table.used], through[: table.used])
        filling.log_instant_results(log.columns, game, table.games, count)
        table.drop_from(0)
        game += count
    return log.between(0, game), new_world
