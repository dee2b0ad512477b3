"""GML, which networkx parses once the text is mended where networkx would go wrong."""

import re
from itertools import pairwise

from sim.errors import InputError
from sim.inputs.graphs.graph import Choice, FileGraph, check_size, choose, count

TOKEN = re.compile(
    r'"[^"]*"|#.*|(?P<graph>\bgraph\s*\[)|(?P<open>\[)|(?P<close>\])'
    r"|(?P<whole>(?<![\w.])\d+(?=[eE][+-]?\d))|(?P<directed>\bdirected\b)|(?P<private>\b_)"
)
BARE_WORD = re.compile(r'"[^"]*"|#.*|(?<![\w.+-])([A-Za-z_]\w*\s+)(?!NAN\b|INF\b)([^\W\d][\w.-]*)')
MENDS = {"whole": "{}.0", "directed": "is_{}", "private": "gml{}"}
FALSE = ("0", "0.0", "false")
SLIPS = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
"""What networkx lets through when a file has an unexpected shape."""


def read_gml(text: str, file: str, network: Choice) -> FileGraph:
    """Return the chosen graph, with agents under their labels where those tell them apart."""
    import networkx as nx

    check_size(file, count(r"\bnode\s*\[", text), count(r"\bedge\s*\[", text))
    try:
        graphs = [nx.parse_gml(part, label="id") for part in _mended_graphs(text)]
    except (nx.NetworkXError, *SLIPS) as error:
        raise InputError(
            f"{file} cannot be read as gml: {error}. If it is in another format, set `format`."
        ) from error
    names = [str(g.graph.get("label") or g.name or at) for at, g in enumerate(graphs, start=1)]
    graph = graphs[choose(file, "graphs", names, network)]
    directed = graph.graph.get("is_directed", 0)
    links = [
        (source, target, str(record.pop("is_directed", directed)).lower() not in FALSE, record)
        for source, target, record in graph.edges(data=True)
    ]
    nodes = dict(graph.nodes(data=True))
    for record in nodes.values():
        if isinstance(drawn := record.get("graphics"), dict) and {"x", "y"} <= drawn.keys():
            record.setdefault("pos", (drawn["x"], drawn["y"]))
    return FileGraph.linked(file, nodes, links, by_label=True)


def _mended_graphs(text: str) -> list[str]:
    """Return the text of each graph.

    networkx reads `1e-3` as 1, refuses repeated edges and a second graph, and ignores the direction
    of a single edge. So each graph becomes a directed multigraph, and `directed` a plain attribute.
    It also needs quotes around a word, and a letter before a key such as `_pos`.
    """
    text = BARE_WORD.sub(lambda pair: f'{pair[1]}"{pair[2]}"' if pair[1] else pair[0], text)
    pieces: list[str] = []
    starts: list[int] = []
    depth = done = 0
    for token in TOKEN.finditer(text):
        kind, mended = token.lastgroup, token[0]
        pieces.append(text[done : token.start()])
        if kind == "graph" and not depth:
            starts.append(len(pieces))
            mended += " multigraph 1 directed 1 "
        mended = MENDS.get(kind or "", "{}").format(mended)
        depth += (kind in ("graph", "open")) - (kind == "close")
        pieces.append(mended)
        done = token.end()
    pieces.append(text[done:])
    return ["".join(pieces[a:b]) for a, b in pairwise([0, *starts[1:], len(pieces)])]
