"""Measure all that docs/reference/performance.md states, and write its tables.

    python benchmarks/performance.py --peers ../venv/bin/python
    python benchmarks/performance.py peers sweeps    # only these tables
    python benchmarks/performance.py --scale 0.02 --repeats 1    # a trial, which writes nothing

Use an idle machine, with KOINESIM_DATA set. Each table is written as soon as it is measured. A row
that fails says so, and a table that cannot be finished stays as it was. The exit status is then 1.
"""

import os
import platform
import re
import signal
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

from measuring import FAILED, ONE_CORE, parser

HERE = Path(__file__).resolve().parent
PAGE = HERE.parent / "docs" / "reference" / "performance.md"
MAX_SECONDS = 660
TABLES = {
    "peers": "speed.py peers",
    "sweeps": "sweeps.py runs",
    "speed": "speed.py speed",
    "features": "speed.py features",
    "commands": "speed.py commands",
    "race": "neural.py race",
    "neural-populations": "neural.py populations",
    "neural-speeds": "neural.py speeds",
    "scaling": "speed.py scaling",
    "memory": "speed.py memory",
    "analysis": "analysis.py",
    "loading": "loading.py",
    "graph-files": "graph_files.py",
    "pictures": "pictures.py speed",
}
"""The script that prints each table, by the name in the page's markers."""


def machine() -> str:
    about = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", about.read_text()) if about.exists() else None
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numba", "numpy", "polars"))
    return (
        f"Measured on one core of an idle machine: {named[1] if named else platform.processor()}, "
        f"{platform.system()}, Python {platform.python_version()}, {libraries}."
    )


def printed_by(command: list[str], seconds: float) -> str | None:
    """What a benchmark printed, or None if it failed or ran out of time."""
    environment = os.environ | ONE_CORE | {"PYTHONPATH": str(HERE.parent)}
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        try:
            printed, _ = process.communicate(timeout=max(seconds, 0))
        except subprocess.TimeoutExpired:
            return None
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)  # With the processes that it started.
    return None if process.returncode else printed.strip()


def write(page: Path, name: str, text: str) -> None:
    """Replace what stands between a table's markers."""
    start, end = f"<!-- {name} -->", f"<!-- end of {name} -->"
    before, rest = page.read_text("utf-8").split(start)
    _, after = rest.split(end)
    page.write_text(f"{before}{start}\n\n{text}\n\n{end}{after}", "utf-8")


def main() -> None:
    arguments = parser(__doc__, list(TABLES))
    arguments.add_argument("--page", type=Path, help="write to this copy of the page")
    options = arguments.parse_args()
    page = options.page or (PAGE if options.scale == 1 else None)
    shared = [f"--{name}={getattr(options, name)}" for name in ("peers", "repeats", "scale")]
    deadline, incomplete = time.monotonic() + MAX_SECONDS, []
    if page and not options.parts:
        write(page, "machine", machine())
    for name in options.parts or TABLES:
        began, (script, *part) = time.monotonic(), TABLES[name].split()
        text = printed_by([sys.executable, str(HERE / script), *part, *shared], deadline - began)
        print(f"{name}, {time.monotonic() - began:.0f} s\n{text or FAILED}\n", flush=True)
        if text and page:
            write(page, name, text)
        if not text or f"| {FAILED} |" in text:
            incomplete.append(name)
    if incomplete:
        sys.exit(f"Failed or out of time. Run these again: {' '.join(incomplete)}")


if __name__ == "__main__":
    main()
