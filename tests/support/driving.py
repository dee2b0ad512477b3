"""Plays games with a learner directly, as the engine would, by steps or by blocks."""

import copy
from collections import namedtuple
from itertools import pairwise

import numpy as np
from numpy.testing import assert_equal

from learning import GAP, NO_WORD, UNKNOWN, Games, Outcome, Setup, Turn
from learning.open_games import NEVER_LOST, OPEN
from learning.sequence import INTERPRET, LISTENER_ALIGNS, OVERHEAR, SPEAK
from learning.turn import ALIGNS, OWN_WORD, POINTS, SAYS

KEY = 2**63 + 12345
Block = namedtuple(
    "Block",
    "first speaker listener speaker_learns listener_learns place size topic "
    "speaker_percepts listener_percepts speaker_readable listener_readable draws",
)
Played = namedtuple("Played", "word outcome coherent gauges")


def make_setup(agents=2, categories=(), largest_scene=10, community=None, speaks=None):
    community = np.full(agents, -1) if community is None else np.array(community)
    return Setup(
        agents=agents,
        speaks=np.ones(agents, bool) if speaks is None else np.array(speaks),
        listens=np.ones(agents, bool),
        community=community.astype(np.int32),
        places=max(1, community.max() + 1),
        channels=tuple(f"sensor {number}" for number in range(len(categories))),
        categories=np.array(categories, np.int32),
        centre=np.zeros(len(categories), np.float32),
        spread=np.ones(len(categories), np.float32),
        largest_scene=largest_scene,
        random=np.random.default_rng(0),
    )


def make_turn(scene=((),), topic=0, agent=0, speaking=True, learning=True, readable=None, draw=0.0):
    percepts = np.array(scene, np.float32)
    readable = np.ones(percepts.shape[1], bool) if readable is None else np.array(readable)
    return Turn(0, agent, speaking, learning, -1, percepts, readable, topic, draw)


def make_rows(random, categories, rows=300, gaps=0.0):
    columns = [random.integers(0, n, rows) if n else random.random(rows) for n in categories]
    table = np.array(columns, np.float32).reshape(len(categories), rows).T
    return np.where(random.random(table.shape) < gaps, GAP, table)


def make_block(random, setup, rows, games, first=0, learning=1.0, readable=1.0):
    """Draw games among all agents. `learning` and `readable` are probabilities."""
    speaker = random.integers(0, setup.agents, games)
    listener = (speaker + random.integers(1, setup.agents, games)) % setup.agents
    largest = setup.largest_scene
    size = random.integers(min(3, largest), largest + 1, games)
    percepts = rows[random.integers(0, len(rows), (games, largest))]
    percepts[np.arange(largest) >= size[:, None]] = GAP
    return Block(
        first,
        speaker.astype(np.int32),
        listener.astype(np.int32),
        *(random.random((2, games)) < learning),
        setup.community[listener],
        size.astype(np.int32),
        random.integers(0, size).astype(np.int32),
        percepts,
        percepts,
        *(random.random((2, games, rows.shape[1])) < readable),
        random.random((games, 3)),
    )


def cut(block, start, stop=None):
    return Block(block.first + start, *(column[start:stop] for column in block[1:]))


def empty_log(learner, games):
    return Played(
        np.zeros(games, np.int32),
        np.zeros(games, np.uint8),
        np.zeros(games, np.int8),
        np.zeros((games, len(learner.gauges)), np.int32),
    )


def make_games(learner, block, learns, speaks):
    """The block's games as a table, with no step run. `learns` and `speaks` are per agent."""
    count, entities, sensors = block.speaker_percepts.shape
    percepts = np.stack([block.speaker_percepts, block.listener_percepts], axis=1)
    return Games(
        key=np.array([KEY], np.uint64),
        learns=np.array(learns),
        speaks=np.array(speaks),
        readings=percepts.reshape(2 * count * entities, sensors),
        game=block.first + np.arange(count),
        **{n: getattr(block, n).copy() for n in ("speaker", "listener", "place", "size", "topic")},
        scene=np.arange(2 * count * entities, dtype=np.int32).reshape(count, 2, entities),
        readable=np.stack([block.speaker_readable, block.listener_readable], axis=1),
        draws=block.draws.copy(),
        lost_after=np.full(count, NEVER_LOST, np.int8),
        source=np.zeros(count, np.int32),
        step=np.full(count, SPEAK, np.int8),
        pointing=np.full(count, 99, np.int32),
        reply=np.full(count, -1, np.int32),
        **empty_log(learner, count)._replace(outcome=np.full(count, OPEN, np.uint8))._asdict(),
        notes=np.full((count, 2, 2), 1e9),
    )


