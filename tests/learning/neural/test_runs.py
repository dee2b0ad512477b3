"""The neural learner on the engine: advice, both paths, and exact resumption."""

import shutil
from pathlib import Path
from typing import ClassVar

import networkx as nx
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from small_runs import assert_same_run, log, stored

from learning import Neural
from scenarios.builtin.multilingual_2_2_1 import scenario as paper
from sim import (
    Attributes,
    Channel,
    Classes,
    Evaluate,
    LearnerGroup,
    LearningOff,
    Results,
    Scenario,
    SensorFailure,
    SwitchWorld,
    Table,
    Turnover,
    Who,
    dataset,
    explain,
    resume,
    run,
    stored_scenario,
    sweep,
)
from sim.runs.checkpoints import checkpoints, read_checkpoint
from sim.runs.migrations import drop_deleted
from topology import Communities, Full, Ring

SMALL = paper.changed(
    {
        "world": Classes(features=16, examples=60),
        "learner": Neural(advising=True, rollout=64, smallest_batch=16, epochs=2),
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
            self.lessons[speaking] = np.sort(side.experience.lessons, order=["agent", "game"])


def advice_of(scenario, folder):
    """The log with labels, and by side, who heard of each game."""
    learner = Overheard(advising=True, rollout=scenario.games)
    results = run(scenario.changed({"learner": learner}), folder, report=False)
    labels = stored(results, "agents")["label"]
    heard = {True: {}, False: {}}
    for speaking, lessons in Overheard.lessons.items():
        for agent, game in lessons[~lessons["own"]][["agent", "game"]].tolist():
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


SLOW = {"channel": Channel(latency=1.5, loss=0.05, distribution="exponential")}
SEQUENCES = {"learner.length": 3, "learner.end_token": True, "learner.token_cost": 0.01}
CROWD = {
    "bystanders": 2,
    "sensors.noise": 0.05,
    "learner_groups": [
        LearnerGroup(who=Who(count=4), settings={"greedy": True, "listener_loss": "ppo"})
    ],
}


@pytest.mark.parametrize(
    "changes", [{}, UPHEAVAL | CROWD, UPHEAVAL | SLOW, UPHEAVAL | SLOW | SEQUENCES | CROWD]
)
def test_the_two_engines_agree_bit_for_bit(changes, tmp_path):
    blocks, messages = (
        run(SMALL.changed(changes | {"engine": engine}), tmp_path / engine, report=False)
        for engine in ("auto", "messages")
    )
    assert (blocks.summary["engine"], messages.summary["engine"]) == ("blocks", "messages")
    assert_same_run(blocks, messages, but=["engine"])
    np.testing.assert_equal(learnt(blocks), learnt(messages))


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes",
    [
        {"world": Classes(features=512, examples=20)},
        UPHEAVAL | SLOW,
        UPHEAVAL | SLOW | SEQUENCES | CROWD,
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


@pytest.mark.slow
def test_the_traveller_is_multilingual_with_heads_and_less_so_without(tmp_path):
    scenario = paper.changed({"topology.communities": 3, "games": 200_000, "test_games": 20_000})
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


def test_community_labels_change_nothing_in_the_log(tmp_path):
    plain = nx.connected_caveman_graph(2, 4)
    labelled = plain.copy()
    nx.set_node_attributes(labelled, {node: node // 4 for node in plain}, "community")
    scenario = SMALL.changed({"learner.advising": False, "games": 2000})
    one, other = (
        log(run(scenario.changed({"topology": topology}), tmp_path / name, report=False))
        for name, topology in [("a", plain), ("b", labelled)]
    )
    assert other["place"].n_unique() == 2
    assert_frame_equal(one.drop("place"), other.drop("place"), check_exact=True)


PAIR = Communities(communities=1, speakers=1, listeners=1, travellers=0)


def clusters(seed, shift=0.0, stretch=1.0):
    """Five classes that are easy to tell apart."""
    random, which = np.random.default_rng(seed), np.arange(500) % 5
    values = random.normal(size=(5, 16))[which] + 0.5 * random.normal(size=(500, 16))
    frame = pl.DataFrame(values * stretch + shift, [f"x{n}" for n in range(16)])
    return Classes(frame=frame.with_columns(label=which))


def after_a_switch(folder, world, at_game, seed=0):
    switch, games = SwitchWorld(at_game=at_game, world=world), at_game + 40_000
    scenario = Scenario(world=clusters(0), topology=PAIR, learner=Neural(), events=[switch])
    scenario = scenario.changed({"games": games, "test_games": 2000, "seed": seed})
    return run(scenario, folder, report=False).summary["test"]["success"]


@pytest.mark.parametrize("scale", [{"shift": 20}, {"stretch": 0.01}])
def test_a_later_world_on_another_scale_is_learnt(scale, tmp_path):
    assert after_a_switch(tmp_path, clusters(1, **scale), 20_000) > 0.85


@pytest.mark.slow
def test_a_late_switch_is_learnt_as_well_as_an_early_one(tmp_path):
    early, late = (
        np.mean([after_a_switch(tmp_path / f"{at} {n}", clusters(n), at, n) for n in (1, 2, 3)])
        for at in (50_000, 600_000)
    )
    assert late > max(early - 0.04, 0.9)


@pytest.mark.slow
def test_no_seed_keeps_one_token_for_two_classes(tmp_path):
    scenario = Scenario(topology=PAIR, learner=Neural(), games=60_000, test_games=1000)
    for seed in range(10):
        results = run(scenario.changed({"seed": seed}), tmp_path / str(seed), report=False)
        assert results.messages()["word"].n_unique() == 5


@pytest.mark.parametrize(
    ("agents", "rollout", "steps"), [(31, None, 4), (32, None, 1), (32, 512, 2)]
)
def test_many_agents_are_updated_less_often_by_default(agents, rollout, steps, tmp_path):
    learner = Neural(rollout=rollout, smallest_batch=1)
    scenario = Scenario(learner=learner, topology=Full(agents=agents), games=1100, test_games=0)
    assert learnt(run(scenario, tmp_path, report=False))["speakers.steps"].max() == steps


def test_twenty_agents_take_off(tmp_path):
    scenario = Scenario(learner=Neural(), topology=Full(agents=20), games=100_000, test_games=2000)
    assert run(scenario, tmp_path, report=False).summary["test"]["success"] > 0.6


def test_messages_of_several_tokens_carry_over_to_new_objects(tmp_path):
    scenario = Scenario(
        world=Attributes(),
        topology=PAIR,
        learner=Neural(length=4, vocabulary=10),
        events=[Evaluate(name="greedy", at_game=100_000, greedy=True)],
        games=100_000,
        test_games=3000,
    )
    results = run(scenario, tmp_path, report=False)
    success = dict(results.evaluations().select("name", "success").iter_rows())
    assert success["greedy"] > success["test"] > 0.85
    greedy = results.compositionality(evaluation="greedy").row(0, named=True)
    assert (greedy["objects"], greedy["consistency"]) == (125, 1)
    assert greedy["topsim"] > 0.2
    word, tokens = results.games(labels=True).select("word", "tokens").collect().row(-1)
    assert tokens == [int(digit) for digit in f"{word:04}"]
    assert results.words()["uses"].sum() == 100_000


def test_a_cost_for_each_token_shortens_messages(tmp_path):
    def length(cost):
        learner = Neural(length=4, vocabulary=6, end_token=True, token_cost=cost)
        scenario = Scenario(world=clusters(0), topology=PAIR, learner=learner, games=40_000)
        results = run(scenario.changed({"test_games": 500}), tmp_path / str(cost), report=False)
        assert results.summary["test"]["success"] > 0.85
        return results.messages()["tokens"].list.len().mean()

    assert length(0.05) < 0.75 * length(0)


@pytest.mark.parametrize("folders", ["format-1", "format-2"])
def test_a_stored_run_goes_on_under_todays_rules_and_says_so(folders, tmp_path):
    stored = Path(__file__).parents[2] / "sim" / "runs" / folders / "neural"
    folder = shutil.copytree(stored, tmp_path / "neural")
    before, learner = log(Results(folder)), stored_scenario(folder).learner
    slowing = {"format-1": Neural().slowing, "format-2": 0.75}[folders]
    assert (learner.listener_loss, learner.epochs, learner.slowing) == ("ppo", 2, slowing)
    script = stored_scenario(folder)
    script = script.changed({"learner": Neural(hidden=learner.hidden, rollout=learner.rollout)})
    for games, given in (600, script), (900, None):
        resumed = resume(folder, given, games=games, report=False)
        assert any("trained neural agents by other" in line for line in resumed.summary["notices"])
    assert_frame_equal(log(resumed).head(290), before.head(290))
    today = run(stored_scenario(folder), tmp_path / "again", report=False)
    assert not any("earlier" in line for line in today.summary["notices"])


@pytest.mark.parametrize(("length", "units"), [(1, 16), (2, 32)])
def test_a_stored_run_keeps_the_size_of_its_networks(length, units):
    stored = {"learner": {"length": length, "hidden": None}, "learner_groups": []}
    drop_deleted(stored)
    assert Neural(**stored["learner"]).units == units


def test_the_default_loss_has_no_variety_bonus():
    assert Neural().variety_bonus == 0


def test_a_stored_sweep_and_its_forks_keep_its_defaults_in_all_conditions(tmp_path):
    old = Path(__file__).parents[2] / "sim" / "runs" / "format-2" / "neural"
    script, out = stored_scenario(old), tmp_path / "sweep"
    learner = Neural(hidden=script.learner.hidden, rollout=script.learner.rollout)
    script = script.changed({"learner": learner, "games": 600})
    options = {"seeds": [script.seed], "jobs": 1, "report": False, "mix_versions": True}
    sweep(script, out, conditions={"old": {}}, **options)
    shutil.rmtree(folder := next((out / "runs").iterdir()))
    shutil.copytree(old, folder)
    sweep(script, out, conditions={"old": {}, "new": {"learner.clip": 0.1}}, **options)
    longer = script.changed({"games": 700})
    sweep(longer, tmp_path / "forks", conditions={"old": {}}, start_from=out, **options)
    played = [stored_scenario(each).learner for each in tmp_path.glob("*/runs/*")]
    assert [(each.listener_loss, each.epochs) for each in played] == [("ppo", 2)] * 3
