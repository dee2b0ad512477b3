"""Speed of the naming game under full mixing, on one core, log included.

Run it with `python benchmarks/naming.py`. Each figure is the median of three seeds, timed from
`run` to its summary.
"""

import os

os.environ["POLARS_MAX_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import statistics
import tempfile
import time

from learning import Naming
from sim import Scenario, run
from topology import Full


def play(agents: int, games: int, stop: bool = False) -> tuple[float, float]:
    """Return the CPU-seconds of a run, and its games per CPU-second."""
    learner, seconds, speeds = Naming(stop_at_consensus=stop), [], []
    for seed in range(3):
        scenario = Scenario(
            seed=seed, topology=Full(agents=agents), learner=learner, games=games, test_games=0
        )
        with tempfile.TemporaryDirectory() as folder:
            start = time.process_time()
            played = run(scenario, folder, report=False).summary["games"]
            seconds.append(time.process_time() - start)
        speeds.append(played / seconds[-1])
    return statistics.median(seconds), statistics.median(speeds)


if __name__ == "__main__":
    play(10, 100)  # Loads the libraries and the compiled code.
    for name, (seconds, speed) in {
        "1,000 agents, 10,000,000 games": play(1000, 10**7),
        "1,000 agents, to consensus": play(1000, 10**7, stop=True),
        "30,000 agents, to consensus": play(30_000, 10**8, stop=True),
        "1,000,000 agents, 1,000 games": play(10**6, 1000),
    }.items():
        print(f"{name:32} {seconds:6.2f} CPU-seconds, {speed:10,.0f} games per CPU-second")
