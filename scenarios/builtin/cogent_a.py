"""CoGenT A, Table 3: tested on the colours of training (generated scenes, simulated sensors)."""

from sim import Scenario, Shapes

scenario = Scenario(world=Shapes(cogent="A"), games=1_000_000)
