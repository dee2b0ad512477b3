"""What the user's code in a scenario depends on: their other modules, values and files."""

import ast
import functools
import os
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.machinery import PathFinder
from pathlib import Path
from types import FrameType, FunctionType
from typing import Any, TypedDict

from sim.core.checksums import checksum
from sim.core.code_cache import OUR_PACKAGES
from sim.core.survey import Survey, code_in
from sim.core.user_code import is_users_file, names

_first_seen: dict[str, tuple[object, str]] = {}
"""Per imported module of the user's: its spec, which a reload replaces, and its checksum then."""
before_runs: dict[tuple[str, str], str] = {}
"""For a value that runs have changed, such as a cache: by name and checksum, its first checksum."""
NO_INPUTS = ("importlib", "linecache", "numba", "tokenize", *OUR_PACKAGES)
"""What these packages open is code, a cache, or known from the settings."""
WATCHERS = ("sim.runs.", "sim.sweeps.")
"""What these modules call of the user's, such as `progress`, only watches a run."""
_records: dict[int, tuple[dict[str, str], set[Path], int]] = {}
"""For each open `running_code`: the files read, those written, and when it began."""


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
    return {"modules": _own_modules(survey), "values": listed, "opened": {}}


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


def edited_since_import(modules: Mapping[str, str]) -> dict[str, str]:
    """Of these modules and checksums, those of which this process has older code, with its own."""
    for name, current in modules.items():
        spec = getattr(sys.modules.get(name), "__spec__", None)
        if spec is None or name not in _first_seen or _first_seen[name][0] is not spec:
            _first_seen[name] = spec, current
    return {name: _first_seen[name][1] for name in modules if _first_seen[name][1] != modules[name]}


def _own_modules(survey: Survey) -> dict[str, str]:
    """The checksums of the user's modules that this code imports, and of all that they import.

    Nothing is imported to find them, so an import inside a function counts before it has run.
    """
    waiting, seen, found = list(survey.modules), {"", "__main__"}, {}
    for code in survey.code:
        if isinstance(code, FunctionType):
            waiting += code.__module__, *names(code.__code__, "IMPORT_NAME")
            if (path := Path(code.__code__.co_filename)).is_file():
                waiting += _imports(path, checksum(path), code.__globals__.get("__package__") or "")
    for name in waiting:
        if name in seen:
            continue
        seen.add(name)
        waiting.append(package := name.rpartition(".")[0])
        file = _locate(name)[0]
        if file and is_users_file(name, file) and (path := Path(file)).is_file():
            found[name] = checksum(path)
            waiting += _imports(path, found[name], name if path.stem == "__init__" else package)
    return dict(sorted(found.items()))


def _locate(name: str) -> tuple[str | None, list[str]]:
    """A module's file, and where its submodules are."""
    if (module := sys.modules.get(name)) is not None:
        known = getattr(module, "__dict__", {})
        return known.get("__file__"), list(known.get("__path__", ()))
    package, _, last = name.rpartition(".")
    spec = PathFinder.find_spec(last, _locate(package)[1] if package else None)
    return (spec.origin, list(spec.submodule_search_locations or ())) if spec else (None, [])


@functools.lru_cache(maxsize=1024)
def _imports(path: Path, _checksum: str, package: str) -> list[str]:
    """The full names that a source file imports. Some may be functions, not modules."""
    try:
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
    except (SyntaxError, ValueError):  # A compiled module, or one that is being edited.
        return []
    found = []
    for node in nodes:
        if isinstance(node, ast.Import):
            found += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = package.rsplit(".", node.level - 1)[0] if node.level else ""
            module = ".".join(filter(None, [base, node.module]))
            found += [f"{module}.{alias.name}" for alias in node.names]
    return found


@contextmanager
def running_code(settings: Any, opened: dict[str, str]) -> Iterator[None]:
    """Run the user's code in here, so that what it changes itself is not taken for an edit.

    `opened` gets the checksum of each file that it reads and does not write.
    """
    survey = Survey(code_in(settings))
    if survey.code:
        _listen()
        _records[id(opened)] = opened, set(), time.time_ns()
    try:
        yield
    finally:
        _records.pop(id(opened), None)
        first = {name: before_runs.get((name, value), value) for name, value in survey.values}
        for name, value in Survey(code_in(settings)).values - survey.values if first else ():
            if name in first:
                before_runs[name, value] = first[name]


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
