"""WINE, Table 2: 4,898 white wines through 11 measurements (Cortez et al. 2009)."""

from sim import Scenario, Table, dataset

scenario = Scenario(
    world=Table(path=dataset("wine"), drop=["quality"]),
    games=1_000_000,
)
