"""The formats that give nodes and edges named attributes: GraphML, GEXF and GML.

networkx's XML readers leave out default values, most nested graphs and every graph but the first,
all in silence, and refuse edges of mixed direction. What remains of that work is ElementTree's.
networkx does parse GML, once the text is mended where it would go wrong.
"""

import re
from collections.abc import Callable, Iterable
from typing import Any
from xml.etree.ElementTree import Element, ParseError, fromstring

from sim.inputs.graphs.graph import Attributes, Choice, FileGraph, by_labels, check_size, count
from sim.inputs.tables import File
from topology.basics.labels import some

Node = tuple[Any, Attributes]
Link = tuple[Any, Any, bool, Attributes]
"""The ids of an edge's source and target, whether it is one-way, and its attributes."""
TYPES: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(("int", "integer", "long"), int),
    **dict.fromkeys(("double", "float"), float),
    "boolean": lambda text: text.strip().lower() in ("true", "1"),
}
"""Values of any other type are kept as text."""
OTHER_FORMAT = "If it is in another format, set `format`."
BARE_WORD = re.compile(r'"[^"]*"|#.*|(?<![\w.+-])([A-Za-z_]\w*\s+)(?!NAN\b|INF\b)([^\W\d][\w.-]*)')
TOKEN = re.compile(r'"[^"]*"|#.*|(?P<whole>(?<![\w.])\d+(?=[eE][+-]?\d))|(?P<private>\b_)')
MENDS: dict[str | None, str] = {"whole": "{}.0", "private": "gml{}"}
"""networkx needs quotes around a word, a point in `1e-3`, and a letter before a key like `_pos`."""
SLIPS = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
"""What networkx lets through when a file has an unexpected shape."""


class Keys:
    """The attributes that GraphML's `key` or GEXF's `attribute` elements declare."""

    def __init__(self, declarations: Iterable[Element]) -> None:
        self._declared: dict[str | None, tuple[str, str]] = {}
        self._defaults: Attributes = {}
        for key in declarations:
            name, type = ("attr.name", "attr.type") if key.tag == "key" else ("title", "type")
            name, type = key.get(name) or key.get("id", ""), key.get(type, "")
            self._declared[key.get("id")] = name, type
            if default := key.findtext("default"):
                self._defaults[name] = _typed(name, type, default)

    def values(self, owner: Element, own: str = "") -> Attributes:
        """Return an element's values by name. One that changes over time is a list."""
        given = [(data.get("key"), data.text) for data in owner.findall("data") if not len(data)]
        for group in owner.findall("attvalues"):
            given += [(value.get("for", value.get("id")), value.get("value")) for value in group]
        values: dict[str, list[object]] = {}
        for id, text in given:
            if text:
                name, type = self._declared.get(id) or (str(id), "")
                values.setdefault(name, []).append(_typed(name, type, text))
        if (text := owner.get(own)) and len(values.get(own, ())) < 2:  # GEXF's label or weight
            values[own] = [text]
        return self._defaults | {name: v[0] if len(v) == 1 else v for name, v in values.items()}


def _typed(name: str, type: str, text: str) -> object:
    try:
        return TYPES.get(type, str.strip)(text)
    except ValueError:
        raise ValueError(f"{name!r} is declared as {type}, but holds {text!r}") from None


def read_graphml(file: File, network: Choice) -> FileGraph:
    """Return the chosen graph with all that is nested in it, and agents under their ids."""
    root, top = _parse(file, "graphml", network)
    if top.find(".//hyperedge") is not None:
        raise ValueError("it has hyperedges. Give each edge two ends")
    node_keys, edge_keys = (
        Keys(key for key in root.iterfind("key") if key.get("for", "all") in (owner, "all"))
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
            links.append((edge.get("source"), edge.get("target"), one_way, edge_keys.values(edge)))
    nodes = {node: node_keys.values(node) for node in top.iter("node")}
    return _graph(file, _with_parents(file, nodes, "graph/node"), links, labelled=False)


def read_gexf(file: File, network: Choice) -> FileGraph:
    """Return the graph, with agents under their labels where those tell them apart."""
    _, graph = _parse(file, "gexf", network)
    node_keys = Keys(graph.iterfind("attributes[@class='node']/attribute"))
    edge_keys = Keys(graph.iterfind("attributes[@class='edge']/attribute"))
    links: list[Link] = []
    for edge in graph.iter("edge"):
        one_way = edge.get("type", graph.get("defaultedgetype")) == "directed"
        values = edge_keys.values(edge, "weight")
        links.append((edge.get("source"), edge.get("target"), one_way, values))
    nodes = {node: node_keys.values(node, "label") for node in graph.iter("node")}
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
    return root, graphs[file.choose("network", [graph.get("id") for graph in graphs], network)]


def _with_parents(file: File, nodes: dict[Element, Attributes], inside: str) -> list[Node]:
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
    text = BARE_WORD.sub(lambda pair: f'{pair[1]}"{pair[2]}"' if pair[1] else pair[0], text)
    text = TOKEN.sub(lambda token: MENDS.get(token.lastgroup, "{}").format(token[0]), text)
    fix = f"Check that no `]` closes the graph early. {OTHER_FORMAT}"
    with file.reading("gml", nx.NetworkXError, *SLIPS, fix=fix):
        # networkx refuses repeated edges and a second graph, and ignores the direction of a single
        # edge. Inside an outer graph, the file's graphs are attributes, which it leaves as written.
        graphs = _entries(nx.parse_gml(f"graph [ {text}\n]").graph, "graph")
        names = [graph.get("label") or graph.get("name") for graph in graphs]
        graph = graphs[file.choose("network", names, network)]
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


def _entries(record: Attributes, key: str) -> list[Attributes]:
    """networkx makes a list only of a key that is repeated."""
    value = record.get(key, [])
    return value if isinstance(value, list) else [value]


def _graph(file: File, listed: list[Node], links: list[Link], labelled: bool = True) -> FileGraph:
    """Make a graph from nodes with their ids, and edges that name those ids."""
    nodes, ends = dict(listed), dict.fromkeys(end for link in links for end in link[:2])
    if None in nodes or len(set(map(str, nodes))) < len(listed):
        raise ValueError("a node has no id, or the id of another. Give each its own")
    if None in ends:
        number = next(at for at, link in enumerate(links, start=1) if None in link[:2])
        raise ValueError(f"edge number {number:,} lacks its source or its target")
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
