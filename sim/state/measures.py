"""Reading the measures that a learner's `observe` names, with a clear error for a bad one."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from learning import Learner
from sim.core.arrays import Floats
from sim.errors import InputError
from sim.metrics.curves import METRICS

TAKEN = (
    *METRICS,
    *("game", "time", "seed", "condition", "point", "ended", "end"),
    *("agent", "speaker", "listener", "community", "role", "group", "hit", "word", "dialect"),
)
"""The names that curves and animations use for something else."""


def read_measures(learner: Learner, state: Any, present: NDArray[np.bool_]) -> dict[str, Floats]:
    """Copies of the present values: without axes for the population, or else by agent id."""
    if type(learner).observe is Learner.observe:
        return {}
    if type(state) is dict:  # Looking must not change the run.
        state = {
            name: np.broadcast_to(part, part.shape) if type(part) is np.ndarray else part
            for name, part in state.items()
        }
    method, agents = f"{type(learner).__name__}.observe", len(present)
    try:
        given = learner.observe(state)
    except ValueError as error:
        raise InputError(f"{method}: {error}") from error
    if not isinstance(given, Mapping):
        raise InputError(f'{method} must return a dict, such as {{"share": 0.5}}, not {given!r}.')
    measures = {}
    for name, value in given.items():
        if not (isinstance(name, str) and re.fullmatch(r"\w[^.,]*", name)):
            raise InputError(f"{method}: {name!r} is no name. Give a word without dots or commas.")
        if name in TAKEN or name in learner.gauges:
            raise InputError(f"{method}: curves already have a {name!r}. Choose another name.")
        values = _numbers(value)
        if values is None or values.shape not in ((), (agents,)):
            found = f"is {value!r:.60}" if values is None else f"has the shape {values.shape}"
            raise InputError(
                f"{method}: {name!r} {found}. Give a number, or an array with one for each of "
                f"the {agents:,} agents, including any who have left."
            )
        if np.isinf(values[present] if values.ndim else values).any():
            raise InputError(f"{method}: {name!r} is infinite. Give NaN where there is no value.")
        measures[name] = values
    return measures


def _numbers(value: Any) -> Floats | None:
    try:
        values: Any = np.ma.asarray(np.nan if value is None else value)
    except ValueError:  # Its rows differ in length.
        return None
    return values.astype(np.float64).filled(np.nan) if values.dtype.kind in "biuf" else None


def overall(values: Floats, counted: NDArray[np.bool_]) -> float | None:
    """The population's number, or the mean of the counted agents who have a value."""
    known = values[counted] if values.ndim else values
    known = known[~np.isnan(known)]
    return float(known.mean()) if known.size else None
