"""DEF-1, Table 5: every agent loses 1 sensor halfway."""

from scenarios.clevr_worlds import clevr_world
from sim import Scenario, SensorFailure

# This follows the paper's text. In the authors' run sheets, only half of the agents are hit.
scenario = Scenario(
    world=clevr_world(),
    events=[SensorFailure(at_game=500_000, sensors=1)],
    games=1_000_000,
)
