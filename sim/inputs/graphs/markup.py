"""The formats that give nodes and edges named attributes: GraphML, GEXF and GML.

networkx's XML readers leave out default values, most nested graphs and every graph but the first,
all in silence, and refuse edges of mixed direction. What remains of that work is ElementTree's.
networkx does parse GML, once the text is mended where it would go wrong.
"""

import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, ParseError, fromstring

from sim.inputs.graphs.graph import (
    Attributes,
    Choice,
    FileGraph,
    by_labels,
    check_size,
    choose,
    count,
)
from sim.inputs.tables import File
from topology.basics.labels import some

Link = tuple[Any, Any, bool, Attributes]
"""The ids of an edge's source and target, whether it is one-way, and its attributes."""
TYPES: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(("int", "integer", "long"), int),
    **dict.fromkeys(("double", "float"), float),
    "boolean": lambda text: text.strip().lower() in ("true", "1"),
}
"""Values of any other type are kept as text."""
OTHER_FORMAT = "If it is in another format, set `format`."
GML_MENDS = {
    r"(?<![\w.+-])([A-Za-z_]\w*\s+)(?!NAN\b|INF\b)([^\W\d][\w.-]*)": r'\1"\2"',
    r"(?<![\w.])(\d+)(?=[eE][+-]?\d)": r"\1.0",
    r"\b(_)": r"gml\1",
}
"""networkx needs quotes around a word, a point in `1e-3`, and a letter before a key like `_pos`."""
SLIPS = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
"""What networkx lets through when a file has an unexpected shape."""


class Key(NamedTuple):
    """The declaration of an attribute."""

    name: str
    type: str
    default: str | None


def read_graphml(file: File, network: Choice) -> FileGraph:
    """Return the chosen graph with all that is nested in it, and agents under their ids."""
    root, top = _parse(file, "graphml", network)
    if top.find(".//hyperedge") is not None:
        raise ValueError("it has hyperedges. Give each edge two ends")
    node_keys, edge_keys = (
        _keys(key for key in root.iterfind("key") if key.get("for", "all") in (owner, "all"))
        for owner in ("node", "edge")
    )
    links: list[Link] = []
    directed = {top: top.get("edgedefault") == "directed"}
    for graph in top.iter("graph"):
        for inner in graph.iterfind("*/graph"):
            said = inner.get("edgedefault")
            directed[inner] = said == "directed" if said else directed.get(graph, False)
        for edge in graph.iterfind("edge"):
            said = edge.get("directed")
            one_way = said in ("true", "1") if said else directed.get(graph, False)
            links.append(
                (edge.get("source"), edge.get("target"), one_way, _values(edge, edge_keys))
            )
    nodes = {node: _values(node, node_keys) for node in top.iter("node")}
    return _graph(file, _with_parents(file, nodes, "graph/node"), links, labelled=False)


def read_gexf(file: File, network: Choice) -> FileGraph:
    """Return the graph, with agents under their labels where those tell them apart."""
    _, graph = _parse(file, "gexf", network)
    node_keys = _keys(graph.iterfind("attributes[@class='node']/attribute"))
    edge_keys = _keys(graph.iterfind("attributes[@class='edge']/attribute"))
    links: list[Link] = []
    for edge in graph.iter("edge"):
        one_way = edge.get("type", graph.get("defaultedgetype")) == "directed"
        values = _values(edge, edge_keys, "weight")
        links.append((edge.get("source"), edge.get("target"), one_way, values))
    nodes = {node: _values(node, node_keys, "label") for node in graph.iter("node")}
    for node, record in nodes.items():
        if (drawn := node.find("{*}position")) is not None:
            record.setdefault("pos", (drawn.get("x"), drawn.get("y")))
    read = _graph(file, _with_parents(file, nodes, "nodes/node"), links)
    said = {name for element in graph.iter() for name in element.attrib}
    read.unused = sorted(said & {"start", "end", "timestamp", "timestamps"})
    read.unused += ["time"] * (graph.get("mode") == "dynamic" and not read.unused)
    return read


def _parse(file: File, format: str, network: Choice) -> tuple[Element, Element]:
    """Return the root and the chosen graph, with the format's namespace taken off the tags."""
    text = file.text().strip()
    check_size(file, count(r"<(?:\w+:)?node[\s>]", text), count(r"<(?:\w+:)?edge[\s>]", text))
    with file.reading(format, ParseError, fix=OTHER_FORMAT):
        root = fromstring(text)
        namespace, brace, name = root.tag.rpartition("}")
        if name != format:
            raise ParseError(f"it begins with <{name}>")
    for element in root.iter():
        element.tag = element.tag.removeprefix(namespace + brace)
    graphs = root.findall("graph")
    return root, graphs[choose(file, "graphs", [graph.get("id") for graph in graphs], network)]


def _keys(declarations: Iterable[Element]) -> dict[str | None, Key]:
    """The attributes that GraphML's `key` or GEXF's `attribute` elements declare, by id."""
    keys = {}
    for key in declarations:
        name, type = ("attr.name", "attr.type") if key.tag == "key" else ("title", "type")
        title = key.get(name) or key.get("id", "")
        keys[key.get("id")] = Key(title, key.get(type, ""), key.findtext("default"))
    return keys


