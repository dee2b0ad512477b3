"""HET-10, Table 4: each agent draws 10 of 20 sensors (generated scenes, simulated sensors)."""

from sim import Scenario, Sensors, Shapes

scenario = Scenario(world=Shapes(), sensors=Sensors(count=10, shared=False), games=1_000_000)
