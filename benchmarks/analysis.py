"""Time and peak memory of curves over a long log, of a run's report and of a large sweep's.

Each measurement runs in a fresh process on one core, so that peaks and imports are its own.
"""

import json
import tempfile
import time
from functools import cache, partial
from pathlib import Path

from measuring import apart, main, peak_megabytes, table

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
    about = {"role": pl.lit("both"), "community": pl.lit(None, pl.String), **lives}
    people.with_columns(**about).write_parquet(folder / "agents.parquet")
    settings = {"scenario": {"window": 1000, "inventory_window": 1000}}
    (folder / "scenario.json").write_text(json.dumps(settings))
    (folder / "summary.json").write_text(
        json.dumps({"agents": agents, "games": games, "ended": "length"})
    )


def play_wine(folder, games):
    from sim import Scenario, Table, dataset, run

    wine = Table(path=dataset("wine"), drop=["quality"])
    run(Scenario(world=wine, games=games), folder, report=False)


def play_sweep(folder, runs):
    from learning import Naming
    from sim import Scenario, sweep

    group = Scenario(learner=Naming(), games=100_000, test_games=0)
    vary = {"topology.agents": list(range(10, 30, 2))}
    sweep(group, folder, seeds=runs // 10, vary=vary, keep="summary", jobs=1, report=False)


def measure(folder, method, *arguments):
    """The CPU-seconds and peak megabytes of one call on a folder's results."""
    from sim.analysis import Results

    start = time.process_time()
    getattr(Results(folder), method)(*arguments)
    return [f"{time.process_time() - start:.2f}", f"{peak_megabytes():,.0f}"]


def costs(options):
    games, wine, runs = (round(size * options.scale) for size in (10**7, 10**6, 10**5))
    with tempfile.TemporaryDirectory() as scratch:

        @cache
        def made(write, *sizes):
            folder = Path(tempfile.mkdtemp(dir=scratch), "results")
            apart(write, folder, *sizes)
            return folder

        def cells(source, *call):
            return apart(measure, made(*source), *call)

        tasks = {
            f"`curves` over {games:,} games of 10 agents": ((write_log, games, 10), "curves"),
            "The same of 10,000 agents": ((write_log, games, 10_000), "curves"),
            f"The report of {wine:,} grounded games on wine": ((play_wine, wine), "report"),
            f"`means` of {runs:,} light runs": ((play_sweep, runs), "means", "consensus_game"),
            "The report of those runs": ((play_sweep, runs), "report"),
        }
        rows = {title: partial(cells, *task) for title, task in tasks.items()}
        table(["Task", "CPU-seconds", "Peak MB"], rows)


if __name__ == "__main__":
    main(__doc__, costs=costs)
