"""Networks, label files and contact lists as people save them."""

import gzip
import io

import networkx as nx
import numpy as np
import pytest
import xlsxwriter
from graph_files import build, communities_of, edges_of, save, undirected

from learning import Naming
from sim import ContactFile, GraphFile, InputError, Scenario, check, run

EDGES = [("Zoë", "Mary Ann", 1.5), ("Mary Ann", "NA", 2), ("NA", "Zoë", 0.25), ("NA", "Li", 1)]
GROUPS = [("Zoë", "sales team"), ("Mary Ann", "R&D"), ("NA", "R&D"), ("Li", "sales team")]
CONTACTS = [(20, "Zoë", "Mary Ann"), (20, "Li", "Zoë"), (40.5, "Mary Ann", "NA"), (60, "NA", "Li")]


def lines(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def quoted(rows):
    return [[f'"{cell}"' if " " in str(cell) else cell for cell in row] for row in rows]


def workbook(rows):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
    return buffer.getvalue()


FORMS = {
    "clean.csv": lambda head, rows: lines([head, *rows]),
    "semicolons.csv": lambda head, rows: lines([head, *rows], ";"),
    "decimal-commas.csv": lambda head, rows: lines([head, *rows], ";").replace(".", ","),
    "tabs.tsv": lambda head, rows: lines([head, *rows], "\t"),
    "spaces.txt": lambda head, rows: lines(quoted([head, *rows]), "  "),
    "byte-order-mark.csv": lambda head, rows: "\ufeff" + lines([head, *rows]),
    "crlf.csv": lambda head, rows: lines([head, *rows]).replace("\n", "\r\n"),
    "blank-rows.csv": lambda head, rows: lines([[], head, *rows[:2], [], ["", ""], *rows[2:], []]),
    "title.csv": lambda head, rows: "Our office\n\n" + lines([head, *rows]),
    "comments.csv": lambda head, rows: "# by hand\n% 2024\n" + lines([head, *rows]) + "# end\n",
    "commented-header.tsv": lambda head, rows: "# " + lines([head, *rows], "\t"),
    "no-header.csv": lambda head, rows: lines(rows),
    "capitals.csv": lambda head, rows: lines([[name.title() for name in head], *rows]),
    "other-order.csv": lambda head, rows: lines(row[::-1] for row in [head, *rows]),
    "stray-spaces.csv": lambda head, rows: lines([head, *rows], " , "),
    "decomposed-accent.csv": lambda head, rows: lines([head, *rows]).replace("ë", "e\u0308", 1),
    "row-numbers.csv": lambda head, rows: lines(
        [["", *head], *([number, *row] for number, row in enumerate(rows))]
    ),
    "packed.csv.gz": lambda head, rows: gzip.compress(lines([head, *rows]).encode()),
    "book.xlsx": lambda head, rows: workbook([head, *rows]),
}


@pytest.mark.parametrize("form", FORMS)
def test_an_edge_list_and_its_label_file_in_any_form(tmp_path, form):
    path = save(tmp_path, form, FORMS[form](["source", "target", "weight"], EDGES))
    labels = save(tmp_path, f"labels-{form}", FORMS[form](["node", "group"], GROUPS))
    # Nothing tells a first line of two names from a header.
    layout = {"header": False} if form == "no-header.csv" else {}
    society = build(GraphFile(path=path, labels=labels, labels_layout=layout))
    assert edges_of(society) == undirected(EDGES)
    assert communities_of(society) == dict(GROUPS)


@pytest.mark.parametrize("form", FORMS)
def test_a_contact_list_in_any_form(tmp_path, form):
    path = save(tmp_path, form, FORMS[form](["t", "i", "j"], CONTACTS))
    if form == "other-order.csv":
        path = save(tmp_path, form, FORMS[form](["time", "source", "target"], CONTACTS))
    society = build(ContactFile(path=path, directed=True))
    games, labels = society.upcoming(np.zeros((4, 3))), society.agents()["label"]
    ends = labels.gather(games.speaker), labels.gather(games.listener)
    assert list(zip(games.time, *ends, strict=True)) == CONTACTS


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("g.gml", nx.write_gml),
        ("g.GML.gz", nx.write_gml),
        ("g.graphml", nx.write_graphml),
        ("g.graphml.gz", nx.write_graphml),
        ("g.net", nx.write_pajek),
        ("g.net.gz", nx.write_pajek),
        ("g.csv", lambda graph, path: nx.write_weighted_edgelist(graph, path, delimiter=",")),
        ("g.tsv", lambda graph, path: nx.write_edgelist(graph, path, delimiter="\t")),
    ],
)
@pytest.mark.parametrize("directed", [False, True])
def test_what_networkx_writes(tmp_path, name, write, directed):
    graph = nx.DiGraph() if directed else nx.Graph()
    graph.add_weighted_edges_from(EDGES)
    write(graph, str(tmp_path / name))
    told = {"directed": directed} if name.endswith("sv") else {}
    expected = {(a, b): weight for a, b, weight in EDGES} if directed else undirected(EDGES)
    assert edges_of(build(GraphFile(path=tmp_path / name, **told))) == expected


