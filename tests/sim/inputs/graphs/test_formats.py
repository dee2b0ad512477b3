"""What each format declares, on worked examples."""

import bz2
import io
import pickle
import zipfile

import networkx as nx
import polars as pl
import pytest
from graph_files import build, communities_of, edges_of, save, undirected

from sim import ContactFile, GraphFile, InputError

PATH = undirected([("a", "b", 2), ("b", "c", 3)])
NUMBERED = undirected([("1", "2", 2), ("2", "3", 3)])
MIXED = {("a", "b"): 2, ("b", "c"): 3, ("c", "b"): 3}
MARKET = "%%MatrixMarket matrix "
NODES = '<node id="a"/><node id="b"/><node id="c"/>'


def graphml(body, keys='<key id="w" for="edge" attr.name="weight" attr.type="double"/>'):
    return f'<graphml xmlns="http://graphml.graphdrawing.org/xmlns">{keys}{body}</graphml>'


def edge(source, target, weight, more=""):
    return f'<edge source="{source}" target="{target}" {more}><data key="w">{weight}</data></edge>'


def gml(edges):
    return (
        f'graph [ node [ id 1 label "a" ] node [ id 2 label "b" ] node [ id 3 label "c" ] {edges} ]'
    )


def zipped(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return buffer.getvalue()


READ = {
    "default.graphml": (
        graphml(
            f'<graph>{NODES}<edge source="a" target="b"/>{edge("b", "c", 3)}</graph>',
            '<key id="w" attr.name="Weight" attr.type="int"><default>2</default></key>',
        ),
        PATH,
    ),
    "nested.graphml": (
        graphml(
            f'<graph edgedefault="directed"><node id="a"><graph edgedefault="undirected">'
            f'<node id="b"/><node id="c"/>{edge("b", "c", 3)}</graph></node>'
            f"{edge('a', 'b', 2)}</graph>"
        ),
        MIXED,
    ),
    "mixed.xml": (
        '<?xml version="1.0"?>\n<!-- by hand -->\n'
        + graphml(
            "<graph>"
            + NODES
            + edge("a", "b", 2, 'directed="true"')
            + edge("b", "c", 3)
            + "</graph>"
        ),
        MIXED,
    ),
    "gephi.gexf": (
        '<gexf xmlns="http://gexf.net/1.3"><graph defaultedgetype="directed"><nodes>'
        '<node id="0" label="a"/><node id="1" label="b"/><node id="2" label="c"/></nodes><edges>'
        '<edge source="0" target="1" weight="2"/>'
        '<edge source="1" target="2" type="mutual" weight="3"/></edges></graph></gexf>',
        MIXED,
    ),
    "exponents.gml": (
        gml("edge [ source 1 target 2 weight 2000e-3 ] edge [ source 2 target 3 weight 0.3E+1 ]"),
        PATH,
    ),
    "mixed-gml.txt": (
        gml("edge [ source 1 target 2 weight 2 directed 1 ] edge [ source 3 target 2 weight 3 ]"),
        MIXED,
    ),
    "gephi.csv": ("Source,Target,Type,Weight\na,b,Directed,2\nb,c,Undirected,3\n", MIXED),
    "snap.txt": ("# Directed graph: g.txt\n# FromNodeId\tToNodeId\n1\t2\n", {("1", "2"): 1}),
    "out.konect": ("% sym positive\n% 2 3 3\n1 2 2 1600000000\n2 3 3 1600000009\n", NUMBERED),
    "joined.csv": ("from,to,weight\na,b,2\nfrom,to,weight\nb,c,3\n", PATH),
    "timed.csv": ("time,giver,taker,weight\n5,a,b,2\n9,b,c,3\n", PATH),
    "hash.csv": ("#source,target,weight\na,b,2\nb,c,3\n", PATH),
    "r.csv": ("from,to\n1e+05,7\n7,100000\n", undirected([("7", "100000", 2)])),
    "wrapped.net": ("*Vertices 3\n*Matrix\n0 2\n0 0 0 3\n0 0 0\n", {("1", "2"): 2, ("2", "3"): 3}),
    "lower.dl": ("dl n=3 format=lowerhalf diagonal=absent\nlabels:\na,b,c\ndata:\n2\n0 3\n", PATH),
    "upper.dl": ("dl n 3 format uh\nlabels embedded\ndata:\na b c\na 0 2 0\nb 0 3\nc 0\n", PATH),
    "no-diagonal.dl": ("DL N=3\nDIAGONAL ABSENT\nDATA:\n2 0\n2 3\n0 3\n", NUMBERED),
    "embedded.dl": ("dl n=3 format=edgelist1\nlabels embedded:\ndata:\na b 2\nc b 3\n", PATH),
    "nodes.dl": (
        "dl n=3 format=nodelist1\ndata:\n1 2 3\n2 1\n",
        {("1", "2"): 1, ("1", "3"): 1, ("2", "1"): 1},
    ),
    "one-percent.mtx": (
        "%MatrixMarket matrix coordinate real symmetric\n3 3 2\n2 1 2\n3 2 3",
        NUMBERED,
    ),
    "reordered.csv": (",c,a,b\na,0,0,2\nb,3,2,0\nc,0,0,3\n", PATH),
    "gaps.csv": ("Who meets whom\n\nname;a;b;c\na;-;2,0;\nb;2,0;-;3\nc;;3;-\n", PATH),
    "totals.csv": ("source,a,b,c,All\na,0,2,0,2\nb,2,0,3,5\nc,0,3,0,3\nAll,2,5,3,10\n", PATH),
    "r-names.csv": ('"","X1","X2","X3"\n"1",0,2,0\n"2",2,0,3\n"3",0,3,0\n', NUMBERED),
    "column-names.csv": ("a,b,c\n0,2,0\n2,0,3\n0,3,0\n", PATH),
    "row-names.txt": ("a 0 2 0\nb 2 0 3\nc 0 3 0\n", PATH),
    "truth.csv": (",a,b\na,FALSE,TRUE\nb,TRUE,FALSE\n", undirected([("a", "b", 1)])),
    "g.csv.bz2": (bz2.compress(b"from,to,weight\na,b,2\nb,c,3\n"), PATH),
    "mac.zip": (zipped(**{"g/g.txt": "1 2 2\n2 3 3", "__MACOSX/g/._g.txt": "?"}), NUMBERED),
}


@pytest.mark.parametrize("name", READ)
def test_what_a_file_declares_decides(tmp_path, name):
    content, expected = READ[name]
    assert edges_of(build(GraphFile(path=save(tmp_path, name, content)))) == expected


ASKED = {
    "two.graphml": (
        graphml(
            f'<graph id="x"/><graph id="y">{NODES}{edge("a", "b", 2)}{edge("b", "c", 3)}</graph>'
        ),
        {"network": "y"},
        PATH,
    ),
    "two.gml": (
        gml("") + gml("edge [ source 1 target 2 weight 2 ] edge [ source 2 target 3 weight 3 ]"),
        {"network": 2},
        PATH,
    ),
    "relations.net": (
        '*Vertices 3\n*Arcs :1 "help"\n1 3\n*Edges :2 "talk"\n1 2 2\n2 3 3\n',
        {"network": "talk"},
        NUMBERED,
    ),
    "two.dl": (
        "dl n=3 nm=2 format=edgelist1\ndata:\n1 3\n!\n1 2 2\n2 3 3\n",
        {"network": 2},
        NUMBERED,
    ),
    "two.zip": (zipped(a="1 3", b="1 2 2\n2 3 3"), {"member": "b"}, NUMBERED),
    "half.csv": (",a,b,c\na\nb,2\nc,0,3\n", {"directed": False}, PATH),
    "capitals.csv": (",A,B,C\na,0,2,0\nb,2,0,3\nc,0,3,0\n", {"two_mode": False}, PATH),
    "row-names.csv": (",V1,V2,V3\nx,1,2,2\ny,2,3,3\n", {"format": "edges"}, NUMBERED),
    "crosstab.csv": (",b,c\na,2,0\nb,0,3\n", {"two_mode": False, "directed": False}, PATH),
    "square.mtx": (
        MARKET + "coordinate integer general\n2 2 2\n1 1 2\n1 2 3\n",
        {"two_mode": True},
        undirected([("row-1", "column-1", 2), ("row-1", "column-2", 3)]),
    ),
    "narrow.txt": (
        "0 0 2\n5 0 0\n",
        {"format": "matrix"},
        undirected([("row-1", "column-3", 2), ("row-2", "column-1", 5)]),
    ),
    "years.txt": (
        "1 2 1999\n2 3 2004\n",
        {"weight": 3},
        undirected([("1", "2", 1999), ("2", "3", 2004)]),
    ),
    "dated.csv": (
        "2020-09-13,1,2,2\n2020-09-14,2,3,3\n",
        {"source": 2, "target": 3, "weight": 4},
        NUMBERED,
    ),
    "nobody.csv": ("from,to,weight\n1,2,2\n2,3,3\n3,NA,1\n", {"missing": ["NA"]}, NUMBERED),
}


@pytest.mark.parametrize("name", ASKED)
def test_a_doubt_names_the_setting_that_settles_it(tmp_path, name):
    content, settings, expected = ASKED[name]
    path = save(tmp_path, name, content)
    with pytest.raises(InputError, match=rf"{name}.*[. ]{next(iter(settings))}\b"):
        build(GraphFile(path=path))
    assert edges_of(build(GraphFile(path=path, **settings))) == expected


REFUSED = {
    "json.txt": ('{"nodes": [], "links": []}', "is JSON"),
    "dot.txt": ("digraph G {\n a -> b;\n}", "Graphviz DOT"),
    "adjacency.txt": ("#-c\n# GMT Sat Jan  2 05:00:00 2027\n# \n1 2 3\n2 3 4\n", "adjacency list"),
    "g.sif": ("a pp b\n", "Cytoscape SIF"),
    "matlab.mat": (b"MATLAB 5.0 MAT-file\0\0", "MATLAB"),
    "pickled": (pickle.dumps([1]), "Python pickle"),
    "other.xml": ("<?xml version='1.0'?><rss/>", "neither GraphML nor GEXF"),
    "konect.tar.bz2": (bz2.compress(b"out\0\0"), "unpacked first"),
    "broken.zip": (b"PK", "cannot read"),
    "hyper.graphml": (graphml("<graph><hyperedge/></graph>"), "hyperedges"),
    "short.net": ("*Vertices 2\n*Matrix\n0 1\n1\n", "3 cells"),
    "short.dl": ("dl n=2\ndata:\n0 1\n1\n", "3 cells"),
    "stranger.dl": ("dl n=2 format=edgelist1\ndata:\n1 3\n", "'3' is none of the 2"),
    "word.dl": ("dl n=2 format=el1\ndata:\n\n1 2 3\n2 1 often\n", "line 5, '2 1 often'"),
    "stranger.gml": (gml("edge [ source 1 target 9 ]"), "nodes that it lacks: 9"),
    "same-id.gml": (gml("node [ id 3 ]"), "the id of another"),
    "comma.mtx": (MARKET + "coordinate real general\n2 2 1\n1 2 1,5\n", "line 3"),
    "short.mtx": (MARKET + "coordinate real general\n3 3 2\n1 2 1\n", "Matrix Market"),
    "complex.mtx": (MARKET + "coordinate complex general\n2 2 1\n1 2 1 1\n", "complex"),
    "typo.csv": (",a,b,c\na,0,1,1\nb,1,0,x\nc,1,0,0\n", "line 3: 'x'"),
    "notes.csv": (",x,y,z,note\na,0,1,1,ok\nb,1,0,0,ok\nc,1,1,0,ok\n", "line 2: 'ok'"),
    "names-last.csv": ("x,y,z,who\n0,1,1,a\n1,0,0,b\n1,1,0,c\n", "line 2: 'a'"),
    "twice.csv": (",x,y,z\na,0,1,1\na,1,0,0\n", "two rows named 'a'"),
    "agents.mtx": (
        MARKET + "coordinate pattern general\n2000000 2000000 1\n1 2\n",
        "limit of 1,000,000",
    ),
    "edges.mtx": (
        MARKET + "coordinate pattern symmetric\n9000 9000 20000000\n",
        "limit of 10,000,000",
    ),
    "cells.mtx": (MARKET + "array real general\n90000 90000\n", "limits are 20,000 columns"),
    "agents.dl": ("dl n=2000000000 format=edgelist1\ndata:\n1 2\n", "limit of 1,000,000"),
    "cells.dl": ("dl n=900000\ndata:\n0 1\n", "limits are 20,000 columns"),
    "out.agents": ("% sym unweighted\n% 1 2000000000 2000000000\n1 2\n", "limit of 1,000,000"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_the_cause(tmp_path, name):
    content, message = REFUSED[name]
    with pytest.raises(ValueError, match=message):
        build(GraphFile(path=save(tmp_path, name, content)))


@pytest.mark.parametrize("write", [nx.write_gml, nx.write_graphml, nx.write_gexf, nx.write_pajek])
def test_edges_are_counted_before_they_are_parsed(tmp_path, monkeypatch, write):
    monkeypatch.setattr("sim.inputs.graphs.graph.MAX_EDGES", 5)
    write(nx.cycle_graph(9), tmp_path / "g")
    # With its end spoilt the file cannot be parsed, so the count must have come first.
    path = save(tmp_path, "g", (tmp_path / "g").read_text().rstrip()[:-2] + "?!")
    with pytest.raises(ValueError, match="9 edges are more than the limit of 5"):
        build(GraphFile(path=path))


def test_a_zip_that_unpacks_to_too_much_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("sim.inputs.tables.files.MAX_BYTES", 1000)
    with pytest.raises(InputError, match="which is the limit"):
        build(ContactFile(path=save(tmp_path, "c.zip", zipped(c="5 1 2\n" * 200))))


def test_a_matrix_in_a_workbook_or_in_parquet(tmp_path):
    frame = pl.DataFrame({"who": [*"abc"], "a": [0, 2, 0], "b": [2, 0, 3], "c": [0, 3, 0]})
    frame.write_excel(tmp_path / "m.xlsx", position="C4")
    frame.select(*"abc", __index_level_0__="who").write_parquet(tmp_path / "m.parquet")
    save(tmp_path, "m.zip", zipped(**{"m.parquet": (tmp_path / "m.parquet").read_bytes()}))
    for name in ("m.xlsx", "m.parquet", "m.zip"):
        assert edges_of(build(GraphFile(path=tmp_path / name))) == PATH


def test_konect_declares_its_isolates(tmp_path):
    path = save(tmp_path, "out.g", "% bip unweighted\n% 2 3 2\n1 1\n3 1\n")
    assert build(GraphFile(path=path)).fragments() == (2, 3)


def test_a_partition_in_a_file_of_its_own_follows_the_vertices(tmp_path):
    path = save(tmp_path, "g.net", '*Vertices 3\n1 "c"\n2 "a"\n3 "b"\n*Edges\n1 2\n2 3\n')
    labels = save(tmp_path, "g.clu", "*Vertices 3\n7\n8\n8\n")
    assert communities_of(build(GraphFile(path=path, labels=labels))) == {
        "c": "7",
        "a": "8",
        "b": "8",
    }


def test_a_default_community(tmp_path):
    key = '<key id="c" for="node" attr.name="community"><default>x</default></key>'
    body = '<node id="a"/><node id="b"><data key="c">y</data></node><edge source="a" target="b"/>'
    path = save(tmp_path, "g.graphml", graphml(f"<graph>{body}</graph>", key))
    assert communities_of(build(GraphFile(path=path))) == {"a": "x", "b": "y"}
