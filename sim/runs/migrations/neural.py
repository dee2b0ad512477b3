"""In format 1, neural agents trained by other rules, and kept their lessons apart from games."""

from copy import deepcopy
from typing import Any

import numpy as np
from pydantic import BaseModel

OLD_RULES = {
    "knows_place": "everyone",
    "activation": "relu",
    "head_spread": 0.1,
    "slow_share": 1.0,
    "betas": [0.9, 0.999],
    "slowing": 0.0,
}
EPISODE = "size", "cue", "action", "probability", "reward"


def settings(model: type[BaseModel], stored: dict[str, Any]) -> None:
    """Keep the rules that the run began with."""
    if getattr(model, "kind", "") == "neural":
        stored |= deepcopy(OLD_RULES)


def checkpoint(saved: dict[str, Any], scenario: dict[str, Any]) -> None:
    """Give each lesson its episode's columns, and each network every kind of parameter."""
    if scenario["learner"].get("kind") != "neural":
        return
    arrays = saved["learner"]
    for side in "speakers", "listeners":
        for stack in "parameters", "mean", "square":
            name = f"{side}.{stack}"
            arrays[f"{name}.bias"] = bias = arrays[f"{name}.bias"][:, :, 0]
            arrays.setdefault(f"{name}.place", np.zeros((len(bias), 0, bias.shape[1]), np.float32))
        none = np.zeros(0, np.int64)
        for name in "agent", "game", "own":
            arrays.setdefault(f"{side}.lesson.{name}", none)
        games = arrays.pop(f"{side}.episode.game", none)
        arrays[f"{side}.lesson.at"] = at = games.searchsorted(arrays[f"{side}.lesson.game"])
        for name in EPISODE:
            arrays[f"{side}.lesson.{name}"] = arrays.pop(f"{side}.episode.{name}", none)[at]
        # Only a listener that learns by cross-entropy reads the topic, and none did.
        arrays[f"{side}.lesson.topic"] = np.zeros_like(at)
        arrays[f"{side}.inputs"] = arrays.pop(f"{side}.episode.inputs", np.zeros((0, 0, 0), "i2"))