@pytest.mark.parametrize("graph", [nx.karate_club_graph(), nx.path_graph(4)])
def test_networkx_edge_lists_with_attributes_after_spaces(tmp_path, graph):
    nx.write_edgelist(graph, tmp_path / "g.edgelist")
    expected = undirected((str(a), str(b), w) for a, b, w in graph.edges(data="weight", default=1))
    assert edges_of(build(GraphFile(path=tmp_path / "g.edgelist"))) == expected


def test_gml_may_repeat_edges_and_lack_labels(tmp_path):
    nodes = "node [ id 1 side 0 ] node [ id 2 side 1 ]"
    edges = "edge [ source 1 target 2 value 2 ] edge [ source 2 target 1 value 3 ]"
    path = save(tmp_path, "g.gml", f'Creator "me"\ngraph\n[ {nodes} {edges} ]')
    assert "not used: 'value'" in " ".join(build(GraphFile(path=path)).notices)
    society = build(GraphFile(path=path, weight="value", community="side"))
    assert edges_of(society) == undirected([("1", "2", 5)])
    assert communities_of(society) == {"1": "0", "2": "1"}


@pytest.mark.parametrize(
    ("links", "expected"),
    [
        ("*Arcs\n*Edges\n% 3 4\n1 2 2.5\n2 3 c Blue", undirected([("1", "2", 2.5), ("2", "3", 1)])),
        ("*Arcs\n1 2\n*Edges\n2 3 4", {("1", "2"): 1, ("2", "3"): 4, ("3", "2"): 4}),
        ("*Edgeslist\n1 2 3", undirected([("1", "2", 1), ("1", "3", 1)])),
        ("*Matrix\n0 2 0 0\n0 0 0 0\n1 0 0 0\n0 0 0 0", {("1", "2"): 2, ("3", "1"): 1}),
    ],
)
@pytest.mark.parametrize("vertices", ["", '1 "Al"\n2 "Al"\n3 "O\'Neil" 0.1 0.2\n4 "Bo"\n'])
def test_pajek_sections(tmp_path, links, expected, vertices):
    society = build(GraphFile(path=save(tmp_path, "g.net", f"*Vertices 4\n{vertices}{links}\n")))
    assert (society.size, edges_of(society)) == (4, expected)


def test_columns_by_name_or_number_and_a_notice_of_the_rest(tmp_path):
    path = save(tmp_path, "g.csv", "year,boss,clerk,letters\n1990,a,b,3\n1991,b,c,4\n1991,c,a,1\n")
    society = build(GraphFile(path=path, source="boss", target=3, weight="letters"))
    assert edges_of(society) == undirected([("a", "b", 3), ("b", "c", 4), ("a", "c", 1)])
    assert "Not used: 'year'" in " ".join(society.notices)


def test_a_label_file_that_covers_other_agents(tmp_path):
    path, labels = save(tmp_path, "g.txt", "1 2\n2 3\n"), save(tmp_path, "l.txt", "1 0\n2 1\n9 1\n")
    society = build(GraphFile(path=path, labels=labels))
    assert communities_of(society) == {"1": "0", "2": "1", "3": None}
    assert "left out: 1 ('9')" in " ".join(society.notices)
    assert "no community: 1 ('3')" in " ".join(society.notices)
    assert build(GraphFile(path=path, labels=labels, labelled_isolates=True)).fragments() == (1, 2)


def test_ids_that_were_saved_as_floats_are_the_same_agents(tmp_path):
    society = build(GraphFile(path=save(tmp_path, "g.csv", "from,to\n1,2.0\n2,10.0\n")))
    assert edges_of(society) == undirected([("1", "2", 1), ("2", "10", 1)])


def test_contacts_with_dates(tmp_path):
    path = save(tmp_path, "c.csv", "time,i,j\n2024-01-31 09:00:00,1,2\n2024-01-31 09:01:30,2,3\n")
    games = build(ContactFile(path=path, from_zero=True)).upcoming(np.zeros((2, 3)))
    assert games.time.tolist() == [0, 90]


