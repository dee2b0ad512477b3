"""Verma's 2-2-1: two communities of two speakers and two listeners, and a traveller."""

from learning import Neural
from sim import Classes, Scenario
from topology import Communities

scenario = Scenario(
    world=Classes(candidates=3),
    topology=Communities(communities=2, speakers=2, listeners=2, travellers=1),
    learner=Neural(vocabulary=5, advising=False),
    games=300_000,
    test_games=60_000,
)
