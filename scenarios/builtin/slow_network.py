"""Twenty agents on a small world, whose messages are late and sometimes lost."""

import networkx as nx

from sim import Channel, Scenario, Shapes

scenario = Scenario(
    world=Shapes(),
    topology=nx.connected_watts_strogatz_graph(20, k=4, p=0.1, seed=1),
    channel=Channel(latency=0.5, distribution="exponential", loss=0.05),
    games=200_000,
    test_games=20_000,
)
