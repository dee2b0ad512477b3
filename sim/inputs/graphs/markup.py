"""The formats that give nodes and edges named attributes: GraphML, GEXF and GML.

networkx's XML readers leave out default values, most nested graphs and every graph but the first,
all in silence, and refuse edges of mixed direction. What remains of that work is ElementTree's.
networkx does parse GML, once the text is mended where it would go wrong.
"""

import re
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError, fromstring

from sim.errors import InputError
from sim.inputs.graphs.graph import Attributes, Choice, FileGraph, Link, check_size, choose, count
from topology.basics.labels import some

TYPES: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(("int", "integer", "long"), int),
    **dict.fromkeys(("double", "float"), float),
    "boolean": lambda text: text.strip().lower() in ("true", "1"),
}
"""Values of any other type are kept as text."""

TOKEN = re.compile(
    r'"[^"]*"|#.*|(?P<graph>\bgraph\s*\[)|(?P<open>\[)|(?P<close>\])'
    r"|(?P<whole>(?<![\w.])\d+(?=[eE][+-]?\d))|(?P<directed>\bdirected\b)|(?P<private>\b_)"
)
BARE_WORD = re.compile(r'"[^"]*"|#.*|(?<![\w.+-])([A-Za-z_]\w*\s+)(?!NAN\b|INF\b)([^\W\d][\w.-]*)')
MENDS = {"whole": "{}.0", "directed": "is_{}", "private": "gml{}"}
FALSE = ("0", "0.0", "false")
SLIPS = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
"""What networkx lets through when a file has an unexpected shape."""


class Key(NamedTuple):
    """The declaration of an attribute."""

    name: str
    type: str
    default: str | None


def read_graphml(text: str, file: str, network: Choice) -> FileGraph:
    """Return the chosen graph with all that is nested in it, and agents under their ids."""
    root, top = _parse(text, file, "graphml", network)
    if top.find(".//hyperedge") is not None:
        raise InputError(f"{file} has hyperedges, which are not read. Give each edge two ends.")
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
            links.append((*_ends(file, edge), one_way, _attributes(file, edge, edge_keys)))
    nodes = {node: _attributes(file, node, node_keys) for node in top.iter("node")}
    return _graph(file, nodes, "graph/node", links, by_label=False)


def read_gexf(text: str, file: str, network: Choice) -> FileGraph:
    """Return the graph, with agents under their labels where those tell them apart."""
    _, graph = _parse(text, file, "gexf", network)
    node_keys = _keys(graph.iterfind("attributes[@class='node']/attribute"))
    edge_keys = _keys(graph.iterfind("attributes[@class='edge']/attribute"))
    links: list[Link] = []
    for edge in graph.iter("edge"):
        one_way = edge.get("type", graph.get("defaultedgetype")) == "directed"
        links.append((*_ends(file, edge), one_way, _attributes(file, edge, edge_keys, "weight")))
    nodes = {node: _attributes(file, node, node_keys, "label") for node in graph.iter("node")}
    for node, record in nodes.items():
        if (drawn := node.find("{*}position")) is not None:
            record.setdefault("pos", (drawn.get("x"), drawn.get("y")))
    read = _graph(file, nodes, "nodes/node", links, by_label=True)
    said = {name for element in graph.iter() for name in element.attrib}
    read.unused = sorted(said & {"start", "end", "timestamp", "timestamps"})
    read.unused += ["time"] * (graph.get("mode") == "dynamic" and not read.unused)
    return read


def _parse(text: str, file: str, format: str, network: Choice) -> tuple[Element, Element]:
    """Return the root and the chosen graph, with the format's namespace taken off the tags."""
    check_size(file, count(r"<(?:\w+:)?node[\s>]", text), count(r"<(?:\w+:)?edge[\s>]", text))
    try:
        root = fromstring(text.strip())
        namespace, brace, name = root.tag.rpartition("}")
        if name != format:
            raise ParseError(f"it begins with <{name}>")
    except ParseError as error:
        raise InputError(
            f"{file} cannot be read as {format}: {error}. If it is in another format, set `format`."
        ) from error
    for element in root.iter():
        element.tag = element.tag.removeprefix(namespace + brace)
    graphs = root.findall("graph")
    names = [graph.get("id") or str(number) for number, graph in enumerate(graphs, start=1)]
    return root, graphs[choose(file, "graphs", names, network)]


def _keys(declarations: Iterable[Element]) -> dict[str | None, Key]:
    """The attributes that GraphML's `key` or GEXF's `attribute` elements declare, by id."""
    keys = {}
    for key in declarations:
        name, type = ("attr.name", "attr.type") if key.tag == "key" else ("title", "type")
        title = key.get(name) or key.get("id", "")
        keys[key.get("id")] = Key(title, key.get(type, ""), key.findtext("default"))
    return keys


def _attributes(
    file: str, owner: Element, keys: dict[str | None, Key], own: str = ""
) -> Attributes:
    """Return an element's values by name. One that changes over time is a list, and no weight."""
    given = [(data.get("key"), data.text) for data in owner.findall("data") if not len(data)]
    for group in owner.findall("attvalues"):
        given += [(value.get("for", value.get("id")), value.get("value")) for value in group]
    values: dict[str, list[object]] = {}
    for id, text in given:
        if text:
            key = keys.get(id) or Key(str(id), "", None)
            values.setdefault(key.name, []).append(_value(file, key, text))
    if (text := owner.get(own)) and len(values.get(own, ())) < 2:  # GEXF's label or weight
        values[own] = [text]
    defaults = {key.name: _value(file, key, key.default) for key in keys.values() if key.default}
    return defaults | {name: all[0] if len(all) == 1 else all for name, all in values.items()}


def _value(file: str, key: Key, text: str) -> object:
    try:
        return TYPES.get(key.type, str.strip)(text)
    except ValueError:
        raise InputError(
            f"{file}: the attribute {key.name!r} is declared as {key.type}, but holds {text!r}."
        ) from None


def _ends(file: str, edge: Element) -> tuple[str, str]:
    source, target = edge.get("source"), edge.get("target")
    if source is None or target is None:
        raise InputError(f"{file}: an edge lacks its source or its target. It has {edge.attrib}.")
    return source, target


def _graph(
    file: str, nodes: dict[Element, Attributes], inside: str, links: list[Link], by_label: bool
) -> FileGraph:
    """Key the nodes by id, and give each nested one the attribute `parent`."""
    groups = []
    for node in nodes:
        members = node.findall(inside) if len(node) else []
        groups += [node.get("id")] * bool(members)
        for member in members:
            nodes[member].setdefault("parent", node.get("id"))
    by_id = {node.get("id"): record for node, record in nodes.items()}
    if None in by_id or len(by_id) < len(nodes):
        raise InputError(f"{file}: a node has no id, or the id of another. Give each its own.")
    graph = FileGraph.linked(file, by_id, links, by_label)
    if groups:
        graph.notices.append(
            f"{file}: nodes that hold other nodes are agents too: {len(groups):,} ({some(groups)})."
        )
    return graph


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
