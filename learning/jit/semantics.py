"""Giving a user's compiled code Python's meaning, where numba's would differ without an error.

Each function here rewrites numba's intermediate code, before it has types.
"""

import operator
from collections.abc import Container, Iterator
from typing import Any

from numba import types

from learning.jit.addresses import by_types, emitted
from sim.core.numba_internals import VariableLifetime, definition, index_definitions, ir


def as_in_python(body: Any) -> None:
    """Mend powers, replaced arrays of the state, small integers and unassigned variables."""
    lifetime, entry = VariableLifetime(body.blocks), body.blocks[min(body.blocks)]
    dominators, (reads, assigned) = lifetime.cfg.dominators(), lifetime.usedefs
    once = {name for name, values in index_definitions(body).items() if len(values) == 1}
    own = {label: list(block.body) for label, block in body.blocks.items()}
    passed = {label: sorted(dominators.get(label, set()) - {label}) for label in own}
    # A block may read these before they have a value, and numba would give zero.
    unsure = {label: reads[label].difference(*map(assigned.get, passed[label])) for label in own}
    names = sorted(name for name in set().union(*unsure.values()) if "$" not in name)
    flags = {name: entry.scope.redefine("$assigned", entry.loc) for name in names}
    for label, block in body.blocks.items():
        block.body, above = [], [line for other in passed[label] for line in own[other]]
        for place, line in enumerate(own[label]):
            for name in sorted(_reads(line) & unsure[label] & flags.keys()):
                message = f"{name.partition('.')[0]!r} is used before it has a value"
                block.body += call(block.scope, line.loc, _require, [flags[name], message])
            if isinstance(line, ir.SetItem):
                earlier = [each for each in above + own[label][:place] if _sets(each, once)]
                block.body += _before_store(body, block.scope, line, earlier)
            elif is_operation(getattr(line, "value", None), "binop", "inplace_binop"):
                block.body += _before_power(body, block.scope, line.value)
            block.body.append(line)
            if _sets(line, flags):
                block.body.append(_flag(flags[line.target.name], True))
    entry.body[:0] = [_flag(flag, False) for flag in flags.values()]


def call(scope: Any, loc: Any, function: Any, arguments: list[Any]) -> list[Any]:
    """Return the statements that call a function with variables and constants.

    The last one's target has the result.
    """
    lines = []

    def assigned(value: Any) -> Any:
        lines.append(ir.Assign(value, scope.redefine("$translated", loc), loc))
        return lines[-1].target

    variables = [
        value
        if isinstance(value, ir.Var)
        else assigned(ir.Const(value, loc, isinstance(value, str)))
        for value in arguments
    ]
    assigned(ir.Expr.call(assigned(ir.Global("translated", function, loc)), variables, (), loc))
    return lines


def is_operation(value: Any, *operations: str) -> bool:
    """Whether this is an expression of one of some kinds, such as a "call"."""
    return isinstance(value, ir.Expr) and value.op in operations


def _sets(line: Any, names: Container[str]) -> bool:
    return isinstance(line, ir.Assign) and line.target.name in names


def _reads(line: Any) -> set[str]:
    names = [variable.name for variable in line.list_vars()]
    if isinstance(line, ir.Assign):
        names.remove(line.target.name)
    return set(names)


def _flag(flag: Any, value: bool) -> Any:
    return ir.Assign(ir.Const(value, flag.loc, False), flag, flag.loc)


def _emit_raise(context: Any, builder: Any, when: Any, error: type[Exception], text: str) -> None:
    with builder.if_then(when, likely=False):
        context.call_conv.return_user_exc(builder, error, (text,))


@emitted(lambda _, assigned, message: types.void(types.boolean, message), literal=True)
def _require(context: Any, builder: Any, signature: Any, values: Any) -> None:
    message = signature.args[1].literal_value
    _emit_raise(context, builder, builder.not_(values[0]), UnboundLocalError, message)


def _before_power(body: Any, scope: Any, power: Any) -> list[Any]:
    """Return the statements that prepare the base, if this operation is a power.

    numba takes a whole number to a negative power for zero. A minus sign asks for a fraction.
    """
    exponent = definition(body, power.rhs)
    is_number = isinstance(exponent, ir.Const) and isinstance(exponent.value, int | float)
    if power.fn not in (operator.pow, operator.ipow) or (is_number and exponent.value >= 0):
        return []
    negative = is_number or (is_operation(exponent, "unary") and exponent.fn is operator.neg)
    lines = call(scope, power.loc, _as_float if negative else _as_base, [power.lhs, power.rhs])
    power.lhs = lines[-1].target
    return lines


@by_types
def _as_float(base: Any, exponent: Any) -> Any:
    """Return a whole number as a float."""
    if isinstance(base, types.Integer):
        return lambda base, exponent: float(base)
    return lambda base, exponent: base


@by_types
def _as_base(base: Any, exponent: Any) -> Any:
    """Return the base, unless the power is a fraction that its type cannot hold."""

    def checked(base: Any, exponent: Any) -> Any:
        if exponent < 0 and abs(base) != 1:
            raise ValueError("a negative power needs a float as its base, as in 2.0 ** n")
        return base

    whole = isinstance(base, types.Integer) and isinstance(exponent, types.Integer)
    return checked if whole else lambda base, exponent: base


def _before_store(body: Any, scope: Any, line: Any, earlier: list[Any]) -> list[Any]:
    """Return the statements that must come before `target[index] = value`.

    `state["name"] = new` writes into the old array, so variables that hold that get a copy.
    `earlier` has the assignments before it whose variables are set nowhere else.
    """
    if is_operation(definition(body, line.value), "inplace_binop"):
        return []
    key = _text(body, line.index)
    if key is None:
        return call(scope, line.loc, check_fits, [line.target, line.value])
    holders = list(_holders(body, key, earlier))
    lines: list[Any] = []
    for variable in holders if line.value not in holders else ():
        lines += call(scope, line.loc, _detached, [variable])
        lines.append(ir.Assign(lines[-1].target, variable, line.loc))
    return lines


def _text(body: Any, variable: Any) -> str | None:
    defined = definition(body, variable)
    is_constant = isinstance(defined, ir.Const | ir.Global | ir.FreeVar)
    return defined.value if is_constant and isinstance(defined.value, str) else None


def _holders(body: Any, key: str, lines: list[Any]) -> Iterator[Any]:
    """Yield the variables that these assignments set to `state[key]` or a part of it."""
    held = set()
    for line in lines:
        source, is_item = line.value, is_operation(line.value, "getitem")
        owner = source.value if is_item else source
        is_part = isinstance(owner, ir.Var) and owner.name in held
        if is_part or (is_item and _text(body, source.index) == key):
            held.add(line.target.name)
            yield line.target


@by_types
def _detached(value: Any) -> Any:
    """Return a copy of an array, and anything else as it is."""
    return (lambda value: value.copy()) if isinstance(value, types.Array) else lambda value: value


@emitted(lambda _, array, number: types.void(array, number))
def check_fits(context: Any, builder: Any, signature: Any, values: Any) -> None:
    """Raise `OverflowError`, as NumPy does, for a whole number that an array cannot hold."""
    item, given = getattr(signature.args[0], "dtype", None), types.unliteral(signature.args[1])
    if isinstance(item, types.Integer) and given == types.int64 and item.bitwidth < 64:
        stored = context.cast(builder, values[1], given, item)
        lost = builder.icmp_signed("!=", context.cast(builder, stored, item, given), values[1])
        _emit_raise(context, builder, lost, OverflowError, f"the number does not fit {item}")
