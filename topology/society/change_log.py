"""The record of a society's changes, from which its graph at any game can be rebuilt."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.core.arrays import Ids

CHANGES = ("edge", "affinity", "replace", "part", "unmix", "restart", "tie")
EDGE, AFFINITY, REPLACE, PART, UNMIX, RESTART, TIE = range(len(CHANGES))


class Changes(NamedTuple):
    """Changes of one kind, one for each entry of `source`. See docs/reference/topologies.md."""

    kind: int
    source: Ids
    target: Ids | None = None
    value: NDArray[np.float64] | NDArray[np.float32] | Ids | None = None