@pytest.mark.parametrize(
    ("kind", "name", "content", "settings", "message"),
    [
        (GraphFile, "g.txt", "a b\nb c\nMary Ann b\nc a\nc d\n", {}, "line 3.*double quotes"),
        (GraphFile, "g.txt", "a b\nb c\nM A b\nc a\nc d\n", {"weights": "ignore"}, "line 3"),
        (GraphFile, "g.csv", "1,2,1\n2,3,\n3,1,2\n", {}, "line 2 has no finite weight"),
        (GraphFile, "g.csv", "1,2,1\n2,3,1\n3,1,lots\n", {}, "line 3: 'lots'"),
        (GraphFile, "g.csv", "1,2\n2,\n3,1\n", {}, "line 2"),
        (GraphFile, "g.csv", "1\n2\n3\n", {}, "no column left for the target"),
        (GraphFile, "g.csv", "source,target\n1,2\n", {"weight": "w"}, "no column 'w'"),
        (GraphFile, "g.csv", "1,2\n", {"community": "club"}, "set `labels` too"),
        (GraphFile, "g.gml", "graph [ node [", {}, "cannot be read as gml"),
        (GraphFile, "g.graphml", "<graphml", {}, "cannot be read as graphml"),
        (GraphFile, "g.net", "*Vertices 2\n*Edges\n1 3\n", {}, "line 3.*no vertex 3"),
        (GraphFile, "g.net", "*Vertices 2000000000\n", {}, "limit of 1,000,000"),
        (GraphFile, "g.gexf", "<gexf/>", {}, "holds no network"),
        (ContactFile, "c.txt", "980 1 2\n1.020 2 3\n", {}, "line 2.*topology.decimal"),
        (ContactFile, "c.txt", "7 2 10\n3 2 20\n5 7 30\n", {}, "Set time = 3"),
        (ContactFile, "c.txt", "10 1 2\n20 2 3\nNA 1 3\n", {}, "line 3: 'NA' is no time"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_cause(
    tmp_path, kind, name, content, settings, message
):
    topology = kind(path=save(tmp_path, name, content), **settings)
    with pytest.raises(InputError, match=message):
        check(Scenario(topology=topology, learner=Naming()))


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("1 a\n2 a\n1 b\n", "two communities"),
        ("7 a\n8 a\n", "same labels"),
        ("node,group\n1,\n2,\n", "gives nobody a community"),
    ],
)
def test_a_label_file_that_does_not_fit(tmp_path, labels, message):
    path, labels = save(tmp_path, "g.txt", "1 2\n2 3\n"), save(tmp_path, "l.txt", labels)
    with pytest.raises(ValueError, match=message):
        build(GraphFile(path=path, labels=labels))


EMAIL = {"path": "email-Eu-core.txt", "labels": "email-Eu-core-department-labels.txt"}
WORKPLACE = {"path": "workplace_InVS15_tij.dat.gz", "labels": "workplace_InVS15_metadata.txt"}
RATINGS = {"path": "soc-sign-bitcoinalpha.csv", "directed": True}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "agents", "edges", "communities"),
    [
        ({"kind": "file", "path": "dolphins.net"}, 62, 159, 0),
        ({"kind": "file", "path": "football.gml", "community": "value"}, 115, 613, 12),
        ({"kind": "file", **EMAIL, "directed": True}, 1005, 25_571 - 642, 42),
        ({"kind": "file", **EMAIL}, 1005, 16_064, 42),
        ({"kind": "file", **RATINGS, "weights": "absolute"}, 3783, 24_186, 0),
        ({"kind": "file", **RATINGS, "weights": "positive"}, 3783, 22_650, 0),
        ({"kind": "contacts", **WORKPLACE}, 217, 4274, 12),
    ],
)
def test_published_networks_run_at_their_published_sizes(
    tmp_path, data, settings, agents, edges, communities
):
    given = {"topology": settings, "learner": {"kind": "naming"}, "games": 2000, "test_games": 0}
    result = run(Scenario.of(given, base=data / "networks"), tmp_path / "run", report=False)
    graph = result.summary["graph"]
    assert (result.summary["games"], graph["agents"], graph["edges"]) == (2000, agents, edges)
    assert result.agents()["community"].drop_nulls().n_unique() == communities


def test_signed_ratings_name_the_cause_and_the_setting(data):
    topology = GraphFile(path=data / "networks" / RATINGS["path"])
    with pytest.raises(InputError, match=r'1,536 of 24,186 are negative.*weights = "positive"'):
        check(Scenario(topology=topology, learner=Naming()))


def test_contacts_and_weighted_edges_are_not_taken_for_each_other(tmp_path):
    pairs = list(nx.karate_club_graph().edges)
    contacts = save(tmp_path, "c.txt", lines((100 + n, *pair) for n, pair in enumerate(pairs)))
    edges = save(tmp_path, "e.txt", lines((*pair, 1 + n % 3) for n, pair in enumerate(pairs)))
    untimed = {"weights": "ignore", "source": 2, "target": 3}
    for wrong in ({}, {"weights": "ignore"}):
        with pytest.raises(InputError, match='kind = "contacts"'):
            build(GraphFile(path=contacts, **wrong))
    with pytest.raises(InputError, match='kind = "file"'):
        build(ContactFile(path=edges))
    fine = GraphFile(path=edges), GraphFile(path=contacts, **untimed), ContactFile(path=contacts)
    assert [build(topology).size for topology in fine] == [34] * 3


def test_labels_that_differ_only_in_case_are_named(tmp_path):
    path = save(tmp_path, "e.csv", lines([("from", "to"), ("Ann", "Bo"), ("bo", "Cy")]))
    assert any("'Bo', 'bo'" in notice for notice in build(GraphFile(path=path)).notices)
