"""Times, agents, communities and attributes are found by evidence."""

from datetime import UTC, datetime, timedelta
from itertools import permutations

import networkx as nx
import numpy as np
import polars as pl
import pytest
from graph_files import build, communities_of, edges_of, save, undirected

from sim import ContactFile, GraphFile, InputError
from sim.inputs.graphs.lists import PairList
from sim.inputs.tables import File, Layout, read_records
from topology import Contacts, Network

START = datetime(2020, 9, 11, 0, 4, 30, tzinfo=UTC)
MOMENTS = [START + timedelta(hours=12 * step, minutes=step) for step in range(8)]


def contacts(folder, text, dates=None):
    records = read_records(File(save(folder, "c.txt", text), Layout(), "topology"), ())
    graph = PairList(records, dict.fromkeys(("time", "source", "target")), None).contacts(dates)
    return graph.edges.select("time", "source", "target").rows()


@pytest.mark.parametrize("separator", ["\t", " "])
@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y/%m/%d %H:%M:%S.000",
        "%d/%m/%Y %H:%M:%S",
        "%d.%m.%y %H:%M:%S",
        "%m/%d/%Y %I:%M:%S %p",
        "%d-%b-%Y %H:%M:%S",
        "%Y%m%d%H%M%S",
        "%Y%m%d %H:%M:%S",
    ],
)
def test_dates_as_people_write_them(tmp_path, form, separator):
    text = "".join(separator.join(["1", "2", moment.strftime(form)]) + "\n" for moment in MOMENTS)
    assert contacts(tmp_path, text) == [(moment.timestamp(), "1", "2") for moment in MOMENTS]


@pytest.mark.parametrize(
    "written",
    [
        "Fri, 11 Sep 2020 02:04:30 +0200",
        "September 10th, 2020 8:34:30 pm -03:30",
        "11 Sept 2020 0:04:30",
    ],
)
def test_month_names_and_zones(tmp_path, written):
    assert contacts(tmp_path, f"1\t2\t{written}\n" * 2)[0][0] == START.timestamp()


