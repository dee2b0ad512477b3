"""CREDIT, Table 2: card transactions through 28 principal components (Worldline and ULB)."""

from sim import Scenario, Table, dataset

scenario = Scenario(
    world=Table(path=dataset("credit"), columns=[f"V{number}" for number in range(1, 29)]),
    games=1_000_000,
)
