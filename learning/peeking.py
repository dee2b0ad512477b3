"""Finding where a learner's steps read what other agents have learnt."""

import ast
import inspect
import textwrap
from contextlib import suppress
from functools import cache

from learning import code


@cache
def peeked_entries(model: type) -> list[str]:
    """Return the entries of the state that steps change, and look up by a partner or neighbour.

    It reads the steps' source, and follows variables but not the arguments of calls.
    """
    peeked, changed = set[str | None](), set[str | None]()
    for function in code.methods(model).values():
        nodes: list[ast.AST] = []
        with suppress(OSError, SyntaxError):  # A class typed at the prompt has no source.
            nodes += ast.walk(ast.parse(textwrap.dedent(inspect.getsource(function))))
        values = _variables(nodes)
        for node in nodes:
            match node:
                case ast.Subscript(value=array, slice=ast.Tuple(elts=[row, *_]) | row):
                    if _is_another(row, values):
                        peeked.add(_entry(array, values))
                    if isinstance(node.ctx, ast.Store):
                        changed.add(_entry(array, values, within=True))
                case ast.Attribute(value=row, attr="append"):
                    changed.add(_entry(row, values, within=True))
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


def _is_another(node: ast.expr, values: dict[str, ast.expr]) -> bool:
    """Whether this is the partner or one of the neighbours."""
    match node:
        case ast.Name(id=name) if name in values:
            return _is_another(values[name], {k: v for k, v in values.items() if k != name})
        case ast.Subscript(value=row):
            return _is_another(row, values)
    return isinstance(node, ast.Attribute) and node.attr in ("partner", "neighbours")


def _entry(node: ast.expr, values: dict[str, ast.expr], within: bool = False) -> str | None:
    """Return the name of the state's entry that this is, or with `within`, is a part of."""
    match node:
        case ast.Name(id=name) if name in values:
            return _entry(values[name], {k: v for k, v in values.items() if k != name}, within)
        case ast.Subscript(slice=ast.Constant(value=str(name))):
            return name
        case ast.Subscript(value=whole) if within:
            return _entry(whole, values, within)
    return None
