"""The split and the scale that a world had in format 1, which its runs go on with."""

from dataclasses import replace

import numpy as np

from sim.worlds import Classes, Entities, World
from sim.worlds.classes import rows_by_class
from sim.worlds.splits import hold_out, redivided


def as_it_was(world: World, entities: Entities, random: np.random.Generator) -> Entities:
    """Give a freshly loaded world its old split and scale. `random` is a new split generator.

    The test had every held-out row, and scales were fitted on all rows. `Classes` split each class
    after `only` had chosen among them.
    """
    training = entities.training
    if isinstance(world, Classes) and not world.has_own_split(random):
        training = training.copy()
        for rows in rows_by_class(entities.labels["class"]).values():
            training[rows] = hold_out(len(rows), world.test_share, random)
    return replace(redivided(entities, training, keep_seen=True), scaled_by_all_rows=True)
