"""The one loop that plays every compiled learner, and the other ways to call its steps.

Each function takes the address of the settings, whose type chooses the learner, and of the state.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

from learning.jit import calls, lanes
from learning.jit.addresses import index, start_of, wide
from learning.jit.calls import gauge_count, is_users, remembers, replies
from learning.jit.compiled_turn import NO_MEMORY, Moment, Side, own_draw
from learning.leading import Ask, Script, key_of, leader
from learning.open_games import NEVER_LOST, OPEN, Games
from learning.sequence import CALLS, LAST_STEP, OVERHEAR, SPEAK, SPEAKER, Call
from learning.turn import ALIGNS, HIDDEN, NO_WORD, OWN_WORD, POINTS, REPLIES, SAYS, UNKNOWN, Outcome
from sim.core.arrays import Floats, Ids
from sim.core.compiling import compiled
from sim.core.draws import compiled_uniform

SUCCESS, MISUNDERSTOOD, UNKNOWN_WORD, WORDLESS, LOST = map(int, Outcome)


@compiled
def judge(pointing: int, topic: int) -> int:
    """Return the outcome of a game in which the listener pointed to this position."""
    return SUCCESS if pointing == topic else UNKNOWN_WORD if pointing == UNKNOWN else MISUNDERSTOOD


@compiled
def side_of(
    games: Games, groups: Ids, row: int, heard: int, side: int, work: Any, stamp: int
) -> Side:
    """Return one side of a row. `heard` is the row of the game: another only for a bystander."""
    speaker, listener = wide(games.speaker[heard]), wide(games.listener[row])
    agent, sensors, pair = listener if side else speaker, games.readings.shape[1], 2 * wide(row)
    return Side(
        games.game[heard],
        agent,
        speaker if side else listener,
        wide(games.place[heard]),
        wide(groups[agent]) if len(groups) else 0,
        wide(games.key[0]),
        side,
        wide(games.size[heard]),
        wide(games.topic[heard]),
        sensors,
        start_of(games.readings),
        start_of(games.scene) + (pair + side) * games.scene.strides[1],
        start_of(games.readable) + (pair + side) * sensors,
        stamp,
        work,
    )


@compiled
def fetch_scene(games: Games, row: int) -> None:
    """Start to fetch the readings of a row's speaker, while the entry before it is played."""
    reads = games.step[row] < OVERHEAR and games.readings.shape[1] > 0
    for entity in range(games.scene.shape[2] if reads else 0):
        lanes.prefetch(games.readings, (games.scene[row, 0, entity], 0))


@compiled
def perceive_alike(games: Games, row: int, other: int) -> bool:
    """Whether the listeners of two rows of one game have the same percepts."""
    alike = True
    for entity in range(games.scene.shape[2]):
        alike &= games.scene[row, 1, entity] == games.scene[other, 1, entity]
    for sensor in range(games.readable.shape[2]):
        alike &= games.readable[row, 1, sensor] == games.readable[other, 1, sensor]
    return alike


class Entry(NamedTuple):
    """What the calls of one entry are told. It runs a row's steps from `first` through `last`."""

    first: int
    last: int
    overhears: bool
    sides: tuple[Side, Side]
    learns: tuple[bool, bool]
    """By side, as is `speaks`."""
    speaks: tuple[bool, bool]
    draws: Floats


class Result(NamedTuple):
    """What a game has come to so far."""

    word: int
    pointing: int
    outcome: int
    coherent: int
    reply: int


@compiled
def say(settings: Any, state: Any, entry: Entry, side: int, topic: int, so_far: Result) -> Result:
    moment = Moment(SAYS, entry.learns[side], topic, entry.draws[SAYS], NO_WORD)
    word = calls.speak(settings, state, entry.sides[side], moment, ())
    if word == NO_WORD:
        return Result(word, so_far.pointing, WORDLESS, 0 if entry.speaks[1 - side] else -1, NO_WORD)
    return Result(word, so_far.pointing, so_far.outcome, so_far.coherent, NO_WORD)


@compiled
def reply(settings: Any, state: Any, entry: Entry, side: int, topic: int, so_far: Result) -> Result:
    moment = Moment(OWN_WORD, entry.learns[side], topic, entry.draws[OWN_WORD], NO_WORD)
    word = calls.reply(settings, state, entry.sides[side], moment, (so_far.word,))
    return Result(so_far.word, so_far.pointing, so_far.outcome, so_far.coherent, word)


