"""Scenarios that combine everything at random."""

import numpy as np
from small_runs import small, table

import sim
from learning import UNKNOWN, Grounded, Learner, Naming, Outcome
from sim import Channel, LearnerGroup, Sensors, When, Who
from topology import Communities, Full, SmallWorld


class Wary(Learner):
    """A user's learner that leans on memory, chance and its partner."""

    compiled = True
    default_world = None
    gauges = ("changes",)
    doubt: float = 0.2

    def start(self, setup):
        return {"word": np.arange(setup.agents), "changes": np.zeros(1, np.int64)}

    def speak(self, state, turn):
        return state["word"][turn.agent] if turn.draw < 0.9 else turn.partner

    def interpret(self, state, turn, word):
        turn.memory = np.array([turn.random(), turn.shared_draw])
        return 0 if word == state["word"][turn.agent] else UNKNOWN

    def align(self, state, turn, word, outcome):
        listened = not turn.speaking and outcome != Outcome.SUCCESS
        if listened and turn.memory[0] * turn.memory[1] + turn.draw > self.doubt:
            state["word"][turn.agent] = word
            state["changes"][0] += 1

    def read_gauges(self, state):
        return (state["changes"][0],)


def meddler(sim_):
    while True:
        yield sim_.env.timeout(sim_.random("meddler").exponential(15))
        sim_.fire(sim.LearningOff(who=Who(count=2), for_games=40))


LEARNERS = {
    "grounded": (Grounded(), {"adopt": False}),
    "naming": (Naming(), {"beta": 0.5}),
    "own": (Wary(), {"doubt": 0.7}),
}
SOCIETY_EVENTS = [
    lambda at: sim.ChangeChannel(latency=0, loss=0, for_games=150, **at),
    lambda at: sim.ChangeChannel(latency=2, who=Who(count=3), over_games=200, **at),
    lambda at: sim.LearningOff(who=Who(fraction=0.5), for_time=7, **at),
    lambda at: sim.LearningOn(**at),
    lambda at: sim.Commit(who=Who(count=1), **at),
    lambda at: sim.CutEdges(fraction=0.3, for_games=100, **at),
    lambda at: sim.Split(parts=2, for_time=9, **at),
    lambda at: sim.RemoveAgents(who=Who(count=2), **at),
    lambda at: sim.Newcomers(count=2, **at),
    lambda at: sim.Turnover(every=70, **at),
    lambda at: sim.Evaluate(games=60, **at),
    lambda at: sim.Intelligibility(games_per_pair=1, **at),
]
GRAPH_EVENTS = [
    lambda at: sim.Rewire(count=2, every=50, **at),
    lambda at: sim.AddEdges(count=3, for_games=200, **at),
    lambda at: sim.AdaptTies(every=40, preference=3, **at),
]
WORLD_EVENTS = [
    lambda at: sim.SensorFailure(sensors=2, for_games=200, **at),
    lambda at: sim.SensorRepair(**at),
    lambda at: sim.ChangeSensors(noise=0.05, shift=0.02, over_games=150, **at),
    lambda at: sim.SwitchWorld(world=table("cdef", seed=1), **at),
]


def drawn(learner, seed):
    random = np.random.default_rng([seed, list(LEARNERS).index(learner)])

    def pick(options):
        return options[random.integers(len(options))]

    def moment():
        game, time = int(random.integers(20, 700)), float(random.uniform(2, 50))
        return pick([{"at_game": game}, {"at_time": time}, {"when": When(above=0.2, window=game)}])

    topology = pick([Full(agents=10), SmallWorld(agents=12), Communities(agents=12, travellers=2)])
    kinds = SOCIETY_EVENTS + (GRAPH_EVENTS if isinstance(topology, SmallWorld) else [])
    settings = {"world": None}
    if learner == "grounded":
        kinds, settings = kinds + 2 * WORLD_EVENTS, {"sensors": Sensors(noise=pick([0, 0.02]))}
    rules, different = LEARNERS[learner]
    return small(
        seed=seed,
        games=900,
        test_games=100,
        window=100,
        learner=rules,
        topology=topology,
        channel=Channel(
            latency=pick([0, 0.3, 2]),
            loss=pick([0, 0.1]),
            distribution=["fixed", "exponential", "uniform", "lognormal"][seed % 4],
        ),
        bystanders=pick([0, 0, 2, "all"]),
        learner_groups=pick([[], [LearnerGroup(who=Who(fraction=0.3), settings=different)]]),
        processes=pick([[], [], [meddler]]),
        events=[kinds[kind](moment()) for kind in random.choice(len(kinds), 5, replace=False)],
        **settings,
    ), random.integers(1, 600, 2)
