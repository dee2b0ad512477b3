"""Table 7: CLEVR, then WINE, then a test on both."""

from scenarios.clevr_worlds import clevr_world
from sim import Evaluate, Scenario, SwitchWorld, Table, dataset

clevr = clevr_world()
wine = Table(path=dataset("wine"), drop=["quality"])

scenario = Scenario(
    world=clevr,
    events=[
        Evaluate(name="CLEVR", at_game=1_000_000, world=clevr),
        Evaluate(name="WINE-UNSEEN", at_game=1_000_000, world=wine),
        SwitchWorld(at_game=1_000_000, world=wine),
        Evaluate(name="CLEVR-WINE", world=wine),
        Evaluate(name="CLEVR-CONT", world=clevr),
    ],
    games=2_000_000,
    test_games=0,
)
