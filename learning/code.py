"""Reading a learner's class: which functions its steps run, and which names and values they use."""

import dis
import sys
from collections.abc import Hashable, Iterable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

STEPS = ("speak", "interpret", "align", "read_gauges", "settled")
"""The methods that run during a game."""
NO_FILE = ("<dynamic-code>", "<string>")
TWINS = "_compiled_in"
"""A class with this attribute has the compiled form of its steps in the module of that name."""


def names(code: CodeType) -> set[str]:
    """Return the global and attribute names in some code, inner functions included."""
    inner = (names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)


def named_by(code: CodeType, operation: str) -> set[str]:
    """Return the names that one kind of instruction takes in some code and its inner functions."""
    inner = (named_by(part, operation) for part in code.co_consts if isinstance(part, CodeType))
    return {i.argval for i in dis.get_instructions(code) if i.opname == operation}.union(*inner)


def file_of(function: FunctionType) -> str:
    """Return the name of a function's file, also in a worker that got the function by pickle."""
    file = function.__code__.co_filename
    return str(function.__globals__.get("__file__", "<script>")) if file in NO_FILE else file


def is_built_in(thing: Any) -> bool:
    """Whether a class or function is part of this package."""
    return str(thing.__module__).startswith("learning.")


def definitions(model: type, name: str) -> Iterator[tuple[type, Any]]:
    """Yield each class that gives a learner this attribute, and its value, the nearest first."""
    for base in model.__mro__:
        if base.__module__ == "learning.learner":
            return
        if name in vars(base):
            yield base, vars(base)[name]


def plain(method: Any) -> Any:
    """Return the function behind a static or class method, a property or a numba function."""
    if isinstance(method, staticmethod | classmethod):
        method = method.__func__
    return method.fget if isinstance(method, property) else getattr(method, "py_func", method)


def methods(model: type, roots: Iterable[str] = STEPS) -> dict[tuple[type, str], FunctionType]:
    """Return these methods and all that they may call, overridden ones too, by class and name."""
    found: dict[tuple[type, str], FunctionType] = {}
    waiting, seen = sorted(roots), set(roots)
    for name in waiting:
        for base, value in definitions(model, name):
            if isinstance(function := plain(value), FunctionType):
                found[base, name] = function
                if TWINS not in vars(base):
                    waiting += sorted(names(function.__code__) - seen)
                    seen.update(waiting)
    return found


def is_own(value: Any, user: FunctionType) -> bool:
    """Whether a function or module is the author's own, and not from a library that `user` uses."""
    if isinstance(value, ModuleType):
        module, file = value.__name__, getattr(value, "__file__", None) or ""
    elif isinstance(value, FunctionType):
        module, file = value.__module__ or "", value.__code__.co_filename
    else:
        return False
    package = module.partition(".")[0]
    if package == (user.__module__ or "").partition(".")[0]:
        return True
    return not (package in (*sys.stdlib_module_names, "learning") or "-packages" in file)


def surroundings(function: FunctionType) -> dict[str, Any]:
    """Return the global and enclosing values that a function names, also as their attributes."""
    used, code = sorted(names(function.__code__)), function.__code__
    known = function.__globals__
    found = {name: known[name] for name in sorted(named_by(code, "LOAD_GLOBAL")) if name in known}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        if name != "__class__":
            found[name] = cell.cell_contents
    for name, value in list(found.items()):
        is_class = isinstance(value, type) and not is_built_in(value)
        if is_class or (isinstance(value, ModuleType) and is_own(value, function)):
            found |= {f"{name}.{n}": vars(value)[n] for n in used if n in vars(value)}
    return found


def with_helpers(functions: Iterable[FunctionType]) -> list[FunctionType]:
    """Return these functions, and those of the same author that they name outside the class."""
    found = list(dict.fromkeys(functions))
    for function in found:
        for helper in map(plain, surroundings(function).values()):
            if isinstance(helper, FunctionType) and is_own(helper, function):
                found += [helper] * (helper not in found)
    return found


def fingerprint(model: type) -> Hashable:
    """Return all that compiling a class depends on. numba takes global values as constants."""
    found = methods(model)
    own = [function for function in found.values() if not is_built_in(function)]
    return (
        tuple((base.__qualname__, name) for base, name in found),
        tuple(
            (
                function.__code__,
                _constant(function.__defaults__),
                _constant(tuple(surroundings(function).items())),
            )
            for function in with_helpers(own)
        ),
    )


def _constant(value: Any) -> Hashable:
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, tuple):
        return tuple(map(_constant, value))
    if isinstance(plain(value), FunctionType):
        return plain(value).__code__  # type: ignore[no-any-return]
    if isinstance(value, type | ModuleType | np.ufunc) or callable(value):
        return getattr(value, "__name__", None), _members(value)
    return repr(value) if np.isscalar(value) else type(value).__name__


def _members(value: Any) -> Hashable:
    """Return an enum's members, or a named tuple's fields."""
    if not isinstance(value, type):
        return None
    return repr(getattr(value, "__members__", None) or getattr(value, "_fields", None))
