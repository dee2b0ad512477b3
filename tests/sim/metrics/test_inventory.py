from types import SimpleNamespace

import numpy as np
import pytest

from sim.errors import InputError
from sim.metrics import inventory
from sim.metrics.inventory import InventoryWindows


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(("window", "vocabulary"), [(1, 3), (4, 2), (7, 9), (30, 200)])
def test_changes_add_up_to_the_words_in_each_window(window, vocabulary, compiled, monkeypatch):
    monkeypatch.setattr(inventory, "SLOTS", 1)  # So that words share slots.
    monkeypatch.setattr(inventory, "sys", SimpleNamespace(modules=["numba"] * compiled))
    random = np.random.default_rng(window)
    speakers = random.integers(np.arange(600) // 100 + 1).astype(np.int32)
    words = random.choice([-1, 2**31 - 1, *range(vocabulary)], 600).astype(np.int32)
    inventories, steps = InventoryWindows(window), np.zeros((6, 600), int)
    for rows in np.split(np.arange(600), [1, 50, 51, 300]):
        changes, at = inventories.take(speakers[rows], words[rows])
        np.add.at(steps, (changes.agent, rows[at]), changes.words)
    for agent, sizes in enumerate(steps.cumsum(axis=1)):
        for game, size in enumerate(sizes):
            said = words[: game + 1][speakers[: game + 1] == agent]
            assert size == (len(set(said[-window:]) - {-1}) if len(said) >= window else 0)


def test_a_game_without_a_speaker_is_refused():
    with pytest.raises(InputError, match="no speaker"):
        InventoryWindows(3).take(np.array([0, -1]), np.array([5, 5]))
