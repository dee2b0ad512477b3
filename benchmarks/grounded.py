"""The grounded learner on wine, on one core and with its log: beside plain NumPy, and at size.

    python benchmarks/grounded.py [speed] [1000] [10000]

The last two play 10,000,000 games on small worlds of that many agents. Each run has a process of
its own, and is timed from `run` to its summary.
"""

import os

os.environ["POLARS_MAX_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import runpy
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from measuring import apart, main, peak_megabytes

from learning import Grounded
from sim import Scenario, Table, dataset, run
from topology import SmallWorld

PLAIN_GAMES = 50_000


class Measured(NamedTuple):
    speed: float
    megabytes: float
    train: dict[str, float]


def play(changes: dict[str, Any]) -> Measured:
    wine = Scenario(world=Table(path=dataset("wine"), drop=["quality"]), test_games=0)
    with tempfile.TemporaryDirectory() as folder:
        # A short run first loads the libraries and the compiled code.
        run(wine.changed(changes | {"games": 100}), Path(folder, "first"), report=False)
        start = time.process_time()
        summary = run(wine.changed(changes), Path(folder, "run"), report=False).summary
        seconds = time.process_time() - start
    peak = peak_megabytes()
    return Measured(summary["games"] / seconds, peak, summary["train"])


def play_plainly(games: int) -> float:
    """Games per CPU-second of the NumPy game that the tests compare with. It keeps no log."""
    plain = runpy.run_path(str(Path(__file__).parents[1] / "tests/support/plain_game.py"))
    rows = np.loadtxt(dataset("wine"), delimiter=";", skiprows=1)[:, :-1]
    rows = (rows - rows.min(axis=0)) / np.ptp(rows, axis=0)
    agents = [plain["Agent"](Grounded(), [0] * rows.shape[1]) for _ in range(10)]
    random, readable = np.random.default_rng(1), np.ones(rows.shape[1], bool)
    start = time.process_time()
    for game in range(games):
        speaker, listener = random.choice(len(agents), 2, replace=False)
        scene = rows[random.choice(len(rows), random.integers(3, 11), replace=False)]
        plain["play"](agents[speaker], agents[listener], scene, readable, 0, game)
    return games / (time.process_time() - start)


def speed(options) -> None:
    games = round(PLAIN_GAMES * options.scale)
    plain = play_plainly(games)
    print(f"plain NumPy   {plain:9,.0f} games per CPU-second, over {games:,} games")
    for name, engine in (("block path", "auto"), ("message path", "messages")):
        changes = {"engine": engine, "games": round(10**6 * options.scale)}
        median = statistics.median(apart(play, changes).speed for _ in range(options.repeats))
        print(f"{name:13} {median:9,.0f} games per CPU-second, {median / plain:.0f} times NumPy")


def small_world(agents: int, options) -> None:
    topology = SmallWorld(agents=agents, neighbours=6, rewiring=0.1)
    found = apart(play, {"topology": topology, "games": round(10**7 * options.scale)})
    print(
        f"{agents:,} agents: {found.speed:,.0f} games per CPU-second in {found.megabytes:,.0f} MB, "
        f"success {found.train['success']:.1%}, coherence {found.train['coherence']:.1%}"
    )


if __name__ == "__main__":
    main(__doc__, speed=speed, **{str(n): partial(small_world, n) for n in (1000, 10_000)})
