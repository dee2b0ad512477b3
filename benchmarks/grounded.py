"""Speed and memory of the grounded learner on wine, on one core, log included.

    python benchmarks/grounded.py [speed] [memory] [command] [compilation] [1000] [10000]

Without an argument it runs the first four. The last two play 10,000,000 games on small worlds of
that many agents. Each run has a process of its own, and is timed from `run` to its summary.
"""

import os

os.environ["POLARS_MAX_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import multiprocessing
import resource
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from learning import Grounded
from sim import Scenario, Table, dataset, run
from topology import SmallWorld

PLAIN_GAMES = 50_000
MEGABYTE = 1e6 if sys.platform == "darwin" else 1e6 / 1024


class Measured(NamedTuple):
    speed: float
    megabytes: float
    train: dict[str, float]


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def play(changes: dict[str, Any]) -> Measured:
    wine = Scenario(world=Table(path=dataset("wine"), drop=["quality"]), test_games=0)
    with tempfile.TemporaryDirectory() as folder:
        # A short run first loads the libraries and the compiled code.
        run(wine.changed(changes | {"games": 100}), Path(folder, "first"), report=False)
        start = time.process_time()
        summary = run(wine.changed(changes), Path(folder, "run"), report=False).summary
        seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / MEGABYTE
    return Measured(summary["games"] / seconds, peak, summary["train"])


def play_plainly() -> float:
    """Games per CPU-second of the NumPy game that the tests compare with. It keeps no log."""
    plain = runpy.run_path(str(Path(__file__).parents[1] / "tests/support/plain_game.py"))
    rows = np.loadtxt(dataset("wine"), delimiter=";", skiprows=1)[:, :-1]
    rows = (rows - rows.min(axis=0)) / np.ptp(rows, axis=0)
    agents = [plain["Agent"](Grounded(), [0] * rows.shape[1]) for _ in range(10)]
    random, readable = np.random.default_rng(1), np.ones(rows.shape[1], bool)
    start = time.process_time()
    for game in range(PLAIN_GAMES):
        speaker, listener = random.choice(len(agents), 2, replace=False)
        scene = rows[random.choice(len(rows), random.integers(3, 11), replace=False)]
        plain["play"](agents[speaker], agents[listener], scene, readable, 0, game)
    return PLAIN_GAMES / (time.process_time() - start)


def speed() -> None:
    plain = play_plainly()
    print(f"plain NumPy   {plain:9,.0f} games per CPU-second, over {PLAIN_GAMES:,} games")
    for name, engine in (("block path", "auto"), ("message path", "messages")):
        median = statistics.median(apart(play, {"engine": engine}).speed for _ in range(3))
        print(f"{name:13} {median:9,.0f} games per CPU-second, {median / plain:.0f} times NumPy")


def memory() -> None:
    short, long = (apart(play, {"games": games}).megabytes for games in (10**6, 10**7))
    print(f"peak memory: {short:.0f} MB for 1,000,000 games, {long:.0f} MB for 10,000,000", end="")
    print(f" ({long / short:.2f} times)")


def small_world(agents: int) -> None:
    topology = SmallWorld(agents=agents, neighbours=6, rewiring=0.1)
    found = apart(play, {"topology": topology, "games": 10**7})
    print(
        f"{agents:,} agents: {found.speed:,.0f} games per CPU-second in {found.megabytes:,.0f} MB, "
        f"success {found.train['success']:.1%}, coherence {found.train['coherence']:.1%}"
    )


def time_command(*arguments: str, **environment: str) -> str:
    """Time `koinesim run`, from the start of Python to the written report."""
    with tempfile.TemporaryDirectory() as folder:
        before, start = os.times(), time.perf_counter()
        subprocess.run(
            [Path(sys.executable).with_name("koinesim"), "run", *arguments, "--out", folder],
            env=os.environ | environment,
            capture_output=True,
            check=True,
        )
        wall, after = time.perf_counter() - start, os.times()
    user, system = after.children_user, after.children_system
    cpu = user + system - before.children_user - before.children_system
    return f"{cpu:.1f} CPU-seconds, {wall:.1f} s on the clock"


def command() -> None:
    print("koinesim run wine:", time_command("wine"))


def compilation() -> None:
    for engine in ("auto", "messages"):
        with tempfile.TemporaryDirectory() as cache:
            short = ("--set", "games=1000", "--set", "test_games=1000", "--set", f"engine={engine}")
            taken = time_command("wine", *short, NUMBA_CACHE_DIR=cache)
        print(f"a first short run, engine = {engine}: {taken}")


USUAL = {"speed": speed, "memory": memory, "command": command, "compilation": compilation}
BENCHMARKS = USUAL | {str(agents): partial(small_world, agents) for agents in (1000, 10_000)}

if __name__ == "__main__":
    chosen = sys.argv[1:] or list(USUAL)
    if not set(chosen) <= set(BENCHMARKS):
        sys.exit(__doc__)
    # Compiling takes memory and time, which only `compilation` should count.
    for engine in ("auto", "messages"):
        apart(play, {"engine": engine, "games": 100})
    for name in chosen:
        BENCHMARKS[name]()