def test_day_and_month_that_could_be_swapped_ask(tmp_path):
    text = "01/02/2024,a,b\n03/02/2024,b,a\n"
    with pytest.raises(InputError, match=r"line 1.*topology\.dates"):
        contacts(tmp_path, text)
    for dates, days in (("day-first", 2), ("month-first", 60)):
        first, second = contacts(tmp_path, text, dates)
        assert second[0] - first[0] == days * 86_400


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("13/01/2024,a,b\n31/02/2024,b,a\n", "line 2: '31/02/2024' is no time"),
        ("2024-01-01 09:00Z,a,b\n2024-01-01 10:00,b,a\n", "line 2.*is no time"),
        ("23:59,a,b\n00:01,b,a\n", "line 2.*next day"),
        ("1,2,1600000000,1600000020\n2,3,1600000040,1600000060\n", "which of.*holds the times"),
        ("1600000000,1600000020,1,2\n1600000000,1600000060,2,3\n", "which of.*holds the times"),
    ],
)
def test_times_that_cannot_be_read(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        contacts(tmp_path, text)


@pytest.mark.parametrize("start", [20, 1_600_000_000, 1_600_000_000_000])
@pytest.mark.parametrize("first_id", [0, 300_000_000])
@pytest.mark.parametrize("order", ["tij", "ijt"])
def test_the_times_may_come_first_or_last(tmp_path, order, first_id, start):
    pairs = np.random.default_rng(0).integers(20, size=(60, 2)) + first_id
    rows = [(start + 20 * step, str(i), str(j)) for step, (i, j) in enumerate(pairs)]
    text = "".join(" ".join(str(row["tij".index(at)]) for at in order) + "\n" for row in rows)
    assert contacts(tmp_path, text) == rows
    with pytest.raises(InputError, match='kind = "contacts"'):
        build(GraphFile(path=tmp_path / "c.txt"))


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_label_file_in_any_order_of_columns(tmp_path, order):
    rows = [("who", "called", "side")] + [(n, f"unit{n}", "xy"[n % 2]) for n in range(1, 7)]
    text = "".join(",".join(str(row[at]) for at in order) + "\n" for row in rows)
    path = save(tmp_path, "g.txt", "1 2\n3 4\n5 6\n")
    society = build(GraphFile(path=path, labels=save(tmp_path, "l.csv", text)))
    assert communities_of(society) == {str(n): "xy"[n % 2] for n in range(1, 7)}


@pytest.mark.parametrize(
    ("text", "setting", "communities"),
    [
        ("id,name\n1,Al\n2,Bo\n3,Cy\n4,Di\n", {"community": "name"}, ["Al", "Bo", "Cy", "Di"]),
        ("id,sex,side\n1,f,x\n2,m,x\n3,f,y\n4,m,y\n", {"community": "side"}, [*"xxyy"]),
        ("id,node,team\n1,4,x\n2,3,x\n3,2,y\n4,1,y\n", {"agent_column": "node"}, [*"yyxx"]),
    ],
)
def test_a_label_file_that_leaves_a_column_open(tmp_path, text, setting, communities):
    files = {"path": save(tmp_path, "g.txt", "1 2\n3 4\n"), "labels": save(tmp_path, "l.csv", text)}
    with pytest.raises(InputError, match=rf"topology\.{next(iter(setting))}"):
        build(GraphFile(**files))
    assert list(communities_of(build(GraphFile(**files, **setting))).values()) == communities


def test_a_first_row_0_1_is_an_edge_only_where_pandas_would_not_write_it(tmp_path):
    for graph in (nx.karate_club_graph(), nx.path_graph(6), nx.gnm_random_graph(9, 14, seed=3)):
        expected = undirected((str(a), str(b), 1) for a, b in graph.edges)
        rows = "".join(f"{a},{b}\n" for a, b in graph.edges)
        path = save(tmp_path, "g.csv", "0,1\n" + rows)
        with pytest.raises(InputError, match=r"line 1.*topology\.header"):
            build(GraphFile(path=path))
        assert edges_of(build(GraphFile(path=path, header=True))) == expected
        path = save(tmp_path, "g.txt", rows.replace(",", " "))
        assert edges_of(build(GraphFile(path=path))) == expected


def test_konect_contacts_are_directed_if_it_says_so(tmp_path):
    path = save(tmp_path, "out.c", "% asym positive\n1 2 1 5\n2 1 1 9\n")
    assert edges_of(build(ContactFile(path=path))) == {("1", "2"): 1, ("2", "1"): 1}


def channels(society):
    """The latency and loss from a to b and from b to c, and the ages."""
    ends = np.array([0, 1], np.int32), np.array([1, 2], np.int32)
    values = [society.edge_values(name, *ends) for name in ("latency", "loss")]
    return [np.nan_to_num(v, nan=-1).tolist() for v in (*values, society.attributes["age"])]


@pytest.mark.parametrize("way", ["script", "gml", "graphml", "gexf", "csv", "contacts"])
def test_latency_loss_and_numeric_attributes_reach_the_society(tmp_path, way):
    graph = nx.Graph([("b", "c", {"latency": 0.3, "loss": 0.1}), ("a", "b", {"latency": 2.0})])
    nx.set_node_attributes(graph, {"c": 30.5, "a": 10.0}, "age")
    nx.set_node_attributes(graph, "red", "colour")
    if way == "script":
        topology = Network.of(graph)
    elif way in ("csv", "contacts"):
        path = save(tmp_path, "g.csv", "time,from,to,latency,loss\n1,b,c,0.3,0.1\n2,a,b,2,\n")
        labels = save(tmp_path, "l.csv", "node,age\nc,30.5\na,10\nb,\n")
        topology = (GraphFile if way == "csv" else ContactFile)(path=path, labels=labels)
    else:
        getattr(nx, f"write_{way}")(graph, tmp_path / "g")
        topology = GraphFile(path=tmp_path / "g")
    society = build(topology)
    assert channels(society) == [[2, 0.3], [-1, 0.1], [10, -1, 30.5]]
    assert list(society.attributes) == ["age"]


def test_parallel_edges_share_their_latency_by_weight():
    rows = {"source": [*"aba"], "target": [*"bab"], "weight": [1, 3, 9], "latency": [8, 4, None]}
    society = build(Network(edges=pl.DataFrame(rows)))
    assert society.edge_values("latency", np.array([1]), np.array([0])).tolist() == [5]


@pytest.mark.parametrize(("name", "value"), [("latency", -1), ("loss", 1.5), ("latency", "slow")])
def test_an_impossible_latency_or_loss_is_refused(name, value):
    rows = pl.DataFrame({"time": [1], "source": ["a"], "target": ["b"], name: [value]})
    for topology in (Network(edges=rows), Contacts(contacts=rows)):
        with pytest.raises(ValueError, match=f"{name} must be a number.*'a' to 'b' has"):
            build(topology)


def test_the_index_that_pandas_writes_may_hold_agents_or_times(tmp_path):
    path = save(tmp_path, "g.csv", ",target,weight\na,b,2\nb,c,3\n")
    labels = save(tmp_path, "l.csv", ",group,age\nc,x,30\na,x,20\nb,y,40\n")
    society = build(GraphFile(path=path, labels=labels))
    assert edges_of(society) == undirected([("a", "b", 2), ("b", "c", 3)])
    assert communities_of(society) == {"a": "x", "b": "y", "c": "x"}
    path = save(tmp_path, "c.csv", ",from,to\n5,a,b\n9,b,c\n")
    assert "from time 5 to 9" in str(build(ContactFile(path=path)).notices)
