"""A learner's class in compiled form, and the calls through which the loop reaches its steps.

The type of `self` names its program, so one loop, compiled for that type, serves every learner.
"""

import importlib
import linecache
import re
import warnings
from collections.abc import Callable, Hashable
from functools import cache, cached_property, partial, reduce
from types import FunctionType
from typing import Any

import numba
from numba import NumbaError, UnsupportedBytecodeError, types
from numba.extending import intrinsic

from learning import code
from learning.jit import fields
from learning.jit.addresses import HINT, WORD, WORD_BYTES, emit_fixed
from learning.jit.compiled_turn import MOMENT, SIDE, FirstMemory, Side, TurnType, Workspace
from learning.jit.neighbours import LinksHeader
from learning.jit.translation import (
    GAME,
    KIND,
    LINE,
    MAX_LINES,
    STEP,
    TRACE,
    Context,
    emit_note,
    pipeline,
)
from learning.steps import StepError
from learning.turn import NO_WORD, Outcome
from sim.core.code_cache import sources_checksum
from sim.core.compiling import kept
from sim.core.numba_internals import WITH_RUNTIME, cgutils, dispatcher_of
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
_BY_NAME: dict[str, "Program"] = {}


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

    def links_header(self, workspace: Workspace) -> LinksHeader | None:
        """Return what shows the society to the steps, or None if none reads `turn.neighbours`."""
        return LinksHeader(workspace) if "neighbours" in self._named else None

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
        _BY_NAME[self.name], self.memory = self, self._prepare(settings, state)
        return self.memory

    def version(self) -> str | None:
        """Return what stands for the code on disk, or None if it must stay off the disk."""
        ours = [base.__module__ for base in self._model.__mro__ if code.is_built_in(base)]
        sources = sources_checksum(*ours, (self.state_module or fields).__name__)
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


# What the loop calls. Each takes the settings of all groups first.


def _constant(value: Callable[[Program], Any]) -> Any:
    def typer(_: Any, settings: Any) -> Any:
        number = int(value(_BY_NAME[settings.owner]))
        return types.int64(settings), lambda *_: WORD(number)

    return intrinsic(typer)


is_users = _constant(lambda program: not program.built_in)
remembers = _constant(lambda program: program.memory is not None)
replies = _constant(lambda program: program.step("reply") is not None)
gauge_count = _constant(lambda program: program.gauges)


def _emit_call(context: Any, builder: Any, name: str, kinds: Any, values: Any, game: Any) -> Any:
    """Emit the call of a step, and return its result with the type of that."""
    program = _BY_NAME[kinds[0].owner]
    if not program.built_in and name in code.STEPS:
        notes = {STEP: WORD(code.STEPS.index(name)), LINE: WORD(-1), GAME: game}
        for place, note in notes.items():
            if note is not None:
                emit_note(builder, place, note)
    function = types.Dispatcher(program.step(name))
    signature = context.typing_context.resolve_function_type(function, tuple(kinds), {})
    return context.get_function(function, signature)(builder, values), signature.return_type


def _emit_part(lower: Any, number: int, context: Any, builder: Any, call: Any, values: Any) -> Any:
    """Emit a call as one kind of a mixed population makes it, on its own settings and state."""
    kinds = [both.kinds[str(number)] for both in call.args[:2]]
    own = [emit_fixed(builder, address, number) for address in values[:2]]
    emit_note(builder, KIND, WORD(number))
    return lower(context, builder, call.return_type(*kinds, *call.args[2:]), [*own, *values[2:]])


