"""The neural learner on one core: games per CPU-second, and the time that it takes to learn.

    python benchmarks/neural.py [speeds] [targets] [populations]

Times run from the first game to the summary, log included. `targets` needs the CIFAR-10 features.
"""

import os

os.environ["POLARS_MAX_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from learning import Neural
from sim import Attributes, Channel, Classes, Evaluate, Results, Scenario, dataset, run
from topology import Communities, Full, SmallWorld

SEEDS = range(1, 6)
SMALL = Scenario(
    world=Classes(features=512),
    topology=Communities(communities=2, speakers=2, listeners=2, travellers=1),
    learner=Neural(),
    games=60_000,
    test_games=0,
)
SEQUENCES = SMALL.changed(
    {
        "world": Attributes(attributes=4, values=5, candidates=5),
        "topology": Communities(communities=1, speakers=1, listeners=1, travellers=0),
        "learner": Neural(length=4, vocabulary=10),
    }
)
SPEEDS = {
    "2-2-1, 512 features": SMALL,
    "with latency and loss": SMALL.changed(
        {"channel": Channel(latency=0.5, distribution="exponential", loss=0.05)}
    ),
    "with advising": SMALL.changed({"learner.advising": True, "games": 30_000}),
    "as messages": SMALL.changed({"engine": "messages", "games": 2_000}),
    "10 communities of 10 and 10": SMALL.changed(
        {"topology": Communities(communities=10, speakers=10, listeners=10, travellers=1)}
    ),
    "2-2-1, 32 features": SMALL.changed({"world": Classes()}),
    "one pair, 4 tokens of 10": SEQUENCES,
}


@contextmanager
def timed(scenario: Scenario) -> Iterator[tuple[Results, float]]:
    """Play a scenario, and give its results and its CPU-seconds."""
    started: list[float] = []
    with tempfile.TemporaryDirectory() as folder:
        results = run(
            scenario,
            Path(folder) / "run",
            report=False,
            progress=lambda _: started.append(time.process_time()),
        )
        yield results, time.process_time() - started[0]


def spread(values: list[float], digits: int = 0) -> str:
    middle, low, high = (f"{f(values):,.{digits}f}" for f in (statistics.median, min, max))
    return f"{middle} ({low} to {high})"


def speeds() -> None:
    """The cases take turns, so that a slow spell of the machine falls on all of them."""
    found: dict[str, list[float]] = {name: [] for name in SPEEDS}
    for _ in range(3):
        for name, scenario in SPEEDS.items():
            with timed(scenario) as (results, seconds):
                found[name].append(results.summary["games"] / seconds)
    for name, each in found.items():
        print(f"{name:30} {spread(each)} games per CPU-second")


def _time_to(name: str, scenario: Scenario, evaluate: Evaluate, target: float) -> None:
    """Find the first evaluation to reach the target, and time a run of that length without any."""
    games, seconds, held_out = [], [], []
    for seed in SEEDS:
        greedy = Evaluate(name="held-out", every=evaluate.every, games=4000, greedy=True)
        with timed(scenario.changed({"seed": seed, "events": [evaluate, greedy]})) as (results, _):
            scores = results.evaluations()
        reached = scores.filter(pl.col("success") >= target, name=evaluate.name)["game"]
        if reached.is_empty():
            print(f"{name}: seed {seed} did not get there in {scenario.games:,} games")
            continue
        games.append(reached[0])
        held_out.append(scores.filter(name=greedy.name, game=reached[0])["success"][0])
        with timed(scenario.changed({"seed": seed, "games": reached[0]})) as (_, taken):
            seconds.append(taken)
    print(
        f"{name}: {spread(seconds, 2)} CPU-seconds, {spread(games)} games; "
        f"then {spread(held_out, 3)} held-out with the most probable actions"
    )


def targets() -> None:
    """Both targets are judged on sampled actions."""
    nine = Communities(communities=1, speakers=5, listeners=4, travellers=0)
    images = SMALL.changed({"world.path": dataset("cifar10"), "topology": nine, "games": 130_000})
    tested = Evaluate(name="target", every=8192, games=4000)
    _time_to("CIFAR-10, 5 speakers and 4 listeners, 80% held-out", images, tested, 0.8)
    trained = Evaluate(name="target", every=16_384, games=4000, split="train")
    objects = SEQUENCES.changed({"games": 200_000})
    _time_to("Attributes, 4 tokens of 10, 95% in training", objects, trained, 0.95)


def populations() -> None:
    """How soon larger populations learn, on the default world."""
    usual = Scenario(learner=Neural(), test_games=10_000)
    games, success = [], []
    for seed in SEEDS:
        mixed = usual.changed({"seed": seed, "topology": Full(agents=50), "games": 400_000})
        with timed(mixed) as (results, _):
            games.append(results.time_to(0.7, window=5000)["game"].fill_null(float("inf"))[0])
        with timed(usual.changed({"seed": seed, "topology": SmallWorld()})) as (results, _):
            success.append(results.summary["test"]["success"])
    print(f"50 fully mixed agents reach 70% after {spread(games)} games")
    print(f"A small world of 100 ends 1,000,000 games at {spread(success, 3)} held-out")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speeds, targets, populations)}
    for part in sys.argv[1:] or parts:
        parts[part]()
