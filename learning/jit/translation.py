"""Turning a learner's methods, as they are written, into functions that numba compiles.

numba knows neither methods nor `turn.memory`, and its errors at run time have no line. One pass
over its intermediate code mends that.
"""

import operator
import random
from dataclasses import dataclass
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from llvmlite.binding import add_symbol
from llvmlite.ir import ArrayType, GlobalVariable
from numba import NumbaError, UnsupportedBytecodeError, njit, types
from numpy.random import RandomState

from learning import code
from learning.jit.addresses import WORD, address_of, emitted, refusal
from learning.jit.compiled_turn import remember
from learning.jit.semantics import as_in_python, call, is_operation
from sim.core.numba_internals import WITH_RUNTIME, definition, index_definitions, ir, rewriting
from sim.core.survey import CompiledSurvey
from sim.core.user_code import is_authors

NOTES = ("kind", "step", "game", "line", "answer", "limit")
TRACE = np.zeros(1, [(name, np.int64) for name in NOTES])
"""Where users' compiled code is: in which kind of learner, step, game and line, which is -1 before
the first. After an answer out of range, that and its limit."""
MAX_LINES = 2**20
"""A line of the trace is the function's number times this, plus the line within the function."""
# Code on the disk can hold no address, so it finds the trace by name.
TRACE_SYMBOL = "koinesim_trace"
add_symbol(TRACE_SYMBOL, address_of(TRACE))
SAFE = ("cast", "pair_first", "pair_second", "iternext", "build_tuple", "phi", "null")
"""The operations that cannot fail at run time."""
NOT_COMPILED = (NumbaError, UnsupportedBytecodeError)


class Methods:
    """The numba functions of a class's methods, and of the helpers that these call."""

    def __init__(self, model: Any, name: str) -> None:
        self._model, self._name = model, name
        self.built_in = code.has_only_built_in_steps(model)
        self.functions = list(CompiledSurvey(code.methods(model).values()).code)
        """Their places are their numbers in the trace."""
        self.failures: list[tuple[FunctionType, Exception]] = []
        """Each function that failed to compile, so the innermost first."""
        self._dispatchers: dict[FunctionType, Any] = {}

    def find(self, name: str, model: Any = None, after: Any = None) -> tuple[Any, bool]:
        """Return a method's numba function or None, and whether it takes `self`.

        It is looked up in another `model` if that is given, and as `super()` does `after` a class.
        """
        order = self._model.__mro__
        for base, value in code.definitions(model or self._model, name):
            if after is None or order.index(base) > order.index(after):
                if isinstance(value, property) or not isinstance(code.plain(value), FunctionType):
                    break
                takes_self = not isinstance(value, staticmethod)
                return self.compiled(code.plain(value), base, takes_self), takes_self
        return None, False

    def compiled(self, function: FunctionType, owner: Any = None, takes_self: bool = False) -> Any:
        """Return the numba function of a helper, or of a method of the class `owner`."""
        if function not in self._dispatchers:
            # One that the survey missed keeps its own module, and so stays off the disk.
            surveyed = function in self.functions
            self.functions += [] if surveyed else [function]
            number = self.functions.index(function)
            is_ours = self.built_in or (owner and code.STATE_MODULE in vars(owner))
            translation = _Translation(
                self, function, owner, takes_self, None if is_ours else number
            )
            # A user's step may print, which takes Python objects.
            compiler = rewriting(translation.run, translation.fail, inner=bool(is_ours))
            self._dispatchers[function] = njit(
                _renamed(function, f"{self._name[:16]}_{number}") if surveyed else function,
                boundscheck=True,
                error_model="python",
                forceinline=self.built_in,
                no_cpython_wrapper=True,
                no_cfunc_wrapper=True,
                pipeline_class=compiler,
                **WITH_RUNTIME,
            )
        return self._dispatchers[function]


def _renamed(function: FunctionType, suffix: str) -> FunctionType:
    """Return a copy of a function, as part of this module.

    Machine code finds functions by name, so two versions from the disk must not share one. And
    loading it imports their modules, which a notebook's functions do not have.
    """
    scope, closure = function.__globals__, function.__closure__
    copy = FunctionType(function.__code__, scope, None, function.__defaults__, closure)
    copy.__kwdefaults__ = function.__kwdefaults__
    copy.__module__, copy.__qualname__ = __name__, f"{function.__qualname__}_{suffix}"
    return copy


