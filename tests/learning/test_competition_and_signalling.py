"""Language competition and the signalling game, against their rules worked out by hand."""

import numpy as np
import polars as pl
import pytest

from learning import Competition, Signalling, Voter
from sim import Commit, InputError, LearnerGroup, Scenario, Turnover, Who, check_learner, run, sweep
from topology import Full, Network, Ring, SmallWorld

pytestmark = pytest.mark.slow


def observed(learner, topology, games, **more):
    scenario = Scenario(learner=learner, topology=topology, games=games, test_games=0, **more)
    return run(scenario, report=False).summary["observed"]


@pytest.mark.parametrize(("exponent", "bilinguals"), [(0.4, False), (1.31, False), (2.5, True)])
def test_a_large_population_follows_the_mean_field_equations(exponent, bilinguals):
    a, b, s, step = 0.4, 0.6, 0.7, 0.001
    for _ in range(3000):
        leave_a, leave_b = a * (1 - s) * b**exponent, b * s * a**exponent
        both = 1 - a - b
        join_a = both * s * (1 - b) ** exponent if bilinguals else leave_b
        join_b = both * (1 - s) * (1 - a) ** exponent if bilinguals else leave_a
        a, b = a + step * (join_a - leave_a), b + step * (join_b - leave_b)
    learner = Competition(prestige=s, exponent=exponent, bilinguals=bilinguals, share=0.4)
    found = observed(learner, Full(agents=100_000), 300_000)
    assert [found["only_a"], found["only_b"]] == pytest.approx([a, b], abs=0.007)


@pytest.mark.parametrize(("share", "winner"), [(0.18, "only_b"), (0.25, "only_a")])
def test_the_prestigious_language_wins_from_above_21_percent(share, winner):
    learner = Competition(prestige=0.6, share=share)
    assert observed(learner, Full(agents=20_000), 10_000_000)[winner] == 1


def test_nobody_shifts_to_a_language_that_no_neighbour_speaks():
    learner = Competition(exponent=0.01, share=1, stop_at_consensus=False)
    found = observed(learner, Ring(agents=20), 5000, events=[Turnover(at_game=10)])
    assert found == {"only_a": 1, "only_b": 0, "bilingual": 0}


def test_a_third_language_is_refused():
    with pytest.raises((InputError, ValueError), match='"A" and "B"'):
        observed(Competition(), Full(), 100, events=[Commit(at_game=5, who=Who(count=1), word="C")])


def test_bilinguals_on_a_graph_pass_the_common_checks():
    assert check_learner(Competition(bilinguals=True), topology=Ring(agents=13)) is None


def test_a_pair_learns_two_states_and_succeeds_as_often_as_expected():
    pair = Network(edges=pl.DataFrame({"source": ["a"], "target": ["b"]}), directed=True)
    scenario = Scenario(learner=Signalling(), topology=pair, games=100_000, test_games=100_000)
    summary = run(scenario, report=False).summary
    assert summary["test"]["success"] > 0.95
    expected = summary["observed"]["expected_success"]
    assert summary["test"]["success"] == pytest.approx(expected, abs=0.003)


def test_one_signal_tells_nothing_and_balls_are_drawn_by_their_numbers():
    found = observed(Signalling(states=4, signals=1), Full(agents=5), 2000)
    assert found["expected_success"] == pytest.approx(0.25)
    draws = (np.arange(6) + 0.5) / 6
    assert [Signalling().draw_ball(np.array([1, 3, 2]), d) for d in draws] == [0, 1, 1, 1, 2, 2]


def test_each_seed_of_a_light_sweep_looks_at_its_own_graph(tmp_path):
    scenario = Scenario(learner=Competition(), topology=SmallWorld(), games=500, test_games=0)
    light = sweep(scenario, tmp_path / "light", seeds=3, keep="summary", jobs=1, report=False)
    for seed, share in light.table().select("seed", "observed.only_a").iter_rows():
        assert share == observed(Competition(), SmallWorld(), 500, seed=seed)["only_a"]


def test_competition_beside_another_kind_passes_the_common_checks():
    voters = LearnerGroup(who=Who(count=4), learner=Voter(preset="A"))
    assert check_learner(Competition(), learner_groups=[voters]) is None
