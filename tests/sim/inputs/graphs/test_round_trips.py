"""Random graphs, written as other tools write them, come back the same or are refused."""

import csv
import random
import zipfile
from dataclasses import dataclass

import networkx as nx
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from graph_files import build, edges_of

from sim import GraphFile, InputError

SEEDS = [*range(25), 165, 231]  # the last two have as many edges as a list has columns
AWKWARD = [
    "Zoë",
    "Mary Ann",
    "O'Neil",
    "a,b",
    "x;y",
    "007",
    "NA",
    "1e3",
    "<b>&",
    "東京",
    "to",
    "3.5",
]


@dataclass
class Drawn:
    graph: nx.Graph
    rows: list
    columns: list
    weighted: bool

    @property
    def two_mode(self):
        return self.rows != self.columns

    def matrix(self):
        def weight(a, b):
            return self.graph.get_edge_data(a, b, {"weight": 0}).get("weight", 1)

        return [[weight(row, column) for column in self.columns] for row in self.rows]

    def edge_rows(self):
        return [[a, b, w][: 2 + self.weighted] for a, b, w in self.graph.edges(data="weight")]

    def numbered(self):
        """The labels that come back from a format without names."""
        if not self.two_mode:
            return {node: str(number) for number, node in enumerate(self.rows, 1)}
        sides = {"row": self.rows, "column": self.columns}
        return {node: f"{s}-{n}" for s in sides for n, node in enumerate(sides[s], 1)}


