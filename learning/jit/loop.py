"""The one loop that plays every compiled learner, and its steps one at a time for the SimPy path.

Each function takes the address of the settings, whose type chooses the learner, and of the state.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from learning.jit import lanes, program
from learning.jit.addresses import index, peek, poke, start_of, wide
from learning.jit.compiled_turn import (
    ANSWER,
    LIMIT,
    MEMORY,
    NO_MEMORY,
    RECORDED,
    Moment,
    Side,
    own_draw,
)
from learning.jit.pinned import at
from learning.jit.program import gauge_count, is_users, remembers
from learning.open_games import (
    INTERPRET,
    LISTENER_ALIGNS,
    NEVER_LOST,
    OPEN,
    OVERHEAR,
    SPEAK,
    SPEAKER_ALIGNS,
    Games,
)
from learning.steps import LAST_WORD
from learning.turn import ALIGNS, NO_WORD, OWN_WORD, POINTS, SAYS, UNDECIDED, UNKNOWN, Outcome
from sim.core.compiling import pasted

SUCCESS, MISUNDERSTOOD, UNKNOWN_WORD, WORDLESS, LOST = map(int, Outcome)
HIDDEN = -1
"""A listener's topic, until the feedback."""


class BadAnswerError(Exception):
    """A step returned a number out of range. The workspace has it, and the `LIMIT`."""


@pasted
def judge(pointing: int, topic: int) -> int:
    """Return the outcome of a game in which the listener pointed to this position."""
    return SUCCESS if pointing == topic else UNKNOWN_WORD if pointing == UNKNOWN else MISUNDERSTOOD


@pasted
def check(workspace: int, answer: int, least: int, limit: int) -> None:
    if not least <= answer < limit:
        poke(workspace, ANSWER, answer)
        poke(workspace, LIMIT, limit)
        raise BadAnswerError


@pasted
def side_of(
    games: Games, groups: NDArray[np.int32], row: int, heard: int, side: int, work: int, stamp: int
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
        work,
        stamp,
    )


@pasted
def fetch_scene(games: Games, row: int) -> None:
    """Start to fetch the readings of a row's speaker, while the entry before it is played."""
    reads = games.step[row] < OVERHEAR and games.readings.shape[1] > 0
    for entity in range(games.scene.shape[2] if reads else 0):
        lanes.prefetch(games.readings, (games.scene[row, 0, entity], 0))


@pasted
def perceive_alike(games: Games, row: int, other: int) -> bool:
    """Whether the listeners of two rows of one game have the same percepts."""
    alike = True
    for entity in range(games.scene.shape[2]):
        alike &= games.scene[row, 1, entity] == games.scene[other, 1, entity]
    for sensor in range(games.readable.shape[2]):
        alike &= games.readable[row, 1, sensor] == games.readable[other, 1, sensor]
    return alike


