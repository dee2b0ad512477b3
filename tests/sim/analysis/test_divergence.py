"""The divergences, on samples of languages whose true divergence is known."""

from itertools import product

import numpy as np
import polars as pl
import pytest
from scipy.spatial.distance import jensenshannon
from scipy.stats import entropy, multinomial

from sim.analysis.language.divergence import TERMS, compare, estimates, paper_divergences


def truth(p, q, classes=5):
    """Of languages whose classes are equally common."""

    def surprise(shares):
        return sum((1 - classes * shares) ** j / j for j in range(1, TERMS + 1))

    own = p @ surprise(p) + q @ surprise(q)
    mixture, disjoint = (p + q) @ surprise((p + q) / 2), p @ surprise(p / 2) + q @ surprise(q / 2)
    return (p - q) @ (surprise(q) - surprise(p)), (mixture - own) / (disjoint - own)


def language(words, slips=0.0):
    """Class c is called `words[c]`, but for slips to any of ten words."""
    return ((1 - slips) * np.eye(10)[words] + slips / 10).ravel() / 5


ONE, OTHER, SIMILAR = [0, 1, 2, 3, 4], [5, 6, 7, 8, 9], [0, 1, 2, 4, 3]


def measured(p, q, agents, games, seed=0):
    random, speaker = np.random.default_rng(seed), np.arange(games) % agents
    place = speaker % 2
    cell = np.where(place, random.choice(len(q), games, p=q), random.choice(len(p), games, p=p))
    speech = {"speaker": speaker, "place": place, "class": cell // 10, "word": cell % 10}
    return paper_divergences(pl.DataFrame(speech).with_columns(traveller=False)).row(0, named=True)


SIZES = [(8, 10_000), (80, 10_000), (400, 10_000), (8, 200_000), (400, 200_000)]


@pytest.mark.parametrize(("agents", "games"), SIZES)
@pytest.mark.parametrize(("words", "slips"), [(OTHER, 0), (OTHER, 0.1), (SIMILAR, 0.1), (ONE, 0.1)])
def test_the_value_depends_neither_on_agents_nor_on_games(agents, games, words, slips):
    p, q = language(ONE, slips), language(words, slips)
    found, (divergence, shannon) = measured(p, q, agents, games), truth(p, q)
    assert found["inter_local"] == pytest.approx(divergence, rel=0.04, abs=0.03)
    assert found["inter_local_js"] == pytest.approx(shannon, abs=0.025)
    assert found["intra_local"] < 0.03
    assert found["intra_local_js"] < 0.01


def test_two_samples_of_one_language_average_exactly_nothing():
    shares, samples = [0.6, 0.3, 0.1], {}
    for size in (4, 7):
        counts = [c for c in product(range(size + 1), repeat=3) if sum(c) == size]
        samples[size] = np.array(counts, float), multinomial(size, shares).pmf(counts)
    (short, one), (long, other) = samples.values()
    found = estimates(np.vstack([short, long]), 3)[0, : len(short), len(short) :]
    assert one @ found @ other == pytest.approx(0, abs=1e-12)
    assert found.max() > 1


@pytest.mark.parametrize(
    ("shares", "error"), [([[6.5, 3.5], [4, 6]], 1e-4), ([[5, 3, 2], [1, 4, 5]], 0.02)]
)
def test_long_samples_of_common_words_give_the_textbook_values(shares, error):
    """The series falls a little short of the logarithm for a word that has a tenth of a class."""
    counts = np.array(shares) * 1e6
    divergence, shannon = compare(counts)
    p, q = counts
    assert divergence[0, 1] == pytest.approx(entropy(p, q) + entropy(q, p), abs=error)
    assert shannon[0, 1] == pytest.approx(jensenshannon(p, q, base=2) ** 2, abs=error)


@pytest.mark.parametrize("classes", [1, 5, 48, 625])
@pytest.mark.parametrize("shared", [0, 0.4, 1])
def test_the_value_does_not_depend_on_the_number_of_classes(classes, shared):
    alike = np.arange(classes) < round(shared * classes)
    p, q = np.eye(10)[np.zeros(classes, int)], np.eye(10)[np.where(alike, 0, 1)]
    found = measured(p.ravel() / classes, q.ravel() / classes, agents=4, games=20_000)
    unrelated = 2 * sum(1 / j for j in range(1, TERMS + 1))
    assert found["inter_local"] == pytest.approx((1 - alike.mean()) * unrelated, abs=0.1)
    assert found["inter_local_js"] == pytest.approx(1 - alike.mean(), abs=0.02)
    assert found["intra_local"] == pytest.approx(0, abs=1e-9)


def test_one_language_is_one_whatever_its_speakers_talk_about():
    p, q = (language(ONE) * 5 * np.repeat(topics, 10) for topics in ([0.2] * 5, [0.6] + [0.1] * 4))
    assert measured(p, q, agents=4, games=4000)["inter_local"] == pytest.approx(0, abs=1e-9)
    p, q = np.eye(20)[[0, 10]]
    assert measured(p, q, agents=4, games=4000)["inter_local"] is None


def test_words_too_rare_for_the_series_give_no_divergence():
    p = np.arange(200) < 100
    counts = np.random.default_rng(0).multinomial(20_000, np.array([p, ~p, p]) / 100)
    divergence, shannon = compare(counts.astype(float))
    assert np.isnan(divergence[0, 1:]).all()
    assert shannon[0, 1:] == pytest.approx((1, 0), abs=0.01)


def test_samples_too_short_for_their_many_words_give_no_divergence():
    p = np.tile(np.arange(10) < 5, 20)
    found = measured(p / 100, ~p / 100, agents=200, games=10_000)
    assert found["inter_local"] is None
    assert (found["inter_local_js"], found["intra_local_js"]) == pytest.approx((1, 0), abs=0.03)
    found = measured(p / 100, ~p / 100, agents=10, games=10_000)
    assert found["inter_local"] == pytest.approx(truth(p / 100, ~p / 100, 20)[0], rel=0.02)
