"""What a sweep gains from a second process, and what it costs for each run.

Run it on two idle cores: python benchmarks/sweeps.py
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

# One process plays in this one, which must not borrow the second core through its libraries.
for pool in ("POLARS_MAX", "OMP_NUM", "OPENBLAS_NUM"):
    os.environ[f"{pool}_THREADS"] = "1"

from learning import Naming  # noqa: E402
from sim import Scenario, Shapes, sweep  # noqa: E402


def seconds(scenario: Scenario, out: Path, seeds: int, jobs: int) -> float:
    """Wall-clock time, with the start of the workers and without the report."""
    began = time.perf_counter()
    sweep(scenario, out, seeds=seeds, jobs=jobs, report=False)
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000, help="how many tiny runs")
    parser.add_argument("--games", type=int, default=1_000_000, help="games in each long run")
    given = parser.parse_args()
    tiny = {
        "naming": Scenario(learner=Naming(), games=100, test_games=0),
        "grounded": Scenario(world=Shapes(scenes=100), games=100, test_games=100),
    }
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        for name, scenario in tiny.items():
            seconds(scenario, root / f"compiling-{name}", 1, 1)
            one, again = (seconds(scenario, root / name, given.runs, 1) for _ in range(2))
            two = seconds(scenario, root / f"{name}-2", given.runs, 2)
            print(
                f"{given.runs:,} tiny {name} runs: {one / given.runs:.3f} s a run on one process, "
                f"{two / given.runs:.3f} s on two, {again / given.runs:.4f} s to skip (target 0.1)"
            )
        long = Scenario(games=given.games)
        one, two = (seconds(long, root / f"long-{jobs}", 8, jobs) for jobs in (1, 2))
        print(
            f"8 runs of {given.games:,} games: {one:.1f} s on one process, {two:.1f} s on two, "
            f"{one / two:.2f} times the throughput (target 1.7)"
        )


if __name__ == "__main__":
    main()
