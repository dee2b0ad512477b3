"""Extension, fork and evaluations stay exact when features are combined at random."""

import os
import random

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from small_runs import assert_same_run, log, small, table

from learning import Grounded, Naming, Neural
from sim import (
    ChangeChannel,
    Channel,
    Classes,
    Evaluate,
    Intelligibility,
    LearningOff,
    Newcomers,
    RemoveAgents,
    SensorFailure,
    Stop,
    SwitchWorld,
    Turnover,
    Who,
    explain,
    fork,
    resume,
)
from topology import Communities, Contacts, Full, SmallWorld, Travel

SEEDS = range(int(os.environ.get("KOINESIM_COMBINATIONS", 12)))


def combination(seed):
    """A scenario, the name of its length, and a shorter length after which all events began."""
    chance = random.Random(seed)
    learner = [Grounded(), Naming(), Neural(advising=True, rollout=128, smallest_batch=8)][seed % 3]
    if isinstance(learner, Neural):
        pytest.importorskip("torch")
    contacts = [(t // 3 / 2, *map(str, chance.sample(range(8), 2))) for t in range(300)]
    topology = chance.choice(
        [
            Full(agents=8),
            SmallWorld(agents=10, neighbours=4),
            Communities(communities=2, agents=4, speakers=0, listeners=0, travel=Travel()),
            Contacts(contacts=pl.DataFrame(contacts, ["time", "source", "target"], orient="row")),
        ]
    )
    events = [
        ChangeChannel(at_game=50, until_game=chance.randrange(200, 600), latency=3.0),
        LearningOff(at_time=3.3, until_time=chance.uniform(20, 90), who=Who(count=2)),
        RemoveAgents(at_game=120, who=Who(count=1)),
        Evaluate(at_time=0.7, every=30.1, games=30),
    ]
    if not isinstance(topology, Contacts):
        events += [Turnover(at_time=2, every=17.3, until_time=80), Newcomers(at_game=77, count=2)]
    if isinstance(learner, Grounded):
        events += [
            SwitchWorld(at_game=90, until_game=chance.randrange(200, 900), world=table("axy", 1)),
            SensorFailure(at_time=5, every=21),
        ]
    stops = [None, Stop(above=0.55, window=200), Stop(metric="inventory", above=2.5, window=300)]
    unit, short, long = chance.choice([("games", 437, 1100), ("duration", 47.5, 130.0)])
    scenario = small(
        seed=seed,
        learner=learner,
        world={"grounded": table(), "naming": None, "neural": Classes()}[learner.kind],
        topology=topology,
        channel=chance.choice([Channel(), Channel(latency=0.7, loss=0.05, distribution="uniform")]),
        events=chance.sample(events, 3),
        stop=chance.choice(stops),
        window=100,
        inventory_window=20,
        test_games=100,
        **{"games": None} | {unit: long},
    )
    return scenario, unit, short


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_a_combination_is_exact(seed, play, tmp_path):
    scenario, unit, short = combination(seed)
    length, whole = {unit: getattr(scenario, unit)}, play(scenario)
    parent = play(scenario.changed({unit: short}))
    assert_same_run(whole, fork(parent.folder, tmp_path / "fork", length, report=False))
    assert_same_run(whole, resume(parent.folder, **length, report=False))

    condensed = play(scenario.changed({unit: short, "keep_log": False}))
    child = fork(condensed.folder, tmp_path / "condensed", length, report=False)
    assert child.summary == whole.summary
    assert_frame_equal(child.curves(), whole.curves())

    measures = [Evaluate(every=133, games=10), Intelligibility(every=301, games_per_pair=1)]
    if scenario.learner.kind == "grounded":
        measures.append(Evaluate(every=211, games=10, world=table("apq", 2)))
    measured = play(scenario.changed({"events": [*scenario.events, *measures]}))
    assert_frame_equal(log(measured), log(whole), check_exact=True)

    assert not explain(parent.folder, whole.summary["games"] - 1).warning
