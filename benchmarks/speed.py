"""The speed of koinesim on one core, against another checkout and against other simulators.

    python benchmarks/speed.py --against ../older-checkout --peers ../venv/bin/python
    python benchmarks/speed.py naming-slow turnover --repeats 1 --scale 0.2
    python benchmarks/speed.py rewiring --profile

Give any rows, or the tables `speed`, `peers`, `scaling`, `features`, `sizes` and `commands`.
Every measurement has a process of its own. The checkouts take turns, so that a slow spell of the
machine falls on both. The wine data must be at hand: see docs/reference/files.md.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import NamedTuple

HERE = Path(__file__).resolve().parent


class Speed(NamedTuple):
    title: str
    games: int
    goal: str = ""
    """As a multiple of commit 2ebeb3e."""
    other_games: int | None = None
    """For the other checkout, where as many would take it minutes."""


SPEED = {
    "wine": Speed("Grounded, wine, 10 agents", 500_000, "1"),
    "wine-slow": Speed("The same, slow channel", 200_000, "4"),
    "wine-noise": Speed("The same, noise 0.01", 300_000, "1.5"),
    "travel": Speed("Grounded, 50 agents in 5 communities, 10 travellers", 500_000, "4", 100_000),
    "travel-still": Speed("The same without `travel`", 500_000),
    "naming-travel": Speed("Naming in that society, with `travel`", 3_000_000, "", 200_000),
    "naming": Speed("Naming, small world of 1,000", 10_000_000, "1.5"),
    "naming-no-log": Speed("The same, `keep_log = false`", 10_000_000, "SPoNet"),
    "naming-slow": Speed("The same with the log, slow channel", 4_000_000, "40", 100_000),
    "turnover": Speed("The same, one agent replaced every 10 games", 200_000, "3"),
    "adapt-each-game": Speed("The same, `AdaptTies(every=1)`", 1_000_000, "", 20_000),
    "rewire-each-game": Speed("The same, `RewireFailing(every=1)`", 1_000_000, "", 20_000),
    "rewiring": Speed("Naming, 10,000, an edge rewired every 100 games", 800_000, "40", 20_000),
    "mobile": Speed("Naming, `Mobile`, 10,000 agents, 10 in reach, speed 0.001", 3_000_000),
    "mobile-fast": Speed("The same at speed 1", 3_000_000),
    "mobile-wide": Speed("The same at speed 0.001, 3,000 in reach", 3_000_000),
    "voter": Speed("A user's voter learner, small world of 1,000", 10_000_000, "50", 200_000),
    "neural-slow": Speed("Neural 2-2-1, slow channel", 60_000, "20", 4_000),
}
SIZES = {
    "wine-messages": Speed('Grounded, wine, 10 agents, `engine = "messages"`', 100_000),
    "wine-1000": Speed("Grounded, wine, small world of 1,000", 500_000),
    "voter-python": Speed("The voter learner without `compiled = True`", 200_000),
    "naming-tiny": Speed("Naming, 100 agents, a run of 1,000 games", 1_000),
    "naming-30000": Speed("Naming, 30,000 fully mixed agents", 5_000_000),
    "naming-million": Speed("Naming, 1,000,000 fully mixed agents", 3_000_000),
    "naming-million-no-log": Speed("The same, `keep_log = false`", 3_000_000),
    "naming-stop": Speed("Naming, small world of 1,000, with a stopping rule", 3_000_000),
    "naming-evaluated": Speed("The same, evaluated every 10,000 games instead", 1_000_000),
}
PEERS = {
    "sponet": Speed("SPoNet's voter model", 20_000_000),
    "mesa": Speed("The naming game in Mesa", 500_000),
    "simpy": Speed("The naming game in plain SimPy", 500_000),
}
SCALING = {
    "turnovers": ("Turnovers, with 200 sensors", 1_000),
    "travellers": ("Travellers, among 50 other agents", 100),
    "mobile-size": ("`Mobile` agents with 10 in reach, 100 games each", 10_000),
    "categories": ("Categories in each of ten columns", 100),
    "small-world-size": ("Agents of a small world, for 1,000 games", 100_000),
    "scale-free-size": ("Agents of a scale-free graph, for 1,000 games", 100_000),
    "star": ("Leaves of a grounded star", 1_000),
    "intelligibility": ("Agents in the report after `Intelligibility`", 300),
    "firings": ("Firings of an event that hits 10,000 agents", 100),
}
FEATURES = {
    "adapt-ties": ("`AdaptTies(every=100)`, 100 grounded agents", "wine-100", 200_000, "1.5"),
    "adapt-ties-small-world": ("The same on a small world", "wine-small-world", 200_000, "1.5"),
    "bystanders": ("9 bystanders, 100 grounded agents", "wine-100", 100_000, "5.5"),
    "process": ("A process that wakes every 1,000 games, wine", "wine", 500_000, "1.1"),
}
COMMANDS = {
    "help": ["--help"],
    "run-1000": ["run", "shapes", "--set", "games=1000", "--out", "run"],
    "run-slow": ["run", "slow-network", "--set", "games=1000", "--out", "run"],
    "run-wine": ["run", "wine", "--out", "run"],
}


def call(checkout: Path, *command: object) -> tuple[str | None, float]:
    """What a command printed, or None if it failed, and its CPU-seconds."""
    threads = {f"{pool}_THREADS": "1" for pool in ("POLARS_MAX", "OMP_NUM", "OPENBLAS_NUM")}
    environment = os.environ | threads | {"PYTHONPATH": str(checkout)}
    with tempfile.TemporaryDirectory() as scratch:
        before = sum(os.times()[2:4])
        done = subprocess.run(
            list(map(str, command)), cwd=scratch, env=environment, stdout=subprocess.PIPE, text=True
        )
        return None if done.returncode else done.stdout, sum(os.times()[2:4]) - before


def measure(checkout: Path, case: str, size: float, *flags: str) -> dict[str, float]:
    """The `games`, `seconds` and `megabytes` of one case. NaN if it fails, which it then shows."""
    printed, _ = call(checkout, sys.executable, HERE / "cases.py", case, round(size), *flags)
    failed = dict.fromkeys(("games", "seconds", "megabytes"), float("nan"))
    return json.loads(printed) if printed else failed


def speed_of(found: dict[str, float]) -> float:
    return found["games"] / found["seconds"]


def in_turns(repeats: int, *tasks: Callable[[], float]) -> list[float]:
    """The median of each task, and then of the first one's ratio to the last in each round."""
    rounds = [[task() for task in tasks] for _ in range(repeats)]
    return [*map(median, zip(*rounds, strict=True)), median(r[0] / r[-1] for r in rounds)]


