"""Starting and growing a learner's state, with a clear error where a user's learner cannot."""

from typing import Any

import numpy as np

from learning import Learner, Setup
from sim.errors import InputError


def overrides(learner: Learner, method: str) -> bool:
    """Whether the learner has its own version of one of `Learner`'s optional methods."""
    return getattr(type(learner), method) is not getattr(Learner, method)


def check_state(learner: Learner, state: Any) -> None:
    """Refuse before the first game a state that the first checkpoint would fail on."""
    if not overrides(learner, "save") and not isinstance(state, dict):
        raise InputError(
            f"{type(learner).__name__}.start returned a {type(state).__name__}. "
            "Return a dict of arrays, or write `save`, `load` and `grow`."
        )


def grow(learner: Learner, state: Any, setup: Setup) -> Any:
    """Make room for new agents or sensors. A learner without `grow` must hold no containers."""
    if not overrides(learner, "grow"):
        for name, value in learner.save(state).items():
            if not isinstance(value, np.ndarray | np.generic | int | float | str):
                raise InputError(
                    f"{type(learner).__name__} needs a `grow` method to take in new agents or "
                    f"sensors, because {name!r} in its state is not a NumPy array."
                )
    return learner.grow(state, setup)
