"""What the user's code in a scenario depends on: their other modules, and the values it reads."""

import functools
import inspect
from argparse import Namespace
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from enum import Enum
from pathlib import Path
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, TypedDict

import numpy as np
import polars as pl
from pydantic import BaseModel

from sim.core.checksums import digest
from sim.core.user_code import (
    home_of,
    imports,
    is_users,
    methods,
    names,
    outer_values,
    own_modules,
    portable_text,
    source_of,
)

ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD")
before_runs: dict[tuple[str, str], str] = {}
"""For a value that runs have changed, such as a cache: by name and checksum, its first checksum."""


class Dependencies(TypedDict):
    """Checksums, as `scenario.json` keeps them."""

    modules: dict[str, str]
    values: dict[str, list[str]]
    """By variable and function. Functions that share a name have a checksum each."""
    opened: dict[str, str]
    """The files that the code has read, by the path that it gave. `running_code` fills this."""


def dependencies(settings: Any) -> Dependencies:
    """What the user's classes and functions in these settings depend on."""
    survey, values = _Survey(settings), defaultdict(set)
    for name, value in survey.values:
        values[name].add(before_runs.get((name, value), value))
    listed = {name: sorted(values[name]) for name in sorted(values)}
    return {"modules": own_modules(survey.imported), "values": listed, "opened": {}}


def changed_dependencies(old: Dependencies, new: Dependencies) -> Iterator[str]:
    """Say what has changed. What only one side has belongs to code that a fork added or dropped."""
    for name, checksum in old["modules"].items():
        if new["modules"].get(name, checksum) != checksum:
            yield f"your module {name} has changed"
    for name, checksums in old["values"].items():
        before, now = set(checksums), set(new["values"].get(name, ()))
        if not (before <= now or now <= before):
            yield f"the value of {name} has changed"


@contextmanager
def running_code(settings: Any, opened: dict[str, str] | None = None) -> Iterator[None]:
    """Run the user's code in here, so that what it changes itself is not taken for an edit."""
    before = _Survey(settings).values
    try:
        yield
    finally:
        first = {name: before_runs.get((name, value), value) for name, value in before}
        for name, value in _Survey(settings).values - before:
            if name in first:
                before_runs[name, value] = first[name]


class _Survey:
    """Follows the user's code from a scenario, through all the variables that it reads."""

    def __init__(self, settings: Any) -> None:
        self.values: set[tuple[str, str]] = set()
        self.imported: set[str] = set()
        self._waiting: list[Any] = list(_code_in(settings))
        self._attributes: frozenset[str] = frozenset()
        found: dict[Any, list[tuple[str, Any]]] = {}
        # Reading more attributes can lead to more code, so this goes on until neither grows.
        while self._waiting:
            while self._waiting:
                if (code := self._waiting.pop()) not in found:
                    found[code] = self._read_by(code)
            self.values = {
                (f"{name} in {code.__qualname__}", digest(repr(self._outline(value, home, ()))))
                for code, read in found.items()
                for home in [_home(code)]
                for name, value in read
            }
            self._waiting = [code for code in self._waiting if code not in found]

    def _read_by(self, code: type | FunctionType) -> list[tuple[str, Any]]:
        """Note what a class or function imports, and return the values that it has or reads."""
        if isinstance(code, type):
            self._waiting += methods(code)
            fields = {*vars(BaseModel), "model_config"}
            return [
                (name, value)
                for base in filter(is_users, code.__mro__)
                for name, value in vars(base).items()
                if not (name.startswith(("__", "_abc_")) or name in fields or _is_method(value))
            ]
        compiled, path = code.__code__, Path(code.__code__.co_filename)
        self._attributes |= names(compiled, *ATTRIBUTES)
        self.imported |= {code.__module__, *names(compiled, "IMPORT_NAME")}
        if path.is_file():
            self.imported.update(imports(path, code.__globals__.get("__package__") or ""))
        defaults = [code.__defaults__, code.__kwdefaults__]
        return [*outer_values(code).items(), *([("the defaults", defaults)] * any(defaults))]

    def _outline(self, value: Any, home: Path, within: tuple[int, ...]) -> Any:
        """A value as plain data that is the same in every process, as far as it can be known."""
        if isinstance(value, str | Path):
            return portable_text(str(value), home)
        if value is None or isinstance(value, int | float | complex | bytes | range | np.generic):
            return value
        if id(value) in within:
            return "itself"
        outline = functools.partial(self._outline, home=home, within=(*within, id(value)))
        if isinstance(value, np.ndarray):
            content = outline(value.tolist()) if value.dtype.hasobject else digest(value.tobytes())
            return [value.dtype.str, value.shape, content]
        if isinstance(value, Mapping):
            return [[outline(key), outline(item)] for key, item in list(value.items())]
        if isinstance(value, list | tuple | deque):
            return [outline(item) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(repr(outline(item)) for item in value)
        if isinstance(value, pl.DataFrame | pl.Series):
            return outline({column.name: column.to_numpy() for column in pl.DataFrame(value)})
        return self._object(value, outline)

    def _object(self, value: Any, outline: Any) -> Any:
        package = type(value).__module__.partition(".")[0]
        if package == "networkx" and hasattr(value, "edges"):
            return outline([list(value.nodes(data=True)), list(value.edges(data=True))])
        if package == "pandas" and hasattr(value, "to_csv"):
            return digest(value.to_csv())
        if isinstance(value, Enum):
            return value.name
        if isinstance(value, functools.partial):
            return outline([value.func, value.args, value.keywords])
        if isinstance(value, MethodType):
            return outline([value.__func__, value.__self__])
        if isinstance(code := _unwrapped(value), FunctionType | type):
            if not is_users(code):
                return code.__qualname__
            self._waiting.append(code)
            self.imported.add(code.__module__)
            functions = methods(code) if isinstance(code, type) else [code]
            return [code.__qualname__, [source_of(each.__code__) for each in functions]]
        if isinstance(value, BaseModel):
            return outline([type(value), dict(value)])
        if isinstance(value, ModuleType):
            if not is_users(value):
                return value.__name__
            self.imported.add(value.__name__)
        elif is_users(type(value)):
            self._waiting.append(type(value))
        elif not isinstance(value, Namespace | SimpleNamespace):
            return type(value).__name__
        # Only what the code asks for: `args.rate` matters to it, and `args.seeds` does not.
        held = vars(value) if hasattr(value, "__dict__") else dict(inspect.getmembers_static(value))
        read = sorted(name for name in self._attributes & held.keys() if not name.startswith("__"))
        return outline({name: getattr(value, name, None) for name in read})


def _home(code: type | FunctionType) -> Path:
    functions = methods(code) if isinstance(code, type) else [code]
    return home_of(functions[0]) if functions else Path.cwd()


def _is_method(member: Any) -> bool:
    return inspect.isroutine(member) or inspect.isdatadescriptor(member)


def _unwrapped(value: Any) -> Any:
    """The function inside a decorator such as `functools.cache` or `numba.njit`."""
    return inspect.unwrap(value) if callable(value) and not isinstance(value, type) else value


def _code_in(value: Any) -> Iterator[type | FunctionType]:
    """The user's classes and functions among some settings."""
    if isinstance(value, BaseModel):
        value = [type(value), *(item for _, item in value)]
    elif isinstance(value, functools.partial):
        value = [value.func, value.args, value.keywords]
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _code_in(item)
    elif isinstance(code := _unwrapped(value), FunctionType | type) and is_users(code):
        yield code