def rounded(speed: float) -> str:
    return f"{float(f'{speed:.3g}'):,.0f}"


def speed_row(name: str, options: argparse.Namespace) -> list[str]:
    row, flags = (SPEED | SIZES)[name], ["--profile"] * options.profile
    tasks = [lambda: speed_of(measure(HERE.parent, name, row.games * options.scale, *flags))]
    if not options.against:
        return [row.title, rounded(in_turns(options.repeats, *tasks)[0]), "", "", row.goal]
    games = (row.other_games or row.games) * options.scale
    tasks.append(lambda: speed_of(measure(options.against, name, games)))
    ours, other, ratio = in_turns(options.repeats, *tasks)
    return [row.title, rounded(ours), rounded(other), f"{ratio:.1f}", row.goal]


def peer_row(name: str, options: argparse.Namespace) -> list[str]:
    row, python = PEERS[name], options.peers
    if call(HERE.parent, python, HERE / "peers.py", name, 0)[0] is None:
        return [row.title, "not installed", "", ""]
    command = python, HERE / "peers.py", name, round(row.games * options.scale)
    games = SPEED["naming-no-log"].games * options.scale
    ours, theirs, ratio = in_turns(
        options.repeats,
        lambda: speed_of(measure(HERE.parent, "naming-no-log", games)),
        lambda: float(call(HERE.parent, *command)[0] or "nan"),
    )
    return [row.title, rounded(theirs), rounded(ours), f"{ratio:.1f}"]


