"""CoGenT B, Table 3: tested with colours swapped (generated scenes, simulated sensors)."""

from sim import Evaluate, Scenario, Shapes

scenario = Scenario(
    world=Shapes(cogent="A"),
    events=[Evaluate(name="CoGenT B", world=Shapes(cogent="B"))],
    games=1_000_000,
)
