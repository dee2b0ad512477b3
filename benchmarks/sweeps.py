"""What a sweep costs for each run, beside Mesa and SPoNet, and what a second process gains.

    python benchmarks/sweeps.py runs --peers ../venv/bin/python
    python benchmarks/sweeps.py analysis
    python benchmarks/sweeps.py processes    # on two idle cores

peers.py says what the peers' Python needs.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

# One process plays in this one, which must not borrow the second core through its libraries.
for pool in ("POLARS_MAX", "OMP_NUM", "OPENBLAS_NUM"):
    os.environ[f"{pool}_THREADS"] = "1"

import networkx as nx  # noqa: E402

from learning import Naming  # noqa: E402
from sim import Commit, Scenario, Shapes, Who, sweep  # noqa: E402
from topology import Full, SmallWorld  # noqa: E402

PEERS = Path(__file__).with_name("peers.py")
ANALYSE = """
import resource, sys, time
from sim.analysis import Results
for call in (lambda r: r.means("consensus_game"), Results.report):
    began = time.process_time()
    call(Results(sys.argv[1]))
    print(time.process_time() - began)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
"""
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


def cost_of_runs(root: Path, given: argparse.Namespace) -> None:
    """CPU time for each run of 24 agents. The cases take turns, so that a slow spell hits all."""

    def ours(changes: dict, keep: str, runs: int) -> float:
        scenario, out = GROUP.changed(changes), tempfile.mkdtemp(dir=root)
        play = partial(sweep, scenario, out, seeds=runs, keep=keep, jobs=1, report=False)
        return cpu_seconds(play) / runs

    def theirs(name: str, runs: int) -> float:
        command = [given.peers, PEERS, name, str(runs), "runs"]
        return 1 / float(subprocess.run(command, capture_output=True, check=False).stdout or "nan")

    def graphs(runs: int) -> float:
        draw = partial(nx.connected_watts_strogatz_graph, 24, 6, 0.1)
        return cpu_seconds(lambda: [draw(seed=seed) for seed in range(runs)]) / runs

    commit = Commit(at_game=0, word="new", who=Who(fraction=0.25))
    world = SmallWorld(agents=24, neighbours=6, rewiring=0.1)
    runs, few = given.runs, max(given.runs // 20, 1)
    sweeps = {
        'Naming, `keep="summary"`': ({}, "summary", runs),
        "The same with a user's compiled learner": ({"learner": OwnNaming()}, "summary", runs),
        "The same with one `Commit` event": ({"events": [commit]}, "summary", runs),
        "The same with a new small world for each seed": ({"topology": world}, "summary", runs),
        'Naming, `keep="curves"`': ({}, "curves", few),
        'Naming, `keep="all"`': ({}, "all", few),
    }
    for changes, keep, _ in sweeps.values():
        ours(changes, keep, 2)  # Compiles.
    cases = {
        "Mesa's `batch_run`, naming": partial(theirs, "mesa", runs),
        "SPoNet's `sample_many_runs`, voter model": partial(theirs, "sponet", 10 * runs),
        **{title: partial(ours, *case) for title, case in sweeps.items()},
        "networkx alone, drawing that small world": partial(graphs, runs),
    }
    rounds = [[1000 * case() for case in cases.values()] for _ in range(given.repeats)]
    print("| Case | CPU-ms a run (range) | Of Mesa's time |\n|---|---|---|")
    for title, times in zip(cases, zip(*rounds, strict=True), strict=True):
        ratio = statistics.median(own / all_[0] for own, all_ in zip(times, rounds, strict=True))
        spread = f"{statistics.median(times):.3g} ({min(times):.3g} to {max(times):.3g})"
        print(f"| {title} | {spread} | {ratio:.2f} |")


def cost_of_analysis(root: Path, given: argparse.Namespace) -> None:
    """`means` and the page of a light sweep, in a process of their own."""
    vary, seeds = {"topology.agents": list(range(10, 30, 2))}, 10 * given.runs
    sweep(GROUP, root / "light", seeds=seeds, vary=vary, keep="summary", report=False)
    printed = subprocess.check_output([sys.executable, "-c", ANALYSE, root / "light"])
    means, page, memory = map(float, printed.split())
    print(
        f"{10 * seeds:,} light runs: `means` {means:.1f} CPU-seconds, the page {page:.1f}, "
        f"{memory:.0f} MB at most (targets for 100,000: 2, 10 and 1,000)"
    )


def seconds(scenario: Scenario, out: Path, seeds: int, jobs: int) -> float:
    """Wall-clock time, with the start of the workers and without the report."""
    began = time.perf_counter()
    sweep(scenario, out, seeds=seeds, jobs=jobs, report=False)
    return time.perf_counter() - began


def gain_of_processes(root: Path, given: argparse.Namespace) -> None:
    """Wall-clock time of whole runs on one process and on two."""
    tiny = {
        "naming": Scenario(learner=Naming(), games=100, test_games=0),
        "grounded": Scenario(world=Shapes(scenes=100), games=100, test_games=100),
    }
    for name, scenario in tiny.items():
        seconds(scenario, root / f"compiling-{name}", 1, 1)
        one, again = (seconds(scenario, root / name, given.runs, 1) for _ in range(2))
        two = seconds(scenario, root / f"{name}-2", given.runs, 2)
        print(
            f"{given.runs:,} tiny {name} runs: {one / given.runs:.3f} s a run on one process, "
            f"{two / given.runs:.3f} s on two, {again / given.runs:.4f} s to skip (target 0.1)"
        )
    long = Scenario(games=given.games)
    one, two = (seconds(long, root / f"long-{jobs}", 8, jobs) for jobs in (1, 2))
    print(
        f"8 runs of {given.games:,} games: {one:.1f} s on one process, {two:.1f} s on two, "
        f"{one / two:.2f} times the throughput (target 1.7)"
    )


def main() -> None:
    parts = {"runs": cost_of_runs, "analysis": cost_of_analysis, "processes": gain_of_processes}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("part", nargs="?", choices=parts, help="all by default")
    add(
        "--runs", type=int, default=1000, help="how many tiny runs; `analysis` plays 100 times that"
    )
    add("--games", type=int, default=1_000_000, help="games in each long run")
    add("--peers", type=os.path.abspath, default=sys.executable, help="a Python with the peers")
    add("--repeats", type=int, default=3, help="the rounds of which the median is given")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in [given.part] if given.part else parts:
            parts[name](Path(scratch), given)


if __name__ == "__main__":
    main()
