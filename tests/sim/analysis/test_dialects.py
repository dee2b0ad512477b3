import networkx as nx
import numpy as np
import pytest
from made_folders import add_evaluation, everyone_plays, games_of, make_run
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from sim.analysis import Results
from sim.analysis.language.clustering import _groups, _merges, _pair_sums, _rate
from sim.errors import InputError


def cluster(hits, tries, threshold):
    """Each agent's group by average linkage alone, once no two groups reach the threshold."""
    merges = _merges(_pair_sums(hits, tries))
    return _groups(len(hits), [merge for merge in merges if _rate(merge.sums) >= threshold])


def measured(tmp_path, *tongues, edges=None, communities="nnnsss"):
    """A run in which, at each moment, agents understand those with the same letter."""
    folder = make_run(tmp_path / "r", games_of(3), agents=6, communities=list(communities))
    for game, tongue in enumerate(tongues):
        games = everyone_plays(range(6), lambda s, h, tongue=tongue: tongue[s] == tongue[h])
        add_evaluation(folder, games, "who", game, "all", edges)
    return Results(folder)


def test_intelligibility_between_agents_and_between_communities(tmp_path):
    results = measured(tmp_path, "aaaabb")
    pairs = {
        (s, h): v for s, h, v in results.intelligibility()["speaker", "listener", "success"].rows()
    }
    assert (len(pairs), pairs["a0", "a3"], pairs["a4", "a3"]) == (30, 1, 0)
    between = results.intelligibility("community")["speaker", "listener", "games", "success"]
    assert between.rows() == [
        ("n", "n", 12, 1),
        ("n", "s", 18, 1 / 3),
        ("s", "n", 18, 1 / 3),
        ("s", "s", 12, 1 / 3),
    ]


def test_dialects_keep_their_numbers_and_are_set_against_communities(tmp_path):
    results = measured(tmp_path, "aaabbb", "aabbbb", "aabbcc", "abcddd", "abcdef")
    assert [part["dialect"].to_list() for part in results.dialects().partition_by("game")] == [
        [0, 0, 0, 1, 1, 1],
        [0, 0, 1, 1, 1, 1],
        [0, 0, 1, 1, 2, 2],
        [None, None, None, 2, 2, 2],
        [None] * 6,
    ]
    agreement = results.dialect_agreement()
    assert agreement.select("dialects", "alone").rows() == [(2, 0), (2, 0), (3, 0), (1, 3), (0, 6)]
    # Of 15 pairs, 6 share a community. In the third, 3 share a dialect and 2 share both.
    assert agreement["adjusted_rand"].to_list()[::2] == pytest.approx([1, 0.8 / 3.3, 0])


@pytest.mark.parametrize("seed", range(5))
def test_clusters_are_scipys_average_linkage_when_every_pair_played(seed):
    rates = np.random.default_rng(seed).random((25, 25))
    ours = cluster(rates * 20, np.full((25, 25), 20.0), 0.55)
    distances = squareform(1 - (rates + rates.T) / 2, checks=False)
    theirs = fcluster(linkage(distances, "average"), 0.45, "distance")
    assert 1 < len(set(theirs)) < 25
    assert ((ours[:, None] == ours) == (theirs[:, None] == theirs)).all()


def test_pure_speakers_share_a_dialect_through_their_listeners():
    tries = np.zeros((5, 5))
    tries[:3, 3:] = 10
    hits = np.zeros((5, 5))
    hits[[0, 1, 2], [3, 3, 4]] = 9
    assert cluster(hits, tries, 0.6).tolist() == [0, 0, 2, 0, 2]


def test_intelligibility_by_distance(tmp_path):
    graph = nx.path_graph(5)
    found = measured(tmp_path, "aaabbb", edges=list(graph.edges)).intelligibility_by_distance()
    assert found.select("distance", "pairs", "success").rows() == [
        (1, 8, 3 / 4),
        (2, 6, 1 / 3),
        (3, 4, 0),
        (4, 2, 0),
        (None, 10, 2 / 5),
    ]


def test_under_full_mixing_everyone_is_a_neighbour(tmp_path):
    found = measured(tmp_path, "aaabbb").intelligibility_by_distance()
    assert found.select("distance", "success").rows() == [(1, 0.4)]


def test_a_run_without_the_event_says_which_to_add(tmp_path):
    with pytest.raises(InputError, match=r"Intelligibility\(\)"):
        measured(tmp_path).dialects()
