"""A learner's class in compiled form, with errors that point to the line at fault."""

import importlib
import linecache
import re
import warnings
from collections.abc import Callable, Hashable
from functools import cache, cached_property, partial
from types import FunctionType
from typing import Any

import numba
from numba import NumbaError, UnsupportedBytecodeError, types

from learning import code
from learning.jit import fields, neighbours
from learning.jit.addresses import HINT
from learning.jit.compiled_turn import FirstMemory, TurnType
from learning.jit.translation import GAME, LINE, MAX_LINES, STEP, TRACE, Context, pipeline
from learning.steps import StepError
from learning.turn import Outcome
from sim.core.code_cache import sources_checksum
from sim.core.compiling import kept
from sim.core.numba_internals import WITH_RUNTIME, dispatcher_of
from sim.core.survey import CompiledSurvey
from sim.core.user_code import names

OUTCOME = types.IntEnumMember(Outcome, types.int64)
FURTHER = {
    "speak": (),
    "reply": (types.int64,),
    "interpret": (types.int64,),
    "align": (types.int64, OUTCOME),
}
"""The arguments of each step after its turn."""
NOT_COMPILED = (NumbaError, UnsupportedBytecodeError)

_BY_CODE: dict[Hashable, "Program"] = {}
BY_NAME: dict[str, "Program"] = {}
"""The prepared programs, which the calls of `learning.jit.calls` look up."""


def program_of(model: Any) -> "Program":
    """Return the program of a class. Classes with the same code in the same place share one."""
    places = [(code.file_of(f), f.__code__.co_firstlineno) for f in code.methods(model).values()]
    key = code.fingerprint(model), model.__name__, *places
    if key not in _BY_CODE or not _BY_CODE[key].is_current(model):
        _BY_CODE[key] = Program(model)
    return _BY_CODE[key]


