"""NOISE-1, Table 6: 1% of noise on every reading."""

from scenarios.clevr_worlds import clevr_world
from sim import Scenario, Sensors

# The paper's 1 is read as a percentage of the sensor's range, as in the authors' run sheets.
scenario = Scenario(world=clevr_world(), sensors=Sensors(noise=0.01), games=1_000_000)
