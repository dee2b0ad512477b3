"""What the user's code in a scenario depends on: their other modules, values and files."""

import functools
import os
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from types import FrameType
from typing import Any, TypedDict

from sim.core.checksums import checksum
from sim.core.code_cache import OUR_PACKAGES
from sim.core.survey import Survey, code_in
from sim.core.user_code import is_users_file, own_modules

before_runs: dict[tuple[str, str], str] = {}
"""For a value that runs have changed, such as a cache: by name and checksum, its first checksum."""
NO_INPUTS = ("importlib", "linecache", "numba", "tokenize", *OUR_PACKAGES)
"""What these packages open is code, a cache, or known from the settings."""
WATCHERS = ("sim.runs.", "sim.sweeps.")
"""What these modules call of the user's, such as `progress`, only watches a run."""
_records: dict[int, tuple[dict[str, str], set[Path], int]] = {}
"""For each open `noting_reads`: the files read, those written, and when it began."""


class Dependencies(TypedDict):
    """Checksums, as `scenario.json` keeps them."""

    modules: dict[str, str]
    values: dict[str, list[str]]
    """By variable and function. Functions that share a name have a checksum each."""
    opened: dict[str, str]
    """The files that the code has read, by the path that it gave. `running_code` fills this."""


def dependencies(settings: Any) -> Dependencies:
    """What the user's classes and functions in these settings depend on."""
    survey, values = Survey(code_in(settings)), defaultdict(set)
    for name, value in survey.values:
        values[name].add(before_runs.get((name, value), value))
    listed = {name: sorted(values[name]) for name in sorted(values)}
    return {"modules": own_modules(survey.imported), "values": listed, "opened": {}}


def changed_dependencies(old: Mapping[str, Any], new: Dependencies) -> Iterator[str]:
    """Say what has changed. What only one side has belongs to code that a fork added or dropped."""
    for name, known in old["modules"].items():
        if new["modules"].get(name, known) != known:
            yield f"your module {name} has changed"
    for name, known in old["opened"].items():
        # One that is gone cannot be read in another form.
        if Path(name).is_file() and checksum(Path(name)) != known:
            yield f"the file {name}, which your code reads, has changed"
    for name, checksums in old["values"].items():
        before, now = set(checksums), set(new["values"].get(name, ()))
        if not (before <= now or now <= before):
            yield f"the value of {name} has changed"


@contextmanager
def running_code(settings: Any, opened: dict[str, str] | None = None) -> Iterator[None]:
    """Run the user's code in here, so that what it changes itself is not taken for an edit.

    `opened` gets the checksums of the files that it reads.
    """
    survey = Survey(code_in(settings))
    before = survey.values
    try:
        with noting_reads(opened) if survey.code and opened is not None else nullcontext():
            yield
    finally:
        first = {name: before_runs.get((name, value), value) for name, value in before}
        for name, value in Survey(code_in(settings)).values - before if survey.code else ():
            if name in first:
                before_runs[name, value] = first[name]


@contextmanager
def noting_reads(opened: dict[str, str]) -> Iterator[None]:
    """Put into `opened` the checksum of each file that the user's code reads and does not write."""
    _listen()
    _records[id(opened)] = opened, set(), time.time_ns()
    try:
        yield
    finally:
        del _records[id(opened)]


@functools.cache
def _listen() -> None:
    sys.addaudithook(_note)


def _note(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in ("open", "os.rename") or not _records or isinstance(arguments[0], int):
        return
    if not _called_by_user(sys._getframe().f_back):
        return
    name = os.fsdecode(arguments[event == "os.rename"])
    writes = event == "os.rename" or arguments[2] & (os.O_WRONLY | os.O_RDWR)
    # A file that cannot be read is for the user's own call to report.
    with suppress(OSError, RuntimeError, ValueError):
        path = Path(name).resolve()
        for opened, written, began in list(_records.values()):
            # A library that is not written in Python leaves only the time of its writing.
            if writes or (name not in opened and began < path.stat().st_mtime_ns <= time.time_ns()):
                written.add(path)
                for spelling in [known for known in opened if Path(known).resolve() == path]:
                    del opened[spelling]
            elif path not in written and name not in opened and _is_data(Path(name)):
                opened[name] = checksum(Path(name))


def _is_data(path: Path) -> bool:
    """Whether this is a plain file, and no part of the system or of an installed library."""
    if path.is_relative_to("/proc") or path.is_relative_to("/sys"):
        return False
    return path.is_file() and is_users_file("", str(path))


def _called_by_user(frame: FrameType | None) -> bool:
    """Whether the call comes from code of the user's that a run has called to play."""
    by_user = False
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        package = module.partition(".")[0]
        if package in (OUR_PACKAGES if by_user else NO_INPUTS):
            return by_user and not module.startswith(WATCHERS)
        file = frame.f_globals.get("__file__")
        by_user = by_user or module == "__main__" or is_users_file(module, file)
        frame = frame.f_back
    return False
