"""Following users' code through all the values that it reads.

`Survey` tells when a run is stale, and `CompiledSurvey` when compiled code is.
"""

import functools
import inspect
from argparse import Namespace
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from pathlib import Path
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np
import polars as pl
from pydantic import BaseModel

from sim.core.checksums import digest
from sim.core.code_cache import sources_checksum
from sim.core.user_code import (
    ATTRIBUTES,
    bytecode,
    dotted_values,
    functions_of,
    home_of,
    is_authors,
    is_ours,
    is_plain,
    is_users,
    names,
    outer_values,
    portable_text,
    source_of,
)


class Survey:
    """What some classes and functions of the user's read, and the code that this leads to."""

    def __init__(self, roots: Iterable[type | FunctionType]) -> None:
        self.values: set[tuple[str, str]] = set()
        """The name of each variable and function that reads it, with the value's checksum."""
        self.modules: set[str] = set()
        """The names of the user's modules that it reads, or whose classes it does."""
        self.code: dict[Any, list[tuple[str, Any]]] = {}
        """Each class and function that was reached, with the names and values that it reads."""
        self._waiting: list[Any] = list(roots)
        self._attributes: frozenset[str] = frozenset()
        self._named: list[str] = []
        # Reading more attributes can lead to more code, so this goes on until neither grows.
        while self._waiting:
            while self._waiting:
                if (code := self._waiting.pop()) not in self.code:
                    self.code[code] = self._read_by(code)
            self.values = {pair for code in self.code for pair in self._checksums(code)}
            self._waiting = [code for code in self._waiting if code not in self.code]

    def _checksums(self, code: type | FunctionType) -> Iterator[tuple[str, str]]:
        """Folders store these, so what an outline leaves out is added under a name of its own."""
        home = home_of(code)
        for name, value in self.code[code]:
            where, self._named = f"{name} in {code.__qualname__}", []
            yield where, digest(repr(self._outline(value, home, ())))
            if self._named:
                yield f"the function or type {where}", digest(repr(sorted(self._named)))

    def _read_by(self, code: type | FunctionType) -> list[tuple[str, Any]]:
        """The values that a class has, or that a function reads."""
        if isinstance(code, type):
            self._waiting += functions_of(code)
            fields = {*vars(BaseModel), "model_config"}
            return [
                (name, value)
                for base in filter(is_users, code.__mro__)
                for name, value in vars(base).items()
                if not (name.startswith(("__", "_abc_")) or name in fields)
                and not (inspect.isroutine(value) or inspect.isdatadescriptor(value))
            ]
        self._attributes |= names(code.__code__, *ATTRIBUTES)
        defaults = [code.__defaults__, code.__kwdefaults__]
        read = outer_values(code) | self._through_packages(code)
        return [*read.items(), *([("the defaults", defaults)] * any(defaults))]

    def _through_packages(self, function: FunctionType) -> dict[str, Any]:
        """The values in the user's modules that are reached through a folder without a file."""
        return {
            name: path[-1]
            for name, path in dotted_values(function).items()
            if any(isinstance(part, ModuleType) and not is_users(part) for part in path[:-1])
            and is_users(path[-2])
        }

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
            return self._code(code)
        if isinstance(value, BuiltinFunctionType | np.ufunc | np.dtype):
            self._named.append(getattr(value, "__name__", None) or str(value))
        if isinstance(value, BaseModel):
            return outline([type(value), dict(value)])
        if isinstance(value, ModuleType):
            if not is_users(value):
                return value.__name__
            self.modules.add(value.__name__)
        elif is_users(type(value)):
            self._waiting.append(type(value))
        elif not isinstance(value, Namespace | SimpleNamespace):
            return type(value).__name__
        # Only what the code asks for: `args.rate` matters to it, and `args.seeds` does not.
        held = vars(value) if hasattr(value, "__dict__") else dict(inspect.getmembers_static(value))
        read = sorted(name for name in self._attributes & held.keys() if not name.startswith("__"))
        return outline({name: getattr(value, name, None) for name in read})

    def _code(self, code: type | FunctionType) -> Any:
        if not is_users(code):
            return code.__qualname__
        self._waiting.append(code)
        self.modules.add(code.__module__)
        return [code.__qualname__, [source_of(each.__code__) for each in functions_of(code)]]


class CompiledSurvey(Survey):
    """What numba freezes when it compiles some functions, and the helpers that it compiles too.

    That includes values in installed packages, and of a class only the attributes that are named.
    """

    def __init__(self, functions: Iterable[FunctionType]) -> None:
        self._roots = list(functions)
        super().__init__(self._roots)

    def key(self) -> str:
        """A checksum that is equal for two surveys, in any process, only if they compile alike.

        Neither the file of a function nor its place there counts.
        """
        parts = [[_exactly(each.__code__), *self._checksums(each)] for each in list(self.code)]
        return digest(repr(parts))

    def number(self, function: FunctionType) -> int | None:
        """A function's place among those that were reached."""
        return list(self.code).index(function) if function in self.code else None

    def _through_packages(self, function: FunctionType) -> dict[str, Any]:
        return {name: path[-1] for name, path in dotted_values(function).items()}

    def _outline(self, value: Any, home: Path, within: tuple[int, ...]) -> Any:
        """Add what a run's results hardly depend on, but machine code does, such as exact types."""
        kind, usual = type(value), super()._outline(value, home, within)
        is_numbas = kind.__module__.startswith("numba.core.types")
        if is_numbas or isinstance(value, str | Enum | BuiltinFunctionType | np.ufunc | np.dtype):
            return repr(value)
        layout = (value.dtype.descr, value.strides) if isinstance(value, np.ndarray) else None
        return [kind.__qualname__, getattr(kind, "_fields", None), layout, usual]

    def _code(self, code: type | FunctionType) -> Any:
        if isinstance(code, type):
            parts = getattr(code, "__members__", None) or getattr(code, "_fields", None)
            read = {name: getattr(code, name, None) for name in sorted(self._attributes)}
            constants = {name: value for name, value in read.items() if is_plain(value)}
            return [code.__qualname__, repr(parts), constants]
        if any(is_authors(code, root) for root in self._roots):
            self._waiting.append(code)
            return self.number(code)
        sources = sources_checksum(code.__module__) if is_ours(code) else source_of(code.__code__)
        return [code.__module__, code.__qualname__, _exactly(code.__code__), sources]


def _exactly(code: CodeType) -> list[Any]:
    """All of a function's code, with its lines counted from its first."""
    inner = [
        (item.co_firstlineno - code.co_firstlineno, _exactly(item))
        for item in code.co_consts
        if isinstance(item, CodeType)
    ]
    lines = [line and line - code.co_firstlineno for _, _, line in code.co_lines()]
    variables = code.co_varnames, code.co_freevars, code.co_argcount, code.co_kwonlyargcount
    flags = code.co_flags & ~inspect.CO_NESTED
    return [bytecode(code), code.co_exceptiontable, flags, variables, lines, inner]


def _unwrapped(value: Any) -> Any:
    """The function inside a decorator such as `functools.cache` or `numba.njit`."""
    return inspect.unwrap(value) if callable(value) and not isinstance(value, type) else value


def code_in(value: Any) -> Iterator[type | FunctionType]:
    """The user's classes and functions among some settings."""
    if isinstance(value, BaseModel):
        value = [type(value), *(item for _, item in value)]
    elif isinstance(value, functools.partial):
        value = [value.func, value.args, value.keywords]
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from code_in(item)
    elif isinstance(code := _unwrapped(value), FunctionType | type) and is_users(code):
        yield code