def _emit_choice(name: str, context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Emit the step of the agent's kind. Its number is `group * kinds + kind`."""
    parts, place = _BY_NAME[signature.args[0].owner].parts, Side._fields.index("group")
    number, count = builder.extract_value(values[2], place), WORD(len(parts))
    side = builder.insert_value(values[2], builder.udiv(number, count), place)
    own, answer = [*values[:2], side, *values[3:]], cgutils.alloca_once_value(builder, WORD(1))
    for kind, part in enumerate(parts):
        if part.step(name) is None or (name == "may_say" and not part.built_in):
            continue
        with builder.if_then(builder.icmp_signed("==", builder.urem(number, count), WORD(kind))):
            result = _emit_part(partial(_emit_step, name), kind, context, builder, signature, own)
            if name != "align":
                builder.store(result, answer)
    return context.get_dummy_value() if name == "align" else builder.load(answer)


def _emit_step(name: str, context: Any, builder: Any, signature: Any, values: Any) -> Any:
    settings, state = signature.args[:2]
    if _BY_NAME[settings.owner].parts:
        return _emit_choice(name, context, builder, signature, values)
    side, moment = (cgutils.unpack_tuple(builder, value) for value in values[2:4])
    game, group, which = (side[Side._fields.index(field)] for field in ("game", "group", "side"))
    speaking = builder.icmp_signed("==", which, WORD(0))
    drawn = cgutils.alloca_once_value(builder, WORD(0))
    turn = cgutils.make_anonymous_struct(builder, [*side, *moment, speaking, drawn])
    own = builder.add(values[0], builder.mul(group, WORD(settings.width * WORD_BYTES)))
    kinds: Any = settings, state, TurnType(_BY_NAME[settings.owner].memory), *signature.args[4:5]
    kinds += FURTHER[name][1:] if name == "align" else ()
    result, kind = _emit_call(
        context, builder, name, kinds, [own, values[1], turn, *values[4:]], game
    )
    if name != "align":
        return context.cast(builder, result, kind, types.int64)
    return context.get_dummy_value()


def _speak(_: Any, settings: Any, state: Any, side: Any, moment: Any) -> Any:
    return types.int64(settings, state, SIDE, MOMENT), partial(_emit_step, "speak")


def _interpret(_: Any, settings: Any, state: Any, side: Any, moment: Any, word: Any) -> Any:
    signature = types.int64(settings, state, SIDE, MOMENT, types.int64)
    return signature, partial(_emit_step, "interpret")


def _reply(_: Any, settings: Any, state: Any, side: Any, moment: Any, word: Any) -> Any:
    signature = types.int64(settings, state, SIDE, MOMENT, types.int64)
    if _BY_NAME[settings.owner].step("reply") is None:
        return signature, lambda *_: WORD(NO_WORD)
    return signature, partial(_emit_step, "reply")


def _may_say(_: Any, settings: Any, state: Any, side: Any, moment: Any, word: Any) -> Any:
    """Whether `speak` could return a word. A built-in learner may know a quick way to deny it."""
    signature, program = (
        types.int64(settings, state, SIDE, MOMENT, types.int64),
        _BY_NAME[settings.owner],
    )
    if (program.built_in or program.parts) and program.step("may_say") is not None:
        return signature, partial(_emit_step, "may_say")
    return signature, lambda *_: WORD(1)


def _align(_: Any, settings: Any, state: Any, side: Any, moment: Any, word: Any, end: Any) -> Any:
    signature = types.void(settings, state, SIDE, MOMENT, types.int64, types.int64)
    return signature, partial(_emit_step, "align")


def _answer(name: str, default: bool) -> Callable[..., Any]:
    """Return the lowering of a question that a class need not answer."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if (program := _BY_NAME[signature.args[0].owner]).step(name) is None:
            return context.get_constant(types.boolean, default)
        if kinds := range(len(program.parts)):
            each = [_emit_part(lower, kind, context, builder, signature, values) for kind in kinds]
            return reduce(builder.and_, each)
        answer = _emit_call(context, builder, name, signature.args, values, None)
        return context.cast(builder, *answer, types.boolean)

    return lower


def _settled(_: Any, settings: Any, state: Any) -> Any:
    return types.boolean(settings, state), _answer("settled", False)


def _has_room(_: Any, settings: Any, state: Any, one: Any, other: Any) -> Any:
    return types.boolean(settings, state, types.int64, types.int64), _answer("has_room", True)


def _read_gauges(_: Any, settings: Any, state: Any) -> Any:
    """Return the gauges and one 0, since numba cannot index an empty tuple."""
    program = _BY_NAME[settings.owner]
    result = types.UniTuple(types.int64, program.gauges + 1)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        numbers = [WORD(0)] * len(result)
        if program.parts:
            each = [
                _emit_part(_read_gauges(_, *own)[1], kind, context, builder, signature, values)
                for kind, own in enumerate(
                    zip(settings.kinds.values(), state.kinds.values(), strict=True)
                )
            ]
            numbers[:-1] = [builder.extract_value(each[k], at) for k, at in program.gauge_places]
        elif program.gauges and program.step("read_gauges") is not None:
            read, kinds = _emit_call(context, builder, "read_gauges", signature.args, values, None)
            pairs = zip(cgutils.unpack_tuple(builder, read, len(kinds)), kinds, strict=True)
            numbers[:-1] = [context.cast(builder, *pair, types.int64) for pair in pairs]
        return context.make_tuple(builder, result, numbers)

    return result(settings, state), lower


speak, interpret, align = intrinsic(_speak), intrinsic(_interpret), intrinsic(_align)
reply, may_say = intrinsic(_reply), intrinsic(_may_say)
settled, has_room, read_gauges = intrinsic(_settled), intrinsic(_has_room), intrinsic(_read_gauges)
