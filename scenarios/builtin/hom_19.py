"""HOM-19, Table 4: all agents share 19 of 20 sensors."""

from scenarios.clevr_worlds import clevr_world
from sim import Scenario, Sensors

scenario = Scenario(world=clevr_world(), sensors=Sensors(count=19, shared=True), games=1_000_000)
