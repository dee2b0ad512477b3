"""The scenarios of `speed.py`, which runs this file for each case: cases.py NAME SIZE ROUNDS."""

import cProfile
import json
import os
import pstats
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path

import networkx as nx
import numpy as np
import polars as pl
from measuring import peak_megabytes

import sim
from learning import UNKNOWN, Learner, Naming, Neural
from sim import Channel, Classes, Scenario, Table, Who, dataset, run
from topology import Communities, Full, Mobile, Network, ScaleFree, SmallWorld, Travel

SLOW = Channel(latency=0.5, distribution="exponential", loss=0.05)
SMALLEST_RISE = 10
"""In MB. A smaller rise of the peak hides in what the first short run has freed."""
NAMING = Naming(stop_at_consensus=False)


class PythonVoter(Learner):
    """The listener takes the speaker's opinion."""

    default_world = None

    def start(self, setup):
        return {"opinion": np.arange(setup.agents) % 2}

    def speak(self, state, turn):
        return int(state["opinion"][turn.agent])

    def interpret(self, state, turn, word):
        return 0 if state["opinion"][turn.agent] == word else UNKNOWN

    def align(self, state, turn, word, outcome):
        if not turn.speaking:
            state["opinion"][turn.agent] = word


class CompiledVoter(PythonVoter):
    compiled = True


def wake_every_1000_games(live):
    while True:
        yield live.env.timeout(100)  # Ten agents play ten games in a unit of time.


def wine(**settings) -> Scenario:
    return Scenario(world=Table(path=dataset("wine"), drop=["quality"]), **settings)


def small_world(agents: int = 1000, learner: Learner = NAMING, **settings) -> Scenario:
    return Scenario(topology=SmallWorld(agents=agents, neighbours=6), learner=learner, **settings)


def mobile(agents: int = 10_000, near: float = 10, speed: float = 0.001, **settings) -> Scenario:
    topology = Mobile(agents=agents, reach=(near / agents / np.pi) ** 0.5, speed=speed)
    return Scenario(topology=topology, learner=NAMING, **settings)


def travel(agents: int, travellers: int) -> Communities:
    return Communities(communities=5, agents=agents, travellers=travellers, travel=Travel(stay=2))


def made_table(columns: np.ndarray) -> Table:
    return Table(frame=pl.DataFrame(columns))


