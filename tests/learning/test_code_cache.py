"""A user's compiled class is kept on disk, and never outlives what it was compiled from."""

import importlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from sim.core import code_cache

SCRIPT = """
import sys
import numpy as np
from driving import make_block, make_rows, make_setup, play_table
from learning import Learner
from learning.steps import StepError
import library

def offset():
    return WORD

class Sayer(Learner):
    compiled = True
    place: int = 0
    style: str = "plain"

    def start(self, setup):
        return {"words": np.zeros(1, np.int64)}

    def speak(self, state, turn):
        turn.memory = np.array([hash(self.style) * 0 + offset()])
        return state["words"][self.place] + turn.memory[0] + EXTRA

    def interpret(self, state, turn, word):
        return 0

    def align(self, state, turn, word, outcome):
        pass

setup, random = make_setup(largest_scene=1), np.random.default_rng(0)
block = make_block(random, setup, make_rows(random, []), 5)
for WORD in map(int, sys.argv[1:]):
    learner = Sayer()
    print(play_table(learner, learner.start(setup), block, setup).word[-1])
try:
    play_table(Sayer(place=1), learner.start(setup), block, setup)
except StepError as error:
    print(error)
"""


def play(folder, name, *words, above="", extra="0"):
    """The words that a script prints, its error's message, and whether it compiled."""
    script, library = folder / f"{name}.py", folder / "site-packages"
    script.write_text(above + SCRIPT.replace("EXTRA", extra))
    library.mkdir(exist_ok=True)
    (library / "library.py").touch()
    tests = Path(__file__).parents[1]
    path = os.pathsep.join(map(str, [tests.parent, tests / "support", tests / "learning", library]))
    environment = {"PYTHONPATH": path, "NUMBA_CACHE_DIR": str(folder / "cache")}
    finished = subprocess.run(
        [sys.executable, "-B", script, *map(str, words)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 0, finished.stderr
    *said, error = finished.stdout.split("\n", len(words))
    return [int(word) for word in said], error, "Compiling" in finished.stderr


@pytest.mark.slow
def test_one_worker_compiles_and_another_script_loads(tmp_path):
    with ThreadPoolExecutor() as pool:
        workers = list(pool.map(lambda name: play(tmp_path, name, 3), "ab"))
    assert [words for words, _, _ in workers] == [[3], [3]]
    assert sorted(compiled for _, _, compiled in workers) == [False, True]

    words, error, compiled = play(tmp_path, "moved", 3, above="\n" * 100)
    line = 100 + SCRIPT[: SCRIPT.index("EXTRA")].count("\n") + 1
    assert (words, compiled) == ([3], False)
    assert f"Sayer.speak failed in game 0, at line {line} of {tmp_path / 'moved.py'}" in error

    assert play(tmp_path, "a", 4)[::2] == ([4], True)
    assert play(tmp_path, "a", 3, 4, 3)[::2] == ([3, 4, 3], False)


@pytest.mark.slow
def test_a_change_deep_in_a_library_is_seen(tmp_path):
    (tmp_path / "site-packages").mkdir()
    for value in 1, 2:
        (tmp_path / "site-packages" / "library.py").write_text(
            f"from numba import njit\ninner = njit(lambda: {value})\nouter = njit(lambda: inner())"
        )
        assert play(tmp_path, "a", 0, extra="library.outer()")[0] == [value]


def test_the_files_unused_for_longest_make_room(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(code_cache, "MAX_BYTES", 2500)

    def look_up(key, content=None):
        for file in code_cache.folder().glob("*.code"):
            os.utime(file, (0, file.stat().st_mtime - 10))
        with code_cache.slot(key) as slot:
            found, slot.content = slot.content, content
        return found

    look_up("a", b"a" * 1000)
    look_up("b", b"b" * 1000)
    look_up("a")
    look_up("c", b"c" * 1000)
    assert [look_up(key) for key in "abc"] == [b"a" * 1000, None, b"c" * 1000]


def test_the_key_follows_functions_modules_and_plain_constants():
    importlib.import_module("learning.jit.loop")
    _, imported = code_cache._module("learning.jit.loop")
    assert {"learning.jit.addresses", "learning.jit.lanes"} <= imported
    assert "learning.steps" in code_cache._module("learning.jit.calls")[1]
    assert "learning.jit" not in imported


@pytest.mark.slow
def test_a_loop_still_runs_after_its_module_is_renamed(tmp_path):
    source = "from sim.core.compiling import loop\n@loop()\ndef twice(x):\n    return 2 * x\n"
    path = os.pathsep.join(map(str, [Path(__file__).parents[2], tmp_path]))
    for name in "before", "after":
        (tmp_path / f"{name}.py").write_text(source)
        printed = subprocess.check_output(
            [sys.executable, "-B", "-c", f"import {name}; print({name}.twice(21))"],
            env=os.environ | {"PYTHONPATH": path, "NUMBA_CACHE_DIR": str(tmp_path / "cache")},
        )
        assert printed.strip() == b"42"
        (tmp_path / f"{name}.py").unlink()
