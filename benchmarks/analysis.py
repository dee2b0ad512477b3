"""Time and peak memory of curves over a long log, and what the report adds to the wine run.

    python benchmarks/analysis.py [--games 100000000] [--agents 10 10000]

Each measurement runs in a fresh process on one core, so that peaks and imports are its own.
"""

import argparse
import json
import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

PART = 262_144


def write_log(folder, games, agents):
    """A run folder with random games, in files of the engine's size. Each agent has 100 words."""
    import numpy as np
    import polars as pl

    from sim.folder import OUTCOMES
    from sim.metrics.log import SCHEMA

    (folder / "games").mkdir(parents=True)
    random = np.random.default_rng(1)
    for first in range(0, games, PART):
        game = np.arange(first, min(first + PART, games))
        speaker = random.integers(agents, size=len(game))
        columns = {
            "game": game,
            "time": game / agents,
            "speaker": speaker,
            "listener": (speaker + random.integers(1, agents, len(game))) % agents,
            "topic": random.integers(5000, size=len(game)),
            "word": speaker // 10 + random.integers(100, size=len(game)),
            "outcome": pl.Series(OUTCOMES.categories, dtype=OUTCOMES).gather(
                random.choice(5, len(game), p=[0.9, 0.04, 0.03, 0.02, 0.01])
            ),
            "coherent": random.random(len(game)) < 0.8,
        }
        part = pl.DataFrame(columns).with_columns(duration=0.0, place=None, world=0, size=5)
        part.select(SCHEMA.names()).cast(SCHEMA).write_parquet(
            folder / f"games/{first:012}.parquet"
        )
    people = pl.DataFrame({"agent": np.arange(agents, dtype=np.int32)})
    lives = {"joined_game": pl.lit(0, pl.Int64), "left_game": pl.lit(None, pl.Int64)}
    people.with_columns(role=pl.lit("both"), **lives).write_parquet(folder / "agents.parquet")
    settings = {"scenario": {"window": 1000, "inventory_window": 1000}}
    (folder / "scenario.json").write_text(json.dumps(settings))
    (folder / "summary.json").write_text(
        json.dumps({"agents": agents, "games": games, "ended": "length"})
    )


def measure(task, folder):
    """CPU seconds and peak megabytes of one task on a run folder."""
    from sim.analysis import Results
    from sim.metrics.log import LogReader, read
    from sim.metrics.scores import Speakers, closing_scores

    start = time.process_time()
    if task == "closing scores":
        log, agents = LogReader(folder, trusted=True), read(folder / "agents.parquet")
        closing_scores(log, 1000, 1000, Speakers.of(agents, log.end, log.end))
    else:
        getattr(Results(folder), task)()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return time.process_time() - start, peak / (2**20 if sys.platform == "darwin" else 2**10)


def play_wine(folder):
    from sim import MissingData, Scenario, Table, dataset, run

    try:
        run(Scenario(world=Table(path=dataset("wine"), drop=["quality"])), folder, report=False)
    except MissingData as error:
        return str(error)


def apart(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def show(what, task, folder):
    seconds, peak = apart(measure, task, folder)
    print(f"{what}, {task}: {seconds:.2f} CPU-seconds, peak {peak:,.0f} MB", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--games", type=int, default=100_000_000)
    parser.add_argument("--agents", type=int, nargs="+", default=[10, 10_000])
    options = parser.parse_args()
    os.environ.setdefault("POLARS_MAX_THREADS", "1")
    for agents in options.agents:
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary) / "log"
            apart(write_log, folder, options.games, agents)
            for task in ("curves", "closing scores"):
                show(f"{options.games:,} games of {agents:,} agents", task, folder)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary) / "wine"
        if missing := apart(play_wine, folder):
            print(f"The wine report is skipped. {missing}")
        else:
            show("wine", "report", folder)


if __name__ == "__main__":
    main()