def in_order(games):
    """The rows and last steps of a perfect channel."""
    last = np.where(games.step == OVERHEAR, OVERHEAR, LISTENER_ALIGNS).astype(np.int8)
    return np.arange(len(last), dtype=np.int32), last


def log_of(games):
    played = games.step <= OVERHEAR
    return Played(*(getattr(games, name)[played] for name in Played._fields))


def play_table(learner, state, block, setup, length=10**9):
    """Play a block through the learner's player. Who learns may change from game to game."""
    player = learner.player(setup)
    games = make_games(learner, block, np.ones(setup.agents, bool), setup.speaks)
    rows, through = in_order(games)
    odd = np.flatnonzero(~(block.speaker_learns & block.listener_learns))
    cuts = np.unique([*range(0, len(rows), length), *odd, *(odd + 1), len(rows)])
    for start, stop in pairwise(cuts):
        games.learns[:] = True
        games.learns[block.speaker[start]] = block.speaker_learns[start]
        games.learns[block.listener[start]] = block.listener_learns[start]
        assert player.play(state, games, rows[start:stop], through[start:stop]) == stop - start
    return log_of(games)


def play_blocks(learner, state, block, length=10**9):
    agents = max(block.speaker.max(), block.listener.max()) + 1
    return play_table(learner, state, block, make_setup(agents), length)


def turns(block, row):
    size, game = block.size[row], int(block.first + row)
    saying = (block.speaker_percepts[row, :size], block.speaker_readable[row])
    hearing = (block.listener_percepts[row, :size], block.listener_readable[row])
    speaker, listener, topic = (int(c[row]) for c in (block.speaker, block.listener, block.topic))
    learns, place, draws = bool(block.speaker_learns[row]), int(block.place[row]), block.draws[row]
    return (
        Turn(game, speaker, True, learns, place, *saying, topic, draws[0], None, listener, KEY),
        Turn(game, listener, False, False, place, *hearing, -1, draws[2], None, speaker, KEY),
    )


def play_steps(learner, state, block, setup):
    played, steps = empty_log(learner, len(block.speaker)), learner.steps(setup)
    for row in range(len(block.speaker)):
        (saying, hearing), draws = turns(block, row), block.draws[row]
        learns = bool(block.listener_learns[row])
        saying.enter(SAYS, draws[0])
        word, outcome = steps.speak(state, saying), Outcome.NO_WORD
        coherent = 0 if setup.speaks[hearing.agent] else -1
        if word != NO_WORD:
            hearing.learning = learns
            hearing.enter(POINTS, draws[1])
            outcome = judge(steps.interpret(state, hearing, word), saying.topic)
            if saying.learning:
                saying.enter(ALIGNS)
                steps.align(state, saying, word, outcome)
            hearing.topic = saying.topic
            coherent = conclude(steps, state, hearing, word, outcome, draws[2], setup.speaks)
        played.word[row], played.outcome[row], played.coherent[row] = word, outcome, coherent
        played.gauges[row] = steps.read_gauges(state)
    return played


def judge(pointing, topic):
    outcomes = {topic: Outcome.SUCCESS, UNKNOWN: Outcome.UNKNOWN_WORD}
    return outcomes.get(pointing, Outcome.MISUNDERSTOOD)


def conclude(steps, state, turn, word, outcome, draw, speaks):
    """A listener's own word and its alignment. Returns its coherence."""
    learns, turn.learning, coherent = turn.learning, False, -1
    if speaks[turn.agent]:
        turn.enter(OWN_WORD, draw)
        coherent = int(steps.speak(state, turn) == word)
    if learns:
        turn.learning = True
        turn.enter(ALIGNS)
        steps.align(state, turn, word, outcome)
    return coherent


def snapshot(learner, state):
    return copy.deepcopy(learner.save(state))


def make_traffic(random, learner, block, setup, bystanders=2, loss=0.1, latency=5.0):
    """A table with lost messages and bystanders, and its steps in a shuffled order of arrival."""
    count = len(block.speaker)
    source = np.repeat(np.arange(count, dtype=np.int32), 1 + bystanders)
    rows = Block(0, *(column[source] for column in block[1:]))
    games = make_games(learner, rows, random.random(setup.agents) < 0.9, setup.speaks)
    overhears = np.arange(len(source)) % (1 + bystanders) > 0
    games.game[:], games.source[:] = source, source * (1 + bystanders)
    games.step[overhears] = OVERHEAR
    others = (games.speaker + random.integers(1, setup.agents, len(source))) % setup.agents
    games.listener[overhears], games.draws[:] = others[overhears], random.random(games.draws.shape)
    games.readable[overhears, 1] &= random.random(games.readable[overhears, 1].shape) < 0.97
    games.scene[overhears] = games.scene[games.source[overhears]]
    lost = ~overhears & (random.random(len(source)) < loss)
    games.lost_after[lost] = random.integers(0, LISTENER_ALIGNS, lost.sum())
    times = np.arange(count)[:, None] + random.exponential(latency, (count, 4)).cumsum(axis=1)
    entries = [(times[source[row], 3], row, OVERHEAR) for row in np.flatnonzero(overhears)]
    entries += [
        (times[source[row], step], row, step)
        for row in np.flatnonzero(~overhears)
        for step in range(4)
        if step == LISTENER_ALIGNS or random.random() < 0.8
    ]
    _, order, through = zip(*sorted(entries), strict=True)
    return games, np.array(order, np.int32), np.array(through, np.int8)


