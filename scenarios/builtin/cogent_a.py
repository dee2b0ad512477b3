"""CoGenT A, Table 3: tested on the colours of training."""

from scenarios.clevr_worlds import cogent_world
from sim import Scenario

scenario = Scenario(world=cogent_world("A"), games=1_000_000)