@compiled
def point(settings: Any, state: Any, entry: Entry, side: int, topic: int, so_far: Result) -> Result:
    moment = Moment(POINTS, entry.learns[side], topic, entry.draws[POINTS], so_far.reply)
    pointing = calls.interpret(settings, state, entry.sides[side], moment, (so_far.word,))
    return Result(so_far.word, pointing, so_far.outcome, so_far.coherent, so_far.reply)


@compiled
def ask(settings: Any, state: Any, entry: Entry, side: int, topic: int, so_far: Result) -> Result:
    # No log keeps a bystander's coherence, and no built-in learner needs its own word.
    if not entry.speaks[side] or (entry.overhears and not is_users(settings)):
        return so_far
    own, moment = entry.sides[side], Moment(OWN_WORD, False, topic, entry.draws[OWN_WORD], NO_WORD)
    word, heard = so_far.reply, so_far.word
    if not replies(settings) and (
        so_far.pointing == topic or calls.may_say(settings, state, own, moment, (heard,))
    ):
        word = calls.speak(settings, state, own, moment, ())
    return Result(heard, so_far.pointing, so_far.outcome, int(word == heard), so_far.reply)


@compiled
def align(settings: Any, state: Any, entry: Entry, side: int, topic: int, so_far: Result) -> Result:
    if entry.learns[side]:
        own = entry.sides[side]
        draw = own_draw(own.key, own.game, own.agent, ALIGNS, 0)
        moment = Moment(ALIGNS, True, topic, draw, so_far.reply)
        calls.align(settings, state, own, moment, (so_far.word, judge(so_far.pointing, topic)))
    return so_far


def _then(earlier: Any, call: Call) -> Any:
    """Return a function that makes the earlier calls, and then this one if it is due."""
    step, side, phase, knows_topic, overheard = call
    make = {SAYS: say, REPLIES: reply, POINTS: point, OWN_WORD: ask, ALIGNS: align}[phase]

    def make_calls(settings: Any, state: Any, entry: Entry, start: Result) -> Any:
        result = earlier(settings, state, entry, start)
        is_due = overheard if entry.overhears else entry.first <= step <= entry.last
        if is_due and result.outcome == OPEN:
            topic = entry.sides[side].true_topic if knows_topic else HIDDEN
            return make(settings, state, entry, side, topic, result)
        return result

    return compiled(make_calls)


make_calls: Any = reduce(_then, CALLS, compiled(lambda settings, state, entry, start: start))
"""All the calls of a game, written out one after another: a loop over them would be slower."""