class PlainPlayer:
    """The player's contract, written over the steps that the SimPy path calls."""

    def __init__(self, learner, setup):
        self.steps, self.turns = learner.steps(setup), {}

    def play(self, state, games, rows, through):
        for row, last in zip(rows.tolist(), through.tolist(), strict=True):
            while games.outcome[row] == OPEN and games.step[row] <= last:
                step = games.step[row]
                games.step[row] += 1
                end = (self.overhear if step == OVERHEAR else self.run)(state, games, row, step)
                if end is None and step == games.lost_after[row]:
                    end = Outcome.LOST, -1
                if end is not None:
                    games.outcome[row], games.coherent[row] = end
                    games.gauges[row] = self.steps.read_gauges(state)

    def turn(self, games, row, side, phase, draw=None):
        if (row, side) not in self.turns:
            pair = int(games.speaker[row]), int(games.listener[row])
            percepts = games.readings[games.scene[row, side, : games.size[row]]]
            self.turns[row, side] = Turn(
                *(int(games.game[row]), pair[side], side == 0, True, int(games.place[row])),
                *(percepts, games.readable[row, side], -1, 0.0, None, pair[1 - side], KEY),
            )
        turn = self.turns[row, side]
        turn.learning = bool(games.learns[turn.agent])
        turn.topic = -1 if phase == POINTS else int(games.topic[row])
        turn.enter(phase, draw)
        return turn

    def run(self, state, games, row, step):
        steps, draws, word = self.steps, games.draws[row], int(games.word[row])
        outcome = judge(games.pointing[row], games.topic[row])
        if step == SPEAK:
            games.word[row] = steps.speak(state, self.turn(games, row, 0, SAYS, draws[0]))
            if games.word[row] == NO_WORD:
                return Outcome.NO_WORD, 0 if games.speaks[games.listener[row]] else -1
        elif step == INTERPRET:
            turn = self.turn(games, row, 1, POINTS, draws[1])
            games.pointing[row] = steps.interpret(state, turn, word)
        elif step == LISTENER_ALIGNS:
            turn = self.turn(games, row, 1, ALIGNS)
            return outcome, conclude(steps, state, turn, word, outcome, draws[2], games.speaks)
        elif games.learns[games.speaker[row]]:
            steps.align(state, self.turn(games, row, 0, ALIGNS), word, outcome)
        return None

    def overhear(self, state, games, row, _):
        source = games.source[row]
        if games.step[source] < LISTENER_ALIGNS or not games.learns[games.listener[row]]:
            return Outcome.LOST, -1
        games.word[row] = games.word[source]
        self.run(state, games, row, INTERPRET)
        return self.run(state, games, row, LISTENER_ALIGNS)


def assert_plays_as_its_steps(learner, setup, count=1500, reference=None):
    """The player, also across checkpoints, against the steps of `reference` or of the learner."""
    random = np.random.default_rng(2)
    block = make_block(random, setup, make_rows(random, setup.categories, gaps=0.02), count)
    games, rows, through = make_traffic(random, learner, block, setup)
    expected, reference = copy.deepcopy(games), reference or learner
    plain_state, state = reference.start(copy.deepcopy(setup)), learner.start(copy.deepcopy(setup))
    PlainPlayer(reference, setup).play(plain_state, expected, rows, through)
    player = learner.player(setup)
    for number, part in enumerate(np.array_split(np.arange(len(rows)), 12)):
        assert player.play(state, games, rows[part], through[part]) == len(part)
        if number % 3 == 2:
            waiting = np.flatnonzero(games.outcome == OPEN)
            memories = [(r, s, player.memory(games, r, s)) for r in waiting for s in range(2)]
            state, player = learner.load(setup, snapshot(learner, state)), learner.player(setup)
            games.notes[:] = 1e9
            for row, side, memory in memories:
                player.remember(games, row, side, memory)
    assert (games.outcome != OPEN).all()
    assert_equal(log_of(games)._asdict(), log_of(expected)._asdict())
    assert_equal(learner.save(state), reference.save(plain_state))
    return log_of(games)
