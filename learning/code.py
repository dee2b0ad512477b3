"""Reading a learner's class: which functions its steps run, and what they look at."""

import ast
import inspect
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from types import FunctionType
from typing import Any

from sim.core.checksums import digest
from sim.core.survey import CompiledSurvey
from sim.core.user_code import names

STEPS = ("speak", "reply", "interpret", "align", "read_gauges", "settled")
"""The methods that run during a game."""
NO_FILE = ("<dynamic-code>", "<string>")
BASE = "learning.learner"
"""The module of `Learner`, which imports this one."""
STATE_MODULE = "_compiled_in"
"""A class with this attribute has its own kind of state, which the module so named compiles."""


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
        if base.__module__ == BASE:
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
    defined = set().union(*map(vars, model.__mro__))
    for name in waiting:
        for base, value in definitions(model, name):
            if isinstance(function := plain(value), FunctionType):
                found[base, name] = function
                if STATE_MODULE not in vars(base):
                    waiting += sorted((names(function.__code__) & defined) - seen)
                    seen.update(waiting)
    return found


def has_only_built_in_steps(model: type) -> bool:
    """Whether no code of a user's runs during a game."""
    return all(map(is_built_in, methods(model).values()))


def named_in(functions: Iterable[FunctionType], *operations: str) -> set[str]:
    """Return the names in these functions and their helpers: all, or those of some operations."""
    reached = CompiledSurvey(functions).code
    return set().union(*(names(function.__code__, *operations) for function in reached))


def fingerprint(model: Any) -> str:
    """Return the checksum of all that compiling a class depends on, apart from our own code.

    That includes global values, which numba takes as constants.
    """
    found = methods(model)
    own = CompiledSurvey(function for function in found.values() if not is_built_in(function))
    order = [base for base in model.__mro__ if any(base is owner for owner, _ in found)]
    outline = [
        (base.__qualname__, order.index(base), name, type(vars(base)[name]), own.number(function))
        for (base, name), function in found.items()
    ]
    return digest(repr([outline, len(model.gauges), own.key()]))


@cache
def peeked_entries(model: type) -> list[str]:
    """Return the entries of the state that steps change, and look up by a partner or neighbour.

    It reads the steps' source, and follows variables but not the arguments of calls.
    """
    peeked, changed = set[str | None](), set[str | None]()
    for function in methods(model).values():
        nodes: list[ast.AST] = []
        with suppress(OSError, SyntaxError):  # A class typed at the prompt has no source.
            nodes += ast.walk(ast.parse(textwrap.dedent(inspect.getsource(function))))
        values = _variables(nodes)
        for node in nodes:
            match node:
                case ast.Subscript(value=array, slice=ast.Tuple(elts=[row, *_]) | row):
                    if getattr(_wholes(row, values)[-1], "attr", "") in ("partner", "neighbours"):
                        peeked.add(_entry(_wholes(array, values)[:1]))
                    if isinstance(node.ctx, ast.Store):
                        changed.add(_entry(_wholes(array, values)))
                case ast.Attribute(value=row, attr="append"):
                    changed.add(_entry(_wholes(row, values)))
    return sorted(name for name in peeked & changed if name and name != "vocabulary")


def _variables(nodes: list[ast.AST]) -> dict[str, ast.expr]:
    """Return what each variable is first set to, or loops over."""
    pairs: list[tuple[ast.expr, ast.expr]] = []
    for node in nodes:
        match node:
            case ast.Assign(targets=[ast.Tuple(elts=names)], value=ast.Tuple(elts=values)):
                pairs += zip(names, values, strict=False)
            case ast.Assign(targets=[name], value=value) | ast.For(target=name, iter=value):
                pairs.append((name, value))
    return {name.id: value for name, value in pairs[::-1] if isinstance(name, ast.Name)}


def _wholes(node: ast.expr, values: dict[str, ast.expr]) -> list[ast.expr]:
    """Return an expression, what it is an item of, and so on, with variables looked up."""
    if isinstance(node, ast.Name) and node.id in values:
        return _wholes(values[node.id], {k: v for k, v in values.items() if k != node.id})
    return [node, *_wholes(node.value, values)] if isinstance(node, ast.Subscript) else [node]


def _entry(nodes: list[ast.expr]) -> str | None:
    """Return the name of the first entry of the state among these expressions."""
    for node in nodes:
        match node:
            case ast.Subscript(slice=ast.Constant(value=str(name))):
                return name
    return None