def draw(seed):
    chance = random.Random(seed)
    size = chance.randint(8, 24)
    nodes = chance.choice(
        [
            list(range(1, size + 1)),
            chance.sample(range(1000), size),
            [f"p{number}" for number in range(size)],
            chance.sample(AWKWARD + [f"n{number}" for number in range(12)], size),
        ]
    )
    kind = chance.choice(["directed", "undirected", "two-mode"])
    cut = chance.randint(3, size - 3)
    rows, columns = (nodes[:cut], nodes[cut:]) if kind == "two-mode" else (nodes, nodes)
    graph = nx.DiGraph() if kind == "directed" else nx.Graph()
    graph.add_nodes_from(nodes)
    weight = chance.choice(
        [None, lambda: chance.randint(1, 9), lambda: 10 ** chance.uniform(-6, 3)]
    )
    density, isolate = chance.uniform(0.2, 0.6), chance.choice([None, *nodes[:: size // 2]])
    pairs = [(a, b) for a in rows for b in columns if a != b and isolate not in (a, b)]
    for a, b in chance.sample(pairs, max(3, int(density * len(pairs)))):
        graph.add_edge(a, b, **({"weight": weight()} if weight else {}))
    return Drawn(graph, rows, columns, weight is not None)


def write_rows(path, rows, separator=",", quoting=csv.QUOTE_MINIMAL):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=separator, quoting=quoting).writerows(rows)


def frame(style, path, header, names, rows):
    """Write a data frame as pandas' to_csv, or R's write.csv or write.table, does."""
    named = [[str(name), *row] for name, row in zip(names, rows, strict=True)]
    header = list(map(str, header))
    match style:
        case "to_csv":
            write_rows(path, [["", *header], *named])
        case "to_csv(index=False)":
            write_rows(path, [header, *rows])
        case "write.csv":
            write_rows(path, [["", *header], *named], quoting=csv.QUOTE_NONNUMERIC)
        case "write.table":
            write_rows(path, [header, *named], " ", csv.QUOTE_NONNUMERIC)


def edge_frame(style, header):
    def write(drawn, path):
        rows, start = drawn.edge_rows(), style.startswith("write")
        frame(style, path, header[: len(rows[0])], range(start, start + len(rows)), rows)

    return write


def named_matrix(style):
    return lambda drawn, path: frame(style, path, drawn.columns, drawn.rows, drawn.matrix())


def by_networkx(write, **options):
    return lambda drawn, path: write(drawn.graph, path, **options)


def by_scipy(kind):
    def write(drawn, path):
        with path.open("wb") as file:
            scipy.io.mmwrite(file, kind(np.array(drawn.matrix())))

    return write


def zipped(drawn, path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("README.txt", "A graph.")
        archive.writestr("data/graph.gexf", "\n".join(nx.generate_gexf(drawn.graph)))


def ucinet(format):
    def write(drawn, path):
        def quoted(names):
            return "\n".join(f'"{name}"' for name in names)

        height, width = len(drawn.rows), len(drawn.columns)
        size = f"NR={height}, NC={width}" if drawn.two_mode else f"N={height}"
        name, rows = format, drawn.matrix()
        if format == "edgelist":
            name += "2" if drawn.two_mode else "1"
            rows = [[a + 1, b + 1, rows[a][b]] for a, b in zip(*np.nonzero(rows), strict=True)]
        data = "\n".join(" ".join(map(str, row)) for row in rows)
        labels = f"ROW LABELS:\n{quoted(drawn.rows)}\nCOLUMN LABELS:\n{quoted(drawn.columns)}"
        path.write_text(f"DL\n{size}\nFORMAT = {name}\n{labels}\nDATA:\n{data}\n", "utf-8")

    return write


STYLES = ("to_csv", "to_csv(index=False)", "write.csv", "write.table")
WHOLE = {
    "g.gml": by_networkx(nx.write_gml),
    "g.graphml": by_networkx(nx.write_graphml),
    "g.gexf": by_networkx(nx.write_gexf),
    "g.net": by_networkx(nx.write_pajek),
    "g.zip": zipped,
    "full.dl": ucinet("fullmatrix"),
    "list.dl": ucinet("edgelist"),
    **{f"matrix by {style}": named_matrix(style) for style in STYLES if "False" not in style},
}
UNNAMED = {
    "sparse.mtx": by_scipy(scipy.sparse.coo_array),
    "dense.mtx": by_scipy(np.asarray),
    "savetxt.txt": lambda drawn, path: np.savetxt(path, drawn.matrix()),
    "bare.csv": lambda drawn, path: write_rows(path, drawn.matrix()),
}
LISTS = {
    "tabs.edgelist": by_networkx(nx.write_edgelist, delimiter="\t"),
    "weighted.edgelist": by_networkx(nx.write_weighted_edgelist, delimiter="\t"),
    **{
        f"{header[0]} by {style}": edge_frame(style, header)
        for style in STYLES
        for header in (
            ["from", "to", "weight"],
            ["V1", "V2", "V3"] if "write" in style else [0, 1, 2],
        )
    },
}
WRITERS = WHOLE | UNNAMED | LISTS


def answer(message, drawn, name):
    """What a user who knows the graph would set, given the question."""
    answers = {
        "topology.format": {"format": "edges" if name in LISTS else "matrix"},
        "topology.two_mode": {"two_mode": drawn.two_mode},
        "topology.header": {"header": " by " in name},
        "topology.directed": {"directed": drawn.graph.is_directed()},
        "topology.missing": {"missing": []},
        "topology.source": {"source": 1},
    }
    return next(answers[setting] for setting in answers if setting in message)


def round_trip(folder, name, seed):
    """Check one graph, and return how many questions it took."""
    drawn, path = draw(seed), folder / name
    WRITERS[name](drawn, path)
    graph, settings = drawn.graph, {}
    told = {"directed": True} if name in LISTS and graph.is_directed() else {}
    while True:
        try:
            society = build(GraphFile(path=path, **told, **settings))
            break
        except InputError as error:
            new = answer(str(error), drawn, name)
            assert new.keys() - settings.keys(), error  # noqa: PT017
            settings |= new
    label = drawn.numbered() if name in UNNAMED else {node: str(node) for node in graph}
    agents = {label[node] for node in graph if name not in LISTS or graph.degree(node)}
    ends = tuple if graph.is_directed() else frozenset
    edges = {ends((label[a], label[b])): w for a, b, w in graph.edges(data="weight", default=1)}
    assert set(society.agents()["label"]) == agents, seed
    assert edges_of(society) == pytest.approx(edges, rel=1e-12), seed
    return len(settings)


@pytest.mark.parametrize("name", WRITERS)
def test_no_graph_is_misread_and_few_need_a_setting(tmp_path, name):
    asked = sum(bool(round_trip(tmp_path, name, seed)) for seed in SEEDS)
    # pandas' header `0,1` is also an edge, so over numbered agents it cannot be told.
    assert asked <= len(SEEDS) * (0.7 if name == "0 by to_csv(index=False)" else 0.2)
