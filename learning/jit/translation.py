"""Turning a learner's methods, as they are written, into functions that numba compiles.

numba knows neither methods nor `turn.memory`, and its errors at run time have no line. One pass
over its intermediate code mends that.
"""

import operator
import random
from collections.abc import Callable
from functools import partial
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np
from llvmlite.binding import add_symbol
from llvmlite.ir import ArrayType, GlobalVariable
from numba import NumbaError, UnsupportedBytecodeError, types

from learning import code
from learning.jit.addresses import WORD, address_of, emitted, refusal
from learning.jit.compiled_turn import remember
from learning.jit.semantics import as_in_python, call, is_operation
from sim.core.numba_internals import (
    CompilerBase,
    DefaultPassBuilder,
    FunctionPass,
    InlineClosureLikes,
    InnerCompiler,
    definition,
    index_definitions,
    ir,
    register_pass,
)
from sim.core.user_code import is_authors

TRACE = np.zeros(4, np.int64)
"""Where users' compiled code is: its `STEP`, its `GAME`, and its `LINE`, or -1 before the first.
In a mixed population, also which `KIND` of learner it belongs to."""
STEP, GAME, LINE, KIND = range(4)
MAX_LINES = 2**20
"""A `LINE` is the function's number times this, plus how far below its first line it is."""
# Code on the disk can hold no address, so it finds the trace by name.
TRACE_SYMBOL = "koinesim_trace"
add_symbol(TRACE_SYMBOL, address_of(TRACE))
SAFE = ("getattr", "cast", "pair_first", "pair_second", "iternext", "build_tuple", "phi", "null")
"""The operations that cannot fail at run time."""


class Context(NamedTuple):
    """What the translation of one function needs to know of its class."""

    is_method: bool
    method: Callable[[str, type | None], tuple[Any, bool] | None]
    """A method's compiled form and whether it takes `self`, by name and the class that has it."""
    parent: Callable[[str], tuple[Any, bool] | None]
    """The same, as `super()` finds it."""
    helper: Callable[[FunctionType], Any]
    """The compiled form of a function outside the class."""
    number: int | None
    """The function's number in its class. None: it is ours, and needs no checks or lines."""
    failures: list[tuple[FunctionType, Exception]]
    """Gets each function that fails to compile, so the innermost first."""


def pipeline(function: FunctionType, context: Context) -> type:
    """Return the numba compiler for one function."""

    # A user's step may print, which takes Python objects.
    base: Any = InnerCompiler if context.number is None else CompilerBase

    class Compiler(base):  # type: ignore[misc]
        def define_pipelines(self) -> list[Any]:
            self.state.translation = function, context
            passes = DefaultPassBuilder.define_nopython_pipeline(self.state)
            passes.add_pass_after(_Pass, InlineClosureLikes)
            passes.finalize()
            return [passes]

        def compile_extra(self, compiled: Any) -> Any:
            try:
                return super().compile_extra(compiled)
            except (NumbaError, UnsupportedBytecodeError) as error:
                context.failures.append((function, error))
                raise

    return Compiler


@register_pass(mutates_CFG=False, analysis_only=False)
class _Pass(FunctionPass):  # type: ignore[misc]
    _name = "translate_learner"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        _Translation(state.func_ir, *state.translation).run()
        return True


