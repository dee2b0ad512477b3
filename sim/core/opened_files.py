"""Noticing which files the user's code opens, by itself or through a library written in Python."""

import functools
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import Any

from sim.core.checksums import checksum
from sim.core.code_cache import OUR_PACKAGES
from sim.core.user_code import is_users_file

NO_INPUTS = ("importlib", "linecache", "numba", "tokenize", *OUR_PACKAGES)
"""What these packages open is code, a cache, or known from the settings."""
WATCHERS = ("sim.runs.", "sim.sweeps.")
"""What these modules call of the user's, such as `progress`, only watches a run."""
_records: dict[int, tuple[dict[str, str], set[Path], int]] = {}
"""For each open `noting_reads`: the files read, those written, and when it began."""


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
