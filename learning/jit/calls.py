"""The calls through which compiled code reaches a learner's steps.

Each takes the settings of all groups first. Their type names the program, so one loop, compiled
for that type, serves every learner.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from numba import types
from numba.extending import intrinsic

from learning import code
from learning.jit.addresses import WORD, WORD_BYTES, emit_fixed
from learning.jit.compiled_turn import MOMENT, SIDE, Side, TurnType
from learning.jit.program import BY_NAME, FURTHER, Program
from learning.jit.translation import GAME, KIND, LINE, STEP, emit_note
from learning.turn import NO_WORD
from sim.core.numba_internals import cgutils


def _constant(value: Callable[[Program], Any]) -> Any:
    def typer(_: Any, settings: Any) -> Any:
        number = int(value(BY_NAME[settings.owner]))
        return types.int64(settings), lambda *_: WORD(number)

    return intrinsic(typer)


is_users = _constant(lambda program: not program.built_in)
remembers = _constant(lambda program: program.memory is not None)
replies = _constant(lambda program: program.step("reply") is not None)
gauge_count = _constant(lambda program: program.gauges)


def _emit_call(context: Any, builder: Any, name: str, kinds: Any, values: Any, game: Any) -> Any:
    """Emit the call of a step, and return its result with the type of that."""
    program = BY_NAME[kinds[0].owner]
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
    parts, place = BY_NAME[signature.args[0].owner].parts, Side._fields.index("group")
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
    if BY_NAME[settings.owner].parts:
        return _emit_choice(name, context, builder, signature, values)
    side, moment = (cgutils.unpack_tuple(builder, value) for value in values[2:4])
    game, group, which = (side[Side._fields.index(field)] for field in ("game", "group", "side"))
    speaking = builder.icmp_signed("==", which, WORD(0))
    drawn = cgutils.alloca_once_value(builder, WORD(0))
    turn = cgutils.make_anonymous_struct(builder, [*side, *moment, speaking, drawn])
    own = builder.add(values[0], builder.mul(group, WORD(settings.width * WORD_BYTES)))
    kinds: Any = settings, state, TurnType(BY_NAME[settings.owner].memory), *signature.args[4:5]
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
    if BY_NAME[settings.owner].step("reply") is None:
        return signature, lambda *_: WORD(NO_WORD)
    return signature, partial(_emit_step, "reply")


def _may_say(_: Any, settings: Any, state: Any, side: Any, moment: Any, word: Any) -> Any:
    """Whether `speak` could return a word. A built-in learner may know a quick way to deny it."""
    signature = types.int64(settings, state, SIDE, MOMENT, types.int64)
    program = BY_NAME[settings.owner]
    if (program.built_in or program.parts) and program.step("may_say") is not None:
        return signature, partial(_emit_step, "may_say")
    return signature, lambda *_: WORD(1)


def _align(_: Any, settings: Any, state: Any, side: Any, moment: Any, word: Any, end: Any) -> Any:
    signature = types.void(settings, state, SIDE, MOMENT, types.int64, types.int64)
    return signature, partial(_emit_step, "align")


def _answer(name: str, default: bool) -> Callable[..., Any]:
    """Return the lowering of a question that a class need not answer."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if (program := BY_NAME[signature.args[0].owner]).step(name) is None:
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
    program = BY_NAME[settings.owner]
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
