"""Do neural agents specialise in classes? One community of three speakers and three listeners."""

from learning import Neural
from sim import Classes, Scenario
from topology import Communities

scenario = Scenario(
    world=Classes(candidates=3),
    topology=Communities(communities=1, speakers=3, listeners=3, travellers=0),
    learner=Neural(vocabulary=5, advising=False),
    games=100_000,
    test_games=60_000,
)
