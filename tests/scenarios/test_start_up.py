"""Each of the heavy libraries takes a tenth of a second or more, so it waits until it is needed."""

import subprocess
import sys

import pytest

HEAVY = {"cv2", "dask", "loky", "matplotlib", "networkx", "numba", "scipy.linalg", "torch"}


def imported(code, folder):
    """The modules that a fresh Python has after running this code."""
    script = f"import atexit, sys; atexit.register(lambda: print(*sys.modules)); {code}"
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=folder, capture_output=True, text=True, check=True
    )
    return set(done.stdout.splitlines()[-1].split())


def command(*words):
    return f"from scenarios.cli import main; main({list(words)})"


def test_help_loads_no_simulator(tmp_path):
    modules = imported(command("--help"), tmp_path)
    assert "typer" in modules
    assert not modules & {*HEAVY, "sim.scenario", "pydantic", "numpy", "polars"}


def test_making_a_scenario_loads_none(tmp_path):
    assert not HEAVY & imported("import sim; sim.Scenario(games=10)", tmp_path)


@pytest.mark.slow
def test_a_short_run_needs_only_numba_and_matplotlib_and_reading_it_none(tmp_path):
    short = command("run", "shapes", "--set", "games=1000", "--set", "test_games=100")
    imported(short, tmp_path)  # Compiling, if that is still to do, loads more.
    assert HEAVY & imported(short, tmp_path) == {"numba", "matplotlib"}
    folder = str(min(tmp_path.glob("runs/*")))
    reading = f"from sim import Results; Results({folder!r}).curves(by='agent')"
    assert not HEAVY & imported(reading, tmp_path)
    assert HEAVY & imported(command("report", folder), tmp_path) == {"matplotlib"}
