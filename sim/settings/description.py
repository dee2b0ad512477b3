"""A scenario as plain data, from which it can be recognised and, without users' code, rebuilt."""

import dis
import functools
import hashlib
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import numpy as np
import polars as pl
from pydantic import BaseModel

from sim.errors import InputError

OUR_PACKAGES = ("topology", "learning", "sim")

_folder_digests: dict[tuple[Path, str], str] = {}


@dataclass
class Inputs:
    """What a description refers to."""

    files: dict[str, str] = field(default_factory=dict)
    """The checksum of each input file or folder, by path."""
    frames: dict[str, pl.DataFrame] = field(default_factory=dict)
    """By checksum."""
    code: dict[str, Any] = field(default_factory=dict)
    """The user's classes and functions, by name, and by name and checksum where names repeat."""

    def lend(self, description: dict[str, Any], code: Any) -> None:
        name = description["$name"]
        self.code[name] = self.code[f"{name} {description['$code']}"] = code


def describe(value: Any, inputs: Inputs | None = None) -> Any:
    """Turn settings into JSON values, as `scenario.json` holds them.

    Args:
        value: A scenario or any part of one. Frames and users' code appear as checksums.
        inputs: If given, it collects the files, frames and code that the description refers to.

    Example:
        describe(Channel(loss=0.1))["loss"] == 0.1
    """
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, BaseModel):
        kind = _kind(type(value))
        if inputs is not None and "$name" in kind:
            inputs.lend(kind, type(value))
        if inputs is not None and is_ours(type(value)):
            # A folder in a user's own class may be where it writes.
            folders = (item for _, item in value if isinstance(item, Path) and item.is_dir())
            inputs.files |= {str(folder): checksum(folder) for folder in folders}
        return kind | {name: describe(item, inputs) for name, item in value}
    if isinstance(value, Mapping):
        return {str(key): describe(item, inputs) for key, item in value.items()}
    if isinstance(value, list | tuple | range | np.ndarray):
        return [describe(item, inputs) for item in value]
    if isinstance(value, set | frozenset):
        return sorted((describe(item, inputs) for item in value), key=repr)
    if isinstance(value, Path):
        if inputs is not None and value.is_file():
            inputs.files[str(value)] = checksum(value)
        return str(value)
    if isinstance(value, pl.DataFrame):
        digest = _digest(f"{value.schema}{value.write_ndjson()}".encode())
        if inputs is not None:
            inputs.frames[digest] = value
        return {"$frame": digest}
    if callable(value):
        description = _function(value, inputs)
        if inputs is not None:
            inputs.lend(description, value)
        return description
    raise InputError(
        f"A setting holds a {type(value).__name__}, which cannot be stored with the run. "
        "Use numbers, text, lists, paths, polars frames or functions."
    )


def revive(description: Any, frame: Callable[[str], pl.DataFrame], code: Mapping[str, Any]) -> Any:
    """Turn a description back into settings. It names users' code, which `code` must supply."""
    if isinstance(description, list):
        return [revive(item, frame, code) for item in description]
    if not isinstance(description, dict):
        return description
    if "$frame" in description:
        return frame(description["$frame"])
    if (name := description.get("$name")) is None:
        return {key: revive(item, frame, code) for key, item in description.items()}
    if name not in code:
        raise InputError(
            f"This run uses your own {name}, and a folder never runs code. "
            "Pass its script again: `koinesim resume DIR SCRIPT`, or `scenario=` in Python."
        )
    if not isinstance(model := code.get(f"{name} {description['$code']}", code[name]), type):
        return model
    fields = {key: item for key, item in description.items() if key in model.model_fields}  # type: ignore[attr-defined]
    return model(**revive(fields, frame, code))


def differences(old: Any, new: Any, where: str = "") -> Iterator[str]:
    """Say where two descriptions differ."""
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if old == new:
        return
    if not (isinstance(old, dict) and isinstance(new, dict)):
        yield f"{where} was {str(old)[:60]} and is now {str(new)[:60]}"
    elif old.get("kind") != new.get("kind"):
        yield f"{where}.kind was {old.get('kind')} and is now {new.get('kind')}"
    else:
        for key in old | new:
            if key == "$code" and old.get(key) != new.get(key):
                yield f"{where}: the script that defines {(old | new)['$name']} has changed"
            else:
                inner = f"{where}.{key}" if where else str(key)
                yield from differences(old.get(key), new.get(key), inner)


def checksum(path: Path) -> str:
    """The SHA-256 of a file, or of the names and contents of the files in a folder.

    A sweep asks for each run, so what has not been touched is read once.
    """
    if not path.is_dir():
        return _file_digest(path, *_stamps(path))
    names = (file.relative_to(path).as_posix() for file in path.rglob("*") if file.is_file())
    shown = sorted(name for name in names if "/." not in f"/{name}")
    key = path, _digest(repr([(name, _stamps(path / name)) for name in shown]).encode())
    if key not in _folder_digests:
        contents = [(name, checksum(path / name)) for name in shown]
        _folder_digests[key] = _digest(repr(contents).encode())
    return _folder_digests[key]


