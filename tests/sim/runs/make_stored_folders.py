"""Writes the stored folders of the current format. Run it once, when a release has a new format."""

import shutil
from pathlib import Path

import networkx as nx
import numpy as np
import polars as pl

from learning import Naming, Neural
from sim import Channel, Classes, CutEdges, Newcomers, Scenario, SensorFailure, Table, run
from sim.folder import FORMAT
from topology import Communities, Ring

random = np.random.default_rng(0)
frame = pl.DataFrame(
    {"length": random.random(60), "colour": random.choice(["red", "blue"], 60), "id": range(60)}
)
graph = nx.cycle_graph(5)
nx.set_edge_attributes(graph, {(0, 1): 0.1}, "loss")
short = {"games": 300, "test_games": 20, "window": 50, "inventory_window": 10}
slow = Channel(latency=0.2, loss=0.02)
scenarios = {
    "grounded": Scenario(
        world=Table(frame=frame, drop=["id"], test_share=0.2, scene_size=3),
        topology=graph,
        channel=slow,
        events=[SensorFailure(at_game=200, until_game=400, sensors=1), Newcomers(at_game=100)],
        **short,
    ),
    "naming": Scenario(
        learner=Naming(),
        topology=Ring(agents=30),
        channel=slow,
        events=[CutEdges(at_game=200, until_game=400, count=3)],
        keep_log=False,
        **short,
    ),
    "neural": Scenario(
        learner=Neural(hidden=2, vocabulary=5, rollout=128),
        world=Classes(features=4, examples=10),
        topology=Communities(communities=2, speakers=1, listeners=1, travellers=1),
        **short,
    ),
}

if __name__ == "__main__":
    home = Path(__file__).with_name(f"format-{FORMAT}")
    shutil.rmtree(home, ignore_errors=True)
    for name, scenario in scenarios.items():
        (run(scenario, home / name, report=False).folder / ".lock").unlink()
