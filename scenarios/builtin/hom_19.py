"""HOM-19, Table 4: all agents share 19 of 20 sensors (generated scenes, simulated sensors)."""

from sim import Scenario, Sensors, Shapes

scenario = Scenario(world=Shapes(), sensors=Sensors(count=19, shared=True), games=1_000_000)
