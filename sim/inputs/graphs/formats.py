"""Files that describe a whole graph: GML, GraphML and Pajek."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal
from xml.etree.ElementTree import ParseError

from sim.errors import InputError
from sim.inputs.graphs.pajek import parse_pajek
from topology.labels import some

if TYPE_CHECKING:
    import networkx as nx

Format = Literal["edges", "gml", "graphml", "pajek"]

SUFFIXES: dict[str, Format] = {
    ".gml": "gml",
    ".graphml": "graphml",
    ".xml": "graphml",
    ".net": "pajek",
    ".paj": "pajek",
    ".pajek": "pajek",
}


def format_of(path: Path) -> Format:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".gexf", ".dot", ".gv", ".json"):
        raise InputError(
            f"{path.name}: save the graph as GraphML, GML, Pajek or an edge list, or read it with "
            "networkx in a script and pass the graph as the topology."
        )
    return SUFFIXES.get(suffix, "edges")


def parse_graph(
    text: str, format: Format, file: str, directed: bool | None
) -> tuple["nx.Graph[Any]", list[str]]:
    """Return the graph, with its nodes under their names where those tell them apart."""
    import networkx as nx

    if format == "pajek":
        return _named(parse_pajek(text, file, directed), file)
    try:
        if format == "graphml":
            return nx.parse_graphml(text.strip(), force_multigraph=True), []
        # Published GML files repeat edges without saying so, which networkx would refuse.
        text = re.sub(r"(?m)^\s*graph\s*\[", "graph [ multigraph 1 ", text, count=1)
        return _named(nx.parse_gml(text, label="id"), file)
    except (nx.NetworkXError, ParseError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{file} cannot be read as {format}: {error}. If it is in another format, set `format`."
        ) from error


def _named(graph: "nx.Graph[Any]", file: str) -> tuple["nx.Graph[Any]", list[str]]:
    import networkx as nx

    names = {node: str(record.pop("label", node)) for node, record in graph.nodes(data=True)}
    if len(set(names.values())) < len(names):
        return graph, [f"{file}: some nodes share a label, so the agents go by the nodes' ids."]
    return nx.relabel_nodes(graph, names), []


def unused(records: Iterable[dict[str, Any]], setting: str, chosen: str | None) -> list[str]:
    """Point out the attributes that could serve for a setting, if none does."""
    names = sorted({name for record in records for name in record})
    if chosen is not None or not names or setting in names:
        return []
    return [f"Attributes not used: {some(names, 10)}. To use one, name it in `{setting}`."]
