"""Other simulators, for `speed.py` and `sweeps.py`.

It prints the simulator's version, and then the games or runs per CPU-second of each round.

    python benchmarks/peers.py mesa 100000 3       # games on a small world of 1,000
    python benchmarks/peers.py mesa 1000 3 runs    # runs of 24 fully mixed agents

It needs `pip install mesa sponet simpy networkx`, but not koinesim.
None of the models keeps a log: each notes one number per unit of time at most.
"""

import itertools
import random
import sys
import time
from collections.abc import Callable
from importlib.metadata import version

AGENTS, GROUP = 1000, 24
NEW_WORDS = itertools.count()


def talk(speaker: list[int], listener: list[int], choice: Callable) -> bool:
    """One minimal naming game between two inventories."""
    if not speaker:
        speaker.append(next(NEW_WORDS))
    word = choice(speaker)
    if word not in listener:
        listener.append(word)
        return False
    speaker[:] = listener[:] = [word]
    return True


def in_mesa(graph) -> Callable[[int], object]:
    """Each step, every agent speaks once, in random order. There is no clock."""
    import mesa

    class Speaker(mesa.Agent):
        def step(self):
            listener = self.random.choice(self.neighbours)
            self.model.successes += talk(self.words, listener.words, self.random.choice)

    class NamingGame(mesa.Model):
        def __init__(self):
            super().__init__(rng=1)
            agents, self.successes = [Speaker(self) for _ in graph], 0
            for node, agent in enumerate(agents):
                agent.words, agent.neighbours = [], [agents[other] for other in graph[node]]
            self.collector = mesa.DataCollector(model_reporters={"successes": "successes"})

        def step(self):
            self.agents.shuffle_do("step")
            self.collector.collect(self)

    model = NamingGame()
    return lambda games: [model.step() for _ in range(games // AGENTS)]


def in_simpy(graph) -> Callable[[int], object]:
    """Each agent is a process that speaks at rate 1. A game is one event, with no messages."""
    import simpy

    env, chance, words = simpy.Environment(), random.Random(1), [[] for _ in graph]

    def speaker(own, neighbours):
        while True:
            yield env.timeout(chance.expovariate(1))
            talk(own, chance.choice(neighbours), chance.choice)

    for node in graph:
        env.process(speaker(words[node], [words[other] for other in graph[node]]))
    return lambda games: env.run(until=env.now + games / AGENTS)


def in_sponet(graph) -> Callable[[int], object]:
    """Two opinions, no noise and 100 snapshots. Each agent copies a neighbour at rate 1."""
    import sponet

    model = sponet.CNVM(sponet.CNVMParameters(num_opinions=2, network=graph, r=1, r_tilde=0))
    return lambda games: model.simulate(games / AGENTS, t_eval=100)


def runs_in_mesa() -> Callable[[int], object]:
    """`batch_run` of naming games to consensus. A step is a game for each agent."""
    import mesa

    class Speaker(mesa.Agent):
        def step(self):
            listener = self.random.choice(self.others)
            talk(self.words, listener.words, self.random.choice)

    class NamingGame(mesa.Model):
        def __init__(self, rng):
            super().__init__(rng=rng)
            self.group = [Speaker(self) for _ in range(GROUP)]
            for agent in self.group:
                agent.words, agent.others = [], [o for o in self.group if o is not agent]
            self.datacollector = mesa.DataCollector(model_reporters={"steps": "steps"})

        def step(self):
            self.agents.shuffle_do("step")
            self.datacollector.collect(self)
            first = self.group[0].words
            self.running = len(first) != 1 or any(agent.words != first for agent in self.group)

    return lambda runs: mesa.batch_run(NamingGame, {"rng": range(runs)}, display_progress=False)


def runs_in_sponet() -> Callable[[int], object]:
    """`sample_many_runs` of a voter model, for the 360 games that naming takes on average."""
    import sponet

    model = sponet.CNVMParameters(num_opinions=2, num_agents=GROUP, r=1, r_tilde=0)
    return lambda runs: sponet.sample_many_runs(model, [0, 1] * (GROUP // 2), 360 / GROUP, 2, runs)


MODELS = {"mesa": in_mesa, "simpy": in_simpy, "sponet": in_sponet}
BATCHES = {"mesa": runs_in_mesa, "sponet": runs_in_sponet}

if __name__ == "__main__":
    import networkx as nx

    name, count, rounds = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    graph, batches = nx.connected_watts_strogatz_graph(AGENTS, 6, 0.1, seed=1), "runs" in sys.argv
    print(version(name))
    for _ in range(rounds):
        play = BATCHES[name]() if batches else MODELS[name](graph)
        play(AGENTS)  # SPoNet compiles here.
        start = time.process_time()
        play(count)
        print(count / (time.process_time() - start))
