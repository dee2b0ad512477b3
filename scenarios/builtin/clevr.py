"""CLEVR, Table 2: 20 sensors, measured if the data folder has the pictures, else simulated."""

from scenarios.clevr_worlds import clevr_world
from sim import Scenario

# For other files, use Clevr(path=..., images=..., recombine=True) as the world.
scenario = Scenario(world=clevr_world(), games=1_000_000)
