"""Files in the shapes that other tools save, with invented values and known results."""

from pathlib import Path

import numpy as np
import pytest
from graph_files import build, communities_of, edges_of

from sim import ContactFile, GraphFile, InputError, Table

CASES = Path(__file__).parent / "cases"
PLAIN = {frozenset(line.split(",")) for line in (CASES / "plain-edges.csv").read_text().split()[1:]}


def graph(name, **settings):
    return build(GraphFile(path=CASES / name, **settings))


def contacts(name, **settings):
    society = build(ContactFile(path=CASES / name, **settings))
    pairs = edges_of(society)
    return society.size, len(pairs), sum(pairs.values())


@pytest.mark.parametrize(
    ("name", "settings", "agents", "edges", "directed", "weight"),
    [
        ("out.two-mode", {}, 13, 14, False, 14),
        ("out.one-way", {}, 12, 24, True, 24),
        ("gephi-directed.csv", {}, 12, 24, True, 24),
        ("two-mode-matrix.net", {}, 7, 6, False, 6),
        ("two-networks.paj", {"network": "talk"}, 4, 3, False, 3),
        ("with-partition.paj", {}, 4, 3, False, 3),
        ("pajek-matrix.mat", {}, 4, 4, True, 4),
        ("r-write-table-edges.txt", {}, 12, 24, False, 116),
        ("r-write-csv-v3.csv", {}, 12, 24, False, 116),
        ("pandas-edges-noindex.csv", {"header": True}, 12, 24, False, 24),
        ("matrix-r-csv.csv", {}, 12, 24, False, 24),
        ("matrix-two-mode.csv", {}, 18, 30, False, 30),
        ("pattern.mtx", {}, 12, 24, False, 24),
        ("small.gexf", {}, 4, 3, False, 3),
        ("ucinet-edgelist.dl", {}, 12, 24, False, 116),
        ("ucinet-two-matrices.dat", {"network": "SEEN"}, 12, 24, False, 24),
        ("i-j-unixtime.txt", {"weights": "ignore"}, 12, 21, False, 21),
        ("dict-edges.edgelist", {}, 5, 5, False, 20),
        ("quoted-comma.txt", {}, 4, 5, True, 5),
        ("dl-case.dl", {}, 3, 2, False, 2),
        ("gml-underscore.gml", {}, 3, 2, False, 2),
        ("gml-bare-word.gml", {"weight": "value"}, 3, 2, False, 7),
        ("packed.graphmlz", {}, 6, 6, False, 6),
        ("neighbours.csv", {"format": "neighbours"}, 6, 6, False, 6),
        ("no-banner.mtx", {"format": "edges", "skip": 1}, 5, 5, False, 5),
        ("pajek-title.net", {}, 3, 2, False, 2),
        ("dynamic-weight.gexf", {"weights": "ignore"}, 3, 2, False, 2),
    ],
)
def test_graphs(name, settings, agents, edges, directed, weight):
    society = graph(name, **settings)
    found = edges_of(society)
    assert (society.size, len(found), society.directed) == (agents, edges, directed)
    assert sum(found.values()) == weight
    assert society.fragments()[0] == (name == "matrix-two-mode.csv")  # it has an empty row
    if edges == 24 and not name.startswith("pandas"):
        assert set(map(frozenset, found)) == PLAIN


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("two-networks.paj", r"'talk', 'trade'.*topology\.network"),
        ("ucinet-two-matrices.dat", r"'SEEN', 'TIMES'.*topology\.network"),
        ("pandas-edges-noindex.csv", r"line 1.*topology\.header"),
        ("i-j-unixtime.txt", r'column 3 seems to hold times, not weights.*kind = "contacts"'),
        ("neighbours.csv", r'^If each line is an agent and its neighbours.*format = "neighbours"'),
        ("no-banner.mtx", r'%%MatrixMarket.*format = "edges".*skip'),
        ("dynamic-weight.gexf", r'weights change over time.*weights = "ignore"'),
    ],
)
def test_a_file_that_could_be_two_graphs_asks(name, message):
    with pytest.raises(InputError, match=message):
        graph(name)


def test_the_second_network_of_a_file():
    pairs = {frozenset(pair) for pair in (("b1", "b3"), ("b2", "b4"), ("b1", "b4"))}
    assert set(edges_of(graph("two-networks.paj", network=2))) == pairs
    assert edges_of(graph("ucinet-two-matrices.dat", network="TIMES"))["1", "6"] == 4


@pytest.mark.parametrize(
    ("name", "sizes"),
    [("out.two-mode", [8, 5]), ("matrix-two-mode.csv", [12, 6]), ("weighted-rect.mtx", [11, 12])],
)
def test_every_edge_joins_the_two_modes(name, sizes):
    society = graph(name, community="mode")
    modes = communities_of(society)
    assert [list(modes.values()).count(mode) for mode in "12"] == sizes
    assert all({modes[end] for end in edge} == {"1", "2"} for edge in edges_of(society))


def test_the_weights_of_a_rectangular_matrix():
    weights = edges_of(graph("weighted-rect.mtx"))
    assert (len(weights), set(weights.values())) == (24, {1, 2, 3, 4, 5})
    assert weights[frozenset(("row-1", "column-3"))] == 5


def test_a_pajek_partition_can_be_the_communities():
    society = graph("with-partition.paj", community="side")
    assert communities_of(society) == {"a1": "1", "a2": "1", "a3": "2", "a4": "2"}


@pytest.mark.parametrize(
    "name",
    ["out.timed", "dates-nohead.csv", "dates-dmy.tsv", "dates-compact.csv", "contacts.dat.zip"],
)
def test_contacts(name):
    assert contacts(name) == (12, 21, 40)


def test_compact_dates_are_a_day_apart():
    society = build(ContactFile(path=CASES / "dates-compact.csv", from_zero=True))
    assert f"from time 0 to {39 * 86_400}, repeated every {40 * 86_400}" in str(society.notices)


def test_codes_are_not_people():
    with pytest.raises(InputError, match=r'line 4.*topology\.missing = \["-1", "-2"\]'):
        contacts("bluetooth.csv")
    assert contacts("bluetooth.csv", missing=[-1, -2]) == (11, 14, 20)
    assert contacts("bluetooth.csv", missing=[])[::2] == (13, 40)


def test_an_observation_without_a_partner():
    with pytest.raises(InputError, match=r'line 5.*topology\.missing = \[""\]'):
        contacts("empty-agent.tsv")
    assert contacts("empty-agent.tsv", missing=[""]) == (3, 3, 3)


def test_gephi_nodes():
    society = graph("plain-edges.csv", labels=CASES / "gephi-nodes.csv")
    assert communities_of(society) == {str(agent): str(agent % 3) for agent in range(1, 13)}


@pytest.mark.parametrize("name", ["netz-nodes.csv", "netz-nodes2.csv"])
def test_netzschleuder_nodes(name):
    society = graph("netz-edges.csv", labels=CASES / name)
    assert communities_of(society) == {str(agent): "ba"[agent // 6] for agent in range(12)}


def test_arff():
    readings = Table(path=CASES / "three-kinds.arff").load(np.random.default_rng(0)).readings
    assert readings.columns == ["len", "mass", "depth", "span", "kind"]
    assert [sensor.dtype.is_numeric() for sensor in readings] == [True] * 4 + [False]
    assert (readings.height, readings.row(-1)) == (40, (9.9, 11.3, 10.7, 8.4, "cc"))
