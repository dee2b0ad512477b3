"""Pajek's .net files.

networkx's parser takes all that follows the first `*Arcs` or `*Edges` for that section, reads
comments and neighbour lists as edges, and merges vertices of one name, all in silence.
"""

import re
from typing import TYPE_CHECKING, Any

from sim.errors import InputError
from topology.limits import MAX_GRAPH_AGENTS, refuse_above

if TYPE_CHECKING:
    import networkx as nx

WORD = re.compile(r'"([^"]*)"|(\S+)')
LINKS = ("*edges", "*arcs", "*edgeslist", "*arcslist", "*matrix")


def parse_pajek(text: str, file: str, directed: bool | None) -> "nx.Graph[Any]":
    """Return a multigraph on the vertices' numbers, with their names as the attribute `label`."""
    import networkx as nx

    graph: nx.MultiDiGraph[int] = nx.MultiDiGraph()
    mutual: list[tuple[int, int, float]] = []
    section, row = "", 0

    def vertex(word: object) -> int:
        if (number := int(str(word))) not in graph:
            raise ValueError(f"there is no vertex {number}")
        return number

    for number, line in enumerate(text.splitlines(), start=1):
        words = [quoted or plain for quoted, plain in WORD.findall(line)]
        if not words or words[0].startswith(("%", "#")):
            continue
        try:
            if words[0].startswith("*"):
                section, row = words[0].lower(), 0
                if section == "*vertices":
                    refuse_above(int(words[1]), MAX_GRAPH_AGENTS, "agents", "use a part")
                    graph.add_nodes_from(range(1, int(words[1]) + 1))
                elif section not in ("*network", *LINKS):
                    raise ValueError("save the network alone, as a .net file")
            elif section == "*vertices":
                graph.nodes[vertex(words[0])]["label"] = words[1] if words[1:] else words[0]
            elif section in LINKS:
                row += 1
                links = [(vertex(a), vertex(b), w) for a, b, w in _links(section, words, row)]
                if section.startswith("*edges"):
                    mutual += links
                else:
                    graph.add_weighted_edges_from(links)
            else:
                raise ValueError("it comes before `*Vertices`. For an edge list, set `format`")
        except (ValueError, IndexError) as error:
            reason = "it is too short" if isinstance(error, IndexError) else error
            raise InputError(
                f"{file}, line {number}: {line[:60]!r} cannot be read as Pajek: {reason}."
            ) from None
    if directed or (directed is None and graph.number_of_edges()):
        graph.add_weighted_edges_from([*mutual, *((b, a, w) for a, b, w in mutual if a != b)])
        return graph
    undirected: nx.MultiGraph[int] = nx.MultiGraph()
    undirected.add_nodes_from(graph.nodes(data=True))
    undirected.add_weighted_edges_from([*graph.edges(data="weight"), *mutual])
    return undirected


def _links(section: str, words: list[str], row: int) -> list[tuple[object, object, float]]:
    if section == "*matrix":
        weights = enumerate(map(float, words), start=1)
        return [(row, column, weight) for column, weight in weights if weight]
    if section.endswith("list"):
        return [(words[0], other, 1.0) for other in words[1:]]
    weighted = words[2:] and not words[2].isalpha()  # letters begin drawing options: `c Blue`
    return [(words[0], words[1], float(words[2]) if weighted else 1.0)]
