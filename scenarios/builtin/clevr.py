"""CLEVR, Table 2: generated scenes through 20 simulated sensors."""

from sim import Scenario, Shapes

# For the official scene graphs, use Clevr(path=..., test_path=...) as the world.
scenario = Scenario(world=Shapes(), games=1_000_000)
