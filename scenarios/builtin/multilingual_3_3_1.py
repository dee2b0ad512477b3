"""Verma's 3-3-1: three communities of three speakers and three listeners, and a traveller."""

from learning import Neural
from sim import Classes, Scenario
from topology import Communities

scenario = Scenario(
    world=Classes(candidates=3),
    topology=Communities(communities=3, speakers=3, listeners=3, travellers=1),
    learner=Neural(vocabulary=5, advising=False),
    games=400_000,
    test_games=60_000,
)
