"""The name game's choices, against worked values and the recorded games of people."""

import os
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from learning import NameGame, Turn, Vocabulary
from sim import Channel, Commit, Scenario, Who, run, sweep
from topology import Full

DRAWS = (np.arange(600) + 0.5) / 600


def turn_of(agent, draw=0.0):
    return Turn(0, agent, True, False, -1, np.zeros((1, 0)), np.zeros(0, bool), 0, draw)


def blank(agents):
    return {"vocabulary": Vocabulary(agents), "names": np.zeros(0, np.int32)}


def hear(learner, state, agent, name):
    turn = turn_of(agent)
    turn.reply = state["vocabulary"].word(name)
    learner.align(state, turn, 0, None)


@pytest.mark.parametrize(
    ("choice", "heard", "chance"),
    [
        ("sample", "aaab", 0.75),
        ("sample", "aaa" + "b" * 12, 0),
        ("commonest", "abab" + "c", 0.5),
        ("threshold", "a" * 7 + "b" * 5, 7 / 12),  # 12 - 12 / ln 12 is 7.17.
        ("threshold", "a" * 8 + "b" * 4, 1),
    ],
)
def test_the_chance_of_a_name(choice, heard, chance):
    learner, state = NameGame(choice=choice), blank(1)
    for name in heard:
        hear(learner, state, 0, name)
    said = Counter(learner.speak(state, turn_of(0, draw)) for draw in DRAWS)
    assert said[state["vocabulary"].word("a")] / len(DRAWS) == pytest.approx(chance)


@pytest.mark.slow
@pytest.mark.skipif("KOINESIM_DATA" not in os.environ, reason="needs KOINESIM_DATA")
@pytest.mark.parametrize(("choice", "total"), [("sample", 5570.4), ("commonest", 7860.0)])
def test_the_probabilities_of_the_recorded_answers(choice, total):
    path = Path(os.environ["KOINESIM_DATA"]) / "name-games" / "NameGame-2015-2018-all.tsv"
    games = pl.read_csv(path, separator="\t", infer_schema=False).filter(SourcePaper="CB2015")
    learner, found, answers = NameGame(memory=12, choice=choice), 0.0, 0
    for group in games.partition_by("ExpID"):
        state, agents = blank(2 * group.height), {}
        vocabulary = state["vocabulary"]
        for a, a_said, b, b_said in group.select("^Agent_._(id|output)$").rows():
            for label, said, heard in (a, a_said, b_said), (b, b_said, a_said):
                agent = agents.setdefault(label, len(agents))
                memory = vocabulary.words(agent)
                answers += said != "na"
                if said != "na" and (word := vocabulary.word(said)) in memory:
                    # Equally spaced draws give each place, or each tied name, its exact share.
                    counts = list(Counter(memory).values())
                    steps = len(memory) if choice == "sample" else counts.count(max(counts))
                    draws = (np.arange(steps) + 0.5) / steps
                    found += np.mean(
                        [learner.speak(state, turn_of(agent, d)) == word for d in draws]
                    )
                if heard != "na":
                    hear(learner, state, agent, heard)
    assert answers == 11_805
    assert found == pytest.approx(total, abs=0.05)


@pytest.mark.slow
def test_both_paths_agree_on_given_names_and_a_minority_wins(tmp_path):
    scenario = Scenario(
        learner=NameGame(names=["ada", "bea"], memory=4),
        topology=Full(agents=10),
        events=[Commit(at_game=300, who=Who(count=4), word="cleo")],
        channel=Channel(latency=0.2, loss=0.1),
        bystanders=1,
        games=3000,
    )
    blocks, messages = (
        run(scenario.changed({"engine": engine}), tmp_path / engine, report=engine == "auto")
        for engine in ("auto", "messages")
    )
    assert blocks.summary["engine"] == "blocks"
    assert blocks.games().collect().equals(messages.games().collect())
    assert set(blocks.words()["form"]) == {"ada", "bea", "cleo"}
    assert blocks.words()["coined_by"].null_count() == 3
    assert blocks.summary["consensus_game"] > 300
    assert blocks.summary["observed"] == {"leading_share": 1}


@pytest.mark.slow
@pytest.mark.parametrize("choice", ["commonest", "sample"])
def test_a_light_run_has_the_scores_of_a_whole_one(tmp_path, choice):
    scenario = Scenario(
        learner=NameGame(choice=choice), topology=Full(agents=12), games=900, inventory_window=20
    )
    light, whole = (
        sweep(scenario, tmp_path / keep, seeds=4, keep=keep, jobs=1, report=False)
        for keep in ("curves", "all")
    )
    scores = "^(train|test|observed|consensus).*$"
    assert light.table().select(scores).equals(whole.table().select(scores))
    assert light.curves().equals(whole.curves())
