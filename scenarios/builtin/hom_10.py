"""HOM-10, Table 4: all agents share 10 of 20 sensors."""

from scenarios.clevr_worlds import clevr_world
from sim import Scenario, Sensors

scenario = Scenario(world=clevr_world(), sensors=Sensors(count=10, shared=True), games=1_000_000)
