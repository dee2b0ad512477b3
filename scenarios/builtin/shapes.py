"""The default: ten agents name objects in generated scenes, through simulated sensors."""

from learning import Grounded
from sim import Scenario
from topology import Full

scenario = Scenario(
    topology=Full(agents=10),
    learner=Grounded(),
    games=1_000_000,
)
