"""Games per CPU-second of the neural learner with 512 features, on one core, log included.

Run it with `python benchmarks/neural.py`. The features are generated, so it needs no data.
Each figure is the median of five runs, from the first game to the summary.
"""

import os

os.environ["POLARS_MAX_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import statistics
import tempfile
import time
from pathlib import Path

from learning import Neural
from sim import Classes, Scenario, run
from topology import Communities

SMALL = Scenario(
    world=Classes(features=512),
    topology=Communities(communities=2, speakers=2, listeners=2, travellers=1),
    learner=Neural(),
    games=100_000,
    test_games=0,
)
LARGE = {"topology": Communities(communities=10, speakers=10, listeners=10, travellers=1)}
CASES = {
    "2-2-1": {},
    "10 communities of 10 and 10": LARGE,
    "the same, smallest_batch = 1": LARGE | {"learner.smallest_batch": 1, "games": 30_000},
    "2-2-1 with 32 hidden units": {"learner.hidden": 32},
    "2-2-1 with advising": {"learner.advising": True},
    "2-2-1 as messages": {"engine": "messages", "games": 3_000},
}


def speed(scenario: Scenario) -> float:
    started: list[float] = []
    with tempfile.TemporaryDirectory() as folder:
        results = run(
            scenario,
            Path(folder) / "run",
            report=False,
            progress=lambda _: started.append(time.process_time()),
        )
        return results.summary["games"] / (time.process_time() - started[0])


if __name__ == "__main__":
    # The cases take turns, so that a slow spell of the machine falls on all of them.
    rounds = [{name: speed(SMALL.changed(each)) for name, each in CASES.items()} for _ in range(5)]
    for name in CASES:
        speeds = [found[name] for found in rounds]
        cost = statistics.median(found["2-2-1"] / found[name] for found in rounds)
        print(
            f"{name:30} {statistics.median(speeds):8,.0f} games per CPU-second "
            f"({min(speeds):,.0f} to {max(speeds):,.0f}), {cost:4.1f} times the cost"
        )
