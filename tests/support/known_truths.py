"""Sweeps whose truth is known, because their agents follow a script and learn nothing.

Each community has a tongue with a word for each of 16 objects. A listener understands its own
tongue with the chance `skill`, and no other. Only the event `Skill` changes that chance.
"""

from dataclasses import dataclass, field

import networkx as nx
import numpy as np
import polars as pl

from learning import UNKNOWN, Learner
from sim import (
    AdaptTies,
    Attributes,
    ChangeChannel,
    Event,
    Intelligibility,
    RemoveAgents,
    Scenario,
    Who,
    sweep,
)
from topology import Blocks, Full, GraphFunction

OBJECTS, CLUMSY, FLUENT = 16, 0.3, 0.9
GAMES, SEEDS, SHOCK = 24_000, 4, 8000


class Scripted(Learner):
    compiled = True
    gauges = ("hardship",)

    same_words: bool = False

    def start(self, setup):
        tongue = np.where(setup.community < 0, np.arange(setup.agents) >= 8, setup.community)
        return {"tongue": tongue.astype(np.int64), "skill": CLUMSY, "luck": 0.0}

    def name_of(self, state, turn, entity):
        thing = int(turn.percepts[entity, 0]) * 4 + int(turn.percepts[entity, 1])
        tongue = state["tongue"][turn.agent]
        return (thing + 5 * tongue) % OBJECTS if self.same_words else thing + OBJECTS * tongue

    def speak(self, state, turn):
        return self.name_of(state, turn, turn.topic)

    def interpret(self, state, turn, word):
        if (turn.draw + state["luck"]) % 1 < state["skill"]:
            for entity in range(len(turn.percepts)):
                if self.name_of(state, turn, entity) == word:
                    return entity
        return UNKNOWN

    def align(self, state, turn, word, outcome):
        pass

    def read_gauges(self, state):
        return (int(100.5 - 100 * state["skill"]),)

    def observe(self, state):
        return {"tongue": state["tongue"]}


class Skill(Event):
    """Set everyone's skill. With `luck`, other games succeed than would have, but as many."""

    lasts = True
    skill: float = FLUENT
    luck: float = 0.0

    def apply(self, sim, firing):
        sim.state["skill"], sim.state["luck"] = self.skill, self.luck

    def undo(self, sim, firing):
        sim.state["skill"] = FLUENT


def cliques(seed, across=0.0, third=False):
    """Cliques of 8 and 12, weakly joined by `across`. With `third`, odd seeds have another."""
    sizes = [8, 12, 5] if third and seed % 2 else [8, 12]
    homes = np.repeat(np.arange(len(sizes)), sizes)
    graph = nx.Graph()
    graph.add_nodes_from((f"{n:02}", {"community": str(home)}) for n, home in enumerate(homes))
    for a, b in nx.complete_graph(len(homes)).edges:
        if weight := 1.0 if homes[a] == homes[b] else across:
            graph.add_edge(f"{a:02}", f"{b:02}", weight=weight)
    return graph


def harm(skill, at_game=SHOCK, name="shock"):
    return Skill(name=name, at_game=at_game, for_games=4000, skill=skill, luck=0.37)


@dataclass
class Situation:
    """A control and a treatment, whose first own event is called "shock"."""

    shocks: list = field(default_factory=lambda: [harm(0.5)])
    topology: object = field(default_factory=lambda: GraphFunction(function=cliques))
    fixed_vocabulary: bool = False
    everywhere: list = field(default_factory=list)
    fluent_at: int = 1000
    dip: float = 0.4
    """How far the shock lowers success."""
    loss: float = 0.0
    """The share of the games that are lost from the shock on."""
    results: object = None

    def play(self, folder):
        common = [
            Skill(name="fluent", at_game=self.fluent_at),
            Intelligibility(agents=30, games_per_pair=10),
            *self.everywhere,
        ]
        scenario = Scenario(
            world=Attributes(values=(4, 4), candidates=3, test_share=0.5),
            topology=self.topology,
            learner=Scripted(same_words=self.fixed_vocabulary),
            events=common,
            games=GAMES,
            test_games=5000,
        )
        conditions = {"control": {}, "treated": {"events": [*common, *self.shocks]}}
        self.results = sweep(
            scenario, folder, seeds=SEEDS, conditions=conditions, jobs=1, report=False
        )
        self.one = self.results.one(condition="treated", seed=1)
        return self

    def skill(self):
        """The treated runs' skill in each game."""
        skill = np.where(np.arange(GAMES) < self.fluent_at, CLUMSY, FLUENT)
        for shock in self.shocks:
            if isinstance(shock, Skill):
                skill[shock.at_game : shock.at_game + shock.for_games] = shock.skill
        return skill

    def chances(self, run):
        """The chance that each of a treated run's games succeeds, unless it is lost."""
        games, tongue = run.games().collect(), tongues(run)["tongue"].to_numpy()
        return self.skill() * (tongue[games["speaker"]] == tongue[games["listener"]])


def tongues(run):
    """Each agent's tongue, beside the columns of `agents()`."""
    by_number = (pl.col("agent") >= 8).cast(pl.Int64)
    return run.agents().with_columns(tongue=pl.col("community").cast(pl.Int64).fill_null(by_number))


def tongue_sizes(run):
    """How many of the agents who are there at the end speak each tongue."""
    return np.bincount(tongues(run).filter(pl.col("left_game").is_null())["tongue"])


def any_two(run):
    """The chance that any two agents understand each other at the end."""
    sizes = tongue_sizes(run)
    return FLUENT * (sizes * (sizes - 1)).sum() / (sizes.sum() * (sizes.sum() - 1))


SITUATIONS = {
    "no effect": Situation([harm(FLUENT)], dip=0),
    "a known effect": Situation(),
    "a second event": Situation([harm(0.75), harm(0.1, 18_000, "later")], dip=0.15),
    "a metric that rises under harm": Situation(
        [ChangeChannel(name="shock", at_game=SHOCK, loss=0.2)], dip=0, loss=1 - 0.8**3
    ),
    "a group absent in some runs": Situation(
        topology=GraphFunction(function=cliques, parameters={"third": True})
    ),
    "weighted ties": Situation(
        topology=GraphFunction(function=cliques, parameters={"across": 0.001})
    ),
    "adaptive ties": Situation(
        topology=Full(agents=20), everywhere=[AdaptTies(every=500, preference=30, rate=0.2)]
    ),
    "10 agents": Situation(topology=Blocks(agents=(4, 6), p_in=1, p_out=0), fluent_at=100),
    "10,000 agents": Situation(topology=Blocks(agents=(4000, 6000), p_in=0.002, p_out=0)),
    "a fixed vocabulary": Situation(fixed_vocabulary=True),
    "agents who drop out": Situation(
        [RemoveAgents(name="shock", at_game=SHOCK, who=Who(community="1", count=10))], dip=0
    ),
}
