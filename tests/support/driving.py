"""Plays games with a learner directly, as the engine would, by steps or by blocks."""

import numpy as np

from learning import GAP, NO_WORD, UNKNOWN, Block, Outcome, Played, Setup, Turn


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


def play_blocks(learner, state, block, length=10**9):
    played, done = empty_log(learner, len(block.speaker)), 0
    while done < len(block.speaker):
        part = Played(*(column[done : done + length] for column in played))
        done += learner.play_block(state, cut(block, done, done + length), part)
    return played


def turns(block, row):
    size, game = block.size[row], block.first + row
    saying = (block.speaker_percepts[row, :size], block.speaker_readable[row])
    hearing = (block.listener_percepts[row, :size], block.listener_readable[row])
    speaker, listener, topic = (int(c[row]) for c in (block.speaker, block.listener, block.topic))
    learns = bool(block.speaker_learns[row])
    return (
        Turn(game, speaker, True, learns, -1, *saying, topic, block.draws[row, 0]),
        Turn(game, listener, False, False, -1, *hearing, -1, block.draws[row, 2]),
    )


def play_steps(learner, state, block, setup):
    played = empty_log(learner, len(block.speaker))
    for row in range(len(block.speaker)):
        saying, hearing = turns(block, row)
        word, outcome = learner.speak(state, saying), Outcome.NO_WORD
        coherent = 0 if setup.speaks[hearing.agent] else -1
        if word != NO_WORD:
            outcomes = {saying.topic: Outcome.SUCCESS, UNKNOWN: Outcome.UNKNOWN_WORD}
            outcome = outcomes.get(learner.interpret(state, hearing, word), Outcome.MISUNDERSTOOD)
            if saying.learning:
                learner.align(state, saying, word, outcome)
            hearing.topic = saying.topic
            if setup.speaks[hearing.agent]:
                coherent = learner.speak(state, hearing) == word
            if block.listener_learns[row]:
                hearing.learning = True
                learner.align(state, hearing, word, outcome)
        played.word[row], played.outcome[row], played.coherent[row] = word, outcome, coherent
        played.gauges[row] = learner.read_gauges(state)
    return played


def snapshot(learner, state):
    return {name: array.copy() for name, array in learner.save(state).items()}