class _Translation:
    def __init__(self, body: Any, function: FunctionType, context: Context) -> None:
        self._body, self._function, self._context = body, function, context
        index_definitions(body)
        self._defined = partial(definition, body)
        self._statements = [line for block in body.blocks.values() for line in block.body]
        self._bound: dict[int, Any] = {}
        """The `self` that each compiled method, by the id of its definition, must be given."""
        self._compiled: set[int] = set()

    def run(self) -> None:
        assignments = [line for line in self._statements if isinstance(line, ir.Assign)]
        replacements = [(line, self._callable(line.value)) for line in assignments]
        for line, replacement in replacements:
            if replacement is not None:
                line.value = replacement
        index_definitions(self._body)
        for line in assignments:
            self._adapt(line)
        if self._context.number is not None:
            as_in_python(self._body)
        for block in self._body.blocks.values():
            block.body = [new for line in block.body for new in self._expanded(block.scope, line)]
        index_definitions(self._body)

    def _constant(self, value: Any) -> Any:
        """Return the Python object that an expression names, if it names one."""
        if isinstance(value, ir.Global | ir.FreeVar):
            return value.value
        if is_operation(value, "getattr"):
            owner = self._constant(self._defined(value.value))
            return getattr(owner, value.attr, None) if isinstance(owner, ModuleType) else None
        return None

    def _is_self(self, variable: Any) -> bool:
        defined = self._defined(variable)
        return self._context.is_method and isinstance(defined, ir.Arg) and defined.index == 0

    def _is_super(self, value: Any) -> bool:
        return is_operation(value, "call") and self._constant(self._defined(value.func)) is super

    def _callable(self, value: Any) -> Any:
        """Return what stands for an expression that names a method or a helper, or else None."""
        constant, context = self._constant(value), self._context
        if constant is np.random or constant is random or _is_chance(constant):
            reason = "chance must come from turn.draw or turn.random(), or no run repeats"
            raise refusal(reason, value.loc)
        helper = code.plain(constant)
        if isinstance(helper, FunctionType) and is_authors(helper, self._function):
            return self._named(context.helper(helper), value)
        if constant is super or self._is_super(value) or _is_learner(constant):
            return ir.Const(None, value.loc)
        if not is_operation(value, "getattr"):
            return None
        target, instance = self._defined(value.value), None
        if self._is_self(value.value):
            found, instance = context.method(value.attr, None), value.value
        elif self._is_super(target):
            found = context.parent(value.attr)
            instance = next(line.target for line in self._statements if _is_first_argument(line))
        elif _is_learner(owner := self._constant(target)):
            found = context.method(value.attr, owner)
            if found is None and hasattr(owner, value.attr):
                return ir.Global(value.attr, getattr(owner, value.attr), value.loc)
        else:
            return None
        if found is None:
            return None
        named = self._named(found[0], value)
        if found[1] and instance is not None:
            self._bound[id(named)] = instance
        return named

    def _named(self, dispatcher: Any, value: Any) -> Any:
        named = ir.Global(dispatcher.__name__, dispatcher, value.loc)
        self._compiled.add(id(named))
        return named

    def _adapt(self, line: Any) -> None:
        value = line.value
        if is_operation(value, "call") and (
            instance := self._bound.get(id(self._defined(value.func)))
        ):
            value.args = [instance, *value.args]
        elif (
            is_operation(value, "getattr")
            and value.attr == "memory"
            and not self._is_self(value.value)
        ):
            uses = [use for use in self._statements if use is not line]
            if not any(self._takes_none(use) for use in uses if line.target in use.list_vars()):
                value.attr = "known_memory"

    def _takes_none(self, line: Any) -> bool:
        """Whether a statement could make sense with None for its operand."""
        value: Any = getattr(line, "value", None)
        if isinstance(line, ir.SetAttr) or (
            isinstance(line, ir.Assign) and isinstance(value, ir.Var)
        ):
            return True
        if is_operation(value, "call"):
            return id(self._defined(value.func)) in self._compiled
        return is_operation(value, "cast") or (
            is_operation(value, "binop") and value.fn in (operator.is_, operator.is_not)
        )

    def _expanded(self, scope: Any, line: Any) -> list[Any]:
        """Return the statements that stand for one."""
        lines = [line]
        if isinstance(line, ir.SetAttr) and line.attr == "memory":
            lines = call(scope, line.loc, remember, [line.target, line.value])
        elif isinstance(line, ir.SetAttr):
            raise refusal("a compiled step can set turn.memory, and no other attribute", line.loc)
        if self._context.number is not None and _may_fail(line):
            below = line.loc.line - self._function.__code__.co_firstlineno
            # An inlined closure or function can lie anywhere.
            if 0 <= below < MAX_LINES and line.loc.filename == self._function.__code__.co_filename:
                place = self._context.number * MAX_LINES + below
                lines = call(scope, line.loc, _note_line, [place]) + lines
        return lines


def emit_note(builder: Any, place: int, value: Any) -> None:
    """Emit `TRACE[place] = value`."""
    module = builder.module
    trace = module.globals.get(TRACE_SYMBOL) or GlobalVariable(
        module, ArrayType(WORD, len(TRACE)), TRACE_SYMBOL
    )
    builder.store(value, builder.gep(trace, [WORD(0), WORD(place)]))


@emitted(lambda _, line: types.void(types.int64))
def _note_line(context: Any, builder: Any, signature: Any, values: Any) -> None:
    emit_note(builder, LINE, *values)


def _is_first_argument(line: Any) -> bool:
    return isinstance(line, ir.Assign) and isinstance(line.value, ir.Arg) and line.value.index == 0


def _is_learner(value: Any) -> bool:
    return isinstance(value, type) and any(
        b.__module__ == "learning.learner" for b in value.__mro__
    )


def _is_chance(value: Any) -> bool:
    """Whether this is a function of `random` or `np.random`, which numba seeds by itself."""
    return isinstance(getattr(value, "__self__", None), random.Random | np.random.RandomState)


def _may_fail(line: Any) -> bool:
    if not isinstance(line, ir.Assign):
        return isinstance(line, ir.SetItem | ir.SetAttr | ir.DelItem | ir.Raise)
    value = line.value
    if is_operation(value, "getattr"):
        return bool(value.attr in ("known_memory", "neighbours"))
    return isinstance(value, ir.Expr) and value.op not in SAFE
