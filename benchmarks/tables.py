"""Held-out scores of the grounded learner on real tables, read as they are with default settings.

Run it with `KOINESIM_DATA=... python benchmarks/tables.py [SEEDS]`. Ten fully mixed agents play.
It prints the table of docs/reference/worlds.md.
"""

import os

os.environ["POLARS_MAX_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import statistics
import sys
import tempfile
from pathlib import Path

from sim import Classes, Scenario, Table, run

CASES = {
    "penguins": (Table, "tables/penguins.csv", 200_000),
    "planets": (Table, "tables/planets.csv", 200_000),
    "mushrooms": (Table, "tables/agaricus-lepiota.data", 200_000),
    "image features": (Classes, "cifar10/features-vgg16-128px-5classes.npz", 150_000),
}


def play(scenario: Scenario) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        return run(scenario, Path(folder) / "run", report=False).summary["test"]


if __name__ == "__main__":
    if "KOINESIM_DATA" not in os.environ:
        sys.exit("Set KOINESIM_DATA to the folder of data sets (see docs/reference/files.md).")
    seeds = range(1, 1 + int(sys.argv[1] if len(sys.argv) > 1 else 3))
    print("| Data | Games | Success % (range) | Coherence % | Words |")
    print("|---|---|---|---|---|")
    for name, (kind, file, games) in CASES.items():
        world = kind(path=Path(os.environ["KOINESIM_DATA"]) / file)
        tests = [play(Scenario(world=world, games=games, seed=seed)) for seed in seeds]
        success = [100 * test["success"] for test in tests]
        print(
            f"| {name} | {games:,} | {statistics.mean(success):.1f} ({min(success):.1f} to "
            f"{max(success):.1f}) | {statistics.mean(100 * t['coherence'] for t in tests):.1f} | "
            f"{statistics.mean(test['inventory'] for test in tests):.0f} |",
            flush=True,
        )
