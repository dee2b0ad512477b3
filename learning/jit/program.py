"""A learner's class in compiled form, with errors that point to the line at fault."""

import importlib
import linecache
import re
import warnings
from collections.abc import Callable, Hashable
from functools import cache, partial
from types import FunctionType
from typing import Any

from numba import NumbaPerformanceWarning, types

from learning import code
from learning.jit import dict_state
from learning.jit.addresses import HINT
from learning.jit.compiled_turn import INT, FirstMemory, TurnType
from learning.jit.translation import MAX_LINES, NOT_COMPILED, TRACE, Methods
from learning.steps import StepError, bad_position, bad_word
from learning.turn import Outcome
from sim.core.checksums import digest
from sim.core.code_cache import sources_checksum
from sim.core.compiling import kept
from sim.core.numba_internals import dispatcher_of
from sim.core.user_code import names

OUTCOME = types.IntEnumMember(Outcome, INT)
FURTHER = {"speak": (), "reply": (INT,), "interpret": (INT,), "align": (INT, OUTCOME)}
"""The arguments of each step after its turn."""

_BY_CODE: dict[Hashable, "Program"] = {}
BY_NAME: dict[str, "Program"] = {}
"""The prepared programs, which the calls of `learning.jit.calls` look up."""


class BadAnswerError(Exception):
    """A step returned a number out of range. The trace has it."""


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

    def __init__(self, model: Any) -> None:
        self._model, self.name = model, code.fingerprint(model)
        """The name is the same in every process for classes that compile alike."""
        self._methods = methods = Methods(model, self.name)
        self.built_in, self.gauges = methods.built_in, len(model.gauges)
        self.gauge_places = [(0, place) for place in range(self.gauges)]
        """For each gauge: the kind that has it, and its place among that kind's."""
        base = next(filter(code.is_built_in, model.__mro__))
        self.title = (base if self.built_in else model).__name__
        module = getattr(model, code.STATE_MODULE, None)
        self.state_module = importlib.import_module(module) if module else None
        """What compiles a built-in learner's own kind of state. Without it, that is a dict."""
        self.memory = self._given_memory = getattr(self.state_module, "MEMORY", None)
        """The type of `turn.memory` in the latest `entry`."""
        self.named = {name for each in methods.functions for name in names(each.__code__)}
        stored = {name for each in methods.functions for name in names(each.__code__, "STORE_ATTR")}
        self.remembers = self.memory is not None or "memory" in stored
        """Whether a step may set `turn.memory`. Its type is known only after the first `entry`."""
        self._changed, self._prepare = False, cache(self._compile_steps)
        self._entries: dict[Any, Any] = {}

    def is_current(self, checked: type | None = None) -> bool:
        """Whether the values that the steps read have stayed those that `name` stands for.

        `checked` is a class that is known to have that fingerprint now.
        """
        if checked is not self._model:
            self._changed = self._changed or code.fingerprint(self._model) != self.name
        return not self._changed

    def settings(self, model: Any) -> set[str]:
        """Return the attributes of a class with this program that the steps may read."""
        return {
            name
            for name in self.named
            if name in model.model_fields
            or any(not callable(value) for _, value in code.definitions(model, name))
        }

    def step(self, name: str) -> Any:
        """Return the numba function of a step, or None if the class has none."""
        if name in code.STEPS and (found := self._methods.find(name)[0]):
            return found
        function = getattr(self.state_module, name, None)
        return function and dispatcher_of(function)

    def entry(self, function: Callable[..., Any], settings: Any, state: Any, *further: Any) -> Any:
        """Compile a function of `learning.jit.loop` for this class. Raises `StepError`."""
        key = function, (settings, state, *further)
        if key not in self._entries:
            prepare = partial(self.prepare, settings, state)
            with warnings.catch_warnings(action="ignore", category=NumbaPerformanceWarning):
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
        sources = sources_checksum(*ours, (self.state_module or dict_state).__name__)
        return f"{self.name} {sources}" if self.is_current() else None

    def failure(self, error: Exception) -> StepError:
        """Return the error for an exception that compiled code raised just now."""
        if self.built_in:
            return StepError(f"{self.title}: {error}")
        _, number, game, line, answer, limit = TRACE.item()
        step, where = f"{self.title}.{code.STEPS[number]}", ":"
        if isinstance(error, BadAnswerError):
            if step.endswith("read_gauges"):
                return StepError(f"{step} returned {answer:,} in game {game:,}: over 32 bits.")
            if step.endswith("interpret"):
                return bad_position(self.title, answer, game, limit)
            return bad_word(step, answer, game)
        if line >= 0:
            where = _quoted(self._methods.functions[line // MAX_LINES], line % MAX_LINES)
        return StepError(f"{step} failed in game {game:,}{where}\n{type(error).__name__}: {error}")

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
                self._check_result(name, types.unliteral(result))
        return memory

    def _check_result(self, step: str, result: Any) -> None:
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
                f"{self.title}.{step} cannot be compiled{_quoted(self.step(step).py_func, 0)}\n"
                f"It returns {result}, and every path must return {wanted}."
            )

    def _refusal(self, step: str, error: Exception) -> StepError:
        inner = (pair for pair in self._methods.failures if _reason(pair[1]) in _plain_text(error))
        function, cause = next(inner, (self.step(step).py_func, error))
        file, first = function.__code__.co_filename, function.__code__.co_firstlineno
        place: Any = getattr(cause, "loc", None)
        # An error inside numba's own code tells the user's line only in its text.
        written = re.findall(rf"{re.escape(file)}\W+(?:line )?(\d+)", _plain_text(cause))
        line = place.line if getattr(place, "filename", None) == file else [*written, first][0]
        return StepError(
            f"{self.title}.{step} cannot be compiled{_quoted(function, int(line) - first)}\n"
            f"{_reason(cause)}\n"
            "If that is no slip, write it with what numba supports, or take out `compiled = True`."
        )


class MixedProgram(Program):
    """The programs of several kinds, between which the loop's calls choose.

    Its `memory` has the type of each kind's, unless none has one.
    """

    def __init__(self, model: Any, *parts: Program) -> None:
        super().__init__(model)
        self.parts, self.gauge_places = parts, model.gauge_places
        self._settles = "settled" not in vars(model)  # Only a mixture that cannot has its own.
        self.named = set().union(*(part.named for part in parts))
        self.built_in = all(part.built_in for part in parts)
        self.remembers = any(part.remembers for part in parts)
        self.name = digest(repr([[part.name for part in parts], self.gauge_places, self._settles]))

    def version(self) -> str | None:
        versions = [part.version() for part in self.parts]
        return None if None in versions else f"{self.name} {versions}"

    def step(self, name: str) -> Any:
        if name == "settled" and not self._settles:
            return None
        return next(filter(None, (part.step(name) for part in self.parts)), None)

    def failure(self, error: Exception) -> StepError:
        return self.parts[int(TRACE["kind"][0])].failure(error)

    def _compile_steps(self, settings: Any, state: Any) -> Any:
        each = zip(self.parts, settings.kinds.values(), state.kinds.values(), strict=True)
        memories = tuple(part.prepare(*kinds) for part, *kinds in each)
        return None if set(memories) == {None} else memories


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


def _quoted(function: FunctionType, below: int) -> str:
    """Name and show the line that lies so far below the first of a function."""
    file, line = code.file_of(function), function.__code__.co_firstlineno + below
    text = linecache.getline(file, line).strip()
    return f", at line {line} of {file}:" + f"\n    {text}" * bool(text)
