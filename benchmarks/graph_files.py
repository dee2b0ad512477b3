"""How reading a network grows with ten times the edges, in each format.

Run it with `python benchmarks/graph_files.py`. It times one core, from the path to a clean graph.
"""

import os

os.environ["POLARS_MAX_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from measuring import main, table

from sim import GraphFile

Pairs = list[list[int]]
SIZES = (10_000, 100_000)


def each(form: str, rows: Pairs | range) -> str:
    return "".join(form.format(*np.atleast_1d(row)) + "\n" for row in rows)


def matrix(agents: range, pairs: Pairs) -> str:
    """One cell in ten is an edge, so that the file too grows with the edges."""
    side = int((10 * len(pairs)) ** 0.5)
    cells = np.random.default_rng(0).random((side, side)) < 0.1
    np.fill_diagonal(cells, False)
    return "\n".join(",".join(row) for row in np.where(cells, "1", "0").tolist())


def xml(agents: range, pairs: Pairs) -> tuple[str, str]:
    return each('<node id="{}"/>', agents), each('<edge source="{}" target="{}"/>', pairs)


WRITERS: dict[str, Callable[[range, Pairs], str]] = {
    "Edge list": lambda agents, pairs: "from,to\n" + each("{},{}", pairs),
    "Matrix, a tenth full": matrix,
    "Matrix Market": lambda agents, pairs: (
        "%%MatrixMarket matrix coordinate pattern symmetric\n"
        f"{len(agents)} {len(agents)} {len(pairs)}\n{each('{} {}', pairs)}"
    ),
    "Pajek": lambda agents, pairs: f"*Vertices {len(agents)}\n*Edges\n{each('{} {}', pairs)}",
    "UCINET DL": lambda agents, pairs: (
        f"dl n={len(agents)} format=edgelist1\ndata:\n{each('{} {}', pairs)}"
    ),
    "GraphML": lambda *graph: "<graphml><graph>{}{}</graph></graphml>".format(*xml(*graph)),
    "GEXF": lambda *graph: "<gexf><graph><nodes>{}</nodes><edges>{}</edges></graph></gexf>".format(
        *xml(*graph)
    ),
    "GML": lambda agents, pairs: (
        f"graph [{each('node [ id {} ]', agents)}{each('edge [ source {} target {} ]', pairs)}]"
    ),
}


def seconds(path: Path, write: Callable[[range, Pairs], str], edges: int) -> float:
    random = np.random.default_rng(0)
    agents = range(1, edges // 10 + 1)
    path.write_text(write(agents, (random.integers(len(agents), size=(edges, 2)) + 1).tolist()))
    start = time.process_time()
    GraphFile(path=path).plan(random)
    return time.process_time() - start


def cells(write: Callable[[range, Pairs], str], sizes: list[int]) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        # The first, small file imports what the reader needs.
        _, few, many = (seconds(Path(folder) / "graph", write, n) for n in (1000, *sizes))
    return [f"{few:.2f}", f"{many:.2f}", f"{many / few:.1f}"]


def formats(options) -> None:
    sizes = [round(size * options.scale) for size in SIZES]
    rows = {name: partial(cells, write, sizes) for name, write in WRITERS.items()}
    table(["Format", *(f"{size:,} edges" for size in sizes), "Ratio"], rows)


if __name__ == "__main__":
    main(__doc__, formats=formats)
