"""DEF-1, Table 5: half the agents lose 1 sensor."""

from scenarios.clevr_worlds import clevr_world
from sim import Scenario, SensorFailure, Who

# This follows the authors' run sheets. In the paper's text, all agents are hit.
scenario = Scenario(
    world=clevr_world(),
    events=[SensorFailure(at_game=500_000, who=Who(fraction=0.5), sensors=1)],
    games=1_000_000,
)
