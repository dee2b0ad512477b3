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
from learning.jit.addresses import WORD, WORD_BYTES, emit_fixed, emitted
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
    for kind in range(len(parts)):
        with builder.if_then(builder.icmp_signed("==", builder.urem(number, count), WORD(kind))):
            result = _emit_part(partial(_emit_step, name), kind, context, builder, signature, own)
            builder.store(result, answer)
    return builder.load(answer)


def _emit_step(name: str, context: Any, builder: Any, signature: Any, values: Any) -> Any:
    settings, state = signature.args[:2]
    program = BY_NAME[settings.owner]
    is_asked = name != "may_say" or program.built_in or program.parts
    if not is_asked or program.step(name) is None:
        return WORD(NO_WORD if name == "reply" else 1)
    if program.parts:
        return _emit_choice(name, context, builder, signature, values)
    side, moment = (cgutils.unpack_tuple(builder, value) for value in values[2:4])
    game, group, which = (side[Side._fields.index(field)] for field in ("game", "group", "side"))
    speaking = builder.icmp_signed("==", which, WORD(0))
    drawn = cgutils.alloca_once_value(builder, WORD(0))
    turn = cgutils.make_anonymous_struct(builder, [*side, *moment, speaking, drawn])
    own = builder.add(values[0], builder.mul(group, WORD(settings.width * WORD_BYTES)))
    kinds: Any = settings, state, TurnType(program.memory), *signature.args[4:5]
    kinds += FURTHER[name][1:] if name == "align" else ()
    result, kind = _emit_call(
        context, builder, name, kinds, [own, values[1], turn, *values[4:]], game
    )
    return WORD(0) if name == "align" else context.cast(builder, result, kind, types.int64)


def _emit_answer(name: str, context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Emit a question that a class need not answer. It then has room, and never settles."""
    if (program := BY_NAME[signature.args[0].owner]).step(name) is None:
        return context.get_constant(types.boolean, name == "has_room")
    if kinds := range(len(program.parts)):
        emit = partial(_emit_answer, name)
        each = [_emit_part(emit, kind, context, builder, signature, values) for kind in kinds]
        return reduce(builder.and_, each)
    answer = _emit_call(context, builder, name, signature.args, values, None)
    return context.cast(builder, *answer, types.boolean)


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


def _hearing(_: Any, settings: Any, state: Any, side: Any, moment: Any, word: Any) -> Any:
    return types.int64(settings, state, SIDE, MOMENT, types.int64)


def _speaking(_: Any, settings: Any, state: Any, side: Any, moment: Any) -> Any:
    return types.int64(settings, state, SIDE, MOMENT)


def _aligning(
    _: Any, settings: Any, state: Any, side: Any, moment: Any, word: Any, end: Any
) -> Any:
    return types.int64(settings, state, SIDE, MOMENT, types.int64, types.int64)


def _two_agents(_: Any, settings: Any, state: Any, one: Any, other: Any) -> Any:
    return types.boolean(settings, state, types.int64, types.int64)


speak = emitted(_speaking)(partial(_emit_step, "speak"))
reply = emitted(_hearing)(partial(_emit_step, "reply"))
interpret = emitted(_hearing)(partial(_emit_step, "interpret"))
align = emitted(_aligning)(partial(_emit_step, "align"))
may_say = emitted(_hearing)(partial(_emit_step, "may_say"))
"""Whether `speak` could return a word. A built-in learner may know a quick way to deny it."""
has_room = emitted(_two_agents)(partial(_emit_answer, "has_room"))
settled = emitted(lambda _, own, state: types.boolean(own, state))(partial(_emit_answer, "settled"))
read_gauges = intrinsic(_read_gauges)
