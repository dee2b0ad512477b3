"""NOISE-1, Table 6: 1% of noise on every reading (generated scenes, simulated sensors)."""

from sim import Scenario, Sensors, Shapes

# The paper's 1 is read as a percentage of the sensor's range, as in the authors' run sheets.
scenario = Scenario(world=Shapes(), sensors=Sensors(noise=0.01), games=1_000_000)
