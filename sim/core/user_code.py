"""Which code is the user's own, which names and values it reads, and its checksum."""

import dis
import functools
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from pydantic import BaseModel

from sim.core.checksums import checksum, digest
from sim.core.code_cache import OUR_PACKAGES

ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD")


def is_ours(thing: Any) -> bool:
    """Whether a class or function is part of koinesim."""
    return thing.__module__.partition(".")[0] in OUR_PACKAGES


def is_users(thing: Any) -> bool:
    """Whether a module, class or function is the user's own: neither koinesim's nor a library's."""
    if isinstance(thing, ModuleType):
        return is_users_file(thing.__name__, vars(thing).get("__file__"))
    name = str(getattr(thing, "__module__", ""))
    # Scripts and notebooks have no module that could be imported.
    return name == "__main__" or name not in sys.modules or is_users(sys.modules[name])


@functools.cache
def is_users_file(module: str, file: str | None) -> bool:
    """Whether a module's file lies outside koinesim, Python and the installed libraries."""
    if not file or module.partition(".")[0] in (*OUR_PACKAGES, "scenarios"):
        return False
    path, standard = Path(file), Path(os.__file__).parent
    installed = {"site-packages", "dist-packages"}.intersection(path.parts)
    return not (installed or path.is_relative_to(standard) or path.parent.name == "DLLs")


def is_authors(helper: FunctionType, caller: FunctionType) -> bool:
    """Whether a function is the user's own, or from the installed package of its caller."""
    packages = {str(function.__module__).partition(".")[0] for function in (helper, caller)}
    return len(packages) == 1 or is_users(helper)


def functions_of(model: type | FunctionType) -> list[FunctionType]:
    """A function itself, or those that a class has from anywhere but koinesim and pydantic.

    A plain class, such as a torch module, counts only those of the user's own.
    """
    if not isinstance(model, type):
        return [model]
    if issubclass(model, BaseModel):
        bases = [b for b in model.__mro__ if not is_ours(b) and b not in BaseModel.__mro__]
    else:
        bases = [base for base in model.__mro__ if is_users(base)]
    return [
        function
        for base in bases
        for _, member in sorted(vars(base).items())
        for function in [getattr(member, "fget", None) or getattr(member, "__func__", member)]
        if isinstance(function, FunctionType) and function.__module__ == base.__module__
    ]


def code_checksum(functions: Iterable[FunctionType]) -> str:
    """A checksum of these functions, with the helpers beside them that they call.

    It covers their source, and the numbers and texts that they read from outside: one file can
    make many classes, in a loop or from its command line.
    """
    parts = set()
    for function in with_helpers(functions):
        read, home = outer_values(function).items(), home_of(function)
        plain = {name: _portable(value, home) for name, value in read if is_plain(value)}
        defaults = [_portable(v, home) for v in function.__defaults__ or () if is_plain(v)]
        parts.add(repr([source_of(function.__code__), plain, defaults]))
    return digest("".join(sorted(parts)))


def with_helpers(functions: Iterable[FunctionType]) -> set[FunctionType]:
    """These functions, and those of the same module that they call, at any depth."""
    waiting, found = list(functions), set()
    while waiting:
        if (function := waiting.pop()) not in found:
            found.add(function)
            waiting += [
                value
                for value in outer_values(function).values()
                if isinstance(value, FunctionType) and value.__module__ == function.__module__
            ]
    return found


def source_of(code: CodeType) -> str:
    """The checksum of a function's file, and its place there. Without a file, its bytecode."""
    path = Path(code.co_filename)
    if not path.is_file():
        return str(bytecode(code))
    source = f"{checksum(path)}:{code.co_firstlineno}"
    if code.co_name != "<lambda>":
        return source
    # Several lambdas can begin on one line, but they end in different places.
    ends = [(line or 0, column or 0) for _, line, _, column in code.co_positions()]
    return f"{source}:{max(ends)}"


def bytecode(item: Any) -> Any:
    """Compiled code as text, or one of its constants, the same in every process of one Python."""
    if isinstance(item, CodeType):
        return repr([item.co_code, item.co_names, bytecode(item.co_consts)])
    if isinstance(item, frozenset):
        return sorted(map(bytecode, item), key=repr)
    return [bytecode(part) for part in item] if isinstance(item, tuple) else item


def is_plain(value: Any) -> bool:
    """Whether a value is made of numbers and texts that code cannot change in place."""
    if isinstance(value, tuple):
        return all(map(is_plain, value))
    return isinstance(value, str | int | float | np.number)


def _portable(value: Any, home: Path) -> Any:
    if isinstance(value, tuple):
        return [_portable(item, home) for item in value]
    if isinstance(value, str):
        return portable_text(value, home)
    return value.item() if isinstance(value, np.generic) else value


def home_of(code: type | FunctionType) -> Path:
    """The folder of the file that defines some code, or for a notebook's the current one."""
    files = [Path(function.__code__.co_filename) for function in functions_of(code)]
    return files[0].absolute().parent if files and files[0].is_file() else Path.cwd()


def portable_text(text: str, home: Path) -> str:
    """Text as it stays when a project moves: a path in or beside `home` becomes relative to it."""
    if not text.startswith(home.anchor):
        return text
    for name, root in (".", home), ("..", home.parent):
        if root != root.parent and Path(text).is_relative_to(root):
            return f"{name}/{Path(text).relative_to(root).as_posix()}"
    return text


def outer_values(function: FunctionType) -> dict[str, Any]:
    """The global and enclosed variables that a function reads and does not assign."""
    code, scope = function.__code__, function.__globals__
    loaded, stored = names(code, "LOAD_GLOBAL"), names(code, "STORE_GLOBAL", "STORE_DEREF")
    values = {name: scope[name] for name in loaded if name in scope and not name.startswith("__")}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The variable has no value yet.
            values[name] = cell.cell_contents
    return {name: values[name] for name in sorted(values.keys() - stored)}


def dotted_values(function: FunctionType) -> dict[str, list[Any]]:
    """For each `package.module.NAME` or `Class.NAME` that a function reads: each part's value."""
    outer, found = outer_values(function), {}
    for first, *attributes in sorted(_dotted_names(function.__code__)):
        name, path = first, [outer.get(first)]
        for attribute in attributes:
            if not (isinstance(path[-1], ModuleType | type) and hasattr(path[-1], attribute)):
                break
            name, path = f"{name}.{attribute}", [*path, getattr(path[-1], attribute)]
        if len(path) > 1:
            found[name] = path
    return found


@functools.lru_cache(maxsize=4096)
def _dotted_names(code: CodeType) -> frozenset[tuple[str, ...]]:
    chains: list[list[str]] = [[]]
    for step in dis.get_instructions(code):
        if step.opname in ATTRIBUTES and chains[-1]:
            chains[-1].append(step.argval)
        elif step.opname != "EXTENDED_ARG":
            chains.append([step.argval] if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF") else [])
    inner = (_dotted_names(item) for item in code.co_consts if isinstance(item, CodeType))
    return frozenset(tuple(chain) for chain in chains if len(chain) > 1).union(*inner)


@functools.lru_cache(maxsize=4096)
def names(code: CodeType, *operations: str) -> frozenset[str]:
    """The names that code applies these operations to, inner functions included.

    Without operations, all its global and attribute names.
    """
    own: Iterable[str] = code.co_names
    if operations:
        own = {step.argval for step in dis.get_instructions(code) if step.opname in operations}
    inner = (names(item, *operations) for item in code.co_consts if isinstance(item, CodeType))
    return frozenset(own).union(*inner)
