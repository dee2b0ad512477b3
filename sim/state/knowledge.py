"""Starting and growing a learner's state, with a clear error where a user's learner cannot."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from learning import AgentLists, Learner, Setup, Vocabulary
from learning.mixed import parts_of
from sim.errors import InputError
from sim.state.measures import read_measures

GROWN = np.ndarray | np.generic | int | float | str | AgentLists | Vocabulary
"""What the default `grow` can take care of."""


def overrides(learner: Learner, method: str) -> bool:
    """Whether the learner has its own version of one of `Learner`'s optional methods."""
    return getattr(type(learner), method) is not getattr(Learner, method)


def check_state(learner: Learner, state: Any, present: NDArray[np.bool_]) -> None:
    """Refuse before the first game a state that the first checkpoint would fail on."""
    if not overrides(learner, "save") and not isinstance(state, dict):
        raise InputError(
            f"{type(learner).__name__}.start returned a {type(state).__name__}. "
            "Return a dict of arrays, or write `save`, `load` and `grow`."
        )
    for setting in "gauges", "main_measures":
        if isinstance(names := getattr(learner, setting), str):
            raise InputError(f"{setting} must be a tuple of names: write ({names!r},).")
    measures = read_measures(learner, state, present)
    for name in learner.main_measures:
        if name not in measures:
            raise InputError(f"main_measures has {name!r}, which `observe` does not return.")
    if learner.compiled and learner.gauges:
        checked_gauges(learner, [learner.read_gauges(state)], by_type=True)


def checked_gauges(learner: Learner, readings: list[Any], by_type: bool = False) -> NDArray[Any]:
    """Return what calls of `read_gauges` gave, as an array, unless the log cannot hold it.

    With `by_type`, floats are refused even if they are whole, since later ones may not be.
    """
    values, name = np.array(readings), type(learner).__name__
    if values.shape[1:] != (len(learner.gauges),):
        raise InputError(
            f"{name}.read_gauges returned {readings[0]!r}. Return a tuple with one whole number "
            f"for each of the gauges {tuple(learner.gauges)}."
        )
    if values.dtype.kind == "f" and (by_type or (values % 1).any()):
        raise InputError(
            f"{name}.read_gauges returned a float, and gauges are whole numbers. Return a count, "
            "or a share in thousandths as `round(1000 * share)`."
        )
    return values


def grow(learner: Learner, state: Any, setup: Setup) -> Any:
    """Make room for new agents or sensors. A learner without `grow` must hold no containers."""
    for kind, part in parts_of(learner, state):
        if overrides(kind, "grow"):
            continue
        for name, value in (kind.save(part) if overrides(kind, "save") else part).items():
            if not isinstance(value, GROWN):
                raise InputError(
                    f"{type(kind).__name__} needs a `grow` method to take in new agents or "
                    f"sensors, because {name!r} in its state is not a NumPy array."
                )
    return learner.grow(state, setup)
