"""CoGenT B, Table 3: tested with colours swapped."""

from scenarios.clevr_worlds import cogent_world
from sim import Evaluate, Scenario

scenario = Scenario(
    world=cogent_world("A"),
    events=[Evaluate(name="CoGenT B", world=cogent_world("B"))],
    games=1_000_000,
)