def _stamps(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


@functools.lru_cache
def _file_digest(path: Path, *_stamps: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def is_ours(thing: Any) -> bool:
    """Whether a class or function is part of koinesim."""
    return thing.__module__.partition(".")[0] in OUR_PACKAGES


def _kind(model: type[BaseModel]) -> dict[str, str]:
    kind = {"kind": name} if (name := getattr(model, "kind", "")) else {}
    if is_ours(model):
        return kind
    methods = [
        function
        for base in model.__mro__
        if not is_ours(base) and base not in BaseModel.__mro__
        for _, member in sorted(vars(base).items())
        for function in [getattr(member, "fget", None) or getattr(member, "__func__", member)]
        if isinstance(function, FunctionType) and function.__module__ == base.__module__
    ]
    return kind | {"$name": model.__qualname__, "$code": _code(methods)}


def _function(function: Any, inputs: Inputs | None) -> dict[str, Any]:
    if isinstance(function, functools.partial):
        given = describe([function.args, function.keywords], inputs)
        return _function(function.func, inputs) | {"given": given}
    function = inspect.unwrap(function)
    if not isinstance(function, FunctionType):
        raise InputError(f"{function!r} cannot be stored with the run. Wrap it in a function.")
    if function.__module__.partition(".")[0] == "networkx":
        import networkx as nx

        return {"$name": function.__qualname__, "$code": f"networkx {nx.__version__}"}
    enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
    given = [function.__defaults__, function.__kwdefaults__, *enclosed]
    return {
        "$name": function.__qualname__,
        "$code": _code([function]),
        "given": [_outline(value, inputs) for value in given if value is not function],
    }


def is_graph(value: object) -> bool:
    """Whether this is a networkx graph. It cannot be one before that slow import has happened."""
    networkx = sys.modules.get("networkx")
    return networkx is not None and isinstance(value, networkx.Graph)


def _outline(value: Any, inputs: Inputs | None) -> Any:
    """Describe what a user's function holds on to, which can be anything."""
    if is_graph(value):
        return _digest(repr([value.nodes(data=True), value.edges(data=True)]).encode())
    try:
        return describe(value, inputs)
    except InputError:
        return type(value).__name__


def _code(functions: Iterable[FunctionType]) -> str:
    """A checksum of what these functions do, with the helpers beside them that they call.

    It covers their files, or in a notebook their compiled code, and the plain values that they
    read from outside: one file can make many classes, in a loop or from its command line.
    """
    parts, waiting, seen = set(), list(functions), set()
    while waiting:
        if (function := waiting.pop()) in seen:
            continue
        seen.add(function)
        code, read = function.__code__, _outer_values(function)
        path = Path(code.co_filename)
        source = f"{checksum(path)}:{code.co_firstlineno}" if path.is_file() else ""
        # Several lambdas can share a line.
        if not source or code.co_name == "<lambda>":
            source += _instructions(code)
        plain = {name: describe(value) for name, value in read.items() if _is_plain(value)}
        defaults = [describe(value) for value in function.__defaults__ or () if _is_plain(value)]
        parts.add(repr([source, plain, defaults]))
        waiting += [
            value
            for value in read.values()
            if isinstance(value, FunctionType) and value.__module__ == function.__module__
        ]
    return _digest("".join(sorted(parts)).encode())


def _is_plain(value: Any) -> bool:
    """Lists, dicts and arrays are not: code may fill them as it runs, and would look changed."""
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return isinstance(value, str | int | float | np.number)


def _outer_values(function: FunctionType) -> dict[str, Any]:
    """The global and enclosed variables that a function reads and does not assign."""
    code, scope = function.__code__, function.__globals__
    loaded, stored = _names(code)
    values = {name: scope[name] for name in loaded if name in scope and not name.startswith("__")}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The variable has no value yet.
            values[name] = cell.cell_contents
    return {name: values[name] for name in sorted(values.keys() - stored)}


@functools.lru_cache
def _names(code: CodeType) -> tuple[set[str], set[str]]:
    """The globals that code loads, and the outer variables that it stores, at any depth."""
    steps = list(dis.get_instructions(code))
    loaded = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
    stored = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    for inner in (_names(item) for item in code.co_consts if isinstance(item, CodeType)):
        loaded, stored = loaded | inner[0], stored | inner[1]
    return loaded, stored


def _instructions(code: CodeType) -> str:
    constants = [
        _instructions(item) if isinstance(item, CodeType) else _outline(item, None)
        for item in code.co_consts
    ]
    return repr([code.co_code, code.co_names, constants])
