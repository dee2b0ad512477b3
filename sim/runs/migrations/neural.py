"""Up to format 2, neural agents trained by other rules.

In format 1 they also kept their lessons apart from games.
"""

import json
from copy import deepcopy
from typing import Any

import numpy as np
from pydantic import BaseModel

from learning import Neural
from sim.scenario import Scenario

FORMAT_1 = {
    "knows_place": "everyone",
    "activation": "relu",
    "listener_loss": "ppo",
    "slow_share": 1.0,
    "betas": [0.9, 0.999],
}
"""What was no setting in format 1, where it differs from today's default."""
EPISODE = "size", "cue", "action", "probability", "reward"


def settings(model: type[BaseModel], stored: dict[str, Any]) -> None:
    """Keep the networks that a run of format 1 began with."""
    if getattr(model, "kind", "") == "neural":
        stored |= deepcopy(FORMAT_1)


def is_neural(scenario: dict[str, Any]) -> bool:
    """Whether the learner of a described scenario is `Neural`, or a user's subclass of it."""
    return {"rollout", "advising", "entropy_bonus"} <= set(scenario["learner"])


def former_defaults(scenario: Scenario, manifest: dict[str, Any]) -> dict[str, Any]:
    """An earlier format's stored values of the neural settings that its script leaves unset."""
    stored = manifest["scenario"]
    if manifest["first_format"] >= 3 or not is_neural(stored):
        return {}
    return _unset(scenario, stored["learner"])


def with_defaults(scenario: Scenario, defaults: dict[str, Any]) -> Scenario:
    """Give a scenario these values of the neural settings that it leaves unset."""
    changes = {f"learner.{name}": value for name, value in _unset(scenario, defaults).items()}
    return scenario.changed(changes) if changes else scenario


def _unset(scenario: Scenario, values: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(scenario.learner, Neural):
        return {}
    unset = Neural.model_fields.keys() - scenario.learner.model_fields_set - {"speaker", "listener"}
    return {name: value for name, value in values.items() if name in unset}


def drop_deleted(scenario: dict[str, Any]) -> None:
    """Take the deleted settings out. Steps that shrank with age alone now shrink with success."""
    if scenario["learner"].get("length", 1) == 1 and scenario["learner"]["hidden"] is None:
        scenario["learner"]["hidden"] = 16  # The default for single tokens then.
    for part in scenario["learner"], *(group["settings"] for group in scenario["learner_groups"]):
        if part.get("annealing") and not part.get("slowing"):
            part["slowing"] = Neural().slowing
        for name in Neural.deleted_settings:
            part.pop(name, None)
        if not part:  # A group must have some setting.
            part["slowing"] = scenario["learner"]["slowing"]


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


def adam_for_modules(arrays: dict[str, Any]) -> None:
    """Turn the moments of users' modules into the state of each agent's `torch.optim.Adam`."""
    for side in "speakers", "listeners":
        prefix, steps = f"{side}.parameters.module.", arrays[f"{side}.steps"]
        shapes = {k.removeprefix(prefix): v.shape[1:] for k, v in arrays.items() if prefix in k}
        for slot in set(np.flatnonzero(steps)) & set(arrays[f"{side}.slot"]) if shapes else ():
            state: dict[str, dict[str, Any]] = {name: {} for name in shapes}
            for name in shapes:
                for key, held in {
                    "step": np.array(steps[slot], np.float32),
                    "exp_avg": arrays[f"{side}.mean.module.{name}"][slot, ...],
                    "exp_avg_sq": arrays[f"{side}.square.module.{name}"][slot, ...],
                }.items():
                    arrays[f"{side}.optimiser.{slot}.state.{name}.{key}"] = held
                    state[name][key] = {"$tensor": f"state.{name}.{key}"}
            tree = json.dumps({"kind": "Adam", "shapes": shapes, "state": state, "groups": []})
            arrays[f"{side}.optimiser.{slot}.tree"] = np.frombuffer(tree.encode(), np.uint8)