@dataclass
class _Translation:
    """Rewrites one function."""

    methods: Methods
    function: FunctionType
    owner: type | None
    takes_self: bool
    number: int | None
    """None for a function of ours, which needs no checks or lines."""

    def run(self, body: Any) -> None:
        index_definitions(body)
        self._defined = partial(definition, body)
        self._statements = [line for block in body.blocks.values() for line in block.body]
        self._bound: dict[int, list[Any]] = {}
        """By the id of each compiled function's definition: the `self` that it takes, if any."""
        assignments = [line for line in self._statements if isinstance(line, ir.Assign)]
        replacements = [self._callable(line.value) or line.value for line in assignments]
        for line, replacement in zip(assignments, replacements, strict=True):
            line.value = replacement
        index_definitions(body)
        for line in assignments:
            self._adapt(line)
        if self.number is not None:
            as_in_python(body)
        for block in body.blocks.values():
            block.body = [new for line in block.body for new in self._expanded(block.scope, line)]
        index_definitions(body)

    def fail(self, error: Exception) -> None:
        if isinstance(error, NOT_COMPILED):
            self.methods.failures.append((self.function, error))

    def _constant(self, value: Any) -> Any:
        """Return the Python object that an expression names, if it names one."""
        if isinstance(value, ir.Global | ir.FreeVar):
            return value.value
        if is_operation(value, "getattr"):
            owner = self._constant(self._defined(value.value))
            return getattr(owner, value.attr, None) if isinstance(owner, ModuleType) else None
        return None

    def _is_self(self, value: Any) -> bool:
        return self.takes_self and isinstance(value, ir.Arg) and value.index == 0

    def _is_super(self, value: Any) -> bool:
        return is_operation(value, "call") and self._constant(self._defined(value.func)) is super

    def _callable(self, value: Any) -> Any:
        """Return what stands for an expression that names a method or a helper, or else None."""
        constant = self._constant(value)
        is_chance = isinstance(getattr(constant, "__self__", None), random.Random | RandomState)
        if is_chance or constant is np.random or constant is random:  # numba seeds these itself.
            reason = "chance must come from turn.draw or turn.random(), or no run repeats"
            raise refusal(reason, value.loc)
        helper = code.plain(constant)
        if isinstance(helper, FunctionType) and is_authors(helper, self.function):
            return self._named(value, self.methods.compiled(helper), False)
        if self._is_super(value):
            return ir.Arg(self.function.__code__.co_varnames[0], 0, value.loc)
        if constant is super or _is_learner(constant):
            return ir.Const(None, value.loc)
        if not is_operation(value, "getattr"):
            return None
        if self._is_self(target := self._defined(value.value)):
            return self._named(value, *self.methods.find(value.attr))
        if self._is_super(target):
            return self._named(value, *self.methods.find(value.attr, after=self.owner))
        if _is_learner(model := self._constant(target)) and hasattr(model, value.attr):
            method = self._named(value, self.methods.find(value.attr, model)[0], False)
            return method or ir.Global(value.attr, getattr(model, value.attr), value.loc)
        return None

    def _named(self, value: Any, dispatcher: Any, needs_self: bool) -> Any:
        if dispatcher is None:
            return None
        named = ir.Global(dispatcher.__name__, dispatcher, value.loc)
        self._bound[id(named)] = [value.value] if needs_self else []
        return named

    def _adapt(self, line: Any) -> None:
        """Give a method its `self`, and mark a memory that is taken for an array."""
        value = line.value
        if is_operation(value, "call"):
            value.args = [*self._bound.get(id(self._defined(value.func)), []), *value.args]
        elif is_operation(value, "getattr") and value.attr == "memory":
            uses = [use for use in self._statements if line.target in use.list_vars()]
            may_be_none = any(self._takes_none(use) for use in uses if use is not line)
            if not (may_be_none or self._is_self(self._defined(value.value))):
                value.attr = "known_memory"

    def _takes_none(self, line: Any) -> bool:
        """Whether a statement could make sense with None for its operand."""
        value: Any = getattr(line, "value", None)
        if is_operation(value, "call"):
            return id(self._defined(value.func)) in self._bound
        if is_operation(value, "binop"):
            return value.fn in (operator.is_, operator.is_not)
        is_passed_on = isinstance(line, ir.SetAttr | ir.Assign) and isinstance(value, ir.Var)
        return is_passed_on or is_operation(value, "cast")

    def _expanded(self, scope: Any, line: Any) -> list[Any]:
        """Return the statements that stand for one."""
        lines, source = [line], self.function.__code__
        if isinstance(line, ir.SetAttr) and line.attr == "memory":
            lines = call(scope, line.loc, remember, [line.target, line.value])
        elif isinstance(line, ir.SetAttr):
            raise refusal("a compiled step can set turn.memory, and no other attribute", line.loc)
        if self.number is not None and _may_fail(line):
            below = line.loc.line - source.co_firstlineno
            # An inlined closure or function can lie anywhere.
            if 0 <= below < MAX_LINES and line.loc.filename == source.co_filename:
                return call(scope, line.loc, _note_line, [self.number * MAX_LINES + below]) + lines
        return lines


def emit_notes(builder: Any, **notes: Any) -> None:
    """Emit the storing of numbers in the trace."""
    trace = builder.module.globals.get(TRACE_SYMBOL)
    trace = trace or GlobalVariable(builder.module, ArrayType(WORD, len(NOTES)), TRACE_SYMBOL)
    for name, value in notes.items():
        builder.store(value, builder.gep(trace, [WORD(0), WORD(NOTES.index(name))]))


@emitted(lambda _, line: types.void(types.int64))
def _note_line(context: Any, builder: Any, signature: Any, values: Any) -> None:
    emit_notes(builder, line=values[0])


def _is_learner(value: Any) -> bool:
    return isinstance(value, type) and any(b.__module__ == code.BASE for b in value.__mro__)


def _may_fail(line: Any) -> bool:
    if not isinstance(line, ir.Assign):
        return isinstance(line, ir.SetItem | ir.SetAttr | ir.DelItem | ir.Raise)
    if is_operation(line.value, "getattr"):
        return bool(line.value.attr in ("known_memory", "neighbours"))
    return isinstance(line.value, ir.Expr) and line.value.op not in SAFE
