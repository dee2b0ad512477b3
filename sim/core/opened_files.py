"""Noticing which files the user's code opens, by itself or through a library written in Python."""

import functools
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import Any

from sim.core.checksums import checksum
from sim.core.user_code import OUR_PACKAGES, is_users_file

NO_INPUTS = ("importlib", "linecache", "numba", "tokenize", *OUR_PACKAGES)
"""What these packages open is code, a cache, or known from the settings."""
_records: dict[int, tuple[dict[str, str], set[str]]] = {}
"""For each open `noting_reads`: the files read, and those written."""


@contextmanager
def noting_reads(opened: dict[str, str]) -> Iterator[None]:
    """Put into `opened` the checksum of each file that the user's code reads and does not write."""
    _listen()
    _records[id(opened)] = opened, set()
    try:
        yield
    finally:
        del _records[id(opened)]


@functools.cache
def _listen() -> None:
    sys.addaudithook(_note)


def _note(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or not _records or isinstance(arguments[0], int):
        return
    if not _called_by_user(sys._getframe().f_back):
        return
    name, writes = os.fsdecode(arguments[0]), arguments[2] & (os.O_WRONLY | os.O_RDWR)
    for opened, written in list(_records.values()):
        if writes:
            written.add(name)
            opened.pop(name, None)
        elif name not in written and name not in opened:
            # A file that cannot be read is for the user's own call to report.
            with suppress(OSError):
                if _is_data(Path(name)):
                    opened[name] = checksum(Path(name))


def _is_data(path: Path) -> bool:
    """Whether this is a plain file, and no part of the system or of an installed library."""
    if path.is_relative_to("/proc") or path.is_relative_to("/sys"):
        return False
    return path.is_file() and is_users_file("", str(path))


def _called_by_user(frame: FrameType | None) -> bool:
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        if module.partition(".")[0] in NO_INPUTS:
            return False
        file = frame.f_globals.get("__file__")
        if module == "__main__" or is_users_file(module, file):
            return True
        frame = frame.f_back
    return False
