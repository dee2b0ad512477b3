"""Format 1 saved a grounded concept's count of every category, also where that was 0."""

from typing import Any

import numpy as np


def checkpoint(saved: dict[str, Any], scenario: dict[str, Any]) -> None:
    """Keep the counts above 0, each with its slot, sensor and category."""
    state = saved.get("learner")
    if not (isinstance(state, dict) and {"counts", "categories", "slots", "m2"} <= set(state)):
        return
    sizes, (slots, columns) = state["categories"], np.nonzero(state["counts"])
    sensors = np.repeat(np.arange(len(sizes)), sizes)[columns]
    state["counts"] = state["counts"][slots, columns]
    state["count_slots"], state["count_sensors"] = slots, sensors
    state["count_categories"] = columns - (np.cumsum(sizes) - sizes)[sensors]
