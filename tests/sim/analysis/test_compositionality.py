"""Compositionality, against EGG's values and on speakers whose language is written out here."""

import json
from functools import cache
from itertools import combinations, permutations, product
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from learning import Learner, Neural
from sim import Attributes, Evaluate, InputError, Scenario, Shapes, Table, run
from sim.analysis.language.compositionality import (
    PADDING,
    bosdis,
    edit_distances,
    posdis,
    topsim,
    with_levels,
)
from topology import Full

CASES = json.loads(Path(__file__).with_name("egg-compositionality.json").read_text())["cases"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_the_measures_equal_eggs(case):
    meanings, padded = np.array(case["meanings"]), np.array(case["messages"])
    stripped = np.where(padded == 0, PADDING, padded)
    # EGG's edit distance takes the end token, 0, for one more token. Its bosdis ignores it.
    found = topsim(meanings, padded), posdis(meanings, stripped), bosdis(meanings, stripped)
    assert found == pytest.approx([case[name] for name in ("topsim", "posdis", "bosdis")], abs=1e-5)


def test_edit_distances_leave_out_the_padding():
    @cache
    def plain(a, b):
        if not a or not b:
            return len(a + b)
        return min(plain(a[1:], b) + 1, plain(a, b[1:]) + 1, plain(a[1:], b[1:]) + (a[0] != b[0]))

    messages = [each for length in range(5) for each in product((1, 2), repeat=length)]
    padded = np.array([each + (PADDING,) * (4 - len(each)) for each in messages])
    expected = [2 * plain(a, b) / len(a + b) for a, b in combinations(messages, 2)]
    assert edit_distances(padded).tolist() == pytest.approx(expected)


def test_an_arbitrary_language_scores_about_nothing():
    meanings = np.array(list(product(range(5), repeat=4)))
    messages = np.random.default_rng(0).integers(0, 10, (625, 4))
    assert [measure(meanings, messages) for measure in (topsim, posdis, bosdis)] == pytest.approx(
        [0, 0, 0], abs=0.01
    )


def test_chance_is_the_mean_over_all_ways_to_deal_out_the_messages():
    meanings = np.array([[0, 0], [0, 1], [1, 1], [2, 0], [3, 1]])
    messages = np.array([[0, 4], [0, 5], [1, 5], [2, 4], [3, 5]])
    found = with_levels(meanings, messages)
    for measure in (topsim, posdis, bosdis):
        every = [measure(meanings, np.array(dealt)) for dealt in permutations(messages)]
        assert found[f"{measure.__name__}_chance"] == pytest.approx(np.mean(every), abs=0.02)
    assert found["posdis_perfect"] == pytest.approx(found["posdis"])
    assert found["bosdis_perfect"] == pytest.approx(found["bosdis"])
    assert found["posdis"] < 0.7
    assert set(with_levels(meanings[:, :1], messages * 0).values()) == {None}


@pytest.mark.parametrize("objects", [6, 30])
def test_random_speakers_score_their_chance_level(objects):
    random, every = np.random.default_rng(0), np.array(list(product(range(8), range(4))))
    rows = [
        with_levels(random.permutation(every)[:objects], random.integers(0, 8, (objects, 2)))
        for _ in range(100)
    ]
    means = pl.DataFrame(rows).mean().row(0, named=True)
    for name in ("topsim", "posdis", "bosdis"):
        assert means[name] == pytest.approx(means[f"{name}_chance"], abs=0.04)
    assert means["bosdis_chance"] > 0.15


class Scripted(Learner):
    """From game 2,000 on, agent 0 says the two attributes in turn, but for some slips.

    Otherwise, agents say the first attribute twice.
    """

    slips: float = 0.0

    def start(self, setup):
        return {}

    def speak(self, state, turn):
        first, second = turn.percepts[turn.topic].astype(int).tolist()
        fluent = (
            turn.agent == 0 and (turn.game >= 2000 or not turn.learning) and turn.draw >= self.slips
        )
        return 10 * first + (4 + second if fluent else first)

    def interpret(self, state, turn, word):
        return 0

    def align(self, state, turn, word, outcome):
        pass

    def tokens(self, words):
        return [list(divmod(word, 10)) for word in words.tolist()]


def test_each_speaker_is_measured_in_each_evaluation_and_window(tmp_path):
    scenario = Scenario(
        world=Attributes(values=(4, 4), candidates=2),
        topology=Full(agents=2),
        learner=Scripted(),
        events=[Evaluate(name="early", at_game=100, games=1000, split="train")],
        games=3000,
        test_games=500,
    )
    results = run(scenario, tmp_path, report=False)
    scores = results.compositionality()
    assert scores.select("name", "game", "speaker", "objects").rows() == [
        *[("early", 100, speaker, 13) for speaker in "01"],
        *[("test", 3000, speaker, 3) for speaker in "01"],
    ]
    assert scores["topsim"][0] == pytest.approx(1)
    assert scores["consistency"][:2].to_list() == pytest.approx([1, 1])
    windows = results.compositionality(window=2000)
    assert windows["game"].to_list() == [2000, 2000, 3000, 3000]
    assert (windows["topsim"] > 0.999).to_list() == [False, False, True, False]
    assert windows["messages"].to_list() == [4, 4, 13, 4]
    for row in results.messages(evaluation="early").filter(speaker="0").iter_rows(named=True):
        assert row["tokens"] == [int(row["a"][1]) - 1, int(row["b"][1]) + 3]
    assert results.compositionality("a", evaluation="early")["posdis"].null_count() == 2
    lines = results.plot_compositionality(window=2000).axes[0].lines
    assert lines[0].get_ydata().tolist() == windows.filter(speaker="0")["topsim"].to_list()
    bands = results.plot_compositionality(window=2000).axes[2].lines[2:]
    assert bands[0].get_ydata().tolist() == windows.filter(speaker="0")["bosdis_chance"].to_list()
    assert set(results.languages()["class"].str.len_chars()) == {len("a1 b1")}
    with pytest.raises(InputError, match="no label 'z'"):
        results.compositionality("z")


def test_a_speakers_slips_count_alike_in_a_short_and_a_long_test(tmp_path):
    events = [
        Evaluate(name=str(games), at_game=1, games=games, split="train") for games in (1000, 20_000)
    ]
    scenario = Scenario(
        world=Attributes(values=(40, 6), candidates=2, test_share=0),
        topology=Full(agents=2),
        learner=Scripted(slips=0.3),
        events=events,
        games=2,
        test_games=0,
    )
    results = run(scenario, tmp_path, report=False)
    scores = results.compositionality().filter(speaker="0")
    short, long = scores["topsim"]
    assert short == pytest.approx(long, abs=0.1)
    assert long < 0.8
    assert scores["consistency"][1] == pytest.approx(0.7, abs=0.03)
    commonest = results.messages(evaluation="20000").filter(speaker="0")
    assert commonest["word"].n_unique() > 235


def test_it_works_for_single_words_and_names_a_missing_label(tmp_path):
    scenario = Scenario(world=Shapes(), learner=Neural(), games=500, test_games=500)
    scores = run(scenario, tmp_path / "shapes", report=False).compositionality()
    assert scores.height == 10
    assert scores["posdis"].is_between(0, 1).all()
    bare = scenario.changed({"world": Table(frame=pl.DataFrame({"x": np.sqrt(np.arange(200))}))})
    with pytest.raises(InputError, match="no labels"):
        run(bare, tmp_path / "bare", report=False).compositionality()
