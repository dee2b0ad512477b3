"""Held-out scores of the grounded learner on real tables, read as they are with default settings.

Run it with `KOINESIM_DATA=... python benchmarks/tables.py [SEEDS]`. Ten fully mixed agents play
on one core, and the speed includes the log and the test.
"""

import os

os.environ["POLARS_MAX_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import statistics
import sys
import tempfile
import time
from pathlib import Path

from sim import Classes, Scenario, Table, run

CASES = {
    "penguins": (Table, "tables/penguins.csv", 200_000),
    "planets": (Table, "tables/planets.csv", 200_000),
    "mushrooms": (Table, "tables/agaricus-lepiota.data", 200_000),
    "image features": (Classes, "cifar10/features-vgg16-128px-5classes.npz", 150_000),
}


def play(scenario: Scenario) -> tuple[dict, float]:
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        test = run(scenario, Path(folder) / "run", report=False).summary["test"]
        return test, (scenario.games + scenario.test_games) / (time.process_time() - start)


if __name__ == "__main__":
    if "KOINESIM_DATA" not in os.environ:
        sys.exit("Set KOINESIM_DATA to the folder of data sets (see docs/reference/files.md).")
    seeds = range(1, 1 + int(sys.argv[1] if len(sys.argv) > 1 else 3))
    play(Scenario(games=100, test_games=100))  # Compiles, if that is still to do.
    print("| Data | Games | Success % (range) | Coherence % | Words | Games per CPU-second |")
    print("|---|---|---|---|---|---|")
    for name, (kind, file, games) in CASES.items():
        world = kind(path=Path(os.environ["KOINESIM_DATA"]) / file)
        tests, speeds = zip(
            *(play(Scenario(world=world, games=games, seed=seed)) for seed in seeds), strict=True
        )
        success = [100 * test["success"] for test in tests]
        print(
            f"| {name} | {games:,} | {statistics.mean(success):.1f} ({min(success):.1f} to "
            f"{max(success):.1f}) | {statistics.mean(100 * t['coherence'] for t in tests):.1f} | "
            f"{statistics.mean(test['inventory'] for test in tests):.0f} | "
            f"{round(statistics.median(speeds), -3):,.0f} |",
            flush=True,
        )
