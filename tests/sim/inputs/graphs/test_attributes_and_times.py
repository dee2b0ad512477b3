"""What a network file says beside its edges: attributes, times and other spellings."""

import gzip

import networkx as nx
import numpy as np
import pytest
from graph_files import build, communities_of, edges_of, save, undirected

from sim import GraphFile, InputError


def read(folder, name, text, **settings):
    return build(GraphFile(path=save(folder, name, text), **settings))


@pytest.mark.parametrize("delimiter", [" ", ",", "\t", ";"])
@pytest.mark.parametrize("weight", ["weight", "years"])
def test_networkx_edge_list_with_several_attributes(tmp_path, delimiter, weight):
    club = nx.karate_club_graph()
    for a, b, edge in club.edges(data=True):
        edge.update(note='it\'s "a", b; c', years=np.float64(a + b / 2))
    nx.write_edgelist(club, tmp_path / "g.txt", delimiter=delimiter)
    society = build(GraphFile(path=tmp_path / "g.txt", weight=weight))
    expected = undirected((str(a), str(b), w) for a, b, w in club.edges(data=weight))
    assert (society.size, edges_of(society)) == (34, expected)


@pytest.mark.parametrize("data", [True, False])
def test_networkx_edge_list_of_a_lattice(tmp_path, data):
    lattice = nx.grid_2d_graph(3, 4)
    nx.write_edgelist(lattice, tmp_path / "g.txt", data=data)
    expected = undirected((str(a), str(b), 1) for a, b in lattice.edges)
    assert edges_of(build(GraphFile(path=tmp_path / "g.txt"))) == expected


def test_networkx_edge_list_of_names_with_spaces_is_refused(tmp_path):
    nx.write_edgelist(nx.davis_southern_women_graph(), tmp_path / "g.txt")
    with pytest.raises(InputError, match="double quotes"):
        build(GraphFile(path=tmp_path / "g.txt"))


GEXF = '<gexf><graph><edges><edge source="a" target="b" {}</edge></edges></graph></gexf>'
GRAPHML = (
    '<graphml><key id="k" attr.name="{}"/><graph><edge source="a" target="b">'
    '<data key="k">5</data></edge></graph></graphml>'
)
GML = "graph [ node [ id 1 ] node [ id 2 ] edge [ source 1 target 2 weight 2 {} 5 ] ]"


@pytest.mark.parametrize(
    ("name", "text", "timed"),
    [
        ("g.gexf", GEXF.format('start="1" end="4">'), True),
        ("g.gexf", GEXF.format('><spells><spell start="1"/></spells>'), True),
        ("g.gexf", GEXF.format(">"), False),
        ("g.graphml", GRAPHML.format("timestamp"), True),
        ("g.graphml", GRAPHML.format("sentiment"), False),
        ("g.gml", GML.format("start_time"), True),
        ("g.gml", GML.format("colour"), False),
        ("g.net", "*Vertices 2\n*Edges\n1 2 3 [5-10,12]\n", True),
        ("g.net", "*Vertices 2\n*Edges\n1 2 [5-*]\n", True),
        ("g.txt", "a b {'weight': 2, 'time': 4}\nb c {'weight': 1, 'time': 9}\n", True),
        ("g.csv", "from,to,weight,time\na,b,2,4\nb,c,1,9\n", True),
        ("g.csv", "from,to,met\na,b,2020-01-31\nb,c,2020-02-29\n", True),
        ("out.g", "% sym\n1 2 1 1246255200\n2 3 1 1246255300\n", True),
        ("g.csv", "from,to,kind\na,b,kin\nb,c,work\n", False),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_times_are_not_dropped_silently(tmp_path, name, text, timed):
    assert ("read as lasting" in str(read(tmp_path, name, text).notices)) == timed


def test_an_adjacency_list_may_give_an_edge_from_both_ends(tmp_path):
    text = "a b c\nb a\nd\n"
    society = read(tmp_path, "g.adjlist", text, format="neighbours")
    assert (society.size, edges_of(society)) == (4, undirected([("a", "b", 1), ("a", "c", 1)]))
    society = read(tmp_path, "g.adjlist", text, format="neighbours", directed=True)
    assert edges_of(society) == {("a", "b"): 1, ("a", "c"): 1, ("b", "a"): 1}


def test_ucinet_lists_ignore_letter_case(tmp_path):
    text = "dl n=3 format=edgelist1\nlabels embedded\ndata:\nOda Pim\npim RUI\n"
    expected = undirected([("Oda", "Pim", 1), ("Pim", "RUI", 1)])
    assert edges_of(read(tmp_path, "g.dl", text)) == expected


def test_gml_words_without_quotes(tmp_path):
    text = (
        "graph [ directed true node [ id 1 label Oda _side left ] "
        "node [ id 2 label Pim _side right ] edge [ source 1 target 2 weight 1e1 ] ]"
    )
    society = read(tmp_path, "g.gml", text, community="gml_side")
    assert edges_of(society) == {("Oda", "Pim"): 10}
    assert communities_of(society) == {"Oda": "left", "Pim": "right"}


def test_a_compressed_file_under_another_name_is_called_one(tmp_path):
    with pytest.raises(InputError, match="unpacked first"):
        read(tmp_path, "g.csv", gzip.compress(b"a,b\nb,c\n"))


def test_networkx_edge_list_whose_attributes_are_numbered(tmp_path):
    text = "a b {0: 1, 'weight': 2}\nb c {0: 1, 'weight': 3}\n"
    assert edges_of(read(tmp_path, "g.txt", text)) == undirected([("a", "b", 2), ("b", "c", 3)])


def test_a_numbered_header_between_spaces_is_not_added_to_its_edge(tmp_path):
    text = "0 1\n0 1\n0 2\n1 2\n2 3\n"
    with pytest.raises(InputError, match="could be the header or a row"):
        read(tmp_path, "g.txt", text)
    edges = edges_of(read(tmp_path, "g.txt", text, header=True))
    assert edges == undirected((a, b, 1) for a, b in ("01", "02", "12", "23"))
