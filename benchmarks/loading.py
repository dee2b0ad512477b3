"""How loading grows with ten times the rows, sensors or edges.

Run it with `python benchmarks/loading.py`. Each file is loaded in a fresh process, on one core,
up to the point where the first game could start. Memory is the rise in that process's peak.
"""

import os

os.environ["POLARS_MAX_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl

from learning import Naming
from sim import Scenario, check

CASES = {
    "rows of 20 sensors": ((20_000, 20), (200_000, 20)),
    "sensors in 2,000 rows": ((2_000, 200), (2_000, 2_000)),
    "edges": ((100_000, None), (1_000_000, None)),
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


def peak() -> float:
    """In MB. Linux's own count is used there, since `getrusage` inherits the parent's peak."""
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1e3


def load(tiny: Path, path: Path, edges: bool) -> tuple[float, float]:
    check(scenario(tiny, edges))  # Imports what loading needs.
    memory, start = peak(), time.process_time()
    check(scenario(path, edges))
    return time.process_time() - start, peak() - memory


if __name__ == "__main__":
    print("| What grows | From, to | CPU-seconds | Ratio | MB | Ratio |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        tiny, path = Path(folder) / "tiny.csv", Path(folder) / "file.csv"
        for name, sizes in CASES.items():
            edges = sizes[0][1] is None
            write(tiny, 200, None if edges else 3)
            costs = []
            for size in sizes:
                write(path, *size)
                with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                    costs.append(pool.submit(load, tiny, path, edges).result())
            few, many = next(pair for pair in zip(*sizes, strict=True) if pair[0] != pair[1])
            (time_1, memory_1), (time_10, memory_10) = costs
            print(
                f"| {name} | {few:,}, {many:,} | {time_1:.2f}, {time_10:.2f} | "
                f"{time_10 / time_1:.1f} | {memory_1:.0f}, {memory_10:.0f} | "
                f"{memory_10 / memory_1:.1f} |",
                flush=True,
            )