RANDOM = np.random.default_rng(1)
BY_GAMES = {
    "wine": wine,
    "wine-slow": lambda: wine(channel=SLOW),
    "wine-noise": lambda: wine(sensors=sim.Sensors(noise=0.01)),
    "wine-messages": lambda: wine(engine="messages"),
    "wine-100": lambda: wine(topology=Full(agents=100)),
    "wine-1000": lambda: wine(topology=SmallWorld(agents=1000, neighbours=6)),
    "travel": lambda: wine(topology=travel(50, 10)),
    "travel-still": lambda: wine(topology=Communities(communities=5, agents=50, travellers=10)),
    "naming-travel": lambda: Scenario(topology=travel(50, 10), learner=NAMING),
    "naming": small_world,
    "naming-no-log": lambda: small_world(keep_log=False),
    "naming-slow": lambda: small_world(channel=SLOW),
    "naming-stop": lambda: small_world(stop=sim.Stop(below=0.0)),
    "naming-evaluated": lambda: small_world(events=[sim.Evaluate(every=10_000, games=1000)]),
    "mobile": mobile,
    "mobile-fast": lambda: mobile(speed=1),
    "mobile-wide": lambda: mobile(near=3000),
    "naming-tiny": lambda: small_world(100),
    "naming-30000": lambda: Scenario(topology=Full(agents=30_000), learner=NAMING),
    "naming-million": lambda: Scenario(topology=Full(agents=10**6), learner=NAMING),
    "naming-million-no-log": lambda: BY_GAMES["naming-million"]().changed({"keep_log": False}),
    "turnover": lambda: small_world(events=[sim.Turnover(every=10)]),
    "adapt-each-game": lambda: small_world(events=[sim.AdaptTies(every=1)]),
    "rewire-each-game": lambda: small_world(events=[sim.RewireFailing(every=1)]),
    "rewiring": lambda: small_world(10_000, events=[sim.Rewire(count=1, every=100)]),
    "voter": lambda: small_world(learner=CompiledVoter()),
    "voter-python": lambda: small_world(learner=PythonVoter()),
    "neural-slow": lambda: Scenario(
        world=Classes(features=512), topology=Communities(), learner=Neural(), channel=SLOW
    ),
    "mushrooms": lambda: Scenario(
        world=Table(path=Path(os.environ["KOINESIM_DATA"], "tables/agaricus-lepiota.data"))
    ),
    "image-features": lambda: Scenario(world=Classes(path=dataset("cifar10"))),
    "adapt-ties": lambda: wine(topology=Full(agents=100), events=[sim.AdaptTies(every=100)]),
    "wine-small-world": lambda: wine(topology=SmallWorld(agents=100, neighbours=6)),
    "adapt-ties-small-world": lambda: wine(
        topology=SmallWorld(agents=100, neighbours=6), events=[sim.AdaptTies(every=100)]
    ),
    "bystanders": lambda: wine(topology=Full(agents=100), bystanders=9),
    "process": lambda: wine(processes=[wake_every_1000_games]),
}
BY_SIZE = {
    "turnovers": lambda n: Scenario(
        world=made_table(RANDOM.random((1000, 200))), events=[sim.Turnover(every=10)], games=10 * n
    ),
    "travellers": lambda n: Scenario(topology=travel(50, n), learner=NAMING, games=20_000),
    "mobile-size": lambda n: mobile(n, games=100 * n),
    "categories": lambda n: Scenario(
        world=made_table(np.char.add("kind ", RANDOM.integers(n, size=(20_000, 10)).astype(str))),
        games=10_000,
    ),
    "small-world-size": lambda n: small_world(n, games=1000),
    "scale-free-size": lambda n: Scenario(topology=ScaleFree(agents=n), learner=NAMING, games=1000),
    "star": lambda n: wine(topology=Network.of(nx.star_graph(n)), games=20 * n),
    "intelligibility": lambda n: small_world(
        n, events=[sim.Intelligibility(agents=n, games_per_pair=1)], games=100 * n
    ),
    "firings": lambda n: small_world(
        10_000, events=[sim.LearningOn(who=Who(fraction=1), every=10)], games=10 * n
    ),
}


@contextmanager
def profiled(wanted: bool) -> Iterator[None]:
    if not wanted:
        yield
        return
    with cProfile.Profile(time.process_time) as profile:
        yield
    for order in "cumulative", "tottime":
        pstats.Stats(profile, stream=sys.stderr).strip_dirs().sort_stats(order).print_stats(25)


def play(name: str, size: int, folder: str, **options) -> sim.Results:
    scenario = BY_SIZE[name](size) if name in BY_SIZE else BY_GAMES[name]().changed({"games": size})
    return run(scenario.changed({"test_games": 0}), folder, report=False, **options)


def measure(name: str, size: int, profile: bool) -> dict[str, float]:
    """A speed is timed from the first game to the summary, and a size with its set-up."""
    # A short run first loads the libraries and the compiled code.
    short = play(
        name, 10 if name in BY_SIZE else 220_000 if size >= 10**6 else size // 20 + 1, "short"
    )
    if reported := name == "intelligibility":
        short.report()
        # Another process plays, so that the peak of memory is the report's.
        player = get_context("spawn").Process(target=play, args=(name, size, "run"))
        player.start()
        player.join()
    memory, times = peak_megabytes(), [time.process_time()]
    with profiled(profile):
        if reported:
            (results := sim.Results("run")).report()
        else:
            results = play(name, size, "run", progress=lambda _: times.append(time.process_time()))
        seconds = time.process_time() - times[name in BY_GAMES]
    rise = max(peak_megabytes() - memory, SMALLEST_RISE)
    games = results.summary["games"]
    for folder in "short", "run":
        shutil.rmtree(folder)
    return {"games": games, "seconds": seconds, "rise": rise, "peak": peak_megabytes()}


if __name__ == "__main__":
    name, size, rounds = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    print(json.dumps([measure(name, size, "--profile" in sys.argv) for _ in range(rounds)]))
