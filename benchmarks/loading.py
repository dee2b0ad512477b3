"""How loading grows with ten times the rows, sensors or edges.

Run it with `python benchmarks/loading.py`. Each file is loaded in a fresh process, on one core,
up to the point where the first game could start. Memory is the rise in that process's peak.
"""

import os

os.environ["POLARS_MAX_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from measuring import apart, growth, main, peak_megabytes, table

from learning import Naming
from sim import Scenario, check

CASES = {
    "Rows of 20 sensors": ((20_000, 20), (200_000, 20)),
    "Sensors in 2,000 rows": ((2_000, 200), (2_000, 2_000)),
    "Edges": ((100_000, None), (1_000_000, None)),
}


def write(path: Path, rows: int, sensors: int | None) -> None:
    random = np.random.default_rng(0)
    if sensors is None:
        ends = random.integers(rows // 10, size=(rows, 2))
        pl.DataFrame(ends, schema=["source", "target"]).write_csv(path)
    else:
        pl.DataFrame(random.normal(size=(rows, sensors)).round(4)).write_csv(path)


def scenario(path: Path, edges: bool) -> Scenario:
    if edges:
        return Scenario(learner=Naming()).changed({"topology": {"kind": "file", "path": path}})
    return Scenario.of({"world": {"kind": "table", "path": path}})


def load(tiny: Path, path: Path, edges: bool) -> tuple[float, float]:
    check(scenario(tiny, edges))  # Imports what loading needs.
    memory, start = peak_megabytes(), time.process_time()
    check(scenario(path, edges))
    return time.process_time() - start, peak_megabytes() - memory


def cells(sizes: tuple, scale: float) -> list[str]:
    sizes = [(max(round(rows * scale), 200), sensors) for rows, sensors in sizes]
    edges, costs = sizes[0][1] is None, []
    with tempfile.TemporaryDirectory() as folder:
        tiny, path = Path(folder) / "tiny.csv", Path(folder) / "file.csv"
        write(tiny, 200, None if edges else 3)
        for size in sizes:
            write(path, *size)
            costs.append(apart(load, tiny, path, edges))
    few, many = next(pair for pair in zip(*sizes, strict=True) if pair[0] != pair[1])
    seconds, megabytes = zip(*costs, strict=True)
    return [f"{few:,}, {many:,}", *growth(*seconds, 2), *growth(*megabytes, 0)]


def loading(options) -> None:
    rows = {name: partial(cells, sizes, options.scale) for name, sizes in CASES.items()}
    table(["What grows", "From, to", "CPU-seconds", "Ratio", "MB", "Ratio"], rows)


if __name__ == "__main__":
    main(__doc__, loading=loading)
