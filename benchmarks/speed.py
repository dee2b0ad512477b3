"""The speed of koinesim on one core, beside other simulators, and how its cost grows.

    python benchmarks/speed.py peers --peers ../venv/bin/python
    python benchmarks/speed.py naming-slow turnover --repeats 1 --scale 0.2
    python benchmarks/speed.py rewiring --profile

Give any tables or rows. Every case has a process of its own. KOINESIM_DATA must name the data sets.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path
from statistics import median

from measuring import ONE_CORE, growth, parser, rounded, table

HERE = Path(__file__).resolve().parent
SPEED = {
    "naming": ("Naming, small world of 1,000", 10_000_000),
    "naming-no-log": ("The same with `keep_log = false`", 10_000_000),
    "naming-slow": ("The same with the log and a slow channel", 2_000_000),
    "turnover": ("Naming, small world of 1,000, one agent replaced every 10 games", 200_000),
    "adapt-each-game": ("Naming, small world of 1,000, `AdaptTies(every=1)`", 300_000),
    "rewiring": ("Naming, small world of 10,000, one edge rewired every 100 games", 800_000),
    "mobile": ("Naming, `Mobile`, 10,000 agents with 10 in reach, speed 0.001", 3_000_000),
    "naming-travel": ("Naming, 50 agents in 5 communities, 10 travellers who stay 2", 3_000_000),
    "naming-30000": ("Naming, 30,000 fully mixed agents", 5_000_000),
    "voter": ("Your own voter learner with `compiled = True`, small world of 1,000", 10_000_000),
    "voter-python": ("The same without `compiled = True`", 150_000),
    "wine": ("Grounded, wine, 10 agents", 500_000),
    "wine-slow": ("The same with a slow channel", 200_000),
    "wine-messages": ('Grounded, wine, 10 agents, `engine = "messages"`', 60_000),
    "travel": ("Grounded, wine, 50 agents in 5 communities, 10 travellers who stay 2", 300_000),
    "mushrooms": ("Grounded, mushrooms (categorical sensors), 10 agents", 100_000),
    "image-features": ("Grounded, 512 image features, 10 agents", 150_000),
}
MORE = {
    "wine-noise": ("Grounded, wine, 10 agents, noise 0.01", 300_000),
    "wine-1000": ("Grounded, wine, small world of 1,000", 500_000),
    "travel-still": ("Grounded, wine, 50 agents in 5 communities, without `travel`", 500_000),
    "rewire-each-game": ("Naming, small world of 1,000, `RewireFailing(every=1)`", 1_000_000),
    "mobile-fast": ("Naming, `Mobile`, 10,000 agents with 10 in reach, speed 1", 3_000_000),
    "mobile-wide": ("The same at speed 0.001, with 3,000 in reach", 3_000_000),
    "naming-tiny": ("Naming, 100 agents, a run of 1,000 games", 1_000),
    "naming-million": ("Naming, 1,000,000 fully mixed agents", 3_000_000),
    "naming-million-no-log": ("The same with `keep_log = false`", 3_000_000),
    "naming-stop": ("Naming, small world of 1,000, with a stopping rule", 3_000_000),
    "naming-evaluated": ("The same, evaluated every 10,000 games instead", 1_000_000),
    "neural-slow": ("Neural 2-2-1, slow channel", 60_000),
}
PEERS = {
    "simpy": ("The naming game in plain SimPy", 500_000),
    "mesa": ("The naming game in Mesa", 500_000),
    "sponet": ("The voter model in SPoNet", 20_000_000),
}
SCALING = {
    "turnovers": ("Turnovers, with 200 sensors", 300),
    "travellers": ("Travellers, among 50 other agents", 100),
    "mobile-size": ("`Mobile` agents with 10 in reach, 100 games each", 5_000),
    "categories": ("Categories in each of ten columns", 100),
    "small-world-size": ("Agents of a small world, for 1,000 games", 100_000),
    "scale-free-size": ("Agents of a scale-free graph, for 1,000 games", 100_000),
    "star": ("Leaves of a grounded star", 500),
    "intelligibility": ("Agents of an `Intelligibility`: the report alone", 300),
    "firings": ("Firings of an event that hits 10,000 agents", 100),
}
FEATURES = {
    "adapt-ties": ("`AdaptTies(every=100)`, 100 fully mixed agents", "wine-100", 100_000),
    "adapt-ties-small-world": ("The same on a small world", "wine-small-world", 100_000),
    "bystanders": ("9 bystanders, 100 fully mixed agents", "wine-100", 100_000),
    "process": ("A process that wakes every 1,000 games, 10 agents", "wine", 500_000),
}
MEMORY = {"wine-memory": ("Grounded, wine, 10 agents", "wine", 1_000_000)}
SHORT_RUN = "run shapes --set games=1000"
COMMANDS = {
    "help": ("`koinesim --help`", "--help"),
    "run-1000": (f"`koinesim {SHORT_RUN}`", SHORT_RUN),
    "first-run": ("The same for the first time, when it compiles the learner", SHORT_RUN),
    "run-wine": ("`koinesim run wine`: 1,000,000 games", "run wine"),
}


def call(*command: object, cold: bool = False) -> tuple[str, float]:
    """What a command printed, and its CPU-seconds. A `cold` one finds no compiled code."""
    with tempfile.TemporaryDirectory() as scratch:
        environment = os.environ | ONE_CORE | {"PYTHONPATH": str(HERE.parent)}
        environment |= {"NUMBA_CACHE_DIR": scratch} if cold else {}
        before = sum(os.times()[2:4])
        printed = subprocess.check_output(
            list(map(str, command)), cwd=scratch, env=environment, text=True
        )
        return printed, sum(os.times()[2:4]) - before


@cache
def measure(case: str, size: float, repeats: int = 1, profile: bool = False) -> list[dict]:
    """The `games`, `seconds`, `peak` and `rise` (in MB) of each round of a case."""
    arguments = [case, round(size), repeats, *["--profile"] * profile]
    return json.loads(call(sys.executable, HERE / "cases.py", *arguments)[0])


def speed_of(case: str, games: int, options: argparse.Namespace) -> float:
    rounds = measure(case, games * options.scale, options.repeats, options.profile)
    return median(found["games"] / found["seconds"] for found in rounds)


def speed_row(name: str, options: argparse.Namespace) -> list[str]:
    return [rounded(speed_of(name, (SPEED | MORE)[name][1], options))]


def peer_row(name: str, options: argparse.Namespace) -> list[str]:
    python = sys.executable if name == "simpy" else options.peers
    games = round(PEERS[name][1] * options.scale)
    version, *speeds = call(python, HERE / "peers.py", name, games, options.repeats)[0].split()
    theirs = median(map(float, speeds))
    ours = speed_of("naming-no-log", SPEED["naming-no-log"][1], options)
    return [version, rounded(theirs), rounded(ours), f"{ours / theirs:.1f}"]


def tenfold(case: str, size: int, memory: str, options: argparse.Namespace) -> list[str]:
    few, many = (max(round(size * options.scale), 20) * times for times in (1, 10))
    (small,), (large,) = measure(case, few), measure(case, many, profile=options.profile)
    seconds = growth(small["seconds"], large["seconds"], 2)
    return [f"{few:,}, {many:,}", *seconds, *growth(small[memory], large[memory], 0)]


def scaling_row(name: str, options: argparse.Namespace) -> list[str]:
    return tenfold(name, SCALING[name][1], "rise", options)


def memory_row(name: str, options: argparse.Namespace) -> list[str]:
    _, case, games = MEMORY[name]
    measure(case, 100)  # Compiles, which would count towards the peak.
    return tenfold(case, games, "peak", options)


def feature_row(name: str, options: argparse.Namespace) -> list[str]:
    _, plain, games = FEATURES[name]
    with_it, without = (speed_of(case, games, options) for case in (name, plain))
    return [rounded(with_it), rounded(without), f"{without / with_it:.2f}"]


def command_row(name: str, options: argparse.Namespace) -> list[str]:
    main = "from scenarios.cli import main; main()"
    command = [sys.executable, "-c", main, *COMMANDS[name][1].split()]
    if name == "first-run":
        return [f"{call(*command, cold=True)[1]:.1f}"]
    if name == "run-1000":
        call(*command)  # Compiles, if that is still to do.
    return [f"{median(call(*command)[1] for _ in range(options.repeats)):.1f}"]


RATE = "Games per CPU-second"
GROWTH = ["From, to", "CPU-seconds", "Ratio"]
TABLES = {
    "peers": (PEERS, peer_row, ["Model", "Version", RATE, "koinesim", "Multiple"]),
    "speed": (SPEED, speed_row, ["Case", RATE]),
    "features": (FEATURES, feature_row, ["Feature", RATE, "Without it", "Cost"]),
    "commands": (COMMANDS, command_row, ["Command", "CPU-seconds"]),
    "scaling": (SCALING, scaling_row, ["What grows", *GROWTH, "MB", "Ratio"]),
    "memory": (MEMORY, memory_row, ["Games of", *GROWTH, "Peak MB", "Ratio"]),
    "more": (MORE, speed_row, ["Case", RATE]),
}


def main() -> None:
    arguments = parser(__doc__, [*TABLES, *(name for rows, *_ in TABLES.values() for name in rows)])
    arguments.add_argument("--profile", action="store_true", help="show where the time goes")
    options = arguments.parse_args()
    for part, (rows, cells, columns) in TABLES.items():
        chosen = [name for name in rows if not options.parts or {name, part} & set(options.parts)]
        if chosen:
            table(columns, {rows[name][0]: partial(cells, name, options) for name in chosen})


if __name__ == "__main__":
    main()