def scaling_row(name: str, options: argparse.Namespace) -> list[str]:
    title, size = SCALING[name]
    sizes, flags = [round(size * options.scale * n) for n in (1, 10)], ["--profile"]
    small = measure(HERE.parent, name, sizes[0])
    large = measure(HERE.parent, name, sizes[1], *flags * options.profile)
    cells = [title, f"{sizes[0]:,}, {sizes[1]:,}"]
    for key, digits in ("seconds", 2), ("megabytes", 0):
        cells.append(f"{small[key]:,.{digits}f}, {large[key]:,.{digits}f}")
        cells.append(f"{large[key] / small[key]:.1f}")
    return cells


def feature_row(name: str, options: argparse.Namespace) -> list[str]:
    title, plain, games, goal = FEATURES[name]
    flags = ["--profile"] * options.profile
    without, with_it, ratio = in_turns(
        options.repeats,
        lambda: speed_of(measure(HERE.parent, plain, games * options.scale)),
        lambda: speed_of(measure(HERE.parent, name, games * options.scale, *flags)),
    )
    return [title, rounded(with_it), rounded(without), f"{ratio:.2f}", goal]


def command_row(name: str, options: argparse.Namespace) -> list[str]:
    def seconds(checkout: Path) -> float:
        main = "from scenarios.cli import main; main()"
        printed, taken = call(checkout, sys.executable, "-c", main, *COMMANDS[name])
        return taken if printed else float("nan")

    checkouts = [HERE.parent, *filter(None, [options.against])]
    tasks = [lambda checkout=checkout: seconds(checkout) for checkout in checkouts]
    in_turns(1, *tasks)  # Compiles, if that is still to do.
    figures = [f"{figure:.2f}" for figure in in_turns(options.repeats, *tasks)]
    title = " ".join(["koinesim", *COMMANDS[name]]).removesuffix(" --out run")
    return [f"`{title}`", *(figures if options.against else [figures[0], "", ""])]


AGAINST = ["Case", "Games per CPU-second", "Other checkout", "Multiple", "Goal"]
TABLES = {
    "speed": (SPEED, speed_row, AGAINST),
    "peers": (PEERS, peer_row, ["Model", "Per CPU-second", "Naming without log", "Multiple"]),
    "scaling": (SCALING, scaling_row, ["Size", "From, to", "CPU-seconds", "Ratio", "MB", "Ratio"]),
    "features": (FEATURES, feature_row, ["Feature", "With", "Without", "Cost", "Goal"]),
    "sizes": (SIZES, speed_row, AGAINST),
    "commands": (COMMANDS, command_row, ["Command", "CPU-seconds", "Other checkout", "Ratio"]),
}


def main() -> None:
    names = [*TABLES, *(name for rows, _, _ in TABLES.values() for name in rows)]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("rows", nargs="*", help=f"all by default: {', '.join(names)}")
    add("--against", type=lambda text: Path(text).resolve(), help="another checkout's folder")
    add("--peers", type=os.path.abspath, default=sys.executable, help="a Python with the peers")
    add("--repeats", type=int, default=3, help="the rounds of which the median is given")
    add("--scale", type=float, default=1.0, help="multiplies the games and the sizes")
    add("--profile", action="store_true", help="show where this checkout's time goes")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(names):
        parser.error(f"there is no row {unknown.pop()!r}")
    if options.against and not (options.against / "sim").is_dir():
        parser.error(f"{options.against} is no checkout of koinesim")
    for table, (rows, cells, columns) in TABLES.items():
        chosen = [name for name in rows if not options.rows or {name, table} & set(options.rows)]
        if chosen:
            print(f"\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")
        for name in chosen:
            print(f"| {' | '.join(cells(name, options))} |", flush=True)


if __name__ == "__main__":
    main()
