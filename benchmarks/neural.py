"""The neural learner on one core: a race with a plain torch loop, and games per second.

    python benchmarks/neural.py [race] [populations] [speeds]
    python benchmarks/neural.py grid [TASK ...]

It needs torch and the CIFAR-10 features. `grid` finds the plain loop's best settings, which
`neural_tasks.py` holds.
"""

import os

os.environ["POLARS_MAX_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import math
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from measuring import main, table
from neural_baseline import Tuning
from neural_tasks import PAIR, TASKS, Task, warm_up, with_koinesim, with_plain_loop

from learning import Neural
from sim import Channel, Classes, Scenario, run
from topology import Communities, Full

SEEDS, GRID_SEEDS = range(5), range(100, 105)
GRID = {
    "rate": (0.001, 0.002, 0.005, 0.01, 0.02, 0.03, 0.05, 0.1),
    "entropy_bonus": (0.003, 0.01, 0.03, 0.1, 0.3, 1.0),
    "listener_loss": ("cross-entropy", "reinforce"),
}
SMALL = Scenario(
    world=Classes(features=512),
    topology=Communities(communities=2, speakers=2, listeners=2, travellers=1),
    learner=Neural(),
    games=60_000,
    test_games=0,
)
SPEEDS = {
    "2-2-1, 512 features": SMALL,
    "The same with exponential latency 0.5 and 5% loss": SMALL.changed(
        {"channel": Channel(latency=0.5, distribution="exponential", loss=0.05)}
    ),
    "The same with advising": SMALL.changed({"learner.advising": True, "games": 30_000}),
    "The same as messages": SMALL.changed({"engine": "messages", "games": 2_000}),
    "10 communities of 10 speakers and 10 listeners": SMALL.changed(
        {"topology": Communities(communities=10, speakers=10, listeners=10, travellers=1)}
    ),
    "2-2-1, 32 features": SMALL.changed({"world": Classes()}),
}


def spread(values: list[float], digits: int = 0) -> str:
    """The median and the range. A seed that missed its target counts as the slowest."""
    middle, low, high = (f"{f(values):,.{digits}f}" for f in (statistics.median, min, max))
    return f"{middle} ({low} to {high})".replace("inf", "never")


def race_cells(task: Task, options) -> list[str]:
    """CPU-seconds and games to a task's target."""
    task = replace(task, limit=round(task.limit * options.scale))
    warm_up(task)
    seeds = SEEDS[: math.ceil(len(SEEDS) * options.scale)]
    turns = [(with_koinesim(task, seed), with_plain_loop(task, seed)) for seed in seeds]
    sides = list(zip(*turns, strict=True))
    seconds = [[clock.seconds for clock in side] for side in sides]
    games = [statistics.median(clock.games for clock in side) for side in sides]
    ratio = statistics.median(seconds[0]) / statistics.median(seconds[1])
    return [
        *(spread(side, 3) for side in seconds),
        f"{ratio:.2f}" if 0 < ratio < math.inf else "",
        " and ".join(f"{side:,.0f}" for side in games).replace("inf", "never"),
        " and ".join(str(side.count(math.inf)) for side in seconds),
    ]


def race(options) -> None:
    times = ["koinesim, CPU-seconds", "Plain loop, CPU-seconds"]
    rows = {task.title: partial(race_cells, task, options) for task in TASKS.values()}
    table(["Task", *times, "Ratio", "Games", "Missed"], rows)


def neighbours(tuning: Tuning) -> Iterator[Tuning]:
    """The points of the grid that are one step away."""
    for setting, values in GRID.items():
        at = values.index(getattr(tuning, setting))
        for value in values[max(at - 1, 0) : at] + values[at + 1 : at + 2]:
            yield replace(tuning, **{setting: value})


def median_games(task: Task) -> float:
    """The plain loop's games to the target. It gives up once most seeds have missed it."""
    games = []
    for seed in GRID_SEEDS:
        games.append(with_plain_loop(task, seed).games)
        if games.count(math.inf) > len(GRID_SEEDS) / 2:
            return math.inf
    return statistics.median(games)


def best_tuning(task: Task) -> list[str]:
    """Walk from a task's settings until no neighbour needs fewer games.

    A game costs about the same under all settings. Seeds stop at the best median so far.
    """
    tried = set()
    while untried := [t for t in (task.tuning, *neighbours(task.tuning)) if t not in tried]:
        tried.add(tuning := untried[0])
        if (games := median_games(replace(task, tuning=tuning))) < task.limit:
            task = replace(task, tuning=tuning, limit=games)
    best = task.tuning
    return [best.listener_loss, str(best.rate), str(best.entropy_bonus), f"{task.limit:,}"]


def grid(*names: str) -> None:
    rows = {name: partial(best_tuning, TASKS[name]) for name in names or TASKS}
    table(["Task", "Listener's loss", "Rate", "Entropy bonus", "Games"], rows)


def games_per_second(scenario: Scenario) -> float:
    """From the first game to the summary, log included."""
    times: list[float] = []
    with tempfile.TemporaryDirectory() as folder:
        results = run(
            scenario,
            Path(folder) / "run",
            report=False,
            progress=lambda _: times.append(time.process_time()),
        )
        return results.summary["games"] / (time.process_time() - times[0])


def print_speeds(cases: dict[str, Scenario], options) -> None:
    def cells(scenario: Scenario) -> list[str]:
        games = math.ceil(scenario.games * options.scale)
        games_per_second(scenario.changed({"games": games // 10 + 1}))  # Imports and compiles.
        scaled = scenario.changed({"games": games})
        return [spread([round(games_per_second(scaled), -2) for _ in range(options.repeats)])]

    rows = {title: partial(cells, scenario) for title, scenario in cases.items()}
    table(["Case", "Games per CPU-second (range)"], rows)


def populations(options) -> None:
    """What more agents cost with a user's own modules."""
    gru = TASKS["gru"]
    pair = Scenario(world=gru.world, topology=PAIR, learner=gru.learner, games=10_240, test_games=0)
    five = Communities(communities=1, speakers=5, listeners=5, travellers=0)
    print_speeds(
        {
            "One pair of GRU agents": pair,
            "Five speakers and five listeners": pair.changed({"topology": five}),
            "Ten agents who all speak and listen": pair.changed({"topology": Full(agents=10)}),
        },
        options,
    )


def speeds(options) -> None:
    """What channels, advice and populations cost with the built-in networks."""
    print_speeds(SPEEDS, options)


if __name__ == "__main__":
    if sys.argv[1:2] == ["grid"]:
        grid(*sys.argv[2:])
    else:
        main(__doc__, race=race, populations=populations, speeds=speeds)
