"""What the benchmarks share: their options, one core, fresh processes and Markdown tables."""

import argparse
import os
import resource
import sys
import traceback
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

POOLS = "POLARS_MAX", "OMP_NUM", "OPENBLAS_NUM"
ONE_CORE = {f"{pool}_THREADS": "1" for pool in POOLS}
FAILED = "failed"


def parser(description: str, parts: list[str]) -> argparse.ArgumentParser:
    found = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )

    def part(name: str) -> str:
        if name not in parts:
            raise argparse.ArgumentTypeError(f"choose from {', '.join(parts)}")
        return name

    add = found.add_argument
    add("parts", nargs="*", type=part, help=f"any of: {', '.join(parts)}")
    add("--peers", type=os.path.abspath, default=sys.executable, help="a Python with the peers")
    add("--repeats", type=int, default=3, help="the rounds of which the median is given")
    add("--scale", type=float, default=1.0, help="multiplies the games and the sizes")
    return found


def main(description: str, **parts: Callable[[argparse.Namespace], None]) -> None:
    """Run the parts that the command line names, or else all of them."""
    options = parser(description, list(parts)).parse_args()
    os.environ.update(ONE_CORE)  # For the processes that this one starts.
    for name in options.parts or parts:
        parts[name](options)


def table(columns: list[str], rows: Mapping[str, Callable[[], list[str]]]) -> None:
    """Print each row as it is measured. One that raises is marked, and the others go on."""
    print(f"\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")
    for title, measure in rows.items():
        try:
            cells = measure()
        except Exception:
            traceback.print_exc()
            cells = [FAILED, *[""] * (len(columns) - 2)]
        print(f"| {' | '.join([title, *cells])} |", flush=True)


def rounded(speed: float) -> str:
    """To three significant digits."""
    return f"{float(f'{speed:.3g}'):,.0f}"


def growth(small: float, large: float, digits: int) -> list[str]:
    """Two cells: both costs, and their ratio."""
    return [f"{small:,.{digits}f}, {large:,.{digits}f}", f"{large / small:.1f}" if small else ""]


def apart(function: Callable, *arguments: object):
    """Call a function in a fresh process, whose imports and peak of memory are its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_megabytes() -> float:
    """Linux's own count is used there, since `getrusage` inherits the parent's peak."""
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1e3