def _values(owner: Element, keys: dict[str | None, Key], own: str = "") -> Attributes:
    """Return an element's values by name. One that changes over time is a list, and no weight."""
    given = [(data.get("key"), data.text) for data in owner.findall("data") if not len(data)]
    for group in owner.findall("attvalues"):
        given += [(value.get("for", value.get("id")), value.get("value")) for value in group]
    values: dict[str, list[object]] = {}
    for id, text in given:
        if text:
            key = keys.get(id) or Key(str(id), "", None)
            values.setdefault(key.name, []).append(_typed(key, text))
    if (text := owner.get(own)) and len(values.get(own, ())) < 2:  # GEXF's label or weight
        values[own] = [text]
    defaults = {key.name: _typed(key, key.default) for key in keys.values() if key.default}
    return defaults | {name: all[0] if len(all) == 1 else all for name, all in values.items()}


def _typed(key: Key, text: str) -> object:
    try:
        return TYPES.get(key.type, str.strip)(text)
    except ValueError:
        raise ValueError(f"{key.name!r} is declared as {key.type}, but holds {text!r}") from None


def _with_parents(
    file: File, nodes: dict[Element, Attributes], inside: str
) -> list[tuple[Any, Attributes]]:
    """Pair the nodes with their ids, and give each nested one the attribute `parent`."""
    groups = [node for node in nodes if len(node) and node.findall(inside)]
    for group in groups:
        for member in group.findall(inside):
            nodes[member].setdefault("parent", group.get("id"))
    if ids := [group.get("id") for group in groups]:
        file.note(f"nodes that hold other nodes are agents too: {len(ids):,} ({some(ids)}).")
    return [(node.get("id"), record) for node, record in nodes.items()]


def read_gml(file: File, network: Choice) -> FileGraph:
    """Return the chosen graph, with agents under their labels where those tell them apart."""
    import networkx as nx

    text = file.text()
    check_size(file, count(r"\bnode\s*\[", text), count(r"\bedge\s*\[", text))
    for pattern, mend in GML_MENDS.items():
        text = _outside_quotes(pattern, mend, text)
    with file.reading("gml", nx.NetworkXError, *SLIPS, fix=OTHER_FORMAT):
        # networkx refuses repeated edges and a second graph, and ignores the direction of a single
        # edge. Inside an outer graph, the file's graphs are attributes, which it leaves as written.
        graphs = _entries(nx.parse_gml(f"graph [ {text}\n]").graph, "graph")
        names = [graph.get("label") or graph.get("name") for graph in graphs]
        graph = graphs[choose(file, "graphs", names, network)]
        nodes = [(node.pop("id", None), node) for node in _entries(graph, "node")]
        for _, node in nodes:
            if isinstance(drawn := node.get("graphics"), dict) and {"x", "y"} <= drawn.keys():
                node.setdefault("pos", (drawn["x"], drawn["y"]))
        links: list[Link] = []
        for edge in _entries(graph, "edge"):
            edge.pop("key", None)  # networkx's number for a parallel edge
            directed = str(edge.pop("directed", graph.get("directed", 0))).lower()
            ends = edge.pop("source", None), edge.pop("target", None)
            links.append((*ends, directed not in ("0", "0.0", "false"), edge))
        if strangers := {end for link in links for end in link[:2]} - {None, *dict(nodes)}:
            raise ValueError(f"edges name nodes that it lacks: {some(sorted(strangers, key=str))}")
    return _graph(file, nodes, links)


def _outside_quotes(pattern: str, mend: str, text: str) -> str:
    either = rf'"[^"]*"|#.*|{pattern}'
    return re.sub(either, lambda found: found.expand(mend) if found[1] else found[0], text)


def _entries(record: Attributes, key: str) -> list[Attributes]:
    """networkx makes a list only of a key that is repeated."""
    value = record.get(key, [])
    return value if isinstance(value, list) else [value]


def _graph(
    file: File, listed: list[tuple[Any, Attributes]], links: list[Link], labelled: bool = True
) -> FileGraph:
    """Make a graph from nodes with their ids, and edges that name those ids."""
    nodes, ends = dict(listed), dict.fromkeys(end for link in links for end in link[:2])
    if None in nodes or len(set(map(str, nodes))) < len(listed):
        raise ValueError("a node has no id, or the id of another. Give each its own")
    if None in ends:
        edge = next(link[:2] for link in links if None in link[:2])
        raise ValueError(f"the edge {edge} lacks its source or its target")
    if undeclared := [end for end in ends if end not in nodes]:
        nodes |= {node: {} for node in undeclared}
        file.note(
            "agents that only edges name, with no node of their own: "
            f"{len(undeclared):,} ({some(undeclared)})."
        )
    place = {node: at for at, node in enumerate(nodes)}
    positions = [[place[link[end]] for link in links] for end in (0, 1)]
    nodes = by_labels(file, nodes) if labelled else nodes
    graph = FileGraph.numbered(nodes, positions, one_way=[link[2] for link in links])
    graph.edge_attributes = [link[3] for link in links]
    return graph
