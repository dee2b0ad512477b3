"""The neural learner on the engine: advice, both paths, and exact resumption."""

from typing import ClassVar

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from small_runs import assert_same_run, log, stored

from learning import Neural
from scenarios.builtin.multilingual_2_2_1 import scenario as paper
from sim import (
    Channel,
    Classes,
    Evaluate,
    LearningOff,
    SensorFailure,
    SwitchWorld,
    Table,
    Turnover,
    Who,
    dataset,
    explain,
    resume,
    run,
)
from sim.runs.checkpoints import checkpoints, read_checkpoint
from topology import Communities, Ring

SMALL = paper.changed(
    {
        "world": Classes(features=16, examples=60),
        "learner": Neural(advising=True, rollout=64, smallest_batch=16),
        "games": 400,
        "test_games": 100,
    }
)


def learnt(results):
    """The learner's arrays in the last checkpoint."""
    return read_checkpoint(checkpoints(results.folder)[-1])["learner"]


class Overheard(Neural):
    """Notes who is about to train on whose games, and never trains."""

    lessons: ClassVar[dict] = {}

    def update(self, state, random):
        for speaking, side in state.sides.items():
            self.lessons[speaking] = side.experience.gathered()[1]


def advice_of(scenario, folder):
    """The log with labels, and by side, who heard of each game."""
    learner = Overheard(advising=True, rollout=scenario.games)
    results = run(scenario.changed({"learner": learner}), folder, report=False)
    labels = stored(results, "agents")["label"]
    heard = {True: {}, False: {}}
    for speaking, lessons in Overheard.lessons.items():
        for agent, game in zip(*lessons.take(~lessons.own)[:2], strict=True):
            heard[speaking].setdefault(game, []).append(labels[int(agent)])
    return results.games(labels=True).collect(), heard


@pytest.mark.parametrize("engine", ["auto", "messages"])
def test_advice_reaches_exactly_the_agents_that_the_paper_names(engine, tmp_path):
    topology = Communities(communities=3, speakers=2, listeners=3, travellers=2)
    games, heard = advice_of(SMALL.changed({"topology": topology, "engine": engine}), tmp_path)
    expected = {True: {}, False: {}}
    won = games.filter(outcome="success")
    for game, speaker, listener in won.select("game", "speaker", "listener").iter_rows():
        place = listener.split("-")[1]
        speakers = [f"speaker-{place}-0", f"speaker-{place}-1", "traveller-0", "traveller-1"]
        expected[True][game] = [name for name in speakers if name != speaker]
        listeners = [f"listener-{place}-{number}" for number in range(3)]
        expected[False][game] = [name for name in listeners if name != listener]
    assert won["speaker"].str.starts_with("traveller").any()
    assert heard == expected


def test_without_communities_advice_goes_to_neighbours(tmp_path):
    games, heard = advice_of(SMALL.changed({"topology": Ring(agents=8, neighbours=2)}), tmp_path)
    for speaking, side in (True, "speaker"), (False, "listener"):
        won = games.filter(outcome="success").select("game", pl.col(side).cast(int)).iter_rows()
        expected = {game: [str(n) for n in sorted([(a - 1) % 8, (a + 1) % 8])] for game, a in won}
        assert heard[speaking] == expected


def test_advice_is_lost_like_any_message(tmp_path):
    lossy = SMALL.changed({"channel": Channel(loss=0.25), "games": 1500})
    games, heard = advice_of(lossy, tmp_path)
    won = games.filter(outcome="success").height
    assert len(heard[False]) / won == pytest.approx(0.75, abs=4 * (0.75 * 0.25 / won) ** 0.5)


UPHEAVAL = {
    "topology": Communities(communities=2, agents=6, travellers=1),
    "events": [
        SensorFailure(at_game=70, sensors=4),
        LearningOff(at_game=90, until_game=170, who=Who(count=2)),
        Turnover(at_game=150),
        SwitchWorld(
            at_game=210,
            world=Table(frame=pl.DataFrame({"x": np.arange(200.0), "kind": list("abcd") * 50})),
        ),
    ],
}


@pytest.mark.parametrize("changes", [{}, UPHEAVAL])
def test_the_two_engines_agree_bit_for_bit(changes, tmp_path):
    blocks, messages = (
        run(SMALL.changed(changes | {"engine": engine}), tmp_path / engine, report=False)
        for engine in ("auto", "messages")
    )
    assert (blocks.summary["engine"], messages.summary["engine"]) == ("blocks", "messages")
    assert_same_run(blocks, messages, but=["engine"])
    np.testing.assert_equal(learnt(blocks), learnt(messages))


@pytest.mark.parametrize(
    "changes",
    [
        {"world": Classes(features=512, examples=20)},
        UPHEAVAL | {"channel": Channel(latency=1.5, loss=0.05, distribution="exponential")},
    ],
)
def test_resuming_is_exact_also_with_advice_in_flight(changes, tmp_path):
    scenario = SMALL.changed(changes)
    whole = run(scenario, tmp_path / "whole", report=False)
    run(scenario.changed({"games": 211}), tmp_path / "parts", report=False)
    for games in (256, 257, 333, 400):
        parts = resume(tmp_path / "parts", games=games, report=False)
    assert_same_run(whole, parts)
    np.testing.assert_equal(learnt(whole), learnt(parts))
    assert np.median(learnt(whole)["speakers.steps"]) >= 4


def test_evaluations_and_checkpoints_change_nothing(tmp_path):
    plain = run(SMALL, tmp_path / "plain", report=False)
    events = [Evaluate(every=37, games=20), Evaluate(at_game=99, world=Classes(), games=20)]
    watched = SMALL.changed({"events": events, "checkpoint_seconds": 0})
    watched = run(watched, tmp_path / "watched", report=False)
    assert_frame_equal(log(plain), log(watched), check_exact=True)
    np.testing.assert_equal(learnt(plain), learnt(watched))
    assert "probability" in str(explain(plain.folder, 300))


def test_the_traveller_is_multilingual_with_heads_and_less_so_without(tmp_path):
    scenario = paper.changed({"games": 150_000, "test_games": 20_000})
    heads = run(scenario, tmp_path / "heads", report=False)
    added = run(scenario.changed({"learner.community": "added"}), tmp_path / "added", report=False)
    found = heads.summary["divergence"]
    assert heads.summary["test"]["success"] > 0.8
    assert max(found["intra_local"], found["intra_travel"]) < 0.5
    assert min(found["inter_local"], found["inter_travel"]) > 2
    assert added.summary["divergence"]["inter_travel"] < found["inter_travel"] - 1
    closeness = heads.traveller_closeness()
    assert ((closeness["divergence"] < 1) == closeness["local"]).all()


def test_agents_learn_to_talk_about_real_images(data, tmp_path):
    scenario = paper.changed({"world.path": dataset("cifar10"), "games": 100_000})
    results = run(scenario.changed({"test_games": 10_000}), tmp_path, report=False)
    assert results.summary["test"]["success"] > 0.8
