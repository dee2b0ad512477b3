"""Dialects among made agents, with noise and with planted groups."""

import numpy as np
import pytest

from sim.analysis.language.clustering import supported_groups


def found(rates, games=20, seed=0, chance=0.0):
    hits = np.random.default_rng(seed).binomial(games, rates).astype(float)
    tries = np.full(rates.shape, float(games))
    groups = supported_groups(hits, tries, (1 + chance) / 2, chance + 0.1)
    return [group.tolist() for group in groups]


def planted(sizes, within, between):
    group = np.repeat(np.arange(len(sizes)), sizes)
    truth = [np.flatnonzero(group == number).tolist() for number in range(len(sizes))]
    return np.where(group[:, None] == group, within, between), truth


@pytest.mark.parametrize("agents", [6, 20, 100])
@pytest.mark.parametrize("games", [1, 20])
@pytest.mark.parametrize("chance", [0, 0.25])
def test_pairs_that_all_succeed_half_the_time_are_one_dialect(agents, games, chance):
    for seed in range(10):
        assert len(found(np.full((agents, agents), 0.5), games, seed, chance)) <= 1
    assert found(np.full((agents, agents), 0.5), 20, 0, chance) == [list(range(agents))]


@pytest.mark.parametrize("seed", range(10))
def test_uneven_agents_and_uneven_pairs_are_no_dialects(seed):
    random = np.random.default_rng(seed)
    skill, luck = random.normal(0, 0.06, 40), random.normal(0, 0.1, (40, 40))
    rates = (0.55 + skill[:, None] + skill + luck + luck.T).clip(0, 1)
    assert [len(group) >= 38 for group in found(rates, seed=seed, chance=0.15)] == [True]


def test_agents_who_only_guess_share_no_dialect():
    assert found(np.full((30, 30), 0.25), chance=0.25) == []


@pytest.mark.parametrize(
    ("sizes", "within", "between"),
    [
        ((20, 20), 0.9, 0.3),
        ((50, 50), 0.6, 0.4),
        ((30, 20, 10), 0.4, 0.1),
        ((60, 3), 0.9, 0.2),
        ((5,) * 12, 0.8, 0.2),
        ((2,) * 30, 1.0, 0.0),
    ],
)
def test_planted_dialects_are_found(sizes, within, between):
    rates, truth = planted(sizes, within, between)
    for seed in range(5):
        assert found(rates, seed=seed) == truth


def test_dialects_within_languages_are_found_and_newcomers_stand_alone():
    rates, truth = planted((15, 15, 15, 1), 0.9, 0.0)
    rates[:15, 15:30] = rates[15:30, :15] = 0.4
    assert found(rates) == truth[:3]


def test_groups_that_understand_each_other_well_are_one_dialect():
    assert len(found(planted((20, 20), 0.99, 0.8)[0])) == 1
