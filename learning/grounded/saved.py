"""The saved form of a grounded population, and the check that it needs before it is loaded."""

import numpy as np

from learning.grounded.state_arrays import COUNT, M2, MEAN, NO_SLOT
from learning.learner import Arrays
from learning.steps import LAST_WORD
from learning.turn import Setup
from sim.core.stored import stored

MOMENTS = {"means": MEAN, "m2": M2, "observations": COUNT}
COUNTED = ("count_slots", "count_sensors", "count_categories")
"""Where each of the saved `counts` belongs. Only those above 0 are saved."""


def blank() -> Arrays:
    """Return the saved form of a population without agents or sensors."""
    return {
        "next_word": np.array(0),
        "free": np.array(NO_SLOT),
        **{n: np.zeros(0, np.int32) for n in ("categories", "lengths", "slots", "words", *COUNTED)},
        **{name: np.zeros(0) for name in ("scores", "counts")},
        **{name: np.zeros((0, 0)) for name in (*MOMENTS, "positions")},
    }


def check(saved: Arrays, setup: Setup) -> None:
    """Raise `ValueError` unless compiled code can trust every saved index and shape."""
    had = stored(saved, "categories", "i", (None,), 0)
    now = setup.categories[: len(had)]
    if len(had) > len(now) or (had > now).any() or ((had == 0) != (now == 0)).any():
        raise ValueError("the learner's saved state has other sensors than the run")
    if len(stored(saved, "lengths", "i", (None,), 0)) > setup.agents:
        raise ValueError("the learner's saved state has more agents than the run")
    stored(saved, "next_word", "i", (), 0, LAST_WORD)
    words = stored(saved, "words", "i", (None,), NO_SLOT, LAST_WORD)
    used = len(words)
    stored(saved, "scores", "f", (used,), 0, 1)
    for name in (*MOMENTS, "positions"):
        stored(saved, name, "f", (used, len(had)))

    shape = stored(saved, "counts", "f", (None,), 0).shape
    stored(saved, "count_slots", "i", shape, 0, used - 1)
    sensors = stored(saved, "count_sensors", "i", shape, 0, len(had) - 1)
    if (stored(saved, "count_categories", "i", shape, 0) >= had[sensors]).any():
        raise ValueError("the learner's saved state counts a category that its sensor lacks")

    held = np.bincount(stored(saved, "slots", "i", (None,), 0, used - 1), minlength=used)
    # Each slot is in one agent's list, or has one link to it in the chain of free ones.
    links = np.append(words[held == 0], stored(saved, "free", "i", (), NO_SLOT))
    linked = np.append(NO_SLOT, np.flatnonzero(held == 0))
    if held.max(initial=0) > 1 or not np.array_equal(np.sort(links), linked):
        raise ValueError("the slots in the learner's saved state are not each used once")