def _loop(whole_games: bool) -> Callable[..., int]:
    """Return the loop. With `whole_games` it stops at the first entry that is anything else.

    The compiler then drops every test of which step is due: a third of a naming game's time.
    """

    def play(
        settings: Any,
        address: Any,
        games: Games,
        rows: NDArray[np.int32],
        through: NDArray[np.int8],
        groups: NDArray[np.int32],
        work: int,
        first: int,
        watch: int,
        stamp: int,
    ) -> int:
        """Run the entries from `first`, as `Player.play` says.

        Return the number of entries run, or `~number` if storage must grow before the next.
        """
        state, checked = at(address), is_users(settings)
        last_heard = last_hearer = index(len(games.step))
        hearing_stamp = stamp
        for entry in range(first, len(rows)):
            row = index(rows[index(entry)])
            step, last = wide(games.step[row]), wide(through[index(entry)])
            lost_after = wide(games.lost_after[row])
            if games.outcome[row] != OPEN or step > last:
                continue
            if whole_games:
                if step != SPEAK or min(last, lost_after) < LISTENER_ALIGNS:
                    return entry
                step, last, lost_after = SPEAK, LISTENER_ALIGNS, NEVER_LOST
            if step == SPEAK and watch >= 0 and program.settled(settings, state) != watch:
                return entry
            if remembers(settings) and entry + 1 < len(rows):
                fetch_scene(games, index(rows[index(entry + 1)]))
            overhears = step == OVERHEAR
            heard = index(games.source[row]) if overhears else row
            if not (overhears and heard == last_heard and perceive_alike(games, row, last_hearer)):
                hearing_stamp, last_heard, last_hearer = stamp + entry, heard, row
            speaker = side_of(games, groups, row, heard, 0, work, stamp + entry)
            listener = side_of(games, groups, row, heard, 1, work, hearing_stamp)
            if not program.has_room(settings, state, speaker.agent, listener.agent):
                return ~entry
            learns, speaks = (
                games.learns[index(listener.agent)],
                games.speaks[index(listener.agent)],
            )
            recorded = 0
            if remembers(settings):
                recorded, fresh = peek(work, RECORDED), step == SPEAK or overhears
                for side in range(2):
                    poke(
                        work, MEMORY + side, NO_MEMORY if fresh else int(games.notes[row, side, 0])
                    )

            # A step runs if it is the next, and no later than `last`. Ending the game lowers that.
            topic, word, pointing = speaker.true_topic, wide(games.word[heard]), wide(UNKNOWN)
            outcome, coherent = OPEN, -1
            if overhears:
                step, lost_after = INTERPRET, OVERHEAR
                if games.step[heard] < LISTENER_ALIGNS or not learns:
                    outcome, last = LOST, SPEAK
            last = min(last, lost_after)

            if step == SPEAK:
                moment = Moment(
                    SAYS, games.learns[index(speaker.agent)], topic, games.draws[row, 0]
                )
                word = program.speak(settings, state, speaker, moment)
                if checked:
                    check(work, word, NO_WORD, LAST_WORD + 1)
                step += 1
                if word == NO_WORD:
                    outcome, coherent, last = WORDLESS, 0 if speaks else -1, SPEAK

            if step == INTERPRET <= last:
                moment = Moment(POINTS, learns, HIDDEN, games.draws[row, 1])
                pointing = program.interpret(settings, state, listener, moment, word)
                if checked:
                    check(work, pointing, UNDECIDED, listener.size)
                step = LISTENER_ALIGNS if overhears else SPEAKER_ALIGNS
            elif step > INTERPRET:
                pointing = games.pointing[row]

            if step == SPEAKER_ALIGNS <= last:
                if games.learns[index(speaker.agent)]:
                    draw = own_draw(speaker.key, speaker.game, speaker.agent, ALIGNS, 0)
                    moment = Moment(ALIGNS, True, topic, draw)
                    program.align(settings, state, speaker, moment, word, judge(pointing, topic))
                step += 1

            if step == LISTENER_ALIGNS <= last:
                outcome = judge(pointing, topic)
                # No log keeps a bystander's coherence, and no built-in learner needs its own word.
                if speaks and (checked or not overhears):
                    moment = Moment(OWN_WORD, False, topic, games.draws[row, 2])
                    own = NO_WORD
                    if outcome == SUCCESS or program.may_say(
                        settings, state, listener, moment, word
                    ):
                        own = program.speak(settings, state, listener, moment)
                    if checked:
                        check(work, own, NO_WORD, LAST_WORD + 1)
                    coherent = int(own == word)
                if learns:
                    draw = own_draw(listener.key, listener.game, listener.agent, ALIGNS, 0)
                    moment = Moment(ALIGNS, True, topic, draw)
                    program.align(settings, state, listener, moment, word, outcome)
                step += 1

            if outcome == OPEN and step > lost_after:
                outcome = LOST
            games.step[row] = OVERHEAR + 1 if overhears else step
            games.word[row], games.pointing[row] = word, pointing
            if outcome != OPEN:
                games.outcome[row], games.coherent[row] = outcome, coherent
                if gauge_count(settings) and not overhears:
                    gauges = program.read_gauges(settings, state)
                    for gauge in range(gauge_count(settings)):
                        if checked:
                            check(work, gauges[gauge], -LAST_WORD - 1, LAST_WORD + 1)
                        games.gauges[row, gauge] = gauges[gauge]
                if remembers(settings):
                    poke(work, RECORDED, recorded)
            elif remembers(settings):
                for side in range(2):
                    games.notes[row, side, 0] = peek(work, MEMORY + side)
        return len(rows)

    play.__name__ = play.__qualname__ = "play_whole_games" if whole_games else "play"
    return play


play, play_whole_games = _loop(False), _loop(True)


def one_step(
    settings: Any, address: Any, step: int, side: Side, moment: Moment, word: int, outcome: int
) -> int:
    """Run `speak` (step 0), `interpret` (1) or `align` (2), and return its answer."""
    state = at(address)
    if step == 0:
        return program.speak(settings, state, side, moment)  # type: ignore[no-any-return]
    if step == 1:
        return program.interpret(settings, state, side, moment, word)  # type: ignore[no-any-return]
    program.align(settings, state, side, moment, word, outcome)
    return 0


def has_room(settings: Any, address: Any, agent: int) -> Any:
    return program.has_room(settings, at(address), agent, agent)


def settled(settings: Any, address: Any) -> Any:
    return program.settled(settings, at(address))


def read_gauges(settings: Any, address: Any) -> Any:
    return program.read_gauges(settings, at(address))