class Program:
    """The compiled functions of one class. Each is compiled when it is first needed."""

    parts: tuple["Program", ...] = ()
    """In a population of several kinds, the program of each."""
    gauge_places: tuple[tuple[int, int], ...]

    def __init__(self, model: Any) -> None:
        self._model, self.gauges = model, len(model.gauges)
        self.built_in = code.has_only_built_in_steps(model)
        base = next(filter(code.is_built_in, model.__mro__))
        self.title = (base if self.built_in else model).__name__
        self.name = code.fingerprint(model)
        """The same in every process for classes that compile alike."""
        module = getattr(model, code.STATE_MODULE, None)
        self.state_module = importlib.import_module(module) if module else None
        """What compiles a built-in learner's own kind of state. Without it, that is a dict."""
        self.memory = self._given_memory = getattr(self.state_module, "MEMORY", None)
        """The type of `turn.memory` in the latest `entry`."""
        self._dispatchers: dict[FunctionType, Any] = {}
        self._functions = list(CompiledSurvey(code.methods(model).values()).code)
        self._changed = False
        self._entries: dict[Any, Any] = {}
        self._prepare = cache(self._compile_steps)
        self._failures: list[tuple[FunctionType, Exception]] = []

    def is_current(self, checked: type | None = None) -> bool:
        """Whether the values that the steps read have stayed those that `name` stands for.

        `checked` is a class that is known to have that fingerprint now.
        """
        if checked is not self._model:
            self._changed = self._changed or code.fingerprint(self._model) != self.name
        return not self._changed

    @cached_property
    def remembers(self) -> bool:
        """Whether a step may set `turn.memory`. Its type is known only after the first `entry`."""
        stored = (names(function.__code__, "STORE_ATTR") for function in self._functions)
        return self.memory is not None or any("memory" in each for each in stored)

    @cached_property
    def _named(self) -> set[str]:
        return set().union(*(names(function.__code__) for function in self._functions))

    @property
    def reads_neighbours(self) -> bool:
        """Whether a step may read `turn.neighbours`."""
        return "neighbours" in self._named

    def settings(self, model: Any) -> set[str]:
        """Return the attributes of a class with this program that the steps may read."""
        return {
            name
            for name in self._named
            if name in model.model_fields
            or any(not callable(value) for _, value in code.definitions(model, name))
        }

    def step(self, name: str) -> Any:
        """Return the numba function of a step, or None if the class has none."""
        if name in code.STEPS and (found := self._method(name, None)):
            return found[0]
        function = getattr(self.state_module, name, None)
        return function and dispatcher_of(function)

    def entry(self, function: Callable[..., Any], settings: Any, state: Any, *further: Any) -> Any:
        """Compile a function of `learning.jit.loop` for this class. Raises `StepError`."""
        key = function, (settings, state, *further)
        if key not in self._entries:
            prepare = partial(self.prepare, settings, state)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", numba.NumbaPerformanceWarning)
                self._entries[key] = kept(*key, self.version(), prepare)
        compiled, self.memory = self._entries[key]
        return compiled

    def prepare(self, settings: Any, state: Any) -> Any:
        """Compile the steps for the loop to call, and return the type of `turn.memory`."""
        BY_NAME[self.name], self.memory = self, self._prepare(settings, state)
        return self.memory

    def version(self) -> str | None:
        """Return what stands for the code on disk, or None if it must stay off the disk."""
        ours = [base.__module__ for base in self._model.__mro__ if code.is_built_in(base)]
        sources = sources_checksum(
            *ours, (self.state_module or fields).__name__, neighbours.__name__
        )
        return f"{self.name} {sources}" if self.is_current() else None

    def culprit(self) -> "Program":
        """Return the program whose step ran last."""
        return self

    def failure(self, error: Exception) -> StepError:
        """Return the error for an exception that compiled code raised just now."""
        step, game = code.STEPS[TRACE[STEP]], TRACE[GAME]
        where = ":"
        if TRACE[LINE] >= 0:
            number, below = divmod(int(TRACE[LINE]), MAX_LINES)
            function = self._functions[number]
            where = _quoted(code.file_of(function), function.__code__.co_firstlineno + below)
        return StepError(
            f"{self.title}.{step} failed in game {game:,}{where}\n{type(error).__name__}: {error}"
        )

    def _method(self, name: str, model: type | None, after: type | None = None) -> Any:
        order = self._model.__mro__
        for base, value in code.definitions(model or self._model, name):
            if after is not None and order.index(base) <= order.index(after):
                continue
            if isinstance(value, property) or not isinstance(code.plain(value), FunctionType):
                return None
            takes_self = not isinstance(value, staticmethod)
            return self._compiled(code.plain(value), base, takes_self), takes_self
        return None

    def _compiled(self, function: FunctionType, owner: Any = None, is_method: bool = False) -> Any:
        if function not in self._dispatchers:
            parent = partial(self._method, model=None, after=owner)
            # One that the survey missed keeps its own module, and so stays off the disk.
            surveyed = function in self._functions
            self._functions += [] if surveyed else [function]
            number = self._functions.index(function)
            is_ours = self.built_in or (owner and code.STATE_MODULE in vars(owner))
            traced = None if is_ours else number
            context = Context(
                is_method, self._method, parent, self._compiled, traced, self._failures
            )
            self._dispatchers[function] = numba.njit(
                boundscheck=True,
                error_model="python",
                forceinline=self.built_in,
                no_cpython_wrapper=True,
                no_cfunc_wrapper=True,
                pipeline_class=pipeline(function, context),
                **WITH_RUNTIME,
            )(_renamed(function, f"{self.name[:16]}_{number}") if surveyed else function)
        return self._dispatchers[function]

    def _compile_steps(self, settings: Any, state: Any) -> Any:
        """Compile each step by itself, so that a failure can name it. Return the memory's type."""
        memory = self._given_memory
        if self.built_in and self.state_module:
            return memory
        for name in FURTHER:
            stored = code.named_in(code.methods(self._model, [name]).values(), "STORE_ATTR")
            if memory is None and "memory" in stored:
                try:
                    self.step(name).compile((settings, state, TurnType(None), *FURTHER[name]))
                except FirstMemory as first:
                    memory = first.args[0]
                except NOT_COMPILED:
                    continue
        for name in code.STEPS:
            if (dispatcher := self.step(name)) is not None:
                turn = (TurnType(memory), *FURTHER[name]) if name in FURTHER else ()
                try:
                    dispatcher.compile((settings, state, *turn))
                except NOT_COMPILED as error:
                    raise self._refusal(name, error) from None
                result = dispatcher.overloads[settings, state, *turn].signature.return_type
                self._check_result(name, types.unliteral(result), dispatcher.py_func)
        return memory

    def _check_result(self, step: str, result: Any, source: FunctionType) -> None:
        whole = types.Integer | types.Boolean | types.IntEnumMember
        if step == "read_gauges":
            wanted = f"a tuple with a number for each of its {self.gauges} gauges"
            fits = isinstance(result, types.BaseTuple) and len(result) == self.gauges
            fits = fits and all(isinstance(part, whole | types.Float) for part in result)
        else:
            wanted = "True or False" if step == "settled" else "a whole number"
            is_answer = step == "settled" or result != types.boolean
            fits = step == "align" or (isinstance(result, whole) and is_answer)
        if not fits:
            raise StepError(
                f"{self.title}.{step} cannot be compiled"
                f"{_quoted(code.file_of(source), source.__code__.co_firstlineno)}\n"
                f"It returns {result}, and every path must return {wanted}."
            )

    def _refusal(self, step: str, error: Exception) -> StepError:
        function, cause = next(
            (pair for pair in self._failures if _reason(pair[1]) in _plain_text(error)),
            (self.step(step).py_func, error),
        )
        file, line = function.__code__.co_filename, function.__code__.co_firstlineno
        # An error inside numba's own code tells the user's line only in its text.
        written = re.findall(rf"{re.escape(file)}\W+(?:line )?(\d+)", _plain_text(cause))
        if getattr(place := getattr(cause, "loc", None), "filename", None) == file:
            line = place.line  # type: ignore[union-attr]
        elif written:
            line = int(written[0])
        where = _quoted(code.file_of(function), line)
        return StepError(
            f"{self.title}.{step} cannot be compiled{where}\n{_reason(cause)}\n"
            "If that is no slip, write it with what numba supports, or take out `compiled = True`."
        )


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


def _plain_text(error: Exception) -> str:
    return re.sub(r"\x1b\[\d+m", "", str(error))


def _reason(error: Exception) -> str:
    """Return the sentence of numba's long message that says most."""
    text = _plain_text(error)
    if HINT in text:
        return text.partition(HINT)[2].partition("\n")[0]
    text = re.sub(r"^(Failed in \w+ mode pipeline.*\n)+", "", text)
    first = re.match(r"No implementation of function.*?>>>.*?\n|.*?(\n|$)", text, re.DOTALL)
    return first[0].rstrip() if first else text


def _quoted(file: str, line: int) -> str:
    text = linecache.getline(file, line).strip()
    return f", at line {line} of {file}:" + f"\n    {text}" * bool(text)