def _loop(whole_games: bool) -> Callable[..., int]:
    """Return the loop. With `whole_games` it stops at the first entry that is anything else.

    The compiler then drops every test of which step is due: a third of a naming game's time.
    """

    def play(
        settings: Any,
        state: Any,
        games: Games,
        rows: Ids,
        through: Any,
        groups: Ids,
        work: Any,
        first: int,
        watch: int,
        stamp: int,
    ) -> int:
        """Run the entries from `first`, as `Player.play` says.

        Return the number of entries run, or `~number` if storage must grow before the next.
        """
        last_heard = last_hearer = index(len(games.step))
        hearing_stamp = stamp
        for entry in range(first, len(rows)):
            row = index(rows[index(entry)])
            step, last = wide(games.step[row]), wide(through[index(entry)])
            lost_after = wide(games.lost_after[row])
            if games.outcome[row] != OPEN or step > last:
                continue
            if whole_games:
                if step != SPEAK or min(last, lost_after) < LAST_STEP:
                    return entry
                step, last, lost_after = SPEAK, LAST_STEP, NEVER_LOST
            if step == SPEAK and watch >= 0 and calls.settled(settings, state) != watch:
                return entry
            if remembers(settings) and entry + 1 < len(rows):
                fetch_scene(games, index(rows[index(entry + 1)]))
            overhears = step == OVERHEAR
            heard = index(games.source[row]) if overhears else row
            if not (overhears and heard == last_heard and perceive_alike(games, row, last_hearer)):
                hearing_stamp, last_heard, last_hearer = stamp + entry, heard, row
            speaker = side_of(games, groups, row, heard, 0, work, stamp + entry)
            listener = side_of(games, groups, row, heard, 1, work, hearing_stamp)
            if not calls.has_room(settings, state, speaker.agent, listener.agent):
                return ~entry
            recorded, fresh = work.recorded[0], step == SPEAK or overhears
            for side in range(2 * remembers(settings)):
                work.places[side] = NO_MEMORY if fresh else int(games.notes[row, side, 0])

            one, other = index(speaker.agent), index(listener.agent)
            learns = games.learns[one], games.learns[other]
            speaks = games.speaks[one], games.speaks[other]
            last = OVERHEAR if overhears else min(last, lost_after, LAST_STEP)
            unheard = overhears and (games.step[heard] < LAST_STEP or not learns[1])
            pointing = wide(games.pointing[row]) if SPEAK < step < OVERHEAR else wide(UNKNOWN)
            answer = wide(games.reply[row]) if replies(settings) else wide(NO_WORD)
            start = Result(wide(games.word[heard]), pointing, LOST if unheard else OPEN, -1, answer)
            sides = speaker, listener
            due = Entry(step, last, overhears, sides, learns, speaks, games.draws[row])
            word, pointing, outcome, coherent, answer = make_calls(settings, state, due, start)
            if replies(settings):
                games.reply[row] = answer
            if outcome == WORDLESS:
                last = SPEAK
            elif outcome == OPEN and last >= LAST_STEP:
                outcome = judge(pointing, speaker.true_topic)
            elif outcome == OPEN and last == lost_after:
                outcome, coherent = LOST, -1
            games.step[row], games.word[row], games.pointing[row] = last + 1, word, pointing
            if outcome != OPEN:
                games.outcome[row], games.coherent[row] = outcome, coherent
                if gauge_count(settings) and not overhears:
                    gauges = calls.read_gauges(settings, state)
                    for gauge in range(gauge_count(settings)):
                        games.gauges[row, gauge] = gauges[gauge]
                if remembers(settings):
                    work.recorded[0] = recorded
            elif remembers(settings):
                games.notes[row, 0, 0], games.notes[row, 1, 0] = work.places[0], work.places[1]
        return len(rows)

    play.__name__ = play.__qualname__ = "play_whole_games" if whole_games else "play"
    return play


play, play_whole_games = _loop(False), _loop(True)


@compiled
def one_step(
    settings: Any, state: Any, phase: int, side: Side, moment: Moment, word: int, outcome: int
) -> Any:
    """Run the method that a phase calls, and return its answer."""
    if phase == REPLIES:
        return calls.reply(settings, state, side, moment, (word,))
    if phase == POINTS:
        return calls.interpret(settings, state, side, moment, (word,))
    if phase == ALIGNS:
        return calls.align(settings, state, side, moment, (word, outcome))
    return calls.speak(settings, state, side, moment, ())


def has_room(settings: Any, state: Any, agent: int) -> Any:
    return calls.has_room(settings, state, agent, agent)


def settled(settings: Any, state: Any) -> Any:
    return calls.settled(settings, state)


def read_gauges(settings: Any, state: Any) -> Any:
    return calls.read_gauges(settings, state)


@compiled
def _recorded_step(rules: Any, ask: Ask, learning: bool, draw: float) -> Any:
    """Take one step of a recorded game, as `StepLeader` does."""
    settings, state, work, scene = rules
    game, agent, partner, side, phase, word, reply, outcome = ask
    answers = phase != POINTS and phase != ALIGNS
    is_first = word == NO_WORD if side == SPEAKER else phase == POINTS and reply == NO_WORD
    if remembers(settings) and (answers or is_first):
        work.places[side] = NO_MEMORY
        if phase == SAYS:
            work.recorded[0] = 0
    key = key_of(draw) if answers else 0
    own = Side(game, agent, partner, -1, 0, key, side, 1, 0, 0, scene, scene, scene, game, work)
    topic = HIDDEN if phase in (REPLIES, POINTS) else 0
    reply = reply if replies(settings) else NO_WORD
    moment = Moment(OWN_WORD if phase == REPLIES else phase, learning, topic, draw, reply)
    return one_step(settings, state, phase, own, moment, word, outcome)


_lead = leader(_recorded_step, compiled_uniform, compiled)


def lead(
    settings: Any, state: Any, work: Any, scene: int, script: Script, sample: bool, chances: Any
) -> Any:
    return _lead((settings, state, work, scene), script, replies(settings) != 0, sample, chances)
