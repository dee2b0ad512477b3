"""What a sweep costs for each run, beside Mesa and SPoNet, and what a second process gains.

    python benchmarks/sweeps.py runs --peers ../venv/bin/python
    python benchmarks/sweeps.py processes    # on two idle cores

peers.py says what the peers' Python needs.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

# One process plays in this one, which must not borrow the second core through its libraries.
for pool in ("POLARS_MAX", "OMP_NUM", "OPENBLAS_NUM"):
    os.environ[f"{pool}_THREADS"] = "1"

from measuring import main, table  # noqa: E402

from learning import Naming  # noqa: E402
from sim import Commit, Scenario, Shapes, Who, sweep  # noqa: E402
from topology import Full, SmallWorld  # noqa: E402

PEERS = Path(__file__).with_name("peers.py")
GROUP = Scenario(learner=Naming(), topology=Full(agents=24), games=100_000, test_games=0)


class OwnNaming(Naming):
    """A user's compiled learner that plays the same game."""

    compiled = True

    def speak(self, state, turn):
        vocabulary = state["vocabulary"]
        words = vocabulary.words(turn.agent)
        if len(words) > 0:
            return int(words[int(turn.draw * len(words))])
        word = vocabulary.coin()
        vocabulary.add(turn, word)
        return word


def cpu_seconds(call: Callable[[], object]) -> float:
    began = time.process_time()
    call()
    return time.process_time() - began


def cost_of_runs(given: argparse.Namespace) -> None:
    """CPU time for each run of 24 agents."""
    runs = max(round(2000 * given.scale), 20)

    def ours(changes: dict, keep: str = "summary", runs: int = runs) -> list[float]:
        def seconds(runs: int) -> float:
            with tempfile.TemporaryDirectory() as out:
                play = partial(sweep, GROUP.changed(changes), out, keep=keep, jobs=1, report=False)
                return cpu_seconds(partial(play, seeds=runs)) / runs

        seconds(2)  # Compiles.
        return [seconds(runs) for _ in range(given.repeats)]

    @cache
    def theirs(name: str, runs: int) -> list[float]:
        command = [given.peers, PEERS, name, str(runs), str(given.repeats), "runs"]
        return [1 / float(speed) for speed in subprocess.check_output(command).split()[1:]]

    def cells(case: Callable[[], list[float]]) -> list[str]:
        times, share = [1000 * seconds for seconds in case()], ""
        middle = statistics.median(times)
        with suppress(subprocess.CalledProcessError):  # Mesa's own row says that it failed.
            share = f"{middle / 1000 / statistics.median(theirs('mesa', runs)):.2f}"
        return [f"{middle:.3g} ({min(times):.3g} to {max(times):.3g})", share]

    commit = Commit(at_game=0, word="new", who=Who(fraction=0.25))
    world = SmallWorld(agents=24, neighbours=6, rewiring=0.1)
    cases = {
        "Mesa's `batch_run`, naming": partial(theirs, "mesa", runs),
        "SPoNet's `sample_many_runs`, voter model": partial(theirs, "sponet", 10 * runs),
        'Naming, `keep="summary"`': partial(ours, {}),
        "The same with your own compiled learner": partial(ours, {"learner": OwnNaming()}),
        "The same with one `Commit` event": partial(ours, {"events": [commit]}),
        "The same with a new small world for each seed": partial(ours, {"topology": world}),
        'Naming, `keep="curves"`': partial(ours, {}, "curves", runs // 20),
        'Naming, `keep="all"`': partial(ours, {}, "all", runs // 20),
    }
    columns = ["Case", "CPU-ms a run (range)", "Share of Mesa's time"]
    table(columns, {title: partial(cells, case) for title, case in cases.items()})


def seconds(scenario: Scenario, out: Path, seeds: int, jobs: int) -> float:
    """Wall-clock time, with the start of the workers and without the report."""
    began = time.perf_counter()
    sweep(scenario, out, seeds=seeds, jobs=jobs, report=False)
    return time.perf_counter() - began


def gain_of_processes(root: Path, runs: int, games: int) -> None:
    """Wall-clock time of whole runs on one process and on two."""
    tiny = {
        "naming": Scenario(learner=Naming(), games=100, test_games=0),
        "grounded": Scenario(world=Shapes(scenes=100), games=100, test_games=100),
    }
    for name, scenario in tiny.items():
        seconds(scenario, root / f"compiling-{name}", 1, 1)
        one, again = (seconds(scenario, root / name, runs, 1) for _ in range(2))
        two = seconds(scenario, root / f"{name}-2", runs, 2)
        print(
            f"{runs:,} tiny {name} runs: {one / runs:.3f} s a run on one process, "
            f"{two / runs:.3f} s on two, {again / runs:.4f} s to skip"
        )
    long = Scenario(games=games)
    one, two = (seconds(long, root / f"long-{jobs}", 8, jobs) for jobs in (1, 2))
    print(
        f"8 runs of {games:,} games: {one:.1f} s on one process, {two:.1f} s on two, "
        f"{one / two:.2f} times the throughput"
    )


def processes(given: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        gain_of_processes(Path(scratch), round(1000 * given.scale), round(10**6 * given.scale))


if __name__ == "__main__":
    main(__doc__, runs=cost_of_runs, processes=processes)
