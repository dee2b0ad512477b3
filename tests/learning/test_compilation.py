"""The compiled code in fresh processes: with bounds checks, without a cache, and from one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
NAMING = """
import sys
from learning import Naming
assert "numba" not in sys.modules and "torch" not in sys.modules
import numpy as np
from driving import make_block, make_rows, make_setup, play_table
setup, random = make_setup(largest_scene=1), np.random.default_rng(0)
block = make_block(random, setup, make_rows(random, []), 5)
print(play_table(Naming(), Naming().start(setup), block, setup).word[0])
"""
OVERRUN = """
import numba, numpy as np, pytest
from learning.jit import lanes
read = numba.njit(lambda array, start: lanes.total(lanes.load(array, (start,))))
assert read(np.ones(9, np.float32), 1) == 8
with pytest.raises(IndexError):
    read(np.ones(9, np.float32), 2)
"""


def python(*arguments, **environment):
    path = os.pathsep.join([str(HERE.parent / "support"), str(HERE)])
    finished = subprocess.run(
        [sys.executable, *arguments],
        env=os.environ | {"PYTHONPATH": path} | environment,
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished


@pytest.mark.slow
def test_no_index_is_out_of_bounds():
    python("-c", OVERRUN, NUMBA_BOUNDSCHECK="1")
    tests = HERE / "test_paths.py", HERE / "neural" / "test_agents.py"
    python("-m", "pytest", "-q", "-p", "no:cacheprovider", *tests, NUMBA_BOUNDSCHECK="1")


@pytest.mark.slow
def test_the_first_compilation_is_announced_once_and_kept(tmp_path):
    first, second = (python("-c", NAMING, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2))
    assert first.stdout == second.stdout == "0\n"
    assert first.stderr.count("Compiling") == 1
    assert second.stderr == ""


@pytest.mark.slow
def test_the_learners_work_without_a_writable_cache(tmp_path):
    (tmp_path / "file").touch()
    finished = python("-c", NAMING, NUMBA_CACHE_DIR=str(tmp_path / "file" / "cache"))
    assert finished.stdout == "0\n"
    assert "Set NUMBA_CACHE_DIR to a writable folder" in finished.stderr


@pytest.mark.slow
def test_a_damaged_cache_is_compiled_again(tmp_path):
    python("-c", NAMING, NUMBA_CACHE_DIR=str(tmp_path))
    for number, file in enumerate(sorted(tmp_path.rglob("*.code"))):
        # Cut short, a file cannot be unpickled. With other bytes in its code, it can.
        whole = file.read_bytes()
        code = whole.index(b"ELF" if b"ELF" in whole else b"BC")
        file.write_bytes(whole[:100] if number else whole[:code] + bytes(200) + whole[code + 200 :])
    mended = python("-c", NAMING, NUMBA_CACHE_DIR=str(tmp_path))
    assert (mended.stdout, mended.stderr.count("Compiling")) == ("0\n", 1)
    assert python("-c", NAMING, NUMBA_CACHE_DIR=str(tmp_path)).stderr == ""
