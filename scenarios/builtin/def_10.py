"""DEF-10, Table 5: every agent loses 10 sensors halfway (generated scenes, simulated sensors)."""

from sim import Scenario, SensorFailure, Shapes

# This follows the paper's text. In the authors' run sheets, only half of the agents are hit.
scenario = Scenario(
    world=Shapes(),
    events=[SensorFailure(at_game=500_000, sensors=10)],
    games=1_000_000,
)
