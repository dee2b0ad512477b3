"""The calls through which compiled code reaches a learner's steps, and the checks of their answers.

Each takes the settings of all groups first. Their type names the program, so one loop, compiled
for that type, serves every learner. A population of one kind is called like a mixture of one.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

from numba import types
from numba.extending import intrinsic

from learning.code import STEPS
from learning.jit.addresses import WORD, WORD_BYTES, emit_whole_numbers, emitted
from learning.jit.compiled_turn import INT, MOMENT, SIDE, TurnType
from learning.jit.fields import emit_field
from learning.jit.program import BY_NAME, FURTHER, BadAnswerError, Program
from learning.jit.translation import emit_notes
from learning.steps import LAST_WORD
from learning.turn import NO_WORD, UNDECIDED
from sim.core.numba_internals import cgutils


class _Kind(NamedTuple):
    """Emits the calls of one kind of learner."""

    context: Any
    builder: Any
    program: Program
    number: int | None
    """Its place in a mixture, if it is part of one."""
    kinds: list[Any]
    """The types of its settings and its state, whose addresses are the `values`."""
    values: list[Any]

    def call(self, name: str, *further: tuple[Any, Any], **notes: Any) -> Any:
        """Emit a step's call. Each further argument, and the answer, is a value and its type."""
        if self.number is not None:
            emit_notes(self.builder, kind=WORD(self.number))
        if not self.program.built_in and name in STEPS:
            emit_notes(self.builder, step=WORD(STEPS.index(name)), line=WORD(-1), **notes)
        function = types.Dispatcher(self.program.step(name))
        kinds = *self.kinds, *(kind for _, kind in further)
        signature = self.context.typing_context.resolve_function_type(function, kinds, {})
        values = [*self.values, *(value for value, _ in further)]
        answer = self.context.get_function(function, signature)(self.builder, values)
        return answer, signature.return_type

    def check(self, answer: Any, least: int, limit: Any) -> None:
        """Emit the refusal of a user's answer that is not from `least` and below `limit`."""
        builder, compare = self.builder, self.builder.icmp_signed
        if not self.program.built_in:
            wrong = builder.or_(compare("<", answer, WORD(least)), compare(">=", answer, limit))
            with builder.if_then(wrong, likely=False):
                emit_notes(builder, answer=answer, limit=limit)
                self.context.call_conv.return_user_exc(builder, BadAnswerError)


def _kinds(context: Any, builder: Any, signature: Any, values: Any) -> list[_Kind]:
    """Return the kinds of learner behind the first two arguments of a call."""
    program, both = BY_NAME[signature.args[0].owner], signature.args[:2]
    if not program.parts:
        return [_Kind(context, builder, program, None, both, values[:2])]
    kinds = []
    for number, part in enumerate(program.parts):
        own = [emit_field(context, builder, both[n], values[n], number) for n in range(2)]
        kinds.append(_Kind(context, builder, part, number, [k.kinds[number] for k in both], own))
    return kinds


def _emit_step(name: str, context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Emit the step of the agent's kind. The group of its side is `group * kinds + kind`."""
    kinds = _kinds(context, builder, signature, values)
    given = (number for each in values[2:4] for number in cgutils.unpack_tuple(builder, each))
    turn = dict(zip(TurnType.members, given, strict=False))
    turn["speaking"] = builder.icmp_signed("==", turn["side"], WORD(0))
    turn["drawn"] = cgutils.alloca_once_value(builder, WORD(0))
    own_kind = builder.urem(turn["group"], WORD(len(kinds)))
    group = builder.udiv(turn["group"], WORD(len(kinds)))
    struct = cgutils.make_anonymous_struct(builder, list(turn.values()))
    heard = emit_whole_numbers(context, builder, values[4], signature.args[4])
    further = list(zip(heard, FURTHER.get(name, [INT]), strict=True))
    answer = cgutils.alloca_once_value(builder, WORD(NO_WORD if name == "reply" else 1))
    for number, kind in enumerate(kinds):
        if kind.program.step(name) is None or (name == "may_say" and not kind.program.built_in):
            continue
        with builder.if_then(builder.icmp_signed("==", own_kind, WORD(number))):
            row = builder.mul(group, WORD(kind.kinds[0].width * WORD_BYTES))
            own = kind._replace(values=[builder.add(kind.values[0], row), kind.values[1]])
            arguments = (struct, TurnType(kind.program.memory)), *further
            result = own.call(name, *arguments, game=turn["game"])
            result = WORD(0) if name == "align" else context.cast(builder, *result, INT)
            if name == "interpret":
                kind.check(result, UNDECIDED, turn["size"])
            elif name in ("speak", "reply"):
                kind.check(result, NO_WORD, WORD(LAST_WORD + 1))
            builder.store(result, answer)
    return builder.load(answer)


def _emit_question(name: str, context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Emit a question that all kinds must affirm. By default one has room, and never settles."""
    further = list(zip(values[2:], signature.args[2:], strict=True))
    is_asked = BY_NAME[signature.args[0].owner].step(name) is not None
    answers = [
        context.cast(builder, *kind.call(name, *further), types.boolean)
        if is_asked and kind.program.step(name)
        else context.get_constant(types.boolean, name == "has_room")
        for kind in _kinds(context, builder, signature, values)
    ]
    return reduce(builder.and_, answers)


def _type_gauges(_: Any, settings: Any, state: Any) -> Any:
    return types.UniTuple(INT, BY_NAME[settings.owner].gauges + 1)(settings, state)


@emitted(_type_gauges)
def read_gauges(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Return the gauges and one 0, since numba cannot index an empty tuple."""
    read = {}
    for kind in _kinds(context, builder, signature, values):
        if kind.program.gauges and kind.program.step("read_gauges"):
            numbers = emit_whole_numbers(context, builder, *kind.call("read_gauges"))
            for place, number in enumerate(numbers):
                kind.check(number, -LAST_WORD - 1, WORD(LAST_WORD + 1))
                read[kind.number or 0, place] = number
    gauges = [read.get(at, WORD(0)) for at in BY_NAME[signature.args[0].owner].gauge_places]
    return context.make_tuple(builder, signature.return_type, [*gauges, WORD(0)])


def _type_step(_: Any, settings: Any, state: Any, side: Any, moment: Any, further: Any) -> Any:
    """`further` is a tuple of the step's arguments after its turn."""
    return INT(settings, state, SIDE, MOMENT, further)


def _type_room(_: Any, settings: Any, state: Any, one: Any, other: Any) -> Any:
    return types.boolean(settings, state, INT, INT)


def _constant(value: Callable[[Program], Any]) -> Any:
    def typer(_: Any, settings: Any) -> Any:
        return INT(settings), lambda *_: WORD(int(value(BY_NAME[settings.owner])))

    return intrinsic(typer)


speak, reply, interpret, align, may_say = (
    emitted(_type_step)(partial(_emit_step, name)) for name in (*FURTHER, "may_say")
)
"""`may_say` tells whether `speak` could return a word. A built-in learner may deny it quickly."""
has_room = emitted(_type_room)(partial(_emit_question, "has_room"))
settled = emitted(lambda _, own, state: types.boolean(own, state))(
    partial(_emit_question, "settled")
)
is_users = _constant(lambda program: not program.built_in)
remembers = _constant(lambda program: program.memory is not None)
replies = _constant(lambda program: program.step("reply") is not None)
gauge_count = _constant(lambda program: program.gauges)
